"""What a run's ledger adds up to. It does no I/O."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from datetime import timedelta

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import CONTENTION_CONTENDED
from nightmesh_harness.runs.checklist import Checklist

MAX_FAILURES = 3
KEPT_REFUSALS = 1000


@dataclass
class Totals:
    """What the present round has spent and seen."""

    steps: int = 0
    green_points: int = 0
    windows: int = 0
    tokens: int = 0
    constraint_tokens: int = 0
    replies: int = 0
    contended_replies: int = 0
    crashes: int = 0
    outages: int = 0
    downtime: timedelta = timedelta()
    wall_before: timedelta = timedelta()  # earlier rounds' share of the ledger's clock
    windows_present: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    windows_missing: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    refusals: deque[pb.Refusal] = field(default_factory=lambda: deque(maxlen=KEPT_REFUSALS))
    refusal_counts: Counter[str] = field(default_factory=Counter)


@dataclass
class RunState:
    sequence: int = 0
    task: pb.Task = field(default_factory=pb.Task)
    checklist: Checklist = field(default_factory=lambda: Checklist(pb.Task()))
    submission: pb.RunEvent = field(default_factory=pb.RunEvent)  # the latest
    first_submission: pb.RunEvent | None = None  # of this round
    ending: pb.RunEvent.Ended | None = None
    is_taken_up: bool = False
    stop_requested: bool = False
    prepared: pb.RunEvent.Prepared = field(default_factory=pb.RunEvent.Prepared)
    preflight: pb.RunEvent.Preflight | None = None
    publish_error: str = ""
    totals: Totals = field(default_factory=Totals)

    in_progress: str | None = None
    step_charged: bool = False
    attempt_is_live: bool = False  # begun by the harness that holds the run now
    already_done: set[str] = field(default_factory=set)  # ids
    # The three below go by an item's digest.
    greens: dict[str, pb.Attempt] = field(default_factory=dict)
    merged: set[str] = field(default_factory=set)  # greens of earlier rounds, which the branch need not hold
    failures: defaultdict[str, list[pb.Attempt]] = field(default_factory=lambda: defaultdict(list))

    last_worked: Checklist | None = None  # the list at the latest attempt
    has_ended_since: bool = False

    @property
    def is_running(self) -> bool:
        return self.sequence > 0 and self.ending is None

    def green_of(self, item: pb.Item) -> pb.Attempt | None:
        return self.greens.get(self.checklist.digests.get(item.id, ""))

    def failures_of(self, item: pb.Item) -> list[pb.Attempt]:
        return self.failures[self.checklist.digests.get(item.id, "")]

    def item_state(self, item: pb.Item) -> pb.ItemState.ValueType:
        if item.id in self.already_done:
            return pb.ITEM_STATE_ALREADY_DONE
        if green := self.green_of(item):
            return pb.ITEM_STATE_UNPROVEN if green.proof.kind == pb.Proof.KIND_NONE else pb.ITEM_STATE_DONE
        return pb.ITEM_STATE_SKIPPED if len(self.failures_of(item)) >= MAX_FAILURES else pb.ITEM_STATE_PENDING

    def committed_items(self) -> list[pb.Item]:
        return [item for item in self.task.items if self.green_of(item)]

    def finished_items(self) -> list[pb.Item]:
        """Those whose checks must go on passing."""
        return [item for item in self.task.items if self.green_of(item) or item.id in self.already_done]

    def next_item(self) -> pb.Item | None:
        """The one with the fewest failures, so that a few hard items cannot use up the night."""
        pending = (item for item in self.task.items if self.item_state(item) == pb.ITEM_STATE_PENDING)
        return min(pending, key=lambda item: len(self.failures_of(item)), default=None)

    def apply(self, event: pb.RunEvent) -> None:
        self.sequence = event.sequence
        match event.WhichOneof("kind"):
            case "submitted":
                self._submit(event)
            case "started":
                self.is_taken_up = True
                self.attempt_is_live = False
                if event.started.after_crash:
                    self.totals.crashes += 1
                self.totals.downtime += event.started.downtime.ToTimedelta()
            case "new_round":
                self._start_round(event.new_round)
            case "prepared":
                self.prepared = event.prepared
            case "preflight":
                self.preflight = event.preflight
                ticked = {item.id for item in self.task.items if item.ticked}
                self.already_done = ticked.intersection(event.preflight.already_passing)
            case "window_opened":
                self.totals.windows += 1
            case "attempt_started":
                self._start_attempt(event.attempt_started.item)
            case "replied":
                self._count_reply(event.replied)
            case "refused":
                self.totals.refusals.append(event.refused)
                self.totals.refusal_counts[event.refused.constraint] += 1
            case "attempt_ended":
                self._end_attempt(event.attempt_ended)
            case "outage":
                self._count_outage(event.outage)
            case "published":
                self.publish_error = event.published.error
            case "stop_requested":
                self.stop_requested = True
            case "ended":
                self.ending = event.ended
                self.is_taken_up = False
                self.has_ended_since = True

    def _submit(self, event: pb.RunEvent) -> None:
        if event.submitted.default_check != self.task.default_check:
            for item in self.task.items:
                if not item.check:
                    self.failures_of(item).clear()
        self.task = event.submitted
        self.checklist = Checklist(self.task)
        self.submission = event
        self.first_submission = self.first_submission or event
        self.ending = None
        self.stop_requested = False
        self.preflight = None
        self.already_done = set()

    def _start_round(self, new_round: pb.RunEvent.NewRound) -> None:
        reopened = {self.checklist.digests.get(item) for item in new_round.reopened}
        kept = set(self.checklist.digests.values()) - reopened
        self.greens = {digest: green for digest, green in self.greens.items() if digest in kept}
        self.merged = set(self.greens)
        self.failures.clear()
        self.totals = Totals(wall_before=new_round.wall_before.ToTimedelta())
        self.first_submission = self.submission
        self.last_worked = None
        self.in_progress = None

    def _start_attempt(self, item: str) -> None:
        self.in_progress = item
        self.step_charged = False
        self.attempt_is_live = True
        self.last_worked = self.checklist
        self.has_ended_since = False

    def _charge_step(self) -> None:
        """An attempt costs a step from the model's first reply, so a crash before that costs nothing."""
        if self.in_progress is not None and not self.step_charged:
            self.totals.steps += 1
            self.step_charged = True

    def _count_outage(self, outage: pb.RunEvent.Outage) -> None:
        self.totals.outages += 1
        if outage.attempt_dropped and self.attempt_is_live and self.step_charged:
            self.totals.steps -= 1
            self.step_charged = False

    def _count_reply(self, reply: pb.RunEvent.Replied) -> None:
        self._charge_step()
        totals = self.totals
        totals.replies += 1
        if reply.contention == CONTENTION_CONTENDED:
            totals.contended_replies += 1
        totals.tokens += reply.usage.prompt_tokens + reply.usage.completion_tokens
        totals.constraint_tokens += reply.constraint_tokens
        for constraint in reply.constraints_present:
            totals.windows_present[constraint].add(totals.windows)
        for constraint in reply.constraints_missing:
            totals.windows_missing[constraint].add(totals.windows)

    def _end_attempt(self, attempt: pb.Attempt) -> None:
        self._charge_step()
        self.in_progress = None
        self.step_charged = False
        if not attempt.item_digest:
            attempt = self._from_format_1(attempt)
        if attempt.commit:
            self.greens[attempt.item_digest] = attempt
            self.totals.green_points += 1
        else:
            self.failures[attempt.item_digest].append(attempt)

    def _from_format_1(self, stored: pb.Attempt) -> pb.Attempt:
        """Format 1 has no digest and no proof, and counted a check that was shared or had passed all along."""
        attempt = pb.Attempt(item_digest=self.checklist.digests.get(stored.item, ""))
        attempt.MergeFrom(stored)
        item = next((item for item in self.task.items if item.id == stored.item), None)
        if item and attempt.commit:
            passed_before = self.preflight is not None and item.id in self.preflight.already_passing
            attempt.proof.check = self.checklist.check_of(item)
            if self.checklist.has_own_check(item) and not passed_before:
                attempt.proof.kind = pb.Proof.KIND_CHECK
            else:
                attempt.proof.kind = pb.Proof.KIND_NONE
                attempt.proof.doubt = "Its check is shared, or passed before the work."
        return attempt
