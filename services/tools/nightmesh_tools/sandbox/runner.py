"""Running one command in a tier: what it is shown, its environment, and its limits."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from nightmesh.core.errors import require
from nightmesh.server.background import to_completion
from nightmesh.v1.tools_pb2 import CommandResult
from nightmesh_tools.excerpt import Excerpt
from nightmesh_tools.sandbox.credentials import Secrets
from nightmesh_tools.sandbox.footprint import DiskWatch, footprint_of
from nightmesh_tools.sandbox.mirrors import Mirrors, read_mirrors
from nightmesh_tools.sandbox.output import Output
from nightmesh_tools.sandbox.setup_folder import SetupFolder
from nightmesh_tools.sandbox.tier import SYSTEM_PATHS, Command, Grants, Tier
from nightmesh_tools.sandbox.toolchains import check_settings, toolchains_for
from nightmesh_tools.settings import ToolsSettings
from nightmesh_tools.workspaces.removal import remove_tree
from nightmesh_tools.workspaces.workspace import Workspace

SHELL = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
SYSTEM_PROGRAMS = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
DEFAULT_SECONDS = 120
MAX_SECONDS = 3600
PROBE_SECONDS = 30
# Linux takes at most 128 KiB in one argument.
MAX_COMMAND_BYTES = 100_000
WATCH_SECONDS = 0.1
MIB = 2**20
NO_SECRETS = Secrets({})


@dataclass
class _Access:
    """What a command gets besides the system's folders and a temporary folder."""

    workspace: Path
    network: bool = False
    writable: list[Path] = field(default_factory=list)
    read_only: list[Path] = field(default_factory=list)
    program_folders: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


class Runner:
    def __init__(self, tier: Tier, settings: ToolsSettings) -> None:
        check_settings(settings)
        self.tier = tier
        self._settings = settings
        self.scratch = settings.home / "scratch"
        self.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def probe(self) -> None:
        with self._scratch_folder() as scratch:
            result = await self._run("true", _Access(scratch), scratch, PROBE_SECONDS)
        if result.exit_code:
            raise OSError(result.output.strip().rpartition("\n")[2])

    def limits(self, workspace: Workspace) -> list[str]:
        """What this workspace's commands cannot have that an ordinary shell has."""
        policy = workspace.record.policy
        return [*toolchains_for(policy, self._settings).problems, *self.tier.limits(network=policy.network)]

    async def run(self, workspace: Workspace, command: str, seconds: int) -> CommandResult:
        """A check, or a command of the model's. It never gets a credential."""
        _check_command(command)
        require(seconds <= MAX_SECONDS, "`timeout_seconds` is too high.", f"Ask for at most {MAX_SECONDS:,}.")
        with self._scratch_folder() as scratch:
            access = self._access(workspace, scratch)
            setup = _setup_folder(workspace)
            if setup.path.exists():
                access.read_only.append(setup.path)
                access.program_folders[:0] = setup.program_folders()
                access.variables |= setup.variables_for_commands(network=access.network)
                if setup.has_cargo_config:
                    self._show(access, (await asyncio.to_thread(read_mirrors)).crate_folders())
                if setup.has_go_builds:
                    await to_completion(setup.copy_go_cache, scratch)
            return await self._run(command, access, scratch, seconds or DEFAULT_SECONDS)

    async def set_up(self, workspace: Workspace, command: str, *, network: bool) -> CommandResult:
        """The one command that can write $SETUP_DIR and log in to the machine's mirrors."""
        _check_command(command)
        mirrors = await asyncio.to_thread(read_mirrors)
        if not workspace.record.policy.for_operator:
            mirrors = mirrors.without_credentials()
        secrets = Secrets(mirrors.variables | mirrors.npmrc, mirrors.netrc)
        setup = _setup_folder(workspace)
        await to_completion(setup.start_afresh, mirrors.cargo_config)
        with self._scratch_folder() as scratch:
            access = self._access(workspace, scratch)
            access.network |= network
            access.writable.append(setup.path)
            access.program_folders[:0] = setup.program_folders()
            access.variables |= setup.variables_for_setup()
            self._add_mirrors(access, mirrors, scratch)
            try:
                return await self._run(command, access, scratch, MAX_SECONDS, secrets)
            finally:
                await to_completion(secrets.mask_in_files, workspace.root, setup.path)

    async def forget_set_up(self, workspace: Workspace) -> None:
        await to_completion(remove_tree, _setup_folder(workspace).path)

    @contextmanager
    def _scratch_folder(self) -> Iterator[Path]:
        scratch = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            yield scratch
        finally:
            asyncio.get_running_loop().run_in_executor(None, remove_tree, scratch)

    def _access(self, workspace: Workspace, scratch: Path) -> _Access:
        if workspace.managed:
            with suppress(OSError):  # an earlier command may have taken its own rights away
                workspace.root.chmod(0o755)
        toolchains = toolchains_for(workspace.record.policy, self._settings)
        access = _Access(workspace.root, workspace.record.policy.network)
        access.read_only += toolchains.shown
        access.program_folders += toolchains.program_folders
        if workspace.writable:
            access.writable.append(workspace.root)
        if workspace.git_dir.exists() and not workspace.git_dir.is_symlink():
            access.read_only.append(workspace.git_dir)
        if toolchains.programs:
            (scratch / ".programs").mkdir()
            access.program_folders.append(self.tier.temporary_folder(scratch) / ".programs")
        for program in toolchains.programs:
            with suppress(FileExistsError):
                (scratch / ".programs" / program.name).symlink_to(program)
        return access

    def _add_mirrors(self, access: _Access, mirrors: Mirrors, scratch: Path) -> None:
        access.variables |= mirrors.variables
        mirrors.write_files(scratch)
        self._show(access, [*mirrors.local_paths(), *mirrors.crate_folders()])

    def _show(self, access: _Access, paths: list[Path]) -> None:
        for path in paths:
            is_shown = any(path.resolve().is_relative_to(folder) for folder in SYSTEM_PATHS)
            if not is_shown and not self._settings.home.is_relative_to(path.resolve()):
                access.read_only.append(path)

    async def _run(
        self, script: str, access: _Access, scratch: Path, seconds: int, secrets: Secrets = NO_SECRETS
    ) -> CommandResult:
        command = Command(
            argv=[SHELL, "-c", "--", script],
            environment=_environment(access, self.tier.temporary_folder(scratch)),
            grants=Grants(access.workspace, scratch, access.writable, access.read_only, access.network),
            memory_bytes=self._settings.command_memory_mb * MIB,
            file_bytes=self._settings.command_file_mb * MIB,
        )
        disk = DiskWatch(access.workspace, scratch)
        with Output(secrets) as output:
            running = await self.tier.start(command, output.writer)
            ended = asyncio.create_task(running.wait())
            try:
                limit = await self._watch(running.pid, ended, output.excerpt, disk, time.monotonic() + seconds)
            finally:
                while not ended.done():
                    running.stop()
                    await asyncio.wait([ended], timeout=1)
        excerpt = output.excerpt
        return CommandResult(exit_code=ended.result(), output=str(excerpt), dropped_bytes=excerpt.dropped, limit=limit)

    async def _watch(
        self, pid: int, ended: asyncio.Task[int], output: Excerpt, disk: DiskWatch, deadline: float
    ) -> CommandResult.Limit.ValueType:
        """Wait for the command to end, or to pass a limit that no single process's ulimit can hold."""
        while True:
            done, _ = await asyncio.wait([ended], timeout=WATCH_SECONDS)
            if done:
                return CommandResult.LIMIT_UNSPECIFIED
            if time.monotonic() >= deadline:
                return CommandResult.LIMIT_TIME
            if output.size > self._settings.command_output_mb * MIB:
                return CommandResult.LIMIT_OUTPUT
            footprint = await asyncio.to_thread(footprint_of, pid)
            if footprint.processes > self._settings.command_processes:
                return CommandResult.LIMIT_PROCESSES
            if footprint.memory_bytes > self._settings.command_memory_mb * MIB:
                return CommandResult.LIMIT_MEMORY
            if disk.is_overdrawn(footprint.written_bytes):
                return CommandResult.LIMIT_DISK


def _check_command(command: str) -> None:
    well_formed = command.strip() and "\0" not in command and len(command.encode()) <= MAX_COMMAND_BYTES
    require(well_formed, "`command` is empty, too long or not text.", f"Send up to {MAX_COMMAND_BYTES:,} bytes.")


def _setup_folder(workspace: Workspace) -> SetupFolder:
    return SetupFolder(workspace.state / "setup")


def _environment(access: _Access, temporary_folder: Path) -> dict[str, str]:
    return {
        "PATH": ":".join([*map(str, access.program_folders), *SYSTEM_PROGRAMS]),
        "HOME": str(temporary_folder),
        "TMPDIR": str(temporary_folder),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_OPTIONAL_LOCKS": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
        "YARN_ENABLE_TELEMETRY": "0",
        **access.variables,
    }
