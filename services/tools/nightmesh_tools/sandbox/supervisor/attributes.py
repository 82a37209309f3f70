"""Changing a file's mode, owner or times. Landlock does not see these calls, so the supervisor makes every one."""

# pathlib is too slow for code that runs on every system call.
# ruff: noqa: PTH101

import errno
import os
import stat
import struct

from .calls import Call, signed
from .kernel import checked, libc, refusal
from .paths import AT_FDCWD, Boundary, Handle, callers_path

AT_SYMLINK_NOFOLLOW = 0x100
AT_EMPTY_PATH = 0x1000
TWO_TIMES = struct.Struct("4q")
TWO_SECONDS = struct.Struct("2q")


class Attributes:
    """Each public method has the name and the arguments of the system call that it answers."""

    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary

    def chmod(self, call: Call, path: int, mode: int, *_: int) -> None:
        self.fchmodat2(call, AT_FDCWD, path, mode, 0)

    def fchmod(self, call: Call, descriptor: int, mode: int, *_: int) -> None:
        self.fchmodat2(call, descriptor, 0, mode, 0)

    def fchmodat(self, call: Call, folder: int, path: int, mode: int, *_: int) -> None:
        self.fchmodat2(call, folder, path, mode, 0)

    def fchmodat2(self, call: Call, folder: int, path: int, mode: int, flags: int, *_: int) -> None:
        target = self._target(call, folder, path, flags)
        if stat.S_ISLNK(target.status.st_mode):
            raise refusal(errno.EOPNOTSUPP)
        os.chmod(target.link, mode & 0o7777)
        call.succeed()

    def chown(self, call: Call, path: int, user: int, group: int, *_: int) -> None:
        self.fchownat(call, AT_FDCWD, path, user, group, 0)

    def lchown(self, call: Call, path: int, user: int, group: int, *_: int) -> None:
        self.fchownat(call, AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW)

    def fchown(self, call: Call, descriptor: int, user: int, group: int, *_: int) -> None:
        self.fchownat(call, descriptor, 0, user, group, 0)

    def fchownat(self, call: Call, folder: int, path: int, user: int, group: int, flags: int, *_: int) -> None:
        target = self._target(call, folder, path, flags)
        checked(libc.fchownat(target.descriptor, b"", signed(user), signed(group), AT_EMPTY_PATH))
        call.succeed()

    def utime(self, call: Call, path: int, times: int, *_: int) -> None:
        exact = None
        if times:
            accessed, modified = TWO_SECONDS.unpack(call.read(times, TWO_SECONDS.size))
            exact = TWO_TIMES.pack(accessed, 0, modified, 0)
        self._set_times(call, self._target(call, AT_FDCWD, path, 0), exact)

    def utimes(self, call: Call, path: int, times: int, *_: int) -> None:
        self.futimesat(call, AT_FDCWD, path, times)

    def futimesat(self, call: Call, folder: int, path: int, times: int, *_: int) -> None:
        exact = None
        if times:
            accessed, accessed_micros, modified, modified_micros = TWO_TIMES.unpack(call.read(times, TWO_TIMES.size))
            exact = TWO_TIMES.pack(accessed, accessed_micros * 1000, modified, modified_micros * 1000)
        self._set_times(call, self._target(call, folder, path, 0), exact)

    def utimensat(self, call: Call, folder: int, path: int, times: int, flags: int, *_: int) -> None:
        exact = call.read(times, TWO_TIMES.size).ljust(TWO_TIMES.size, b"\0") if times else None
        self._set_times(call, self._target(call, folder, path, flags), exact)

    def _set_times(self, call: Call, target: Handle, times: bytes | None) -> None:
        checked(libc.utimensat(AT_FDCWD, target.link.encode(), times, 0))
        call.succeed()

    def _target(self, call: Call, folder: int, path: int, flags: int) -> Handle:
        """With no `path`, `folder` is the file's own descriptor."""
        name = call.read_text(path) if path else ""
        if path and not name and not flags & AT_EMPTY_PATH:
            raise refusal(errno.ENOENT)
        target = Handle(callers_path(call, folder, name), follow=not (name and flags & AT_SYMLINK_NOFOLLOW))
        self._boundary.require_changeable(target)
        return target
