"""The seccomp filters: which system calls each tier refuses, and which go to Landlock's supervisor."""

import errno
import socket
import tempfile
from typing import Any

import pyseccomp

from nightmesh_tools.sandbox.supervisor.launcher import HANDLERS

# The user's keyring, which no namespace hides, and the parts of the kernel that exploits most often use.
DENIED_IN_BOTH = """keyctl add_key request_key io_uring_setup io_uring_enter io_uring_register bpf perf_event_open
    userfaultfd"""
# Ways to other processes that Landlock does not see.
DENIED_CALLS = """shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open mq_unlink
    unshare setns"""
# An extended attribute can hold an access list, which sets a file's mode. Programs cope with a disk that has none.
UNSUPPORTED_CALLS = "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
# Programs fall back from these to older calls.
MISSING_CALLS = "openat2 setxattrat removexattrat file_setattr"
# An older libseccomp does not know these. They have the same number on every architecture.
RECENT_NUMBERS = {"fchmodat2": 452, "setxattrat": 463, "removexattrat": 466, "file_setattr": 469}
# FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR and FS_IOC_ENABLE_VERITY change a file that is open only for reading.
DENIED_IOCTLS = (0x40086602, 0x401C5820, 0x40806685)
AT_EMPTY_PATH = 0x1000
# With AT_EMPTY_PATH in this argument, the call is about a file that is already open.
STAT_FLAGS_ARGUMENT = {"newfstatat": 3, "statx": 2}
SEND_FLAGS_ARGUMENT = {"sendto": 3, "sendmsg": 2, "sendmmsg": 3}
NOTIFY = 0x7FC00000
LOW_BITS = 0xFFFFFFFF


def bubblewrap_filter() -> bytes:
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    if pyseccomp.system_arch() == pyseccomp.Arch.X86_64:  # or a 32-bit program would be killed
        rules.add_arch(pyseccomp.Arch.X86)
    _refuse(rules, DENIED_IN_BOTH)
    return _compiled(rules)


def describe_filter() -> dict[str, Any]:
    """Landlock's filter, as the launcher takes it."""
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    _add_refusals(rules)
    # A call that this architecture lacks has a negative number.
    numbers = {name: number for name in HANDLERS if (number := _number(name)) >= 0}
    for name, number in numbers.items():
        conditions = [_masked(STAT_FLAGS_ARGUMENT[name], AT_EMPTY_PATH, 0)] if name in STAT_FLAGS_ARGUMENT else []
        rules.add_rule(NOTIFY, number, *conditions)
    return {"instructions": _compiled(rules).hex(), "numbers": numbers, "seccomp_number": _number("seccomp")}


def _compiled(rules: Any) -> bytes:
    with tempfile.TemporaryFile() as program:
        rules.export_bpf(program)
        program.seek(0)
        return program.read()


def _refuse(rules: Any, names: str) -> None:
    for name in names.split():
        rules.add_rule(pyseccomp.ERRNO(errno.EPERM), name)


def _add_refusals(rules: Any) -> None:
    refuse = pyseccomp.ERRNO(errno.EPERM)
    unsupported = pyseccomp.ERRNO(errno.EOPNOTSUPP)
    _refuse(rules, DENIED_IN_BOTH)
    _refuse(rules, DENIED_CALLS)
    for name in UNSUPPORTED_CALLS.split():
        rules.add_rule(unsupported, name)
    for name in MISSING_CALLS.split():
        rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), _number(name))
    for request in DENIED_IOCTLS:
        rules.add_rule(refuse, "ioctl", _masked(1, LOW_BITS, request))
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # such a pair can send to any address
        rules.add_rule(refuse, "socketpair", _masked(1, 0xF, kind))
    for name, argument in SEND_FLAGS_ARGUMENT.items():  # TCP Fast Open connects without `connect`
        rules.add_rule(unsupported, name, _masked(argument, socket.MSG_FASTOPEN, socket.MSG_FASTOPEN))
    # Lowering another process's limits would bring the service down.
    rules.add_rule(refuse, "prlimit64", pyseccomp.Arg(0, pyseccomp.NE, 0))


def _number(name: str) -> int:
    return RECENT_NUMBERS.get(name) or int(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name))


def _masked(argument: int, mask: int, value: int) -> object:
    return pyseccomp.Arg(argument, pyseccomp.MASKED_EQ, mask, value)
