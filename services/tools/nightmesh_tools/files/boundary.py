"""Opening paths without leaving the workspace.

A path is first resolved, links and all, and must land inside. It is then opened one name at a time,
following no link, so a link that is swapped in between the two steps fails instead of leading out.
"""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh_tools.excerpt import printable

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
MAX_PATH = 4096
# Each level of a walk holds a descriptor open.
MAX_DEPTH = 200
SUGGESTION_CANDIDATES = 2000


def locate(root: Path, path: str) -> PurePosixPath:
    """Where `path` really is, from the root."""
    require("\0" not in path and len(path) < MAX_PATH, "That is not a path.", "Give one such as src/main.py.")
    try:
        real = Path(os.path.realpath(root / path))
    except OSError:  # a link changed while it was being read
        real = Path("/")
    if not real.is_relative_to(root):
        hint = "Give a path inside it; `.` is the workspace itself."
        raise MeshError(Reason.PATH_OUTSIDE, f"{path} is outside the workspace.", hint)
    return PurePosixPath(real.relative_to(root))


@contextmanager
def explaining_errors(root: Path, path: PurePosixPath) -> Iterator[None]:
    """Turn the system's errors about `path` into ones that say what to call instead."""
    try:
        yield
    except FileNotFoundError:
        raise MeshError(Reason.FILE_NOT_FOUND, printable(f"{path} does not exist."), _nearest(root, path)) from None
    except OSError as error:
        hints = {
            errno.EISDIR: "Call list_files on it.",
            errno.ENOTDIR: "Call read_file on a file, list_files on a folder.",
        }
        hint = hints.get(error.errno or 0, "Choose another path.")
        raise MeshError(Reason.FILE_UNUSABLE, printable(f"{path}: {error.strerror}."), hint) from None


@contextmanager
def open_folder(root: Path, path: PurePosixPath, *, create: bool = False) -> Iterator[int]:
    folder = os.open(root, FOLDER_FLAGS)
    try:
        for name in path.parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            parent = folder
            folder = os.open(name, FOLDER_FLAGS, dir_fd=parent)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def open_in(folder: int, name: str) -> BinaryIO:
    # Non-blocking, or opening a named pipe would wait for a writer.
    descriptor = os.open(name or ".", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        if stat.S_ISDIR(mode):
            raise OSError(errno.EISDIR, "it is a folder")
        raise OSError(0, "it is not a regular file")
    return os.fdopen(descriptor, "rb")


def open_file(root: Path, path: PurePosixPath) -> BinaryIO:
    with open_folder(root, path.parent) as folder:
        return open_in(folder, path.name)


def status_of(root: Path, path: PurePosixPath) -> os.stat_result:
    with open_folder(root, path.parent) as folder:
        return os.stat(path.name or ".", dir_fd=folder, follow_symlinks=False)


def replace_file(root: Path, path: PurePosixPath, content: bytes, mode: int | None = None) -> None:
    """Writes a file atomically, making its folders. With no `mode`, a file that is there keeps its own."""
    draft = f".nightmesh-{uuid.uuid4().hex}"
    with open_folder(root, path.parent, create=True) as folder:
        if mode is None:
            mode = _mode_in(folder, path.name)
        descriptor = os.open(
            draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600, dir_fd=folder
        )
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                if mode is not None:
                    os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise


def _mode_in(folder: int, name: str) -> int | None:
    """None unless the name is a regular file."""
    try:
        mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
    except FileNotFoundError:
        return None
    return stat.S_IMODE(mode) if stat.S_ISREG(mode) else None


def walk(
    root: Path, path: PurePosixPath, *, recursive: bool = True, with_git: bool = False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each entry under a folder, with its path from the root. An entry is valid until the next is taken."""

    def entries(folder: int, prefix: str, depth: int) -> Iterator[tuple[str, os.DirEntry[str]]]:
        with os.scandir(folder) as found:
            for entry in found:
                if entry.name == ".git" and not with_git:
                    continue
                yield prefix + entry.name, entry
                if recursive and depth < MAX_DEPTH and entry.is_dir(follow_symlinks=False):
                    with suppress(OSError):  # unreadable, or gone since it was listed
                        child = os.open(entry.name, FOLDER_FLAGS, dir_fd=folder)
                        try:
                            yield from entries(child, f"{prefix}{entry.name}/", depth + 1)
                        finally:
                            os.close(child)

    with open_folder(root, path) as top:
        yield from entries(top, f"{path}/" if path.parts else "", 0)


def _nearest(root: Path, missing: PurePosixPath) -> str:
    """A hint that names the existing path most like a missing one."""
    anchor = next((parent for parent in missing.parents if os.path.isdir(root / parent)), PurePosixPath())  # noqa: PTH112
    paths = []
    with suppress(OSError):
        paths = [
            path for start in {anchor, PurePosixPath()} for path, _ in islice(walk(root, start), SUGGESTION_CANDIDATES)
        ]
    same_name = [path for path in paths if path.rpartition("/")[2] == missing.name]
    if closest := get_close_matches(str(missing)[-200:], same_name or paths, n=1, cutoff=0 if same_name else 0.6):
        return printable(f"Did you mean {closest[0]}?")
    return printable(f"Call list_files on {anchor} to see what is there.")
