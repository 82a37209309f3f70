"""One workspace: where its files are, and what may be done to them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import tools_pb2 as pb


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

    @cached_property
    def denied(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.record.policy.deny_write)

    def check_writable(self, path: PurePosixPath) -> None:
        if not self.writable:
            raise MeshError(Reason.WRITE_DENIED, "This workspace is read-only.", "The user can allow writes: --write.")
        if ".git" in map(str.lower, path.parts) or self.denied.match_file(path):
            raise MeshError(Reason.WRITE_DENIED, f"{path} is protected.", "Leave it as it is, and change other files.")
