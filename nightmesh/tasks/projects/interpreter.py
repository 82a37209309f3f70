"""The Python that the user would run a project with."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from nightmesh.tasks.projects.project import Project, installation

VENV_NAMES = (".venv", "venv")
DESCRIBE = """
import importlib.util, json, sys, sysconfig
print(json.dumps({
    "executable": sys.executable,
    "prefix": sys.prefix,
    "base_prefix": sys.base_prefix,
    "packages": sysconfig.get_path("purelib"),
    "version": "%d.%d" % sys.version_info[:2],
    "modules": [name for name in ("pip", "pytest") if importlib.util.find_spec(name)],
}))
"""
MAX_LINKS = 20


@dataclass(frozen=True)
class Interpreter:
    executable: str
    prefix: str
    base_prefix: str
    packages: str
    version: str
    modules: list[str]

    @property
    def is_venv(self) -> bool:
        return self.prefix != self.base_prefix

    def toolchains(self) -> list[Path]:
        """Its folders, and each link on the way from a virtual environment to the real program."""
        shown = [*installation(Path(self.prefix)), *installation(Path(self.base_prefix))]
        step = Path(self.executable)
        for _ in range(MAX_LINKS):
            if not any(step.is_relative_to(folder) for folder in shown):
                shown += installation(step)
            if not step.is_symlink():
                break
            step = Path(os.path.normpath(step.parent / step.readlink()))
        return list(dict.fromkeys(shown))


def find_interpreter(project: Project, *, uses_uv: bool) -> Interpreter | None:
    """An activated environment comes first, then the project's own, and then whatever PATH leads to."""
    candidates: list[str | Path] = []
    if active := os.environ.get("VIRTUAL_ENV"):
        candidates.append(Path(active, "bin/python"))
    # A committed one is somebody else's program, and is not run outside the sandbox.
    if not any(file.startswith((".venv", "venv/")) or file == "venv" for file in project.files):
        candidates += [project.folder / name / "bin/python" for name in VENV_NAMES]
        if uses_uv:
            candidates.append(project.output_of("uv", "python", "find", "--no-python-downloads"))
    for candidate in filter(None, (*candidates, "python3", "python")):
        # With -I it imports nothing from the project.
        if answer := project.output_of(candidate, "-I", "-c", DESCRIBE):
            return Interpreter(**json.loads(answer.splitlines()[-1]))
    return None
