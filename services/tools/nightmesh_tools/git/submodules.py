"""Submodules are checked out for the model and the checks to read. They never change."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel, TypeAdapter

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.files import save_atomically
from nightmesh.core.names import is_git_url
from nightmesh.storage.store import opaque
from nightmesh_tools.excerpt import printable
from nightmesh_tools.git.git import SUBMODULE_MODE, Git
from nightmesh_tools.git.source import Source


class Submodule(BaseModel):
    path: str  # from the workspace's root
    commit: str  # empty if its folder stays empty, as it is in the user's checkout


LISTING = TypeAdapter(list[Submodule])


class Submodules:
    def __init__(self, top: Git) -> None:
        self._top = top
        self._file = top.directory / "submodules.json"

    def read(self) -> list[Submodule]:
        """Each comes after the one that holds it."""
        return LISTING.validate_json(self._file.read_bytes()) if self._file.exists() else []

    def fetch(self, location: str, commit: str, described_by: str, *, from_network: bool) -> None:
        """Fetch those of `commit`. Their addresses come from the user's own commit, `described_by`."""
        found = self._fetch_within(self._top, "", location, commit, described_by, from_network=from_network)
        save_atomically(self._file, LISTING.dump_json(list(found)))

    def files(self) -> list[str]:
        return [
            f"{submodule.path}/{path}"
            for submodule in self.read()
            if submodule.commit
            for path in self._git_of(submodule.path, self._top.tree).paths("ls-tree", "-r", "--name-only", "HEAD")
        ]

    def check_out(self) -> None:
        for _, git in self._in_place():
            git("read-tree", "--reset", "-u", "HEAD")

    def changed_files(self) -> list[str]:
        return [
            f"{path}/{file}"
            for path, git in self._in_place()
            for file in git.paths("ls-files", "--modified", "--others", "--exclude-standard")
        ]

    def link(self) -> None:
        for _, git in self._in_place():
            git.link()

    def _in_place(self) -> Iterator[tuple[str, Git]]:
        for submodule in self.read():
            folder = self._top.tree / submodule.path
            # A command may have put a link where the folder was.
            if submodule.commit and folder.is_dir() and folder.resolve() == folder:
                yield submodule.path, self._git_of(submodule.path, folder)

    def _git_of(self, path: str, tree: Path) -> Git:
        return Git(self._top.directory / "modules" / opaque(path), tree)

    def _fetch_within(
        self, parent: Git, prefix: str, location: str, commit: str, described_by: str, *, from_network: bool
    ) -> Iterator[Submodule]:
        for entry in parent.paths("ls-tree", "-r", commit):
            header, _, name = entry.partition("\t")
            mode, _, wanted = header.split()
            if mode != SUBMODULE_MODE or name != printable(name):
                continue
            path = prefix + name
            if is_git_url(location):
                origin = _address(parent, described_by, name, location) if from_network else None
            else:
                origin = _checkout(Path(location), name)
            yield Submodule(path=path, commit=wanted if origin else "")
            if origin:
                git = self._git_of(path, self._top.tree)
                _fetch_commit(git, origin, wanted, path)
                git("config", "core.worktree", str(self._top.tree / path))
                yield from self._fetch_within(git, f"{path}/", origin, wanted, wanted, from_network=from_network)


def _fetch_commit(git: Git, origin: str, commit: str, path: str) -> None:
    if git.resolve("HEAD") == commit:
        return
    source = Source(origin, git)
    try:
        source.prepare_copy(commit)
        source.fetch(commit, "refs/nightmesh/wanted")
        source.fetch_files(commit)
    except MeshError as error:
        hint = "Run `git submodule update --recursive`." if source.is_local else "Check its URL in .gitmodules."
        raise MeshError(Reason.GIT_FAILED, f"The submodule {path} cannot be copied: {error.message}", hint) from None
    git("update-ref", "--no-deref", "HEAD", commit)


def _checkout(parent: Path, name: str) -> str | None:
    """The user's own checkout of a submodule, if they have made one."""
    folder = parent / name
    return str(folder) if (folder / ".git").exists() and folder.resolve() == folder else None


def _address(parent: Git, commit: str, name: str, parent_url: str) -> str | None:
    listed = parent.attempt("config", "--blob", f"{commit}:.gitmodules", "--list", "-z") or ""
    settings = {key: value for key, _, value in (entry.partition("\n") for entry in listed.split("\0"))}
    for key, value in settings.items():
        section = key.removesuffix(".path")
        if key != section and value == name and settings.get(f"{section}.update") != "none":
            with suppress(ValueError):
                url = resolved_url(parent_url, settings.get(f"{section}.url", ""))
                return url if is_git_url(url) else None  # never a folder of this machine
    return None


def resolved_url(parent_url: str, url: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    path = urlsplit(parent_url).path if "://" in parent_url else parent_url.partition(":")[2]
    return parent_url.removesuffix(path) + posixpath.normpath(f"{path}/{url}")
