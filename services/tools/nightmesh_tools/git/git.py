"""Running git on the trusted directory, with no configuration that a model could have written."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nightmesh.core.errors import MeshError, Reason
from nightmesh_tools.excerpt import Excerpt

TIMEOUT_SECONDS = 900
OVERRIDES = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.excludesFile": os.devnull,
    "core.quotePath": "false",
    "core.fsync": "committed,reference",
    "core.fsyncMethod": "batch",
    "gc.auto": "0",  # a snapshot is reachable from no branch
    "maintenance.auto": "false",
    "user.name": "Nightmesh",
    "user.email": "nightmesh@localhost",
}
# Only a fetch or a push reads the operator's own settings, for their credentials.
TRANSPORT_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG_GLOBAL")


@dataclass(frozen=True)
class Change:
    path: str
    status: str  # git's letter: A, D, M or T
    mode: str  # the new one; zeros once the file is gone
    old_id: str
    new_id: str


@dataclass(frozen=True)
class Git:
    directory: Path
    tree: Path
    index: Path | None = None

    def with_index(self, index: Path) -> "Git":
        return replace(self, index=index)

    def __call__(self, *arguments: str, given: str = "", remote: bool = False) -> str:
        try:
            result = subprocess.run(
                self._argv(arguments),
                input=os.fsencode(given),
                capture_output=True,
                cwd=self.tree,
                env=self._environment(remote=remote),
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise MeshError(Reason.GIT_FAILED, f"git {arguments[0]} timed out.", "Check the repository.") from None
        if result.returncode:
            said = " ".join(result.stderr.decode(errors="replace").split())
            raise MeshError(Reason.GIT_FAILED, f"git {arguments[0]} failed: {said}", "")
        return os.fsdecode(result.stdout).removesuffix("\n")

    def changes(self, *sides: str) -> list[Change]:
        """What differs between two trees, or with `--cached`, between a tree and the index."""
        fields = self.paths("diff", "--raw", "--no-abbrev", "--no-renames", *sides, "--")
        changes = []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, old_id, new_id, status = header.split()
            changes.append(Change(path, status, mode, old_id, new_id))
        return changes

    def blob(self, object_id: str) -> bytes:
        return os.fsencode(self("cat-file", "blob", object_id))

    def paths(self, command: str, *arguments: str) -> list[str]:
        return self(command, "-z", *arguments).split("\0")[:-1]

    def stage(self, paths: Iterable[str]) -> None:
        self("update-index", "--add", "--replace", "-z", "--stdin", given="".join(f"{path}\0" for path in paths))

    def resolve(self, name: str) -> str | None:
        try:
            return self("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        except MeshError:
            return None

    def excerpt(self, *arguments: str) -> str:
        excerpt, environment = Excerpt(), self._environment(remote=False)
        with subprocess.Popen(self._argv(arguments), stdout=subprocess.PIPE, cwd=self.tree, env=environment) as process:
            assert process.stdout
            for chunk in iter(partial(process.stdout.read, 2**16), b""):
                excerpt.add(chunk)
        return str(excerpt)

    def _argv(self, arguments: Iterable[str]) -> list[str]:
        overrides = [part for name, value in OVERRIDES.items() for part in ("-c", f"{name}={value}")]
        return ["git", f"--git-dir={self.directory}", f"--work-tree={self.tree}", *overrides, *arguments]

    def _environment(self, *, remote: bool) -> dict[str, str]:
        if remote:
            inherited = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith(("GIT_", "NIGHTMESH_")) or name.startswith(TRANSPORT_VARIABLES)
            }
            return inherited | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        own = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1"}
        return own | ({"GIT_INDEX_FILE": str(self.index)} if self.index else {})
