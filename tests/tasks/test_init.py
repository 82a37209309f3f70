import json

import pytest

from nightmesh.tasks.checklists import read_checklist
from nightmesh.tasks.file import load_task
from nightmesh.testing.git import make_repository
from nightmesh.testing.local_mesh import LocalMesh
from tests.support.helpers import fails_with

MARKDOWN = """\
# Ship it

- [x] Add `add`: two numbers (check: `python3 -c "import add"`)
* [ ] 写文档
  - with examples
  - [ ] Nested item

```
- [ ] only an example
```
"""
FEATURES = [{"id": 1, "description": "Log in", "steps": ["Open it", "Type"], "passes": True}]
PRD = {
    "description": "A shop",
    "userStories": [
        {"id": "US-2", "title": "Pay", "priority": 2, "acceptanceCriteria": ["Cards work"]},
        {"id": "US-1", "title": "Browse", "description": "See goods", "priority": 1},
    ],
}


def init(tmp_path, name, text, *options):
    make_repository(tmp_path / "shop", {name: text})
    return LocalMesh(tmp_path).json("init", "shop", *options)


@pytest.mark.parametrize(
    ("name", "text", "items"),
    [
        (
            "TODO.md",
            "\ufeff" + MARKDOWN.replace("\n", "\r\n"),
            {"F01": "Add `add`: two numbers", "F02": "写文档\nwith examples", "F03": "Nested item"},
        ),
        ("feature_list.json", json.dumps(FEATURES), {"1": "Log in\n- Open it\n- Type"}),
        ("prd.json", json.dumps(PRD), {"US-1": "Browse\nSee goods", "US-2": "Pay\n- Cards work"}),
    ],
    ids=["markdown", "features", "prd"],
)
def test_a_checklist_becomes_a_task_that_protects_the_tests(tmp_path, name, text, items):
    init(tmp_path, name, text, "--check", "make test")
    task = load_task(tmp_path / "task.yaml")
    assert [(each.id, each.description) for each in task.items] == list(items.items())
    assert task.workspace == str(tmp_path / "shop") and {"tests/", "conftest.py"} <= set(task.protect)


def test_items_with_no_check_are_named_and_refused(tmp_path):
    result = init(tmp_path, "TODO.md", MARKDOWN)
    assert (result["unchecked"], result["ticked"]) == (["F02", "F03"], ["F01"])
    with fails_with("BAD_TASK", "items with none: F02, F03"):
        load_task(tmp_path / "task.yaml")
    assert "exists already" in LocalMesh(tmp_path).json("init", "shop")["error"]["message"]


def test_a_broken_checklist_is_named_and_nothing_is_written(tmp_path):
    assert "line 1" in init(tmp_path, "prd.json", '{"userStories": [')["error"]["message"]
    assert not (tmp_path / "task.yaml").exists()


def test_an_item_with_no_words_and_no_id_is_named_by_its_place(tmp_path):
    (path := tmp_path / "feature_list.json").write_text('[{"description": "One."}, {"steps": []}]')
    with fails_with("BAD_TASK", "item 2 has no `description`"):
        read_checklist(path)
