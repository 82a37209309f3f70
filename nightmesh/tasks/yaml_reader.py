"""Reading a task file's YAML. The schema, not YAML, decides what a value is: `id: 010` and `check: true` are text."""

import re
from pathlib import Path
from typing import Any

import pytimeparse2
import yaml

from nightmesh.core.errors import MeshError, Reason, did_you_mean
from nightmesh.core.task_rules import SCHEMA, Location, Problem

MAX_FILE_BYTES = 4 * 2**20
MAX_DEPTH = 16
# Aliases can make a small file stand for a huge one.
MAX_VALUES = 200_000
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
SYNTAX_HINT = (
    "Indent with spaces, and quote any text that holds `: ` or starts with a symbol. "
    "In pasted text, look for a ``` line, a no-break space or a full-width colon."
)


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


class TaskReader:
    """Turns the file into plain values, and remembers the line of each one for error messages."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Location, int] = {}

    def read(self) -> dict[str, Any]:
        """The file's keys and values, even if they do not yet make a whole task."""
        return self._convert(_compose(self._path), SCHEMA, ()) or {}

    def error(self, problem: Problem) -> MeshError:
        line = self._lines.get(problem.location) or self._lines.get(problem.location[:-1], 1)
        return MeshError(Reason.BAD_TASK, f"{self._path}:{line}: {problem}", problem.hint)

    def _convert(self, node: yaml.Node, schema: dict[str, Any], location: Location) -> Any:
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
                return [
                    self._convert(entry, schema["items"], (*location, index)) for index, entry in enumerate(entries)
                ]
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
                own[key] = self._convert(value_node, properties[key], (*location, key))
        return {key: value for key, value in (merged | own).items() if value is not None}


def _scalar(text: str, schema: dict[str, Any]) -> Any:
    if schema.get("format") == "duration":
        # A bare number, or 8:30, could be in any unit.
        seconds = pytimeparse2.parse(text) if re.fullmatch(r"\d[\w ,.]{0,40}[A-Za-z]", text.strip()) else None
        return None if seconds is None else f"{seconds:f}s"
    if schema["type"] == "integer":
        is_number = re.fullmatch(r"\d{1,18}|\d{1,3}([_, ]\d{3}){1,5}", text.strip())
        return int(re.sub("[_, ]", "", text)) if is_number else None
    if schema["type"] == "boolean":
        return BOOLEANS.get(text.lower())
    return text if schema["type"] == "string" and "\0" not in text else None
