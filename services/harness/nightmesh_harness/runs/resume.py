"""Comparing the ledger with git. Git is the truth for what is done, and the ledger for what was spent."""

import shlex
from collections.abc import Sequence

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.tools_pb2 import Commit
from nightmesh_harness.runs.state import RunState

RUN_TRAILER = "Nightmesh-Run"
ITEM_TRAILER = "Nightmesh-Item"
DIGEST_TRAILER = "Nightmesh-Item-Digest"
PROOF_TRAILER = "Nightmesh-Proof"
PROOF_WORDS = {pb.Proof.KIND_CHECK: "check", pb.Proof.KIND_TESTS: "tests", pb.Proof.KIND_NONE: "none"}


def trailers_of(task: pb.Task, green: pb.Attempt) -> dict[str, str]:
    return {
        RUN_TRAILER: task.name,
        ITEM_TRAILER: green.item,
        DIGEST_TRAILER: green.item_digest,
        PROOF_TRAILER: PROOF_WORDS[green.proof.kind],
    }


def has_another_checklist(state: RunState) -> bool:
    """The run ended, and was then given a list that differs from the one it had worked on."""
    earlier = state.last_worked
    return state.has_ended_since and earlier is not None and earlier.entries != state.checklist.entries


def is_new_round(state: RunState, base: str) -> bool:
    """Editing a list refills no budget. Bringing a new one does, and so does going on after a merge."""
    if not state.last_worked or not has_another_checklist(state):
        return False
    shares_no_item = set(state.last_worked.digests.values()).isdisjoint(state.checklist.digests.values())
    return base != state.prepared.base or shares_no_item


def missing_greens(state: RunState, commits: Sequence[Commit]) -> list[tuple[pb.Item, pb.Attempt]]:
    """Those that the ledger has and the branch lacks."""
    on_branch = {commit.id for commit in commits}
    greens = [(item, green) for item in state.task.items if (green := state.green_of(item))]
    return [
        (item, green) for item, green in greens if not (green.commit in on_branch or green.item_digest in state.merged)
    ]


def command_to_find(green: pb.Attempt) -> str:
    """Passes if the work is there under another commit, as after a squash or a rebase. Empty if nothing can tell."""
    tests_exist = [f"test -e {shlex.quote(f'./{path}')} || exit" for path in green.proof.tests]
    can_tell = green.proof.kind == pb.Proof.KIND_CHECK or (green.proof.kind == pb.Proof.KIND_TESTS and tests_exist)
    return "\n".join([*tests_exist, green.proof.check]) if can_tell else ""


def disagreement(state: RunState, branch: str, lost: Sequence[pb.Item]) -> str:
    last = list(state.greens.values())[-1].commit
    return (
        f"The ledger and git disagree: {branch} no longer holds the commits of "
        f"{', '.join(item.id for item in lost[:20])}. "
        f"Put it back with `git branch -f {branch} {last}`, or give the task a new name."
    )


def unrecorded_greens(state: RunState, commits: Sequence[Commit]) -> list[tuple[pb.Item, pb.Attempt]]:
    """Those that git has and the ledger lacks, as after a crash between the two."""
    ours = [commit for commit in commits if commit.trailers.get(RUN_TRAILER) == state.task.name]
    by_digest = {commit.trailers.get(DIGEST_TRAILER): commit for commit in ours}
    kinds = {word: kind for kind, word in PROOF_WORDS.items()}
    found = []
    for item in state.task.items:
        digest = state.checklist.digests[item.id]
        if digest in by_digest and digest not in state.greens:
            commit = by_digest[digest]
            kind = kinds.get(commit.trailers.get(PROOF_TRAILER, ""), pb.Proof.KIND_NONE)
            proof = pb.Proof(kind=kind, check=state.checklist.check_of(item))
            found.append((item, pb.Attempt(item=item.id, item_digest=digest, commit=commit.id, proof=proof)))
    return found
