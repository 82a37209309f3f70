"""The system calls that Python does not wrap."""

import ctypes
import os

PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
SYS_LANDLOCK_RESTRICT_SELF = 446
SECCOMP_SET_MODE_FILTER = 1
SECCOMP_FILTER_FLAG_NEW_LISTENER = 8
SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV = 32
CAPABILITY_VERSION_3 = 0x20080522
INSTRUCTION_BYTES = 8

libc = ctypes.CDLL(None, use_errno=True)
CapabilityHeader = ctypes.c_uint32 * 2
CapabilitySets = ctypes.c_uint32 * 6


class FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def checked(result: int) -> int:
    if result < 0:
        raise refusal(ctypes.get_errno())
    return result


def refusal(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def adopt_orphans() -> None:
    _prctl(PR_SET_CHILD_SUBREAPER, 1)


def drop_privileges() -> None:
    """Root loses its capabilities, and no program can bring any back."""
    _prctl(PR_SET_NO_NEW_PRIVS, 1)
    checked(libc.capset(CapabilityHeader(CAPABILITY_VERSION_3, 0), CapabilitySets()))


def enter_landlock(ruleset: int) -> None:
    checked(libc.syscall(SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0))


def enter_seccomp(seccomp_number: int, instructions: bytes) -> int:
    """Returns the descriptor on which the filter hands calls over."""
    program = FilterProgram(len(instructions) // INSTRUCTION_BYTES, instructions)
    # Without the second flag, a signal could make the kernel repeat a call that the supervisor has already made.
    flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
    return checked(libc.syscall(seccomp_number, SECCOMP_SET_MODE_FILTER, flags, ctypes.byref(program)))


def _prctl(option: int, value: int) -> None:
    checked(libc.prctl(*map(ctypes.c_ulong, (option, value, 0, 0, 0))))
