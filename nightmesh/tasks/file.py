"""Loading a task file: it is read, its paths and lists are tidied, and the result is checked."""

import os
from pathlib import Path
from typing import Any

from google.protobuf.json_format import ParseDict

from nightmesh.core.escape_codes import without_escape_codes
from nightmesh.core.names import is_git_url
from nightmesh.core.task_rules import Location, Problem, first_problem
from nightmesh.tasks.lists import from_the_top, split_names, split_paths
from nightmesh.tasks.yaml_reader import TaskReader
from nightmesh.v1.harness_pb2 import Task

SPACES_HINT = "Put commas between paths. In one pattern, put a backslash before each space."


def load_task(path: Path) -> Task:
    reader = TaskReader(path)
    document = reader.read()
    if repository := local_repository(path, document):
        document["workspace"] = str(repository)
    if problem := _tidy(document, repository) or first_problem(document):
        raise reader.error(problem)
    return ParseDict(document, Task())


def local_repository(path: Path, document: dict[str, Any]) -> Path | None:
    workspace: str | None = document.get("workspace")
    if workspace is None or is_git_url(workspace) or workspace.startswith("file://"):
        return None
    return (path.parent / os.path.expanduser(workspace)).resolve()  # noqa: PTH111 (pathlib's raises on `~nobody`)


def _tidy(task: dict[str, Any], repository: Path | None) -> Problem | None:
    """Turns what people type into what they mean, in place."""
    sections: list[tuple[Location, dict[str, Any]]] = [((), task)]
    for name in ("constraints", "items"):
        sections += [((name, index), entry) for index, entry in enumerate(task.get(name, [])) if entry]
    for location, section in sections:
        for key, value in section.items():
            try:
                section[key] = _tidied(key, value, repository)
            except ValueError as error:
                return Problem((*location, key), str(error), SPACES_HINT)
    return None


def _tidied(key: str, value: Any, repository: Path | None) -> Any:
    if key in ("goal", "description"):
        return without_escape_codes(value)
    if key in ("tools", "deny_tools"):
        return [name for entry in value if entry for name in split_names(entry)]
    if key not in ("protect", "deny_write", "files", "toolchains"):
        return value
    paths = [path for entry in value if entry for path in split_paths(entry, repository)]
    if key == "toolchains":
        return [os.path.expanduser(path) for path in paths]  # noqa: PTH111
    paths = [from_the_top(path, repository) for path in paths]
    return [path.removeprefix("/") for path in paths] if key == "files" else paths
