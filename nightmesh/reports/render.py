"""A report in each of its forms. What a task or a model wrote is escaped for the form that it goes into."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from nightmesh.core.fences import fenced
from nightmesh.core.names import is_git_url
from nightmesh.core.plain import as_plain
from nightmesh.reports.events import timeline
from nightmesh.v1.harness_pb2 import Report, RunEvent


def text(report: Report) -> str:
    return _render("report.txt", report)


def markdown(report: Report) -> str:
    return _render("report.md", report)


def html(report: Report, events: Iterable[RunEvent]) -> str:
    spans = timeline(islice(events, report.sequence))
    start = min((span.start for span in spans), default=None)
    end = max((span.end for span in spans), default=None)
    return _render("report.html", report, spans=spans, start=start, end=end)


def _render(template: str, report: Report, **more: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"fenced": fenced, "inline": _inline_markdown, "first_line": _first_line, "tail": _tail}
    environment.filters |= {"proof": _proof_in_words, "head": _head}
    run = as_plain(report)
    context = {"run": run, "figures": _figures(run), "warnings": _warnings(run), "commands": _commands(run)}
    context["unproven"] = [item for item in run["items"] if item["state"] == "unproven"]
    context["proven"] = [item for item in run["items"] if item["state"] == "done"]
    return environment.get_template(template).render(context | more).strip()


def _figures(run: dict[str, Any]) -> dict[str, str]:
    def used(name: str, show: Any = "{:,}".format) -> str:
        limit = run["budget"].get(name)
        return str(show(run[name])) + ("" if limit is None else f" of {show(limit)}")

    def clock(seconds: float) -> str:
        return str(timedelta(seconds=round(seconds)))

    pinning = f" ({run['constraint_tokens']:,} on constraints)" if run["constraint_tokens"] else ""
    states = Counter(item["state"] for item in run["items"])
    unproven = f", and {states['unproven']} unproven" if states["unproven"] else ""
    return {
        "Done": f"{states['done'] + states['already_done']} of {len(run['items'])}{unproven}",
        "Steps": used("steps"),
        "Time": used("wall", clock),
        "Tokens": used("tokens") + pinning,
        "Windows": str(run["windows"]),
        "Crashes": f"{run['crashes']}" + (f" (down {clock(run['downtime'])}, not charged)" if run["downtime"] else ""),
        "Outages": str(run["outages"]),
        "Contended": f"{run['contended_replies']} of {run['replies']} replies",
        "Sandbox": run["sandbox"].replace("unspecified", "not reached"),
    }


def _warnings(run: dict[str, Any]) -> list[str]:
    preflight = run.get("preflight", {})
    warnings = []
    if run["sandbox"] == "none":
        warnings.append("Commands ran with no sandbox.")
    if run["publish_error"]:
        warnings.append(f"The branch is behind the last green point: {run['publish_error']}")
    # The sandbox's limits are worth reading only as a likely cause of a failure.
    if run["outcome"] == "failed" or any("last_failure" in item for item in run["items"]):
        warnings += preflight.get("sandbox_limits", [])
    return warnings


def _proof_in_words(item: dict[str, Any]) -> str:
    proof = item.get("proof", {})
    if item["state"] == "already_done":
        return "It was ticked, and its check passed at the start."
    if proof.get("kind") == "check":
        return f"Its own check went from failing to passing: {_first_line(proof['check'])}"
    if proof.get("kind") == "tests":
        tests = ", ".join(proof["tests"][:5]) or "The added tests"
        return f"{tests} failed on the old code and passed on the new, under: {_first_line(proof['check'])}"
    return f"Nothing proves it. {proof.get('doubt', '')}".strip()


def _head(value: str, lines: int) -> str:
    """A diff's first lines, without git's own headers."""
    kept = [line for line in value.splitlines() if not line.startswith(("diff --git ", "index ", "--- ", "new file "))]
    shown = kept[:lines]
    if len(kept) > lines:
        shown.append(f"[{len(kept) - lines} more lines]")
    return "\n".join(shown)


def _commands(run: dict[str, Any]) -> list[str]:
    if not run["greens"]:
        return []
    if is_git_url(run["workspace"]):
        steps = [["fetch", run["workspace"], run["branch"]], ["log", "-p", "..FETCH_HEAD"], ["merge", "FETCH_HEAD"]]
        return [shlex.join(["git", *step]) for step in steps]
    steps = [["log", "-p", f"{run['base'][:12]}..{run['branch']}"], ["merge", run["branch"]]]
    return [shlex.join(["git", "-C", run["workspace"].removeprefix("file://"), *step]) for step in steps]


def _inline_markdown(value: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#!~$@]", r"\\\g<0>", " ".join(value.split()))


def _first_line(value: str) -> str:
    line = value.strip().partition("\n")[0]
    return line if len(line) <= 80 else line[:79] + "…"


def _tail(value: str, lines: int) -> str:
    return "\n".join(value.rstrip().splitlines()[-lines:])
