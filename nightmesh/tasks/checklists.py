"""Reading the checklists that people already have: a Markdown task list, feature_list.json or Ralph's prd.json."""

import json
from pathlib import Path
from typing import Any

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.escape_codes import without_escape_codes
from nightmesh.tasks.entries import Checklist, Entry
from nightmesh.tasks.markdown import read_markdown
from nightmesh.tasks.yaml_reader import read_limited

SHAPES = "Give a Markdown list of `- [ ] item` lines, a feature_list.json or a prd.json."
USUAL_NAMES = ("feature_list.json", "prd.json", "todo.md", "tasks.md", "todo.txt", "todo")
LIST_KEYS = ("userStories", "features", "items", "tasks")


def find_checklists(repository: Path) -> list[Path]:
    """The likeliest first."""
    found = [path for path in repository.iterdir() if path.name.lower() in USUAL_NAMES and path.is_file()]
    return sorted(found, key=lambda path: (USUAL_NAMES.index(path.name.lower()), path.name))


def read_checklist(path: Path) -> Checklist:
    content = read_limited(path)
    try:
        if path.suffix.lower() == ".json":
            checklist = _from_json(json.loads(content))
        else:
            checklist = read_markdown(content.decode("utf-8-sig"))
    except UnicodeError:
        raise MeshError(Reason.BAD_TASK, f"{path} is not UTF-8.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise MeshError(Reason.BAD_TASK, f"{path}: {error}.", SHAPES) from None
    if not checklist.entries:
        raise MeshError(Reason.BAD_TASK, " ".join([f"{path} holds no items.", *checklist.notes[:5]]), SHAPES)
    return checklist


def _from_json(document: Any) -> Checklist:
    holder = document if isinstance(document, dict) else {"features": document}
    listed: Any = next((holder[key] for key in LIST_KEYS if key in holder), [])
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        raise ValueError("its items are not a list of objects")
    numbered = list(enumerate(listed, 1))
    if all(isinstance(item.get("priority"), int | float) for item in listed):
        numbered.sort(key=lambda pair: pair[1]["priority"])
    return Checklist(_text(holder.get("description")), [_from_object(number, item) for number, item in numbered])


def _from_object(number: int, item: dict[str, Any]) -> Entry:
    lines = [text for key in ("title", "name", "description") if (text := _text(item.get(key)))]
    if not lines:
        raise ValueError(f"item {item.get('id', number)} has no `description` or `title`")
    points = item.get("steps") or item.get("acceptanceCriteria") or []
    lines += [f"- {_text(point)}" for point in (points if isinstance(points, list) else [points])]
    if not isinstance(item.get("check") or "", str):
        raise ValueError(f"the `check` of item {item.get('id', number)} is not one command, as text")
    ticked = _text(item.get("passes")).lower() in ("true", "yes", "1")
    return Entry("\n".join(lines), _text(item.get("id")), _text(item.get("check") or ""), ticked)


def _text(value: object) -> str:
    return "" if value is None else without_escape_codes(str(value)).strip()
