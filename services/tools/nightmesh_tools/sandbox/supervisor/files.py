"""Files that a command may use although no Landlock rule can grant them, and files that it should not notice.

The first are what it creates in /tmp and /dev/shm, its part of /proc, and a writable folder with a read-only `.git`.
The second are the machine's other files: many programs fail on a settings file that exists and cannot be read.
Every other call is left to Landlock, and so is one whose path cannot be worked out.
"""

# pathlib is too slow for code that runs on every system call.
# ruff: noqa: PTH102, PTH106, PTH108, PTH123, PTH211

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from .calls import Call, signed
from .kernel import checked, libc, refusal
from .paths import AT_FDCWD, Boundary, Entry, Handle, callers_path
from .proc import is_open_to_command

AT_REMOVEDIR = 0x200
AT_SYMLINK_FOLLOW = 0x400
RENAME_NOREPLACE = 1


def callers_umask(call: Call) -> int:
    with open(f"/proc/{call.thread}/status", "rb") as status:
        return next(int(line.split()[1], 8) for line in status if line.startswith(b"Umask:"))


class Files:
    """Each public method has the name and the arguments of the system call that it answers."""

    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary

    def open(self, call: Call, path: int, flags: int, mode: int, *_: int) -> None:
        self.openat(call, AT_FDCWD, path, flags, mode)

    def creat(self, call: Call, path: int, mode: int, *_: int) -> None:
        self.openat(call, AT_FDCWD, path, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, mode)

    def openat(self, call: Call, folder: int, path: int, flags: int, mode: int, *_: int) -> None:
        flags &= 0x7FFFFFFF
        name = _name_at(call, path)
        may_be_in_proc = signed(folder) != AT_FDCWD and not name.startswith("/")
        is_plain = not (flags & os.O_CREAT or self._boundary.has_ungranted_files or may_be_in_proc)
        if not name or (is_plain and self._is_plainly_readable(name)):
            call.leave_to_landlock()
            return
        whole_path = callers_path(call, folder, name)
        follow = not flags & (os.O_NOFOLLOW | os.O_EXCL)
        if found := _find(whole_path, follow=follow):
            self._open_existing(call, found, flags)
        elif flags & os.O_CREAT and (entry := self._ungranted_entry(whole_path)) and self._boundary.may_create(entry):
            exclusive = flags | os.O_EXCL | os.O_NOFOLLOW
            descriptor = os.open(entry.link, exclusive, mode & 0o7777 & ~callers_umask(call))
            self._boundary.note_created(entry)
            _hand_over(call, descriptor, flags)
        else:
            call.leave_to_landlock()

    def stat(self, call: Call, path: int, *_: int) -> None:
        name = _name_at(call, path)
        if not self._is_plainly_readable(name) and (found := _find(callers_path(call, AT_FDCWD, name), follow=False)):
            self._hide_if_unreadable(found)
        call.leave_to_landlock()

    def newfstatat(self, call: Call, folder: int, path: int, *_: int) -> None:
        self.stat(call, path)

    lstat = access = stat
    statx = faccessat = faccessat2 = newfstatat

    def truncate(self, call: Call, path: int, length: int, *_: int) -> None:
        found = _find(callers_path(call, AT_FDCWD, _name_at(call, path)), follow=True)
        if not found or not self._is_own_but_ungranted(found):
            call.leave_to_landlock()
            return
        os.truncate(found.link, length)
        call.succeed()

    def mkdir(self, call: Call, path: int, mode: int, *_: int) -> None:
        self.mkdirat(call, AT_FDCWD, path, mode)

    def mkdirat(self, call: Call, folder: int, path: int, mode: int, *_: int) -> None:
        self._create(call, folder, path, lambda link: os.mkdir(link, mode & 0o7777 & ~callers_umask(call)))

    def mknod(self, call: Call, path: int, mode: int, *_: int) -> None:
        self.mknodat(call, AT_FDCWD, path, mode)

    def mknodat(self, call: Call, folder: int, path: int, mode: int, *_: int) -> None:
        if not stat.S_ISFIFO(mode & 0xFFFF):
            call.leave_to_landlock()
            return
        self._create(call, folder, path, lambda link: os.mkfifo(link, mode & 0o777 & ~callers_umask(call)))

    def symlink(self, call: Call, target: int, path: int, *_: int) -> None:
        self.symlinkat(call, target, AT_FDCWD, path)

    def symlinkat(self, call: Call, target: int, folder: int, path: int, *_: int) -> None:
        self._create(call, folder, path, lambda link: os.symlink(call.read_text(target), link))

    def link(self, call: Call, old: int, new: int, *_: int) -> None:
        self.linkat(call, AT_FDCWD, old, AT_FDCWD, new, 0)

    def linkat(self, call: Call, old_folder: int, old: int, new_folder: int, new: int, flags: int, *_: int) -> None:
        source = _find(callers_path(call, old_folder, _name_at(call, old)), follow=bool(flags & AT_SYMLINK_FOLLOW))
        entry = _entry(call, new_folder, new)
        if not (source and entry and self._boundary.may_change(source.path) and self._boundary.may_create(entry)):
            call.leave_to_landlock()
            return
        self._boundary.require_changeable(source)
        checked(libc.linkat(AT_FDCWD, source.link.encode(), AT_FDCWD, os.fsencode(entry.link), AT_SYMLINK_FOLLOW))
        self._boundary.note_created(entry)
        call.succeed()

    def unlink(self, call: Call, path: int, *_: int) -> None:
        self.unlinkat(call, AT_FDCWD, path, 0)

    def rmdir(self, call: Call, path: int, *_: int) -> None:
        self.unlinkat(call, AT_FDCWD, path, AT_REMOVEDIR)

    def unlinkat(self, call: Call, folder: int, path: int, flags: int, *_: int) -> None:
        entry = _entry(call, folder, path) if self._boundary.has_ungranted_files else None
        if not entry or not self._boundary.may_remove(entry):
            call.leave_to_landlock()
            return
        if flags & AT_REMOVEDIR:
            os.rmdir(entry.link)
        else:
            os.unlink(entry.link)
        self._boundary.note_removed(entry)
        call.succeed()

    def rename(self, call: Call, old: int, new: int, *_: int) -> None:
        self.renameat2(call, AT_FDCWD, old, AT_FDCWD, new, 0)

    def renameat(self, call: Call, old_folder: int, old: int, new_folder: int, new: int, *_: int) -> None:
        self.renameat2(call, old_folder, old, new_folder, new, 0)

    def renameat2(self, call: Call, old_folder: int, old: int, new_folder: int, new: int, flags: int, *_: int) -> None:
        source = _entry(call, old_folder, old)
        target = _entry(call, new_folder, new)
        is_own = source and target and self._boundary.may_remove(source) and self._boundary.may_create(target)
        if not (source and target and is_own) or flags & 0xFFFFFFFF & ~RENAME_NOREPLACE:
            call.leave_to_landlock()
            return
        if not self._boundary.may_remove(target):
            flags = RENAME_NOREPLACE
        old_path = os.fsencode(source.link)
        new_path = os.fsencode(target.link)
        checked(libc.renameat2(AT_FDCWD, old_path, AT_FDCWD, new_path, flags & RENAME_NOREPLACE))
        self._boundary.note_removed(source)
        self._boundary.note_created(target)
        call.succeed()

    def _open_existing(self, call: Call, found: Handle, flags: int) -> None:
        only_reads = flags & (os.O_ACCMODE | os.O_TRUNC) == os.O_RDONLY
        # Removing a folder's tree starts with opening its parent.
        may_read = self._boundary.is_shared_folder(found.path) or _is_own_in_proc(found)
        if flags & os.O_PATH or not ((only_reads and may_read) or self._is_own_but_ungranted(found)):
            if not flags & os.O_CREAT:
                self._hide_if_unreadable(found)
            is_listing = stat.S_ISDIR(found.status.st_mode) and not flags & (os.O_PATH | os.O_ACCMODE | os.O_CREAT)
            if is_listing and self._is_unreadable(found):
                self._open_empty_folder(call, flags)
            else:
                call.leave_to_landlock()
            return
        if flags & os.O_CREAT and flags & os.O_EXCL:
            raise refusal(errno.EEXIST)

        def reopen(_: Call) -> None:
            _hand_over(call, os.open(found.link, flags & ~(os.O_CREAT | os.O_NOFOLLOW), 0o600), flags)

        if stat.S_ISFIFO(found.status.st_mode):
            call.answer_in_background(reopen)
        else:
            reopen(call)

    def _create(self, call: Call, folder: int, path: int, make: Callable[[str], None]) -> None:
        entry = self._ungranted_entry(callers_path(call, folder, _name_at(call, path)))
        if not entry or not self._boundary.may_create(entry):
            call.leave_to_landlock()
            return
        make(entry.link)
        self._boundary.note_created(entry)
        call.succeed()

    def _ungranted_entry(self, path: str) -> Entry | None:
        try:
            entry = Entry(path)
        except OSError:
            return None
        return None if self._boundary.is_granted(entry.folder.path) else entry

    def _is_own_but_ungranted(self, found: Handle) -> bool:
        if found.is_nameless or self._boundary.is_granted(found.path):
            return False
        return self._boundary.may_change(found.path) and found.is_at_its_path

    def _is_plainly_readable(self, name: str) -> bool:
        """A guess that saves time. When it is wrong, Landlock refuses the call."""
        return not name.startswith("/") or self._boundary.is_readable(name)

    def _is_unreadable(self, found: Handle) -> bool:
        is_shown = self._boundary.is_readable(found.path) or self._boundary.may_change(found.path)
        return not (found.is_nameless or is_shown or _is_own_in_proc(found))

    def _hide_if_unreadable(self, found: Handle) -> None:
        is_file_or_folder = stat.S_ISREG(found.status.st_mode) or stat.S_ISDIR(found.status.st_mode)
        if is_file_or_folder and self._is_unreadable(found) and not self._boundary.is_on_the_way(found.path):
            raise refusal(errno.ENOENT)

    def _open_empty_folder(self, call: Call, flags: int) -> None:
        """For a folder that cannot be hidden, because it leads to the command's own. pip, for one, lists those."""
        path = f"{self._boundary.scratch}/.empty"
        with suppress(FileExistsError):
            os.mkdir(path, 0o500)
        _hand_over(call, os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW), flags)


def _is_own_in_proc(found: Handle) -> bool:
    return is_open_to_command(found.path) and found.is_at_its_path


def _name_at(call: Call, address: int) -> str:
    try:
        return call.read_text(address)
    except OSError:
        return ""


def _find(path: str, *, follow: bool) -> Handle | None:
    try:
        return Handle(path, follow=follow)
    except OSError:
        return None


def _entry(call: Call, folder: int, path: int) -> Entry | None:
    try:
        return Entry(callers_path(call, folder, call.read_text(path)))
    except OSError:
        return None


def _hand_over(call: Call, descriptor: int, flags: int) -> None:
    try:
        call.return_descriptor(descriptor, close_on_exec=bool(flags & os.O_CLOEXEC))
    finally:
        os.close(descriptor)
