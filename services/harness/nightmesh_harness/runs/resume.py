"""Comparing the ledger with git. Git is the truth for what is done, and the ledger for what was spent."""

from collections.abc import Sequence

from nightmesh.core.names import branch_of
from nightmesh.v1.harness_pb2 import Item
from nightmesh.v1.tools_pb2 import Commit
from nightmesh_harness.runs.state import RunState
from nightmesh_harness.runs.workspace import ITEM_TRAILER, RUN_TRAILER


def disagreement(state: RunState, commits: Sequence[Commit]) -> str | None:
    on_branch = {commit.id for commit in commits}
    if not (lost := [item for item, commit in state.greens.items() if commit not in on_branch]):
        return None
    branch, last = branch_of(state.task.name), state.greens[lost[-1]]
    return (
        f"The ledger and git disagree: {branch} no longer holds the commits of {', '.join(lost[:20])}. "
        f"Put it back with `git branch -f {branch} {last}`, or give the task a new name."
    )


def unrecorded_greens(state: RunState, commits: Sequence[Commit]) -> list[tuple[Item, str]]:
    """Items, with their commits, that git has and the ledger lacks, as after a crash between the two."""
    ours = [commit for commit in commits if commit.trailers.get(RUN_TRAILER) == state.task.name]
    found = {commit.trailers.get(ITEM_TRAILER, ""): commit.id for commit in ours}
    return [(item, found[item.id]) for item in state.task.items if item.id in found and item.id not in state.greens]
