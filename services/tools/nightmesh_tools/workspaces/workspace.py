"""One workspace: where its files are, and what may be done to them."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable
from nightmesh_tools.git.git import Git
from nightmesh_tools.git.submodules import Submodules
from nightmesh_tools.workspaces.protection import Protection

RECORD = "workspace.binpb"


@dataclass(frozen=True)
class Workspace:
    record: pb.Workspace
    state: Path  # the service's own files about it, out of the sandbox's sight

    @property
    def managed(self) -> bool:
        return self.record.HasField("managed")

    @property
    def root(self) -> Path:
        return Path(self.record.in_place.path) if self.record.HasField("in_place") else self.state / "tree"

    @property
    def git_dir(self) -> Path:
        return self.state / "git" if self.managed else self.root / ".git"

    @property
    def git(self) -> Git:
        require(self.managed, "This call needs git.", "Open a `managed` workspace.")
        return Git(self.git_dir, self.root)

    @property
    def is_checked_out(self) -> bool:
        return (self.git_dir / "index").exists()

    @property
    def writable(self) -> bool:
        return self.managed or self.record.in_place.writable

    def protection(self) -> Protection:
        """The policy as it applies to the present last commit."""
        return Protection(self.record.policy, lambda: self.git.paths("ls-tree", "-r", "--name-only", "HEAD"))

    def branches_of_namesakes(self) -> set[str]:
        """The branches that other owners' workspaces of this name publish to the same source."""
        unscoped = self.record.id.partition("@")[0]
        branches = set()
        for state in (self.state.with_name(unscoped), *self.state.parent.glob(f"{unscoped}@*")):
            with suppress(FileNotFoundError):
                other = Workspace(pb.Workspace.FromString((state / RECORD).read_bytes()), state)
                if state != self.state and other.record.managed.source == self.record.managed.source:
                    branches.add(other.git.head_ref)
        return branches

    def check_writable(self, path: PurePosixPath, content: bytes = b"") -> None:
        if not self.writable:
            raise MeshError(Reason.WRITE_DENIED, "This workspace is read-only.", "The user can allow writes: --write.")
        if refusal := self._refusal(path, content):
            hint = "Leave it as it is, and change other files."
            if self.protection().protects(str(path)):
                hint += " A new test goes in a new file, named like the tests that are there."
            raise MeshError(Reason.WRITE_DENIED, printable(f"{path} {refusal}."), hint)

    def _refusal(self, path: PurePosixPath, content: bytes) -> str | None:
        if ".git" in map(str.lower, path.parts):
            return "is protected"
        submodules = Submodules(self.git).read() if self.managed else []
        for submodule in submodules:
            if path.is_relative_to(submodule.path):
                return f"is protected, as it belongs to the submodule {submodule.path}"
        return self.protection().refusal(str(path), lambda: content)
