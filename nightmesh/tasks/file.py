"""Reading a task file. The schema, not YAML's guess, decides what a value is: `id: 010` and `check: true` are text."""

import os
import re
from pathlib import Path
from typing import Any

import pytimeparse2
import yaml
from google.protobuf.json_format import ParseDict

from nightmesh.core.errors import MeshError, Reason, did_you_mean
from nightmesh.core.names import is_git_url
from nightmesh.core.task_rules import SCHEMA, Location, Problem, first_problem
from nightmesh.tasks.entries import without_escape_codes
from nightmesh.tasks.lists import from_the_top, split_names, split_paths
from nightmesh.v1.harness_pb2 import Task

MAX_FILE_BYTES = 4 * 2**20
MAX_DEPTH = 16
# Aliases can make a small file stand for a huge one.
MAX_VALUES = 200_000
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
SPACES_HINT = "Put commas between paths. In one pattern, put a backslash before each space."
SYNTAX_HINT = (
    "Indent with spaces, and quote any text that holds `: ` or starts with a symbol. "
    "In pasted text, look for a ``` line, a no-break space or a full-width colon."
)


def load_task(path: Path) -> Task:
    reader = _Reader(path)
    document = reader.convert(_compose(path), SCHEMA, ()) or {}
    if repository := local_repository(path, document):
        document["workspace"] = str(repository)
    if problem := _tidy(document, repository) or first_problem(document):
        raise reader.error(problem)
    return ParseDict(document, Task())


def read_unchecked(path: Path) -> dict[str, Any]:
    """The file's keys and values, even if they do not yet make a whole task."""
    return _Reader(path).convert(_compose(path), SCHEMA, ()) or {}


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


def read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise MeshError(Reason.BAD_TASK, f"{path}: {error.strerror}.", "`nightmesh init` writes a task file.") from None
    if len(content) > MAX_FILE_BYTES:
        raise MeshError(Reason.TOO_LARGE, f"{path} is over 4 MiB.", "Split the checklist.")
    return content


def _compose(path: Path) -> yaml.Node:
    content = read_limited(path)
    depth = 0
    try:
        for event in yaml.parse(content, yaml.CSafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_DEPTH:
                raise MeshError(Reason.BAD_TASK, f"{path} is nested over {MAX_DEPTH} deep.", "See docs/tasks.md.")
            # Unquoted, `check: ! grep x file` would run `grep x file`: the very opposite.
            if isinstance(event, yaml.ScalarEvent) and event.tag and event.tag.startswith("!") and event.start_mark:
                message = f"{path}:{event.start_mark.line + 1}: YAML reads a leading `!` as a tag."
                raise MeshError(Reason.BAD_TASK, message, "Put the value in quotes.")
        documents: list[yaml.Node] = [node for node in yaml.compose_all(content, yaml.CSafeLoader) if node.value]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise MeshError(Reason.BAD_TASK, f"{path}:{line}: {error.problem}.", SYNTAX_HINT) from None
    except yaml.reader.ReaderError as error:
        raise MeshError(Reason.BAD_TASK, f"{path}: {error.reason}.", "Save it as plain text in UTF-8.") from None
    if len(documents) != 1:
        raise MeshError(Reason.BAD_TASK, f"{path} holds {len(documents)} tasks.", "`nightmesh init` writes one.")
    return documents[0]


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Location, int] = {}

    def error(self, problem: Problem) -> MeshError:
        line = self._lines.get(problem.location) or self._lines.get(problem.location[:-1], 1)
        return MeshError(Reason.BAD_TASK, f"{self._path}:{line}: {problem}", problem.hint)

    def convert(self, node: yaml.Node, schema: dict[str, Any], location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(self._lines) > MAX_VALUES:
            raise self.error(Problem((), f"has over {MAX_VALUES:,} values", "Split the checklist."))
        match schema["type"], node:
            case _, yaml.ScalarNode(tag="tag:yaml.org,2002:null"):
                return None
            case "object", yaml.MappingNode():
                return self._mapping(node, schema["properties"], location)
            case "array", yaml.SequenceNode():
                entries = [entry for entry in node.value if entry.value]
                return [self.convert(entry, schema["items"], (*location, index)) for index, entry in enumerate(entries)]
            case "array", yaml.ScalarNode() if schema["items"]["type"] == "string":
                return [node.value]
            case _, yaml.ScalarNode() if (value := _scalar(node.value, schema)) is not None:
                return value
        quoting = " Put text that starts with [ or {, or holds `: `, in quotes." if schema["type"] == "string" else ""
        raise self.error(Problem(location, "is not valid", schema.get("description", "") + quoting))

    def _mapping(
        self, node: yaml.MappingNode, properties: dict[str, Any], location: Location, *, may_merge: bool = True
    ) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = str(key_node.value)[:100]
            self._lines[(*location, key)] = key_node.start_mark.line + 1
            if key == "<<" and may_merge and isinstance(value_node, yaml.MappingNode) and not merged:
                merged = self._mapping(value_node, properties, location, may_merge=False)
            elif key not in properties:
                comma = "Put text that holds a comma in quotes. " if node.flow_style and not value_node.value else ""
                hint = did_you_mean(key.lower(), properties, f"{comma}The keys here are {', '.join(properties)}.")
                raise self.error(Problem((*location, key), "is not a known key", hint))
            elif key in own:
                raise self.error(Problem((*location, key), "is given twice", "Keep one."))
            else:
                own[key] = self.convert(value_node, properties[key], (*location, key))
        return {key: value for key, value in (merged | own).items() if value is not None}


def _scalar(text: str, schema: dict[str, Any]) -> Any:
    if schema.get("format") == "duration":
        # A bare number, or 8:30, could be in any unit.
        seconds = pytimeparse2.parse(text) if re.fullmatch(r"\d[\w ,.]{0,40}[A-Za-z]", text.strip()) else None
        return None if seconds is None else f"{seconds:f}s"
    if schema["type"] == "integer":
        return (
            int(re.sub("[_, ]", "", text)) if re.fullmatch(r"\d{1,18}|\d{1,3}([_, ]\d{3}){1,5}", text.strip()) else None
        )
    if schema["type"] == "boolean":
        return BOOLEANS.get(text.lower())
    return text if schema["type"] == "string" and "\0" not in text else None
