"""Which interpreters and compilers outside the system's folders a command is shown."""

from dataclasses import dataclass, field
from pathlib import Path

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1.tools_pb2 import Policy
from nightmesh_tools.sandbox.tier import SYSTEM_PATHS
from nightmesh_tools.settings import ToolsSettings

# Where pip, conda, npm and cargo keep settings and credentials in an installation, and conda's other environments.
PRIVATE_NAMES = {"pip.conf", "condarc", ".condarc", "condarc.d", "conda-meta", "envs", "etc", ".npmrc"}
PRIVATE_NAMES |= {"credentials", "credentials.toml", "config", "config.toml"}


@dataclass
class Toolchains:
    shown: list[Path] = field(default_factory=list)
    program_folders: list[Path] = field(default_factory=list)  # for PATH, in order
    programs: list[Path] = field(default_factory=list)  # single files, whose folders are not shown
    problems: list[str] = field(default_factory=list)

    def put_on_path(self, path: Path) -> None:
        if path.is_dir():
            self.program_folders.append(path / "bin" if (path / "bin").is_dir() else path)
        else:
            self.programs.append(path)


def check_settings(settings: ToolsSettings) -> None:
    for shown in (*SYSTEM_PATHS, *settings.toolchains):
        if settings.home.is_relative_to(shown) or not shown.exists():
            problem = f"holds the mesh's state, {settings.home}" if shown.exists() else "does not exist"
            hint = "Change NIGHTMESH_TOOLCHAINS or NIGHTMESH_HOME."
            raise MeshError(Reason.BAD_SETTING, f"{shown} is shown to commands, and {problem}.", hint)


def toolchains_for(policy: Policy, settings: ToolsSettings) -> Toolchains:
    """The workspace's own come first, then the operator's, which every command gets."""
    toolchains = Toolchains()
    for path in map(Path, policy.toolchains):
        if problem := _problem_with(path, policy, settings):
            toolchains.problems.append(f"The toolchain {path} is not shown: {problem}.")
            continue
        toolchains.put_on_path(path)
        if not _is_shown_to_all(path, settings):
            toolchains.shown += _public_parts(path)
    for path in settings.toolchains:
        toolchains.put_on_path(path)
        toolchains.shown.append(path)
    return toolchains


def _problem_with(path: Path, policy: Policy, settings: ToolsSettings) -> str:
    if not path.is_absolute() or ".." in path.parts or any(character in str(path) for character in "\0:"):
        return "it is not a plain absolute path"
    # Before any look at the disk, so that a user cannot learn which folders exist.
    if not policy.for_operator and not _is_shown_to_all(path, settings):
        return "a user's token gets only what the operator lists in NIGHTMESH_TOOLCHAINS"
    try:
        real = path.resolve(strict=True)
    except (OSError, RuntimeError):
        return "it does not exist on the tools service's machine"
    if settings.home.is_relative_to(real) or real.is_relative_to(settings.home):
        return "it overlaps the mesh's own state"
    if Path.home().resolve().is_relative_to(real):
        return "it holds your whole home folder"
    return ""


def _is_shown_to_all(path: Path, settings: ToolsSettings) -> bool:
    return any(path.is_relative_to(folder) for folder in (*SYSTEM_PATHS, *settings.toolchains))


def _public_parts(path: Path) -> list[Path]:
    children = sorted(path.iterdir()) if path.is_dir() else []
    if not any(child.name in PRIVATE_NAMES for child in children):
        return [path]
    return [child for child in children if child.name not in PRIVATE_NAMES]
