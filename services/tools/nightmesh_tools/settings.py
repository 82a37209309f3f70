"""The tools service's settings."""

import tempfile
from pathlib import Path
from typing import Literal

from pydantic import Field

from nightmesh.core.settings import Folders
from nightmesh.server.settings import ServerSettings


def _default_roots() -> list[Path]:
    return [folder for folder in (Path.home(), Path(tempfile.gettempdir()), Path.cwd()) if folder != folder.parent]


class ToolsSettings(ServerSettings):
    workspace_roots: Folders = Field(default_factory=_default_roots)
    sandbox: Literal["auto", "bubblewrap", "landlock", "none"] = "auto"
    toolchains: Folders = Field(default_factory=list)
    command_memory_mb: int = Field(default=4096, ge=64)
    command_processes: int = Field(default=256, ge=8)
    command_file_mb: int = Field(default=1024, ge=1)
    command_output_mb: int = Field(default=1024, ge=1)
