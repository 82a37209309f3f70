"""Which files of /proc a command may read. Another user's command line is there, and Landlock can only grant it all."""

# pathlib is too slow for code that runs on every system call.
# ruff: noqa: PTH123

import os

# Links such as /proc/mounts lead to these, in the folder of the process that follows them: the supervisor's.
MACHINE_WIDE = ("mounts", "net")


def is_open_to_command(path: str) -> bool:
    """Whether it is in /proc, and is about the machine or one of the command's own processes."""
    if path != "/proc" and not path.startswith("/proc/"):
        return False
    owner, _, rest = path.removeprefix("/proc/").partition("/")
    if not owner.isdigit():
        return True
    if int(owner) == os.getpid():
        return rest.partition("/")[0] in MACHINE_WIDE
    return _is_descendant(int(owner))


def _is_descendant(pid: int) -> bool:
    while pid and pid != os.getpid():
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                # The program's name comes before the parent's id, and may hold anything.
                pid = int(stat.read().rpartition(b")")[2].split()[1])
        except OSError:
            return False
    return bool(pid)
