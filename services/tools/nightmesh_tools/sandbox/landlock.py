"""The Landlock tier, for where user namespaces are denied: Landlock guards files, and a supervisor the rest."""

import asyncio
import json
import os
import socket
import stat
import subprocess
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from py_landlock import AccessFs, LandlockError, Scope
from py_landlock import landlock_sys as landlock

from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.sandbox.seccomp import describe_filter
from nightmesh_tools.sandbox.supervisor.launcher import CANNOT_RUN
from nightmesh_tools.sandbox.tier import SYSTEM_PATHS, Command, Grants, Running

# Before version 3, any file could be truncated.
MIN_ABI = 3
SCOPES_ABI = 6

READ = AccessFs.EXECUTE | AccessFs.READ_FILE | AccessFs.READ_DIR
HANDLED = AccessFs(2 * AccessFs.TRUNCATE - 1)
WRITE = HANDLED & ~(AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK)
ON_FILES = AccessFs.EXECUTE | AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")]

# The supervisor's package is imported on its own, without the service's.
START_LAUNCHER = (
    f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from supervisor.launcher import main; main()"
)

TEMPORARY_LIMIT = (
    "Under Landlock, /tmp is the machine's own: a command cannot use a name that is taken there, "
    "nor run a program from it. $TMPDIR has neither limit."
)
FEATURES_LIMIT = (
    "Under Landlock there are no pseudo-terminals, Unix datagram sockets, System V IPC or extended attributes."
)
NETWORK_LIMIT = "Under Landlock there is no UDP, and a test cannot listen on a port that the machine already uses."


class Landlock:
    kind = pb.SANDBOX_LANDLOCK

    def __init__(self) -> None:
        try:
            self._abi = landlock.get_abi_version()
        except LandlockError as error:
            raise OSError(str(error)) from error
        if self._abi < MIN_ABI:
            raise OSError(f"the kernel has version {self._abi}, and {MIN_ABI} is needed")
        self._filter = json.dumps(describe_filter())
        self._launcher = _Launcher(self._filter)
        self._system_names = [*DEVICES, *map(str, SYSTEM_PATHS)]
        self._system = sorted({str(path.resolve()) for path in SYSTEM_PATHS})

    def limits(self, *, network: bool) -> list[str]:
        return [TEMPORARY_LIMIT, FEATURES_LIMIT] if network else [TEMPORARY_LIMIT, FEATURES_LIMIT, NETWORK_LIMIT]

    def temporary_folder(self, scratch: Path) -> Path:
        return scratch

    async def start(self, command: Command, output: int) -> Running:
        boundary = self._boundary(command.grants)
        request = {
            "argv": command.argv,
            "environment": command.environment,
            "folder": str(command.grants.workspace),
            "network": command.grants.network,
            "memory_bytes": command.memory_bytes,
            "file_bytes": command.file_bytes,
            "boundary": boundary,
        }
        if not self._launcher.is_alive:
            self._launcher = _Launcher(self._filter)
        ours, theirs = socket.socketpair()
        with theirs, self._ruleset(boundary["readable"], [*DEVICES, *boundary["granted"]]) as ruleset:
            self._launcher.send(theirs.fileno(), output, ruleset)
        return await _Supervised.start(ours, request)

    def _boundary(self, grants: Grants) -> dict[str, list[str]]:
        read_only = [path.resolve() for path in grants.read_only]
        writable = [grants.scratch, *grants.writable]
        return {
            "readable": [*self._system, *map(str, (grants.workspace, *read_only, *writable))],
            "writable": [str(path) for path in writable],
            "read_only": [str(path) for path in read_only],
            "named": [*self._system_names, *map(str, grants.read_only)],
            # Landlock only adds rights, so the supervisor does the writing in a folder that has a read-only part.
            "granted": [str(folder) for folder in writable if not _holds_any(folder, read_only)],
        }

    @contextmanager
    def _ruleset(self, readable: list[str], writable: list[str]) -> Iterator[int]:
        scopes = Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET if self._abi >= SCOPES_ABI else 0
        ruleset = landlock.create_ruleset(landlock.RulesetAttr(handled_access_fs=HANDLED, scoped=scopes))
        try:
            for path in readable:
                _allow(ruleset, path, READ)
            for path in writable:
                _allow(ruleset, path, WRITE)
            yield ruleset
        finally:
            os.close(ruleset)


class _Launcher:
    """One small process that forks for each command, which costs far less than starting Python each time."""

    def __init__(self, seccomp_filter: str) -> None:
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", START_LAUNCHER, str(theirs.fileno()), seccomp_filter],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        weakref.finalize(self, _stop_launcher, self._socket, self._process)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, *descriptors: int) -> None:
        socket.send_fds(self._socket, [b"."], descriptors)


def _stop_launcher(connection: socket.socket, process: subprocess.Popen[bytes]) -> None:
    connection.close()
    process.kill()
    process.wait()


class _Supervised:
    def __init__(self, pid: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.pid = pid
        self._reader = reader
        self._writer = writer

    @classmethod
    async def start(cls, channel: socket.socket, request: dict[str, Any]) -> "_Supervised":
        reader, writer = await asyncio.open_unix_connection(sock=channel)
        try:
            writer.write(json.dumps(request).encode() + b"\n")
            if not (pid := await reader.readline()):
                raise OSError("the sandbox's launcher has stopped")
        except BaseException:
            writer.close()
            raise
        return cls(int(pid), reader, writer)

    async def wait(self) -> int:
        try:
            return int(await self._reader.readline() or CANNOT_RUN)
        finally:
            self._writer.close()

    def stop(self) -> None:
        with suppress(OSError):
            self._writer.write_eof()


def _holds_any(folder: Path, paths: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths)


def _allow(ruleset: landlock.RulesetFd, path: str, access: AccessFs) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except FileNotFoundError:
        return
    try:
        allowed = access if stat.S_ISDIR(os.fstat(descriptor).st_mode) else access & ON_FILES
        landlock.add_rule(ruleset, landlock.PathBeneathAttr(allowed_access=allowed, parent_fd=descriptor))
    finally:
        os.close(descriptor)
