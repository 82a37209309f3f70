"""Reading the checklists that people already have: a Markdown task list, feature_list.json or Ralph's prd.json."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from nightmesh.core.errors import MeshError, Reason
from nightmesh.tasks.file import read_limited

BOX = re.compile(r"\[([ xX]?)\]\s+(.*)", re.DOTALL)
CHECK = re.compile(r"[\s(（—–-]*(?:\bcheck|\bverify|检查|验证)\s*[:：]\s*(`+)\s*(.+?)\s*\1[)）.。]*", re.IGNORECASE)
SHAPES = "Give a Markdown list of `- [ ] item` lines, a feature_list.json or a prd.json."


@dataclass(frozen=True)
class Entry:
    description: str
    id: str = ""
    check: str = ""
    ticked: bool = False


@dataclass(frozen=True)
class Checklist:
    goal: str = ""
    entries: list[Entry] = field(default_factory=list)


def read_checklist(path: Path) -> Checklist:
    content = read_limited(path)
    try:
        if path.suffix.lower() == ".json":
            checklist = _from_json(json.loads(content))
        else:
            checklist = _from_markdown(content.decode("utf-8-sig"))
    except UnicodeError:
        raise MeshError(Reason.BAD_TASK, f"{path} is not UTF-8.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise MeshError(Reason.BAD_TASK, f"{path}: {error}.", SHAPES) from None
    if not checklist.entries:
        raise MeshError(Reason.BAD_TASK, f"{path} holds no items.", SHAPES)
    return checklist


def _from_markdown(text: str) -> Checklist:
    # People type these where Markdown wants a plain space.
    text = re.sub(r"[\u00a0\u3000]", " ", text)
    root = SyntaxTreeNode(MarkdownIt().parse(text))
    title = next((node.children[0].content for node in root.children if node.type == "heading"), "")
    entries = []
    for node in root.walk():
        if node.type == "list_item" and (box := BOX.fullmatch("\n".join(_own_text(node)))):
            check = CHECK.search(box[2])
            description = (CHECK.sub("", box[2], count=1)).strip()
            entries.append(Entry(description, check=check[2] if check else "", ticked=bool(box[1].strip())))
    return Checklist(title, entries)


def _own_text(node: SyntaxTreeNode) -> Iterator[str]:
    """An item's text and its plain sub-points. A sub-point with a box is an item of its own."""
    for child in node.children:
        if child.type in ("inline", "fence", "code_block"):
            yield child.content.rstrip()
        elif lines := list(_own_text(child)):
            yield from () if child.type == "list_item" and BOX.match(lines[0]) else lines


def _from_json(document: Any) -> Checklist:
    holder = document if isinstance(document, dict) else {"features": document}
    listed: Any = next((holder[key] for key in ("userStories", "features", "items", "tasks") if key in holder), [])
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise ValueError("its items are not a list of objects")
    numbered = list(enumerate(listed, 1))
    if all(isinstance(each.get("priority"), int | float) for each in listed):
        numbered.sort(key=lambda pair: pair[1]["priority"])
    return Checklist(str(holder.get("description") or ""), [_from_object(*each) for each in numbered])


def _from_object(number: int, entry: dict[str, Any]) -> Entry:
    lines = [str(entry[key]).strip() for key in ("title", "name", "description") if entry.get(key)]
    if not lines:
        raise ValueError(f"item {entry.get('id', number)} has no `description` or `title`")
    points = entry.get("steps") or entry.get("acceptanceCriteria") or []
    lines += [f"- {point}" for point in (points if isinstance(points, list) else [points])]
    ticked = str(entry.get("passes")).lower() == "true"
    return Entry("\n".join(lines), str(entry.get("id", "")).strip(), str(entry.get("check") or ""), ticked)
