"""A system call that seccomp has paused, and the ways to answer it. See seccomp_unotify(2)."""

import _thread
import ctypes
import errno
import os
import struct
from collections.abc import Callable
from contextlib import suppress

from .kernel import checked, libc, refusal

RECEIVE = ctypes.c_ulong(0xC0502100)
SEND = ctypes.c_ulong(0xC0182101)
ADD_DESCRIPTOR = ctypes.c_ulong(0x40182103)
SET_FLAGS = ctypes.c_ulong(0x40082104)
FLAG_CONTINUE = 1
FLAG_ADD_AND_ANSWER = 2
FLAG_SAME_CPU = 1
NOTIFICATION = struct.Struct("QIIiIQ6Q")
RESPONSE = struct.Struct("QqiI")
NEW_DESCRIPTOR = struct.Struct("QIIII")
NotificationBuffer = ctypes.c_char * NOTIFICATION.size
PATH_MAX = 4096


def answer_on_callers_cpu(listener: int) -> None:
    """It makes each call several times cheaper. Linux before 6.6 refuses, and works without it."""
    libc.ioctl(listener, SET_FLAGS, ctypes.c_ulong(FLAG_SAME_CPU))


def signed(argument: int) -> int:
    """An argument that C declares as `int`."""
    return ctypes.c_int(argument).value


class Call:
    def __init__(self, listener: int) -> None:
        """Takes the next call. Raises OSError if its thread has died meanwhile."""
        buffer = NotificationBuffer()
        checked(libc.ioctl(listener, RECEIVE, buffer))
        fields = NOTIFICATION.unpack(buffer.raw)
        self._listener = listener
        self._id: int = fields[0]
        self.thread: int = fields[1]
        self.number: int = fields[3]
        self.arguments: tuple[int, ...] = fields[6:]

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise refusal(errno.EFAULT) from None
        finally:
            os.close(memory)

    def read_text(self, address: int) -> str:
        text, end, _ = self.read(address, PATH_MAX).partition(b"\0")
        if not end:
            raise refusal(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def succeed(self) -> None:
        self._respond(0, 0)

    def fail(self, code: int) -> None:
        self._respond(-code, 0)

    def leave_to_landlock(self) -> None:
        self._respond(0, FLAG_CONTINUE)

    def return_descriptor(self, descriptor: int, *, close_on_exec: bool) -> None:
        flags = os.O_CLOEXEC if close_on_exec else 0
        request = NEW_DESCRIPTOR.pack(self._id, FLAG_ADD_AND_ANSWER, descriptor, 0, flags)
        checked(libc.ioctl(self._listener, ADD_DESCRIPTOR, request))

    def answer_with(self, handler: Callable[["Call"], None]) -> None:
        """The handler answers the call, or raises the error that the caller is to get."""
        try:
            handler(self)
        except OSError as error:
            self.fail(error.errno or errno.EPERM)
        except (ValueError, OverflowError, struct.error):
            self.fail(errno.EINVAL)

    def answer_in_background(self, handler: Callable[["Call"], None]) -> None:
        """For a call that may wait on another of the command's processes."""
        _thread.start_new_thread(self.answer_with, (handler,))

    def _respond(self, error: int, flags: int) -> None:
        with suppress(FileNotFoundError):  # the caller has been killed
            checked(libc.ioctl(self._listener, SEND, RESPONSE.pack(self._id, 0, error, flags)))
