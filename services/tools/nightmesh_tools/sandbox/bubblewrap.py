"""The bubblewrap tier: new user, mount, process and network namespaces."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.sandbox.seccomp import bubblewrap_filter
from nightmesh_tools.sandbox.tier import SYSTEM_PATHS, ChildProcess, Command, Grants, Running, spawn

# With --as-pid-1 the command's shell is the namespace's init, so the kernel has ended every other
# process in it before bubblewrap exits.
ISOLATION = "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --new-session --as-pid-1"
TEMPORARY = Path("/tmp")


class Bubblewrap:
    kind = pb.SANDBOX_BUBBLEWRAP

    def __init__(self, program: str) -> None:
        self._filter = bubblewrap_filter()
        self._common = [program, *ISOLATION.split(), "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/var/tmp"]
        for path in SYSTEM_PATHS:
            # A link costs less than a mount.
            into_usr = path.is_symlink() and path.resolve().is_relative_to("/usr")
            self._common += ["--symlink" if into_usr else "--ro-bind-try", str(path.resolve()), str(path)]

    def limits(self, *, network: bool) -> list[str]:
        return []

    def temporary_folder(self, scratch: Path) -> Path:
        return TEMPORARY

    async def start(self, command: Command, output: int) -> Running:
        grants = command.grants
        options = [*_mounts(grants), "--remount-ro", "/", "--chdir", str(grants.workspace)]
        if grants.network:
            options.append("--share-net")
        rules = os.memfd_create("seccomp")
        try:
            os.pwrite(rules, self._filter, 0)
            wrapper = [*self._common, *options, "--seccomp", str(rules), "--"]
            return _Namespace(await spawn(wrapper, command, output, [rules]))
        finally:
            os.close(rules)


class _Namespace(ChildProcess):
    def stop(self) -> None:
        with suppress(psutil.Error):
            outer = psutil.Process(self.pid)
            for process in outer.children() or [outer]:
                process.kill()


def _mounts(grants: Grants) -> list[str]:
    kinds = {path.resolve(): "--ro-bind-try" for path in (grants.workspace, *grants.read_only)}
    kinds |= dict.fromkeys(grants.writable, "--bind")
    options = ["--bind", str(grants.scratch), str(TEMPORARY)]
    for path in sorted(kinds):  # a folder before those inside it
        options += [kinds[path], str(path), str(path)]
    # An interpreter finds its library by following the links that lead to it, so they must stay links.
    shown = [*SYSTEM_PATHS, *kinds]
    for path in sorted(set(grants.read_only)):
        if not any(path.is_relative_to(folder) for folder in shown):
            options += ["--symlink", str(path.resolve()), str(path)]
            shown.append(path)
    return options
