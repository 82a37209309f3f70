"""Telling whether the user has taken a branch's work, however they merged it."""

from nightmesh.core.errors import MeshError
from nightmesh_tools.git.git import Git

SAMPLED_PATHS = 50
EXAMINED_COMMITS = 100
SQUASH_MESSAGE = "Squashed commit of the following:"


def is_merged(git: Git, tip: str, into: str) -> bool:
    base = git.attempt("merge-base", tip, into)
    if base == tip:
        return True
    if base is None or base == into:
        return False
    try:
        return _is_squashed(git, base, tip, into)
    except MeshError:  # a treeless clone lacks what this needs, and then the work is kept
        return False


def _is_squashed(git: Git, base: str, tip: str, into: str) -> bool:
    paths = [change.path for change in git.changes(base, tip)]
    if not paths:
        return False
    since = (into, f"^{tip}")
    # `git merge --squash` lists what it took, which holds even if the user edited the result.
    if git("rev-list", "--fixed-strings", "--all-match", f"--grep={SQUASH_MESSAGE}", f"--grep=commit {tip}", *since):
        return True
    if _holds(git, into, tip, paths):
        return True
    # Later commits may have changed the same lines again, so earlier ones are examined too.
    touching = git("rev-list", "--full-history", "--reverse", *since, "--", *paths[:SAMPLED_PATHS]).split()
    return any(_holds(git, commit, tip, paths) for commit in touching[:EXAMINED_COMMITS])


def _holds(git: Git, commit: str, tip: str, paths: list[str]) -> bool:
    """Whether merging `tip`, which changes `paths`, would leave `commit` as it is."""
    if {change.path for change in git.changes(commit, tip)}.isdisjoint(paths):
        return True
    # It fails on a conflict, and before git 2.38.
    return git.attempt("merge-tree", "--write-tree", commit, tip) == git("rev-parse", f"{commit}^{{tree}}")
