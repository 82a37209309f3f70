"""What a command's path really names, and whether the command may change it."""

# pathlib is too slow for code that runs on every system call.
# ruff: noqa: PTH108, PTH115

import errno
import os
import stat
from contextlib import suppress

from .calls import Call, signed
from .kernel import refusal

AT_FDCWD = -100
# Programs use these by name, whatever TMPDIR says. A command gets what it creates in them, and nothing else.
SHARED_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
# Paths that mean something else in each process.
OWN_PATHS = {
    "/proc/self/": "/proc/{}/",
    "/proc/thread-self/": "/proc/{}/",
    "/dev/fd/": "/proc/{}/fd/",
    "/dev/stdin/": "/proc/{}/fd/0/",
    "/dev/stdout/": "/proc/{}/fd/1/",
    "/dev/stderr/": "/proc/{}/fd/2/",
}


def is_inside(path: str, folders: tuple[str, ...]) -> bool:
    """Each of `folders` ends in a slash."""
    return (path + "/").startswith(folders)


def with_slashes(folders: list[str]) -> tuple[str, ...]:
    return tuple(folder + "/" for folder in folders)


def callers_path(call: Call, folder: int, path: str) -> str:
    """A path that names for the supervisor what `path`, from the descriptor `folder`, names for the caller."""
    if not path.startswith("/"):
        start = "cwd" if signed(folder) == AT_FDCWD else f"fd/{signed(folder)}"
        return f"/proc/{call.thread}/{start}/{path}" if path else f"/proc/{call.thread}/{start}"
    for prefix, replacement in OWN_PATHS.items():
        if (path + "/").startswith(prefix):
            return (replacement.format(call.thread) + path[len(prefix) :]).removesuffix("/")
    return path


class Handle:
    """An open reference to a file. No rename or link can make it mean another."""

    descriptor = -1

    def __init__(self, path: str, *, follow: bool = True) -> None:
        self.descriptor = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        self.link = f"/proc/self/fd/{self.descriptor}"
        self.path = os.readlink(self.link)
        self.status = os.fstat(self.descriptor)

    def __del__(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)

    @property
    def is_nameless(self) -> bool:
        """A pipe, a socket or a deleted file."""
        return not self.path.startswith("/") or self.status.st_nlink == 0

    @property
    def is_at_its_path(self) -> bool:
        """False for a file of another mount namespace, whose path means something else here."""
        return os.path.samestat(self.status, os.lstat(self.path))


class Entry:
    """A name in a folder. There may be no file of that name yet."""

    def __init__(self, path: str) -> None:
        parent, _, self.name = path.rstrip("/").rpartition("/")
        if self.name in ("", ".", ".."):
            raise refusal(errno.EINVAL)
        self.folder = Handle(parent or "/")
        self.path = f"{self.folder.path}/{self.name}"
        self.link = f"{self.folder.link}/{self.name}"


class Boundary:
    def __init__(
        self, readable: list[str], writable: list[str], read_only: list[str], granted: list[str], named: list[str]
    ) -> None:
        """`granted` is the part of `writable` that Landlock itself lets the command write, and starts with its scratch
        folder. `named` has the other paths by which it knows its files, such as links."""
        self.scratch = granted[0]
        self._destinations = with_slashes([*readable, *named, *SHARED_FOLDERS])
        self._readable = with_slashes(readable)
        self._writable = with_slashes(writable)
        self._granted = with_slashes(granted)
        self._read_only = with_slashes([path for path in read_only if is_inside(path, self._writable)])
        self._shared_folders = {os.path.realpath(folder) for folder in SHARED_FOLDERS}
        self._created: dict[str, int] = {}  # entries of the shared folders, with their inodes

    @property
    def has_ungranted_files(self) -> bool:
        return bool(self._created or self._read_only)

    def is_granted(self, path: str) -> bool:
        return is_inside(path, self._granted)

    def is_shared_folder(self, path: str) -> bool:
        return path in self._shared_folders

    def is_readable(self, path: str) -> bool:
        return is_inside(path, self._readable)

    def is_on_the_way(self, folder: str) -> bool:
        """Whether it is, or leads to, something that the command may use."""
        start = folder.rstrip("/") + "/"
        return any(path.startswith(start) for path in self._destinations)

    def may_change(self, path: str) -> bool:
        if is_inside(path, self._writable):
            return not is_inside(path, self._read_only)
        for folder in self._shared_folders:
            if path.startswith(folder + "/"):
                return self._has_created(f"{folder}/{path[len(folder) + 1 :].partition('/')[0]}")
        return False

    def may_remove(self, entry: Entry) -> bool:
        holds_read_only = any(kept.startswith(entry.path + "/") for kept in self._read_only)
        is_own = self.may_change(entry.folder.path) or self._has_created(entry.path)
        return is_own and not holds_read_only and entry.folder.is_at_its_path

    def may_create(self, entry: Entry) -> bool:
        """In a shared folder this holds for any name, so the call must be one that replaces nothing."""
        if self.is_shared_folder(entry.folder.path):
            return entry.folder.is_at_its_path
        return self.may_remove(entry)

    def require_changeable(self, handle: Handle) -> None:
        if not (handle.is_nameless or (self.may_change(handle.path) and handle.is_at_its_path)):
            raise refusal(errno.EPERM)

    def note_created(self, entry: Entry) -> None:
        if self.is_shared_folder(entry.folder.path):
            self._created[entry.path] = os.lstat(entry.link).st_ino

    def note_removed(self, entry: Entry) -> None:
        self._created.pop(entry.path, None)

    def remove_created(self) -> None:
        for path in filter(self._has_created, self._created):
            with suppress(OSError):
                if stat.S_ISDIR(os.lstat(path).st_mode):
                    # Unlike shutil, these go to any depth. Neither follows a link.
                    script = 'chmod -R u+rwx -- "$0"; rm -rf -- "$0"'
                    os.spawnve(os.P_WAIT, "/bin/sh", ["sh", "-c", script, path], {"PATH": os.defpath})
                else:
                    os.unlink(path)

    def _has_created(self, path: str) -> bool:
        try:
            return path in self._created and self._created[path] == os.lstat(path).st_ino
        except OSError:
            return False
