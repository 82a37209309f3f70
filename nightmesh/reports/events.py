"""A ledger's events as lines for a person, and as the marks of a timeline."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from nightmesh.v1.harness_pb2 import Proof, RunEvent


@dataclass(frozen=True)
class Span:
    label: str
    kind: str  # green, failed, interrupted or down
    start: datetime
    end: datetime


def describe(event: RunEvent) -> str:
    """The line to print for an event. It is empty for one that is of no interest to a person."""
    match event.WhichOneof("kind"):
        case "started" if event.started.HasField("downtime"):
            cause = "a crash" if event.started.after_crash else "a restart"
            return f"Resumed after {cause}; the mesh was down for {event.started.downtime.seconds} s."
        case "started":
            return "Preparing the workspace."
        case "preflight":
            passing = ", ".join(event.preflight.already_passing[:30]) or "none"
            return "\n".join([f"Checks that pass already: {passing}.", *event.preflight.sandbox_limits])
        case "new_round":
            return "This is a new checklist, so its budget starts afresh."
        case "attempt_started":
            return f"{event.attempt_started.item}: starting"
        case "replied" if event.replied.tool_names:
            return f"  {', '.join(event.replied.tool_names)}"
        case "refused":
            return f"  refused: {event.refused.action} {event.refused.constraint}".rstrip()
        case "attempt_ended":
            attempt = event.attempt_ended
            if not attempt.commit:
                return f"{attempt.item}: {attempt.failure}"
            state = "unproven" if attempt.proof.kind == Proof.KIND_NONE else "done"
            return f"{attempt.item}: {state} at {attempt.commit[:8]}"
        case "outage":
            return f"Waiting for a service. {event.outage.detail}"
        case "published":
            return event.published.error or "The branch is up to date again."
    return ""


def timeline(events: Iterable[RunEvent]) -> list[Span]:
    spans: list[Span] = []
    item = None
    began = previous = datetime.min
    for event in events:
        now = event.time.ToDatetime(UTC)
        kind = event.WhichOneof("kind")
        if kind == "new_round":
            spans.clear()
        last_alive = now - event.started.downtime.ToTimedelta()
        if item is not None and kind in ("attempt_started", "started", "ended"):
            spans.append(Span(item, "interrupted", began, max(previous, last_alive)))
            item = None
        if event.started.HasField("downtime"):
            spans.append(Span("crash" if event.started.after_crash else "restart", "down", last_alive, now))
        if kind == "attempt_started":
            item = event.attempt_started.item
            began = now
        elif kind == "attempt_ended":
            attempt = event.attempt_ended
            spans.append(Span(attempt.item, "green" if attempt.commit else "failed", began if item else now, now))
            item = None
        previous = now
    return spans
