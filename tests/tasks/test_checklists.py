import json

import pytest

from nightmesh.tasks.checklists import read_checklist
from nightmesh.tasks.entries import Entry
from nightmesh.tasks.markdown import read_markdown
from tests.support.helpers import fails_with


def descriptions(text):
    return [entry.description for entry in read_markdown(text).entries]


@pytest.mark.parametrize(
    "box",
    [
        *("- [ ] ", "-[ ] ", "- [ ]", "- [] ", "- [  ] ", "* [ ] ", "+ [ ] ", "• [ ] ", "1. [ ] ", "2) [ ] ", "[ ] "),
        *("    - [ ] ", "\t- [ ] ", "> - [ ] ", r"- \[ \] ", "- 【 】", "- ［　］", "☐ ", "### [ ] ", "- [~] "),
        "-\u00a0[\u00a0]\u00a0",
    ],
)
def test_a_box_is_read_however_it_is_typed(box):
    assert read_markdown(f"- [x] One\n\n{box}Two\n").entries[1].description.startswith("Two")
    assert read_markdown(f"{box}Two").entries == [Entry("Two")]


@pytest.mark.parametrize("box", ["- [x]", "- [X]", "- [ x]", "- [✓]", "- [✔️]", "- ☑", "✅"])
def test_a_tick_is_read_however_it_is_typed(box):
    assert read_markdown(f"{box} One").entries == [Entry("One", ticked=True)]


@pytest.mark.parametrize(
    "written",
    [
        "Add it (check: `make a`)",
        "Add it (Check: `make a`).",
        "Add it [verify: `` make a ``]",
        "Add it（检查：`make a`）",
        "Add it — check: `make a`",
        "Add it - **Check:** `make a`",
        "Add it, check: `make a`",
        "Add it\n  check: `make a`",
        "Add it\n  - **check**: `make a`",
        "Add it (check: `make\n  a`)",
        "Add (check: `make a`) it",
        "Add it\n\n  Check:\n  ```sh\n  make a\n  ```",
    ],
)
def test_a_check_is_found(written):
    assert read_markdown(f"- [ ] {written}\n").entries == [Entry("Add it", check="make a")]


@pytest.mark.parametrize(
    "written",
    [
        "Add a health check: `GET /healthz`",
        "Add a probe (health check: `GET /healthz`)",
        "Add a health-check: `GET /healthz`",
        "Check: `sort` is stable",
        "Check: `README.md`",
        "Parse it. Verify: `parse` never raises",
        "Add it (check: make a)",
    ],
)
def test_prose_is_not_taken_for_a_check_and_is_mentioned(written):
    checklist = read_markdown(f"- [ ] {written}\n")
    assert checklist.entries == [Entry(written)] and checklist.notes[0].startswith("Line 1 is read as prose")


def test_every_check_of_an_item_must_pass():
    assert read_markdown("- [ ] Add it\n  - check: `a || b`\n  - check: `c`").entries[0].check == "(a || b) && (c)"


def test_an_item_keeps_the_headings_labels_and_items_above_it():
    text = """\
# Shop

Make it fast.

## api/server.py
### To do
- [ ] Add tests
- [ ] Export (check: `make export`)
  - [ ] CSV
    - with a header

Web
---
**Styles**
- [ ] Add tests
Scripts:
- web/app.js
  - [ ] Add tests
    that cover it
"""
    assert descriptions(text) == [
        "Add tests\nListed under: api/server.py",
        "Export\nListed under: api/server.py",
        "CSV\nwith a header\nListed under: api/server.py > Export",
        "Add tests\nListed under: Web > Styles",
        "Add tests\nthat cover it\nListed under: Web > Scripts > web/app.js",
    ]
    assert (read_markdown(text).goal, read_markdown(text).notes) == ("Shop\nMake it fast.", [])


@pytest.mark.parametrize(
    "text", ["# a.py\n- [ ] Fix\n", "# a.py\n- [ ] Fix\n# b.py\n- [ ] Fix\n", "## a.py\n- [ ] Fix"]
)
def test_the_first_heading_is_kept_when_it_is_no_title(text):
    assert descriptions(text)[0] == "Fix\nListed under: a.py"


def test_what_is_left_out_is_mentioned_with_its_line():
    text = "- [ ] Kept\n- No box\n- [ ]\n- [-] Dropped\n- [ ] ~~Struck~~\n\n"
    text += "| [ ] | In a table |\n\n```\n- [ ] Example\n```\n"
    checklist = read_markdown(f"{text}<!--\n- [ ] Hidden on purpose\n-->\n")
    assert checklist.entries == [Entry("Kept")]
    assert [note.split()[1] for note in checklist.notes] == ["2", "3", "4", "5", "7", "9"]


def test_a_tag_or_code_under_an_item_is_part_of_it():
    assert descriptions("- [ ] Return\n  []byte\n  #urgent\n##Api\n- [ ] Two") == [
        "Return\n[]byte\n#urgent",
        "Two\nListed under: Api",
    ]


def test_a_link_is_no_box():
    assert descriptions("- [x](https://example.com/x)\n- [ ] (optional) One\n") == ["(optional) One"]


def test_escape_codes_are_taken_out():
    text = "\x1b[1m- [ ] Fix \x1b[31mthis\x1b[0m \x1b]8;;http://x\x1b\\now\x1b]8;;\x07\x08\u202e"
    assert descriptions(text) == ["Fix this now"]


def test_an_unclosed_title_code_takes_no_words_with_it():
    assert descriptions("- [ ] Fix \x1b]the parser\n") == ["Fix the parser"]


def read_json(tmp_path, document):
    path = tmp_path / "list.json"
    path.write_text(json.dumps(document))
    return read_checklist(path)


def test_a_feature_list_is_read(tmp_path):
    features = [{"id": 1, "description": "Log \x1b[1min", "steps": ["Open it", "Type"], "passes": True}]
    assert read_json(tmp_path, features).entries == [Entry("Log in\n- Open it\n- Type", "1", ticked=True)]


def test_user_stories_are_read_by_priority(tmp_path):
    stories = [
        {"id": "US-2", "title": "Pay", "priority": 2, "acceptanceCriteria": ["Cards work"]},
        {"id": "US-1", "title": "Browse", "description": "See goods", "priority": 1},
    ]
    checklist = read_json(tmp_path, {"description": "A shop", "userStories": stories})
    assert checklist.entries == [Entry("Browse\nSee goods", "US-1"), Entry("Pay\n- Cards work", "US-2")]


def test_an_item_with_no_words_and_no_id_is_named_by_its_place(tmp_path):
    with fails_with("BAD_TASK", "item 2 has no `description`"):
        read_json(tmp_path, [{"description": "One."}, {"steps": []}])
