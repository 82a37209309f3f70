"""Running git on the trusted directory, with no configuration that a model could have written."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from nightmesh.core.errors import MeshError, Reason
from nightmesh_tools.excerpt import Excerpt, printable

TIMEOUT_SECONDS = 900
EMAIL = "nightmesh@localhost"
OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
LINK_MODE = "120000"
SUBMODULE_MODE = "160000"
OVERRIDES = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.excludesFile": os.devnull,
    "core.quotePath": "false",
    "core.fsync": "committed,reference",
    "core.fsyncMethod": "batch",
    "fetch.fsckObjects": "false",  # old projects have commits that git works with, but would not make today
    "gc.auto": "0",  # a snapshot is reachable from no branch
    "maintenance.auto": "false",
    "user.name": "Nightmesh",
    "user.email": EMAIL,
}
# Only a fetch or a push reads the operator's own settings, for their credentials.
TRANSPORT_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG_GLOBAL")


@dataclass(frozen=True)
class Change:
    path: str
    status: str  # git's letter: A, D, M or T
    old_mode: str
    new_mode: str  # zeros once the file is gone, like its id
    old_id: str
    new_id: str


@dataclass(frozen=True)
class Git:
    directory: Path
    tree: Path
    index: Path | None = None
    objects: Path | None = None

    @staticmethod
    def in_checkout(folder: Path, *arguments: str, stdin: str = "") -> str:
        """Ask the user's own repository something, with the user's own settings."""
        return _as_text(_run(["git"], arguments, folder, _operators_environment(), stdin))

    @property
    def head_ref(self) -> str:
        """Read without starting git, which is safe since the service chose how this directory stores refs."""
        return (self.directory / "HEAD").read_text(encoding="utf-8").removeprefix("ref: ").strip()

    def with_index(self, index: Path) -> "Git":
        return replace(self, index=index)

    def __call__(self, *arguments: str, stdin: str = "", remote: bool = False) -> str:
        return _as_text(self.output(*arguments, stdin=stdin, remote=remote))

    def output(self, *arguments: str, stdin: str = "", remote: bool = False) -> bytes:
        environment = _operators_environment() if remote else self._environment()
        return _run(self._program(), arguments, self.tree, environment, stdin)

    def attempt(self, *arguments: str) -> str | None:
        """Returns None if the command fails, for commands whose failure means "no"."""
        try:
            return self(*arguments)
        except MeshError:
            return None

    def initialise(self, object_format: str, attributes: str) -> None:
        """`attributes` override any .gitattributes in the tree. What the directory holds already is kept."""
        (self.directory / "info").mkdir(parents=True, exist_ok=True)
        self("init", "--quiet", "--template=", f"--object-format={object_format}")
        (self.directory / "info/attributes").write_text(attributes)

    def take_objects(self, checkout: Path, listed: str) -> None:
        """Copy the objects with these ids, one on a line, whether or not all that they refer to is there."""
        if not listed:
            return
        with tempfile.TemporaryFile(dir=self.directory) as pack:
            _run(["git"], ("pack-objects", "--stdout"), checkout, _operators_environment(), f"{listed}\n", pack)
            pack.seek(0)
            _run(self._program(), ("index-pack", "--stdin"), self.tree, self._environment(), pack)

    def link(self) -> None:
        """Writes the tree's `.git` file, so that the model's `git log` works. The service never reads it."""
        (self.tree / ".git").write_text(f"gitdir: {self.directory}\n", encoding="utf-8")

    def changes(self, *sides: str) -> list[Change]:
        """What differs between two trees, or with `--cached`, between a tree and the index."""
        fields = self.paths("diff", "--raw", "--no-abbrev", "--no-renames", *sides, "--")
        changes = []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, status = header.removeprefix(":").split()
            changes.append(Change(path, status, old_mode, new_mode, old_id, new_id))
        return changes

    def paths(self, command: str, *arguments: str) -> list[str]:
        return self(command, "-z", *arguments).split("\0")[:-1]

    def stage(self, paths: Iterable[str]) -> None:
        if listed := "".join(f"{path}\0" for path in paths):
            self("update-index", "--add", "--replace", "-z", "--stdin", stdin=listed)

    def set_entries(self, entries: Iterable[tuple[str, str, str]]) -> None:
        """Put (mode, object id, path) in the index, whatever the files hold. A mode of zeros removes the path."""
        if listed := "".join(f"{mode} {object_id}\t{path}\0" for mode, object_id, path in entries):
            self("update-index", "-z", "--index-info", stdin=listed)

    def resolve(self, name: str) -> str | None:
        return self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", name)

    def excerpt(self, *arguments: str) -> str:
        excerpt = Excerpt()
        argv = [*self._program(), *arguments]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=self.tree, env=self._environment()) as process:
            assert process.stdout
            for chunk in iter(partial(process.stdout.read, 2**16), b""):
                excerpt.add(chunk)
        return str(excerpt)

    def _program(self) -> list[str]:
        overrides = [part for name, value in OVERRIDES.items() for part in ("-c", f"{name}={value}")]
        return ["git", f"--git-dir={self.directory}", f"--work-tree={self.tree}", *overrides]

    def _environment(self) -> dict[str, str]:
        variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
        }
        if self.index:
            variables["GIT_INDEX_FILE"] = str(self.index)
        if self.objects:
            variables["GIT_OBJECT_DIRECTORY"] = str(self.objects)
        return variables


def _operators_environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_", "NIGHTMESH_")) or name.startswith(TRANSPORT_VARIABLES)
    }
    return inherited | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def _run(
    program: list[str],
    arguments: Sequence[str],
    folder: Path,
    environment: dict[str, str],
    stdin: str | IO[bytes],
    into: IO[bytes] | None = None,
) -> bytes:
    try:
        result = subprocess.run(
            [*program, *arguments],
            input=os.fsencode(stdin) if isinstance(stdin, str) else None,
            stdin=None if isinstance(stdin, str) else stdin,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=environment,
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise MeshError(Reason.GIT_FAILED, f"git {arguments[0]} timed out.", "Check the repository.") from None
    if result.returncode:
        said = " ".join(printable(os.fsdecode(result.stderr)).split())
        raise MeshError(Reason.GIT_FAILED, f"git {arguments[0]} failed: {said}", "")
    return result.stdout


def _as_text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")
