"""A repository as `init` sees it, and what a language's module finds out about it."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from nightmesh.core.errors import MeshError, Reason

# The sandbox always shows these.
SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64")
# A manifest in one of these belongs to something other than the project.
OTHER_FOLDERS = {"docs", "doc", "examples", "example", "vendor", "third_party", "tests", "test", "tools", "scripts"}
QUERY_SECONDS = 60


@dataclass
class Recipe:
    setup: list[str] = field(default_factory=list)
    test: str = ""
    toolchains: list[Path] = field(default_factory=list)
    manifests: list[Path] = field(default_factory=list)  # when one changes, set-up must run again
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Project:
    folder: Path
    files: frozenset[str]  # those that git knows, from `folder`
    checks: str  # the commands that the user has already given

    def has(self, *names: str) -> bool:
        return any(name in self.files for name in names)

    def paths(self, *names: str) -> list[Path]:
        return [self.folder / name for name in names if name in self.files]

    def checks_run(self, programs: str) -> bool:
        """Whether a check starts one of `programs`, which is a regular expression."""
        return bool(re.search(rf"(?<![\w.-])({programs})(?![\w./-])", self.checks))

    def text(self, name: str) -> str:
        path = self.folder / name
        return path.read_text(encoding="utf-8-sig", errors="replace") if self.has(name) and path.is_file() else ""

    def document(self, name: str) -> dict[str, Any]:
        """A TOML or JSON file's content, which is empty if there is no such file."""
        text = self.text(name)
        try:
            return dict(json.loads(text or "{}") if name.endswith(".json") else tomllib.loads(text))
        except (ValueError, TypeError) as error:
            raise MeshError(Reason.BAD_TASK, f"{self.folder / name}: {error}.", "Correct the file.") from None

    def part_with(self, *manifests: str) -> "Project":
        """The project itself, unless the manifest is in exactly one of its folders, such as `backend`."""
        paths = [PurePosixPath(file) for file in self.files if file.count("/") == 1]
        folders = {str(path.parent) for path in paths if path.name in manifests} - OTHER_FOLDERS
        if self.has(*manifests) or len(folders) != 1:
            return self
        prefix = f"{folders.pop()}/"
        inside = frozenset(file.removeprefix(prefix) for file in self.files if file.startswith(prefix))
        return replace(self, folder=self.folder / prefix, files=inside)

    def output_of(self, *argv: str | Path, **variables: str) -> str:
        """What a program prints, or "" if it fails. It runs in the project's folder, as version managers need."""
        try:
            result = subprocess.run(
                argv,
                cwd=self.folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=QUERY_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return "" if result.returncode else os.fsdecode(result.stdout).rstrip("\n")


def installation(prefix: Path) -> list[Path]:
    """What the sandbox must show for the programs that are installed under `prefix` to run."""
    if any(prefix.is_relative_to(folder) for folder in SYSTEM_FOLDERS) or prefix == Path("/"):
        return []
    if prefix in (Path.home(), Path.home() / ".local"):  # these hold the user's own files too
        return [prefix / "bin", prefix / "lib"]
    # Nix and Homebrew keep a program's libraries in other packages.
    if prefix.is_relative_to("/nix/store"):
        return [prefix, Path("/nix/store")]
    if "Cellar" in prefix.parts:
        return [prefix, Path(*prefix.parts[: prefix.parts.index("Cellar")])]
    return [prefix]


def single_program(name: str) -> list[Path]:
    """What the sandbox must show for a program that needs no other file: nothing, if it is the system's."""
    found = shutil.which(name)
    return [Path(found).absolute()] if found and installation(Path(found).resolve()) else []


def missing(program: str) -> str:
    return f"`{program}` does not run in this shell. Install it and run `init` again, or add it to `toolchains`."
