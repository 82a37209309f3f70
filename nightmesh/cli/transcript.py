"""Showing a turn as it happens."""

from collections.abc import Iterable, Iterator

from nightmesh.cli.output import out, progress, terminal_safe
from nightmesh.core.plain import enum_word
from nightmesh.v1 import memory_pb2
from nightmesh.v1.harness_pb2 import ChatResponse, Turn
from nightmesh.v1.tools_pb2 import SANDBOX_NONE, FileChange

CHANGES = {"written": "kept", "superseded": "replaced", "quarantined": "awaiting approval", "hidden": "hidden"}
DIFF_STYLES = {"+": "green", "-": "red"}


def show_turn(events: Iterable[ChatResponse], *, quietly: bool) -> Turn:
    streamed = ""
    for event in events:
        if event.content and not quietly:
            streamed += event.content
            out.print(terminal_safe(event.content), end="")
        elif streamed:
            out.print()
            streamed = streamed if event.HasField("turn") else ""
        for line in _notes(event):
            progress(line)
        for change in event.tool_use.result.changes:
            _show_change(change)
    turn = event.turn
    if not quietly and (turn.unverified or streamed.strip() != turn.answer):
        out.print(terminal_safe(turn.answer), style="red" if turn.unverified else None)
    if turn.source_paths and not turn.change_set:
        progress(f"From: {', '.join(turn.source_paths)}")
    if turn.change_set:
        progress("/undo takes back this turn's changes.")
    for warning in _warnings(turn):
        progress(warning, "red")
    return turn


def _warnings(turn: Turn) -> Iterator[str]:
    if turn.unverified:
        yield f"No file, tool or memory bears this out, so it may be made up: {', '.join(turn.unsupported)}"
    if turn.unread_files:
        yield f"The search did not reach {turn.unread_files:,} or more of the folder's files."
    if turn.memory_error:
        yield f"This turn went on without memory: {turn.memory_error}"
    if turn.sandbox == SANDBOX_NONE:
        yield "Commands run with no sandbox."


def show_hidden(words: list[str]) -> None:
    for text in words:
        progress(f"hidden: {text}")
    if words:
        progress("/undo brings it back, and `nightmesh memory forget --hidden` erases it now.")


def decision_lines(probe: memory_pb2.ProbeResponse) -> list[str]:
    reason = enum_word(memory_pb2.StopReason.DESCRIPTOR, probe.stop_reason).replace("_", " ")
    head = f"memory: {reason} (score {probe.score:.2f}, {probe.elapsed.ToMilliseconds()} ms)"
    return [head, *(f"recalled: {item.text}" for item in probe.evidence)]


def _show_change(change: FileChange) -> None:
    if change.irreversible:
        progress(f"{change.path} was changed, and is too large for /undo to put back.", "red")
    for line in change.diff.splitlines():
        progress(line, DIFF_STYLES.get(line[:1], "dim"))


def _notes(event: ChatResponse) -> Iterator[str]:
    if event.HasField("probe"):
        yield from decision_lines(event.probe)
    counts = {word: len(getattr(event.observed, name)) for name, word in CHANGES.items()}
    if any(counts.values()):
        yield "memory: " + ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    if event.HasField("tool_use"):
        yield f"{event.tool_use.call.name} {event.tool_use.call.arguments_json[:200]}"
    if archived := event.turn.compaction.archived_turns:
        yield f"Older turns archived: {archived}"
