"""What a command is granted, and what a tier must do to hold it to that."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psutil

from nightmesh.v1 import tools_pb2 as pb

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64"
# The rest of /etc may hold secrets.
_ETC = """alternatives ld.so.cache passwd group nsswitch.conf hosts resolv.conf localtime timezone os-release protocols
    services mime.types ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/tls/cert.pem pki/ca-trust
    ca-certificates crypto-policies python3* java*"""
SYSTEM_PATHS = [
    *(path for path in map(Path, _SYSTEM.split()) if path.exists()),
    *(path for pattern in _ETC.split() for path in Path("/etc").glob(pattern) if path.exists()),
]


@dataclass(frozen=True)
class Grants:
    workspace: Path
    scratch: Path  # the command's own temporary folder
    writable: list[Path]
    read_only: list[Path]  # one that lies inside a writable folder stays read-only there
    network: bool


@dataclass(frozen=True)
class Command:
    argv: list[str]
    environment: dict[str, str]
    grants: Grants
    memory_bytes: int  # for each process
    file_bytes: int  # for each file


class Running(Protocol):
    @property
    def pid(self) -> int:
        """A process from which all of the command's processes descend."""

    async def wait(self) -> int:
        """The exit code, once every process of the command has ended."""

    def stop(self) -> None:
        """Start to end the command's processes."""


class Tier(Protocol):
    kind: pb.Sandbox.ValueType

    def limits(self, *, network: bool) -> list[str]:
        """What commands cannot have here that an ordinary shell has."""

    def temporary_folder(self, scratch: Path) -> Path:
        """Where a command sees its scratch folder."""

    async def start(self, command: Command, output: int) -> Running:
        """`output` is the descriptor for both standard output and error."""


class ChildProcess:
    """A command that runs under a child process of the service."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self.pid = process.pid

    async def wait(self) -> int:
        code = await self._process.wait()
        return code if code >= 0 else 128 - code

    def stop(self) -> None:
        with suppress(psutil.Error):
            for child in psutil.Process(self.pid).children(recursive=True):
                child.kill()
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)


async def spawn(
    wrapper: list[str], command: Command, output: int, descriptors: Sequence[int] = ()
) -> asyncio.subprocess.Process:
    """Start `wrapper`, with the command and its limits as the last arguments."""
    limits = f"ulimit -c 0; ulimit -f {command.file_bytes // 512}; ulimit -d {command.memory_bytes // 1024}"
    # The command is an argument, never part of this script. The last `exit` keeps sh from becoming it.
    shell = ["/bin/sh", "-c", f'{limits}; "$@"; exit $?', "sh"]
    # Started on the loop's own thread: bubblewrap dies with the thread that started it.
    return await asyncio.create_subprocess_exec(
        *wrapper,
        *shell,
        *command.argv,
        cwd=command.grants.workspace,
        env=command.environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=descriptors,
        start_new_session=True,
    )


class Unconfined:
    kind = pb.SANDBOX_NONE

    def limits(self, *, network: bool) -> list[str]:
        return []

    def temporary_folder(self, scratch: Path) -> Path:
        return scratch

    async def start(self, command: Command, output: int) -> Running:
        return ChildProcess(await spawn([], command, output))
