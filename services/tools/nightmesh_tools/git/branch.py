"""A run's branch: its commits in the service's copy, and their publication to the source."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import count

from google.protobuf.timestamp_pb2 import Timestamp

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.core.escape_codes import without_escape_codes
from nightmesh.core.names import branch_of
from nightmesh.server.paging import page_size_of
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable
from nightmesh_tools.git.git import EMAIL, OBJECT_ID
from nightmesh_tools.git.merges import is_merged
from nightmesh_tools.git.source import Source
from nightmesh_tools.git.submodules import Submodules
from nightmesh_tools.workspaces.removal import remove_tree
from nightmesh_tools.workspaces.workspace import Workspace

HEADS = "refs/heads/"
PUBLISHED = "refs/nightmesh/published"
SOURCE_HEAD = "refs/nightmesh/source-head"
SOURCE_BRANCH = "refs/nightmesh/source-branch"
# The source's commit at which the service made the branch.
START = "refs/nightmesh/start"

RUN_TRAILER = "Nightmesh-Run"
OWNER_TRAILER = "Nightmesh-Owner"
LOG_FORMAT = "--format=%H%n%ct%n%s%n%(trailers:only,unfold)"
PUSH = ("push", "--quiet", "--no-verify", "--no-thin", "--no-follow-tags", "--no-signed", "--no-recurse-submodules")


class Branch:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._git = workspace.git
        self._managed = workspace.record.managed
        self._source = Source(self._managed.source, self._git)

    @property
    def head(self) -> str:
        return self._git("rev-parse", "HEAD")

    @property
    def is_published(self) -> bool:
        return self._git.resolve("HEAD") in (self._git.resolve(PUBLISHED), self._git.resolve(SOURCE_HEAD))

    def open(self, before_moving: Callable[[], None]) -> pb.OpenWorkspaceResponse:
        """Every step can be done again, so a crash anywhere in it is mended by the next call.

        `before_moving` is called if the head is about to go to another commit.
        """
        self._git.tree.mkdir(exist_ok=True)
        self._remove_stale_locks()
        is_new = not self._git.resolve("HEAD")
        try:
            refs = self._source.refs("HEAD", f"{HEADS}nightmesh*")
            if "HEAD" not in refs:
                raise MeshError(Reason.GIT_FAILED, "Its HEAD names no commit.", "")
            if is_new:  # an earlier try may have been for a repository with another hash
                remove_tree(self._git.directory)
            self._source.prepare_copy(refs["HEAD"])
            self._source.fetch("HEAD", SOURCE_HEAD)
        except MeshError as error:
            # A copy that exists can be worked in while its source is out of reach.
            if is_new:
                hint = "The workspace must be the top folder of a git repository with a commit, or its URL."
                raise MeshError(Reason.GIT_FAILED, f"{self._source.location}: {error.message}", hint) from None
        else:
            self._follow_source(refs, before_moving)
        head = self.head
        name = self._ref.removeprefix(HEADS)
        if not (base := self._git.attempt("merge-base", head, SOURCE_HEAD)):
            message = f"{name} shares no history with the HEAD of {self._source.location}."
            raise MeshError(Reason.GIT_FAILED, message, "Check out the branch it came from, or rename the run.")
        publish_error = "" if head == self._git.resolve(PUBLISHED) else self._publish(head)
        return pb.OpenWorkspaceResponse(head=head, base=base, branch=name, publish_error=publish_error)

    def commit(self, request: pb.CommitRequest) -> pb.CommitResponse:
        if (head := self.head) != request.expected_head:
            raise MeshError(Reason.HEAD_MOVED, f"The head is {head}.", "Call ListCommits to see what has landed.")
        require(all(re.fullmatch(r"[A-Za-z][\w-]*", key) for key in request.trailers), "A trailer is misnamed.", "")
        subject = _one_line(request.subject)
        require(subject, "`subject` is empty.", "Say what the commit does.")
        trailers = dict(request.trailers)
        if self._managed.owner:
            trailers[OWNER_TRAILER] = self._managed.owner
        footer = "".join(f"{key}: {_one_line(value)}\n" for key, value in sorted(trailers.items()))
        commit = self._git("commit-tree", request.snapshot, "-p", head, stdin=f"{subject}\n\n{footer}")
        self._git("update-ref", "HEAD", commit, head)
        return pb.CommitResponse(commit=commit, publish_error=self._publish(commit))

    def list_commits(self, request: pb.ListCommitsRequest) -> pb.ListCommitsResponse:
        for given in filter(None, (request.after, request.page_token)):
            require(OBJECT_ID.fullmatch(given), f"{given!r} is not a commit's id.", "Give all of its digits.")
        size = page_size_of(request)
        span = [request.page_token or "HEAD"]
        if request.after:
            span.append(f"^{request.after}")
        commits = self._log("--first-parent", "--ignore-missing", f"-{size + 1}", *span)
        next_page = commits[size].id if len(commits) > size else ""
        return pb.ListCommitsResponse(commits=commits[:size], next_page_token=next_page)

    @property
    def _ref(self) -> str:
        return self._git.head_ref

    def _log(self, *arguments: str) -> list[pb.Commit]:
        return [_read_commit(printable(entry)) for entry in self._git.paths("log", LOG_FORMAT, *arguments, "--")]

    def _remove_stale_locks(self) -> None:
        """A killed git leaves lock files. None is in use, since only this service runs git here, one call at a time."""
        for pattern in ("*.lock", "git/*.lock", "set-up-git/*.lock", "git/refs/**/*.lock", "git/modules/*/**/*.lock"):
            for lock in self._workspace.state.glob(pattern):
                lock.unlink()

    def _follow_source(self, refs: Mapping[str, str], before_moving: Callable[[], None]) -> None:
        """Chooses the head. docs/repositories.md has the cases: merged, deleted, moved, or left as it was."""
        git = self._git
        ours = git.resolve("HEAD")
        source_head = git("rev-parse", SOURCE_HEAD)
        self._source.fetch_files(source_head)
        ref, theirs = self._choose_branch(refs)
        published = git.resolve(PUBLISHED) if ref == self._ref else None
        head = theirs or source_head  # if the branch is new here, or its owner has moved or deleted it
        if ours and (theirs == published or (not theirs and ours != published)):
            head = ours
        is_unused = head == git.resolve(START) and not self._latest_commit_of_a_run(head)
        if is_unused or is_merged(git, head, source_head):
            head = source_head

        if head != ours:
            before_moving()
        if head != source_head:
            self._source.fetch_files(head)
        # The operator's credentials must not bring a user the repositories that a submodule names.
        Submodules(git).fetch(self._source.location, head, source_head, from_network=not self._managed.owner)
        if head == source_head and (is_unused or not theirs):
            git("update-ref", START, head)
        if ref != self._ref and ours:
            git("update-ref", "-d", self._ref)
        git("update-ref", ref, head)
        git("symbolic-ref", "HEAD", ref)
        if theirs:
            git("update-ref", PUBLISHED, theirs)
        else:
            git("update-ref", "-d", PUBLISHED)

    def _choose_branch(self, refs: Mapping[str, str]) -> tuple[str, str | None]:
        """The branch to publish, and its commit in the source if it is there already."""
        if self._ref in refs and self._git.resolve(PUBLISHED):
            return self._ref, self._fetch_branch(self._ref)
        claimed = self._workspace.branches_of_namesakes()
        for is_usual, ref in self._candidates():
            # Refs are files, so no branch can be inside another.
            if ref in claimed or any(ref.startswith(f"{name}/") or name.startswith(f"{ref}/") for name in refs):
                continue
            if ref not in refs:
                return ref, None
            tip = self._fetch_branch(ref)
            if tip == self._git.resolve("HEAD") or self._is_ours(tip, is_usual=is_usual):
                return ref, tip
        raise AssertionError("the candidates never end")

    def _candidates(self) -> Iterator[tuple[bool, str]]:
        name = self._managed.name
        yield True, HEADS + branch_of(name)
        yield False, f"{HEADS}nightmesh-{name}"
        for number in count(2):
            yield False, f"{HEADS}nightmesh-{name}-{number}"

    def _is_ours(self, tip: str, *, is_usual: bool) -> bool:
        """Whether this run may go on from an existing branch.

        A branch with the usual name is ours unless it holds another owner's work. Any other must end in our commit.
        """
        latest = self._latest_commit_of_a_run(tip) if is_usual else self._log("-1", tip)[0]
        if latest is None:
            return True
        same_owner = latest.trailers.get(OWNER_TRAILER, "") == _one_line(self._managed.owner)
        return same_owner and (is_usual or latest.trailers.get(RUN_TRAILER) == self._managed.name)

    def _latest_commit_of_a_run(self, tip: str) -> pb.Commit | None:
        unmerged = self._log("-1", "--fixed-strings", f"--committer=<{EMAIL}>", tip, f"^{SOURCE_HEAD}")
        return unmerged[0] if unmerged else None

    def _fetch_branch(self, ref: str) -> str:
        self._source.fetch(ref, SOURCE_BRANCH)
        return self._git("rev-parse", SOURCE_BRANCH)

    def _publish(self, head: str) -> str:
        try:
            self._push(head)
        except MeshError as error:
            if "checked out" in error.message:
                name = self._ref.removeprefix(HEADS)
                place = self._source.location
                return f"{name} is checked out in {place}, so it cannot advance. Switch to another branch."
            return error.message
        self._git("update-ref", PUBLISHED, head)
        return ""

    def _push(self, head: str) -> None:
        if self._source.is_partial and head == self._git.resolve(SOURCE_HEAD):
            # Git 2.39 hangs when a partial clone is pushed a commit that it got from its own remote.
            self._source.set_branch(self._ref, head, expected=self._git.resolve(PUBLISHED))
            return
        target = ("--", self._source.location, f"{head}:{self._ref}")
        try:
            self._git(*PUSH, *target, remote=True)
        except MeshError:
            published = self._git.resolve(PUBLISHED)
            if not published or self._git.attempt("merge-base", published, head) == published:
                raise
            # The head has started again, as after a squash. Only the very commit that was examined is replaced.
            self._git(*PUSH, f"--force-with-lease={self._ref}:{published}", *target, remote=True)


def _one_line(text: str) -> str:
    return " ".join(without_escape_codes(text).split())


def _read_commit(entry: str) -> pb.Commit:
    commit, seconds, subject, *lines = entry.split("\n")
    trailers = {key: value.strip() for key, _, value in (line.partition(":") for line in lines if line)}
    return pb.Commit(id=commit, subject=subject, trailers=trailers, time=Timestamp(seconds=int(seconds)))
