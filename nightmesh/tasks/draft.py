"""Writing a task file for a repository, and bringing it up to date for the next night."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from nightmesh.core.errors import require
from nightmesh.tasks.entries import Checklist
from nightmesh.tasks.file import local_repository
from nightmesh.tasks.projects.project import Recipe
from nightmesh.tasks.yaml_reader import TaskReader, read_limited

# Tests, and the files through which a test can be skipped without touching it.
PROTECTED = """tests/ test/ spec/ __tests__/ testdata/ test_*.py tests.py test.py test.js *_test.* *.test.* *.spec.*
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini setup.cfg /setup.py pyproject.toml
    sitecustomize.py usercustomize.py /pytest.py /pytest/ /unittest.py /unittest/
    jest.config.* vitest.config.* .mocharc.* package.json .npmrc go.mod go.work Cargo.toml .cargo/
    Makefile GNUmakefile makefile""".split()  # noqa: SIM905
HEADER = """\
# A Nightmesh task: `nightmesh run` this file. Every key is in docs/tasks.md.
# A `check` is a shell command that exits with 0 when its item is done.
"""
# The file's last line, by which a later `init` tells its own values from the user's.
SIGNATURE = "# init wrote:"
COMPACT_KEYS = ("budget", "protect")
MAX_NAME_LENGTH = 48


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def draft_task(repository: Path, task_file: Path, checklist: Checklist, recipe: Recipe) -> dict[str, Any]:
    name = re.sub(r"[^\w-]+", "-", repository.resolve().name).strip("-_")[:MAX_NAME_LENGTH]
    task = {
        "name": name or "night",
        "workspace": os.path.relpath(repository.resolve(), task_file.resolve().parent),
        "goal": checklist.goal or "Work through the checklist.",
        "toolchains": [str(path) for path in recipe.toolchains],
        "setup": "".join(f"{line}\n" for line in recipe.setup),
        "default_check": recipe.test,
        "check_timeout": "10m",
        "budget": {"wall": "8h"},
        "protect": PROTECTED,
        "items": _items(checklist),
    }
    return {key: value for key, value in task.items() if value}


def _items(checklist: Checklist) -> list[dict[str, Any]]:
    given_ids = {entry.id for entry in checklist.entries}
    taken: set[str] = set()
    items = []
    for number, entry in enumerate(checklist.entries, 1):
        item_id = entry.id or f"F{number:02}"
        if item_id in taken or (not entry.id and item_id in given_ids):
            item_id = f"{item_id}-{number}"
        taken.add(item_id)
        item = {"id": item_id, "description": entry.description, "check": entry.check, "ticked": entry.ticked}
        items.append({key: value for key, value in item.items() if value})
    return items


class EarlierTask:
    """A task file that `init` wrote for this repository, and that the user may have edited since."""

    def __init__(self, path: Path, repository: Path) -> None:
        self._text = read_limited(path).decode(errors="replace")
        signature = re.search(rf"^{SIGNATURE}(.*)", self._text, re.MULTILINE)
        is_ours = signature and local_repository(path, TaskReader(path).read()) == repository.resolve()
        require(is_ours, f"{path} exists already.", "Choose another file with --output.")
        self._digests = dict(re.findall(r"(\w+)=(\w+)", signature[1] if signature else ""))
        # As text, so that a value is written back as the user typed it.
        self._task: dict[str, Any] = yaml.load(self._text, yaml.BaseLoader)
        self._values = TaskReader(path).read()

    @property
    def is_edited(self) -> bool:
        return _digest(re.sub(rf"{SIGNATURE}.*\n", "", self._text)) != self._digests.get("file")

    @property
    def checks(self) -> list[str]:
        """Those that the user may have written, and whose programs a run will need."""
        item_checks = [item.get("check", "") for item in self._values.get("items", []) if item]
        return [self._values.get("check", ""), self._values.get("default_check", ""), *item_checks]

    def edits_applied_to(self, draft: dict[str, Any]) -> dict[str, Any]:
        """The draft's items, with each setting that the user has added, changed or removed."""
        task = dict(draft)
        for key in dict.fromkeys([*self._task, *self._digests]):
            if key in ("items", "file") or _digest(self._task.get(key)) == self._digests.get(key):
                continue
            if key in self._values:
                task[key] = self._task[key]
            else:
                task.pop(key, None)
        edited_items = self._values.get("items", []) if self.is_edited else []
        earlier_items = {item.get("description"): item for item in edited_items if item}
        items = []
        for item in task.pop("items"):
            earlier = earlier_items.get(item["description"], {})
            items.append(item | {key: earlier[key] for key in ("check", "files") if key in earlier and key not in item})
        return task | {"items": items}


def as_yaml(task: dict[str, Any], draft: dict[str, Any]) -> str:
    """`draft` is what `init` worked out by itself."""
    digests = {key: _digest(value) for key, value in draft.items() if key != "items"}
    # With the draft's items, so that a check which was kept from an edited item still counts as an edit.
    digests["file"] = _digest(_text_of(task | {"items": draft["items"]}))
    signature = " ".join(f"{key}={digest}" for key, digest in digests.items())
    return f"{_text_of(task)}{SIGNATURE} {signature}\n"


def _text_of(task: dict[str, Any]) -> str:
    def section(key: str) -> str:
        compact = None if key in COMPACT_KEYS else False
        options: dict[str, Any] = {"allow_unicode": True, "sort_keys": False, "width": 110}
        return str(yaml.dump({key: task[key]}, Dumper=_Dumper, default_flow_style=compact, **options))

    return HEADER + "".join(map(section, task))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:6]
