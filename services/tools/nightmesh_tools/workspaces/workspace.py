"""One workspace: where its files are, and what may be done to them."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable
from nightmesh_tools.git.git import Git
from nightmesh_tools.workspaces.protection import Protection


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
    def is_checked_out(self) -> bool:
        return (self.git_dir / "index").exists()

    @property
    def writable(self) -> bool:
        return self.managed or self.record.in_place.writable

    def protection(self) -> Protection:
        """The policy as it applies to the present last commit."""
        git = Git(self.git_dir, self.root)
        return Protection(self.record.policy, lambda: git.paths("ls-tree", "-r", "--name-only", "HEAD"))

    def check_writable(self, path: PurePosixPath, content: bytes = b"") -> None:
        if not self.writable:
            raise MeshError(Reason.WRITE_DENIED, "This workspace is read-only.", "The user can allow writes: --write.")
        in_git = ".git" in map(str.lower, path.parts)
        if refusal := "is protected" if in_git else self.protection().refusal(str(path), lambda: content):
            hint = "Leave it as it is, and change other files."
            if self.protection().protects(str(path)):
                hint += " A new test goes in a new file, named like the tests that are there."
            raise MeshError(Reason.WRITE_DENIED, printable(f"{path} {refusal}."), hint)
