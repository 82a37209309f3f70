"""What the model is told. It comes from stored state alone, and its size does not grow with the checklist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from nightmesh.core.fences import fenced
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.tools_pb2 import Commit, ListFilesResponse, ReadFileResponse
from nightmesh_harness.runs.constraints import pinned
from nightmesh_harness.runs.state import RunState, check_of

SHOWN_DONE, SHOWN_COMMITS, SHOWN_FILES, SHOWN_NOTES = 10, 5, 30, 5

ROLE = (
    "You are working through a checklist in a git repository, one item at a time. Change files with the tools. "
    "When the item is finished, reply with one short sentence and no tool call. "
    "Its check is then run for you, and the work is committed if it passes."
)
# Without it, a small model that has written the right file writes it again.
AFTER_A_CHANGE = 'If that finishes the item, reply only "Done."'


class Detail(IntEnum):
    """A prompt that does not fit is tried again with less."""

    BARE = 0
    BRIEF = 1
    FULL = 2


@dataclass(frozen=True)
class Surroundings:
    commits: Sequence[Commit]
    listing: ListFilesResponse
    notes: Sequence[str]
    uncommitted: str


def system_prompt(task: pb.Task) -> str:
    """The same in every request of a run, so that it stays in the prefix cache."""
    return _sections(
        ROLE,
        task.goal and f"Goal: {task.goal}",
        pinned(task),
        task.protect and "The checks and their files are protected: changes to them are undone.",
        task.setup and f"The project has been set up with: {task.setup}",
        task.check and f"This must pass after every item: {task.check}",
    )


def progress(state: RunState, around: Surroundings, detail: Detail) -> str:
    done, listing = list(state.greens), around.listing
    latest = f" The latest: {', '.join(done[-SHOWN_DONE:])}." if done else ""
    names = [entry.path + "/" * entry.is_folder for entry in listing.entries] + ["..."] * bool(listing.next_page_token)
    background = _sections(
        "Recent commits:\n" + "\n".join(f"- {commit.subject[:100]}" for commit in around.commits),
        f"Files: {', '.join(names) or 'none yet'}",
        around.notes and "Your notes:\n" + "\n".join(f"- {note}" for note in around.notes[-SHOWN_NOTES:]),
    )
    uncommitted = around.uncommitted if detail is Detail.FULL else around.uncommitted[:500]
    return _sections(
        f"{len(state.done_items())} of {len(state.task.items)} items are done.{latest}",
        detail > Detail.BARE and background,
        uncommitted and f"You have begun the item below. Your changes so far:\n{fenced(uncommitted)}",
    )


def assignment(state: RunState, item: pb.Item, files: Mapping[str, ReadFileResponse], detail: Detail) -> str:
    shown = [_file(path, file) for path, file in files.items()] if detail is Detail.FULL else []
    failures = state.failures[item.id] if detail > Detail.BARE else []
    # A small model takes a diff for an example, whatever is said about it.
    with_diff = detail is Detail.FULL and not state.model_copies_failures
    return _sections(
        *shown,
        *(_failure(attempt, in_full=with_diff and attempt is failures[-1]) for attempt in failures),
        f"The check that will be run: {check_of(item, state.task)[:1000]}",
        f"Item {item.id}: {item.description.strip()}",
        item.files and f"Work in: {', '.join(item.files)}",
    )


def outcome_of(attempt: pb.Attempt) -> str:
    return f"Item {attempt.item} " + ("passed and is committed." if attempt.commit else "failed, and is rolled back.")


def _file(path: str, file: ReadFileResponse) -> str:
    part = f" (lines 1 to {file.end_line} of {file.total_lines})" if file.end_line < file.total_lines else ""
    return f"{path}{part} now holds:\n{fenced(file.text)}"


def _failure(attempt: pb.Attempt, *, in_full: bool) -> str:
    output = attempt.output[-(1500 if in_full else 300) :].strip()
    lines = [
        f"An earlier attempt at this item was rolled back. {attempt.failure}",
        attempt.cut_short and f"It was cut short: {attempt.cut_short}",
        in_full and attempt.diff and f"What it changed:\n{fenced(attempt.diff)}",
        output and f"What the check printed:\n{fenced(output)}",
    ]
    return "\n".join(line for line in lines if line)


def _sections(*parts: object) -> str:
    return "\n\n".join(str(part) for part in parts if part)
