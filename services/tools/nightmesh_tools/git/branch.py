"""A run's branch: its commits in the service's copy, and their publication to the source."""

import re

from google.protobuf.timestamp_pb2 import Timestamp

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.core.names import branch_of
from nightmesh.server.paging import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable
from nightmesh_tools.git.git import Git
from nightmesh_tools.workspaces.workspace import Workspace

PUBLISHED = "refs/nightmesh/published"
SOURCE_HEAD = "refs/nightmesh/source-head"
SOURCE_BRANCH = "refs/nightmesh/source-branch"
OBJECT_ID = re.compile(r"[0-9a-f]{40}")
# Files are committed byte for byte, whatever a .gitattributes in the tree asks for.
ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"


class Branch:
    def __init__(self, workspace: Workspace) -> None:
        require(workspace.managed, "This call needs git.", "Open a `managed` workspace.")
        self._git = Git(workspace.git_dir, workspace.root)
        self._source = workspace.record.managed.source
        self._name = branch_of(workspace.record.managed.name)
        self._ref = f"refs/heads/{self._name}"

    @property
    def head(self) -> str:
        return self._git("rev-parse", "HEAD")

    @property
    def is_published(self) -> bool:
        return self._git.resolve("HEAD") in (self._git.resolve(PUBLISHED), self._git.resolve(SOURCE_HEAD))

    def open(self) -> pb.OpenWorkspaceResponse:
        """Every step can be done again, so a crash anywhere in it is mended by the next call."""
        self._initialise()
        try:
            self._follow_source()
        except MeshError as error:
            if not self._git.resolve("HEAD"):
                hint = "The workspace must be the top folder of a git repository with a commit, or its URL."
                raise MeshError(Reason.GIT_FAILED, f"{self._source}: {error.message}", hint) from None
        try:
            base = self._git("merge-base", "HEAD", SOURCE_HEAD)
        except MeshError:
            message = f"{self._name} shares no history with the HEAD of {self._source}."
            raise MeshError(
                Reason.GIT_FAILED, message, "Check out the branch it came from, or rename the run."
            ) from None
        return pb.OpenWorkspaceResponse(head=self.head, base=base, publish_error=self._publish())

    def commit(self, request: pb.CommitRequest) -> pb.CommitResponse:
        if (head := self.head) != request.expected_head:
            raise MeshError(Reason.HEAD_MOVED, f"The head is {head}.", "Call ListCommits to see what has landed.")
        require(all(re.fullmatch(r"[A-Za-z][\w-]*", key) for key in request.trailers), "A trailer is misnamed.", "")
        require(subject := _one_line(request.subject), "`subject` is empty.", "Say what the commit does.")
        trailers = "".join(f"{key}: {_one_line(value)}\n" for key, value in sorted(request.trailers.items()))
        commit = self._git("commit-tree", request.snapshot, "-p", head, given=f"{subject}\n\n{trailers}")
        self._git("update-ref", self._ref, commit, head)
        return pb.CommitResponse(commit=commit, publish_error=self._publish())

    def list_commits(self, request: pb.ListCommitsRequest) -> pb.ListCommitsResponse:
        for given in filter(None, (request.after, request.page_token)):
            require(OBJECT_ID.fullmatch(given), f"{given!r} is not a commit's id.", "Give all 40 digits.")
        size = min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        span = [request.page_token or "HEAD", *([f"^{request.after}"] if request.after else [])]
        layout = "--format=%H%n%ct%n%s%n%(trailers:only,unfold)"
        entries = self._git.paths("log", "--first-parent", "--ignore-missing", f"-{size + 1}", layout, *span, "--")
        commits = [_read_commit(printable(entry)) for entry in entries]
        return pb.ListCommitsResponse(
            commits=commits[:size], next_page_token=commits[size].id if commits[size:] else ""
        )

    def _initialise(self) -> None:
        directory = self._git.directory
        self._git.tree.mkdir(exist_ok=True)
        for stale in (*directory.parent.glob("*.lock"), *directory.glob("*.lock"), *directory.glob("refs/**/*.lock")):
            stale.unlink()
        self._git("init", "--quiet", "--template=")
        self._git("symbolic-ref", "HEAD", self._ref)
        (directory / "info").mkdir(exist_ok=True)
        (directory / "info/attributes").write_text(ATTRIBUTES)

    def _follow_source(self) -> None:
        listed = self._git("ls-remote", "--", self._source, self._ref, remote=True).split()
        wanted = [f"+HEAD:{SOURCE_HEAD}", *([f"+{self._ref}:{SOURCE_BRANCH}"] if self._ref in listed else [])]
        options = ["--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules", "--no-write-fetch-head"]
        self._git("fetch", *options, "--", self._source, *wanted, remote=True)
        theirs = self._git.resolve(SOURCE_BRANCH) if self._ref in listed else None
        if theirs == self._git.resolve(PUBLISHED) and self._git.resolve("HEAD"):
            return
        # The branch is new here, or its owner has moved it. Either way, theirs is the truth.
        self._git("update-ref", self._ref, theirs or SOURCE_HEAD)
        self._git("update-ref", *([PUBLISHED, theirs] if theirs else ["-d", PUBLISHED]))

    def _publish(self) -> str:
        if (head := self.head) == self._git.resolve(PUBLISHED):
            return ""
        try:
            options = ["--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--no-recurse-submodules"]
            self._git("push", *options, "--", self._source, f"{head}:{self._ref}", remote=True)
        except MeshError as error:
            if "checked out" in error.message:
                return f"{self._name} is checked out in {self._source}, so it cannot advance. Switch to another branch."
            return error.message
        self._git("update-ref", PUBLISHED, head)
        return ""


def _one_line(text: str) -> str:
    return " ".join(text.replace("\0", "").split())


def _read_commit(entry: str) -> pb.Commit:
    commit, seconds, subject, *lines = entry.split("\n")
    trailers = {key: value.strip() for key, _, value in (line.partition(":") for line in lines if line)}
    return pb.Commit(id=commit, subject=subject, trailers=trailers, time=Timestamp(seconds=int(seconds)))
