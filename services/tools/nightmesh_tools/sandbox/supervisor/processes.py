"""The command's processes. The supervisor adopts every orphan, so they all descend from it."""

# pathlib is too slow for code that runs on every system call.
# ruff: noqa: PTH115, PTH123, PTH208

import os
import signal
from collections.abc import Iterator
from contextlib import suppress


def children_of(pid: int) -> list[int]:
    children = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as listing:
                children += [int(child) for child in listing.read().split()]
    return children


def descendants() -> Iterator[int]:
    waiting = children_of(os.getpid())
    while waiting:
        pid = waiting.pop()
        yield pid
        waiting += children_of(pid)


def open_sockets() -> set[int]:
    """The inodes of the sockets that the command's processes have open."""
    inodes = set()
    for pid in descendants():
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if (target := os.readlink(f"/proc/{pid}/fd/{descriptor}")).startswith("socket:["):
                        inodes.add(int(target.removeprefix("socket:[").removesuffix("]")))
    return inodes


def reap(command: int) -> int | None:
    """Collects the children that have ended, and returns the command's exit code if it is among them."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == command:
            code = os.waitstatus_to_exitcode(ended[1])
            return code if code >= 0 else 128 - code
    return None


def end_descendants() -> None:
    """Killing children until none is left reaches them all."""
    while children := children_of(os.getpid()):
        for child in children:
            # A whole group at once outruns a process that keeps forking. It is never ours: the command has left it.
            if (group := os.getpgid(child)) != os.getpgrp():
                os.killpg(group, signal.SIGKILL)
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)
