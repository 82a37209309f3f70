"""What makes a task valid, whether it comes from a file or over gRPC."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

from google.protobuf.json_format import MessageToDict, SerializeToJsonError
from jsonschema import Draft202012Validator

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.names import RUN_NAME, is_git_url
from nightmesh.v1.harness_pb2 import Task

SCHEMA: dict[str, Any] = json.loads(files(__package__).joinpath("task.schema.json").read_bytes())
HOUR_SECONDS = 3600
YEAR_SECONDS = 366 * 24 * HOUR_SECONDS
NAMED_ITEMS = 30
# In .gitignore's syntax these match nothing, and so would protect nothing.
EMPTY_PATTERNS = {
    r"(^|/)\.\.?(/|$)|^~/|^[A-Za-z]:[/\\]|//": "Give the path from the repository's top folder, as in /tests/.",
    r"\\(\w|$)|\w\\\*": "Separate folders with /.",
    r"(?<!\\)\{[^{}]*(,|$)": "Braces are not expanded. Give each pattern its own entry.",
    r"^#": "Put a backslash before the #.",
    r"^\s|^$|\n": "Give each pattern its own entry, with no space before it.",
}

Location = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    location: Location
    message: str
    hint: str

    def __str__(self) -> str:
        place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in self.location)
        return f"{place.lstrip('.') or 'the task'} {self.message}."


def check_task(task: Task) -> None:
    for section in ("items", "constraints"):  # before they are unpacked, which takes a hundred times their size
        limit = SCHEMA["properties"][section]["maxItems"]
        if len(getattr(task, section)) > limit:
            raise MeshError(Reason.BAD_TASK, f"{section} has more than {limit} entries.", "Split the task.")
    try:
        document = MessageToDict(task, preserving_proto_field_name=True)
    except (SerializeToJsonError, ValueError) as error:
        raise MeshError(Reason.BAD_TASK, f"The task is malformed: {error}", "Check its durations.") from None
    if task.budget.HasField("tokens"):  # protobuf's JSON quotes 64-bit numbers
        document["budget"]["tokens"] = task.budget.tokens
    if problem := first_problem(document):
        raise MeshError(Reason.BAD_TASK, str(problem), problem.hint)


def first_problem(document: dict[str, Any]) -> Problem | None:
    """`document` is a task in protobuf's JSON."""
    return next(_schema_problems(document), None) or next(_problems_beyond_schema(document), None)


def _schema_problems(document: dict[str, Any]) -> Iterator[Problem]:
    for error in Draft202012Validator(SCHEMA).iter_errors(document):
        schema: Any = error.schema
        limit: Any = error.validator_value
        if error.validator == "required":
            missing = next(name for name in limit if name not in error.instance)
            yield Problem(tuple(error.path), f"has no `{missing}`", schema["properties"][missing]["description"])
            continue
        wordings = {
            "maxLength": f"is longer than {limit} characters",
            "maxItems": f"has more than {limit} entries",
            "minItems": "is empty",
            "minimum": f"is less than {limit}",
            "maximum": f"is more than {limit}",
        }
        yield Problem(
            tuple(error.path), wordings.get(str(error.validator), "is not valid"), schema.get("description", "")
        )


def _problems_beyond_schema(task: dict[str, Any]) -> Iterator[Problem]:
    if not re.fullmatch(RUN_NAME, task["name"]):
        yield Problem(("name",), "cannot name a branch", "Use up to 48 letters, digits, dots, - and _, with no spaces.")
    if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", task["workspace"]):
        yield Problem(("workspace",), "holds a credential", "Give it to git's credential helper instead.")
    if not (task["workspace"].startswith(("/", "file://")) or is_git_url(task["workspace"])):
        yield Problem(("workspace",), "is neither an absolute path nor a git URL", "Give one of the two.")
    if task.get("webhook") and not _is_http_address(task["webhook"]):
        yield Problem(("webhook",), "is not an address", "Give a host, a port up to 65535 if any, and no spaces.")
    yield from _entry_problems("constraints", task.get("constraints", []), "text")
    yield from _entry_problems("items", task.get("items", []), "description")
    yield from _pattern_problems(("protect",), task.get("protect", []))
    for index, constraint in enumerate(task.get("constraints", [])):
        yield from _pattern_problems(("constraints", index, "deny_write"), constraint.get("deny_write", []))
    yield from _missing_checks(task)
    yield from _duration_problems(("budget", "wall"), task.get("budget", {}).get("wall"), YEAR_SECONDS)
    yield from _duration_problems(("check_timeout",), task.get("check_timeout"), HOUR_SECONDS)


def _missing_checks(task: dict[str, Any]) -> Iterator[Problem]:
    if task.get("default_check", "").strip():
        return
    items = task["items"]
    unchecked = [index for index, item in enumerate(items) if not item.get("check", "").strip()]
    if not unchecked:
        return
    names = ", ".join(items[index]["id"] for index in unchecked[:NAMED_ITEMS])
    if len(unchecked) > NAMED_ITEMS:
        names += " and more"
    hint = "Give each a `check`, a command that exits with 0 when it is done, or give the task a `default_check`."
    yield Problem(("items", unchecked[0]), f"has no check (items with none: {names})", hint)


def _duration_problems(location: Location, duration: str | None, max_seconds: int) -> Iterator[Problem]:
    if duration is not None and not 0 < float(duration.removesuffix("s")) <= max_seconds:
        yield Problem(location, "is out of range", f"Give more than 0 and at most {max_seconds // HOUR_SECONDS}h.")


def _pattern_problems(location: Location, patterns: list[str]) -> Iterator[Problem]:
    for index, pattern in enumerate(patterns):
        for mistake, hint in EMPTY_PATTERNS.items():
            if re.search(mistake, pattern):
                yield Problem((*location, index), f"can match no file: {pattern!r}", hint)


def _entry_problems(section: str, entries: list[dict[str, Any]], text_key: str) -> Iterator[Problem]:
    seen = set()
    for index, entry in enumerate(entries):
        if not re.fullmatch(r"\S+( \S+)*", entry["id"]) or not entry["id"].isprintable():
            yield Problem((section, index, "id"), "is not a short name on one line", "Use one such as F01.")
        if entry["id"] in seen:
            yield Problem((section, index, "id"), f"repeats {entry['id']}", "Give each its own id.")
        if not entry[text_key].strip():
            yield Problem((section, index, text_key), "is empty", "Say it in a sentence.")
        seen.add(entry["id"])


def _is_http_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        return False
