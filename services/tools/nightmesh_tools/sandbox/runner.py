"""Running one command in a tier, within its limits."""

import asyncio
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1.tools_pb2 import CommandResult
from nightmesh_tools.excerpt import Excerpt
from nightmesh_tools.sandbox.tier import SYSTEM_PATHS, Grants, Launch, Tier
from nightmesh_tools.settings import ToolsSettings
from nightmesh_tools.workspaces.removal import remove_tree
from nightmesh_tools.workspaces.workspace import Workspace

SHELL = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
DEFAULT_SECONDS, MAX_SECONDS = 120, 3600
# Linux takes at most 128 KiB in one argument.
MAX_COMMAND_BYTES = 100_000
WATCH_SECONDS = 0.1
MIB = 2**20


class Runner:
    def __init__(self, tier: Tier, settings: ToolsSettings) -> None:
        self.tier, self._settings = tier, settings
        self.scratch = settings.home / "scratch"
        self.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        for shown in (*SYSTEM_PATHS, *settings.toolchains):
            if settings.home.is_relative_to(shown) or not shown.exists():
                problem = f"holds the mesh's state, {settings.home}" if shown.exists() else "does not exist"
                hint = "Change NIGHTMESH_TOOLCHAINS or NIGHTMESH_HOME."
                raise MeshError(Reason.BAD_SETTING, f"{shown} is shown to commands, and {problem}.", hint)

    async def probe(self) -> None:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            result = await self._run("true", Grants(Path(folder), True, Path(folder), [], False), 10)
        if result.exit_code:
            raise OSError(result.output.strip().rpartition("\n")[2])

    async def run(self, workspace: Workspace, command: str, seconds: int, *, network: bool = False) -> CommandResult:
        well_formed = command.strip() and "\0" not in command and len(command.encode()) <= MAX_COMMAND_BYTES
        require(well_formed, "`command` is empty, too long or not text.", f"Send up to {MAX_COMMAND_BYTES:,} bytes.")
        require(seconds <= MAX_SECONDS, "`timeout_seconds` is too high.", f"Ask for at most {MAX_SECONDS:,}.")
        git_dir = workspace.git_dir
        read_only = [*self._settings.toolchains, *([git_dir] if git_dir.exists() and not git_dir.is_symlink() else [])]
        scratch = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            with suppress(OSError):  # an earlier command may have locked the door behind it
                if workspace.managed:
                    workspace.root.chmod(0o755)
            network = network or workspace.record.policy.network
            grants = Grants(workspace.root, workspace.writable, scratch, read_only, network)
            return await self._run(command, grants, seconds or DEFAULT_SECONDS)
        finally:
            asyncio.get_running_loop().run_in_executor(None, remove_tree, scratch)

    async def _run(self, command: str, grants: Grants, seconds: int) -> CommandResult:
        with _Output() as output:
            with self.tier.confine(self._limited(command), grants) as launch:
                # Started on the loop's own thread: the tiers die with the thread that started them.
                process = await asyncio.create_subprocess_exec(
                    *launch.argv,
                    cwd=grants.workspace,
                    env=self._environment(launch),
                    stdin=subprocess.DEVNULL,
                    stdout=output.writer,
                    stderr=output.writer,
                    pass_fds=launch.descriptors,
                    start_new_session=True,
                )
            ended = asyncio.create_task(process.wait())
            try:
                limit = await self._watch(process.pid, ended, output.excerpt, time.monotonic() + seconds)
            finally:
                while not ended.done():
                    self.tier.stop(process.pid)
                    await asyncio.wait([ended], timeout=1)
        code = ended.result() if ended.result() >= 0 else 128 - ended.result()
        return CommandResult(
            exit_code=code, output=str(output.excerpt), dropped_bytes=output.excerpt.dropped, limit=limit
        )

    async def _watch(
        self, pid: int, ended: asyncio.Task[int], output: Excerpt, deadline: float
    ) -> CommandResult.Limit.ValueType:
        """Wait for the command to end, or to pass a limit that no single process's ulimit can hold."""
        while not (await asyncio.wait([ended], timeout=WATCH_SECONDS))[0]:
            if time.monotonic() >= deadline:
                return CommandResult.LIMIT_TIME
            if output.size > self._settings.command_output_mb * MIB:
                return CommandResult.LIMIT_OUTPUT
            processes, memory = await asyncio.to_thread(_footprint, pid)
            if processes > self._settings.command_processes:
                return CommandResult.LIMIT_PROCESSES
            if memory > self._settings.command_memory_mb * MIB:
                return CommandResult.LIMIT_MEMORY
        return CommandResult.LIMIT_UNSPECIFIED

    def _limited(self, command: str) -> list[str]:
        blocks, kibibytes = self._settings.command_file_mb * 2048, self._settings.command_memory_mb * 1024
        # The command is an argument, never part of this script. The last `exit` keeps sh from becoming it.
        script = f'ulimit -c 0; ulimit -f {blocks}; ulimit -d {kibibytes}; {SHELL} -c -- "$1"; exit $?'
        return ["/bin/sh", "-c", script, "sh", command]

    def _environment(self, launch: Launch) -> dict[str, str]:
        programs = [folder / "bin" if (folder / "bin").is_dir() else folder for folder in self._settings.toolchains]
        return {
            "PATH": ":".join([*map(str, programs), "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]),
            "HOME": str(launch.temporary_folder),
            "TMPDIR": str(launch.temporary_folder),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
        }


class _Output:
    """A pipe that is read as it fills. It never waits for its end, which a stray process could hold off."""

    def __enter__(self) -> "_Output":
        self.excerpt = Excerpt()
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        asyncio.get_running_loop().add_reader(self._reader, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self._reader)
        self._read()
        os.close(self._reader)
        os.close(self.writer)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self.excerpt.add(os.read(self._reader, MIB))


def _footprint(pid: int) -> tuple[int, int]:
    """How many processes descend from `pid`, and the memory that they hold."""
    children, memory = [], 0
    with suppress(psutil.Error):
        children = psutil.Process(pid).children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            memory += child.memory_info().rss
    return len(children), memory
