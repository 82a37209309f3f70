import json

import pytest

from nightmesh.tasks.file import load_task
from nightmesh.testing.git import write_files
from tests.support.helpers import fails_with

TASK = """\
name: night
workspace: repo
budget: {steps: 27, wall: 8h, tokens: 2_000_000}
items:
  - {id: 010, description: 写一行。, check: true}
  - id: F2
    description: No
    check: "! grep x y"
"""


@pytest.fixture
def load(tmp_path):
    def load_it(content):
        (tmp_path / "task.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_task(tmp_path / "task.yaml")

    return load_it


def test_values_are_read_as_the_schema_means_them(load, tmp_path):
    task = load(TASK)
    assert [(item.id, item.description, item.check) for item in task.items] == [
        ("010", "写一行。", "true"),
        ("F2", "No", "! grep x y"),
    ]
    assert (task.workspace, task.budget.wall.seconds, task.budget.tokens) == (
        str(tmp_path / "repo"),
        8 * 3600,
        2_000_000,
    )
    assert not task.budget.HasField("grace_steps")


@pytest.mark.parametrize(
    "variant",
    [
        TASK.replace("\n", "\r\n"),
        TASK.encode("utf-8-sig"),
        TASK.encode("utf-16"),
        f"---\n# mine\n{TASK}\n\n---\n",
        TASK + "constraints:\nwindow:\n  \n",
        TASK.replace("8h", "7 hours 60 minutes").replace("2_000_000", '"2,000,000"'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, variant):
    assert load(variant) == load(TASK)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("budget:", "budgit:", ":3: budgit is not a known key. Did you mean budget?"),
        ("8h", "8", ":3: budget.wall is not valid. A time such as"),
        ("8h", "8:30", ":3: budget.wall is not valid"),
        ("27", "2.5", ":3: budget.steps is not valid"),
        ("F2", "010", r":6: items\[2\].id repeats 010"),
        ('"! grep x y"', "! grep x y", ":8: YAML reads a leading `!`"),
        ('"! grep x y"', "[ -f x ]", r":8: items\[2\].check is not valid.*in quotes"),
        ('    check: "! grep x y"\n', "", r":6: items\[2\] has no check \(items with none: F2\)"),
        ("写一行。", "Write, then stop", ":5: .*Put text that holds a comma in quotes"),
        ("name: night\n", "", "has no `name`"),
        ("night", "my night", ":1: name cannot name a branch"),
        ("repo", "https://me:secret@example.com/r.git", ":2: workspace holds a credential"),
        ("items:", "name: again\nitems:", ":4: name is given twice"),
        ("    description: No", "\tdescription: No", ":7: .*Indent with spaces"),
        ("night", "[" * 50_000, "nest"),
        (TASK, "", "holds 0 tasks"),
        (TASK, "- a list", "the task is not valid"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_gets_its_line_and_its_fix(load, old, new, said):
    with fails_with("BAD_TASK", said):
        load(TASK.replace(old, new))


def test_another_encoding_is_named(load):
    with fails_with("BAD_TASK", "UTF-8"):
        load(TASK.encode("gbk"))


@pytest.mark.parametrize(
    "written",
    [
        "tests/, prices.csv",
        "tests/,prices.csv",
        "tests/; prices.csv",
        "tests/，prices.csv",
        '["tests/, prices.csv"]',
        "\n  - tests/, prices.csv",
        "|\n  tests/\n  prices.csv",
        "|\n  - tests/\n  - prices.csv",
        "[“tests/”, “prices.csv”]",
    ],
)
def test_paths_in_one_text_are_a_list(load, written):
    assert load(f"{TASK}protect: {written}\n").protect == ["tests/", "prices.csv"]


def test_every_list_can_be_written_with_commas(load):
    rule = "constraints:\n  - id: C1\n    text: No.\n    deny_write: a, b\n    deny_tools: run_shell write_file\n"
    task = load(f"{TASK}    files: ./a.py, b.py\n    ticked: yes\n{rule}tools: read_file, edit_file\n")
    assert (task.items[1].files, task.items[1].ticked) == (["a.py", "b.py"], True)
    assert (task.constraints[0].deny_write, task.constraints[0].deny_tools) == (["a", "b"], ["run_shell", "write_file"])
    assert task.tools == ["read_file", "edit_file"]


def test_a_name_that_holds_a_comma_or_a_space_stays_whole(load, tmp_path):
    write_files(tmp_path / "repo", {"a, b.txt": "", "my.docs/the notes.md": ""})
    patterns = ["a, b.txt", "my.docs/the notes.md", "new notes.md", "x[,;].py", r"c\,d"]
    assert load(f"{TASK}protect: {json.dumps(patterns)}\n").protect == patterns


def test_a_path_from_the_top_folder_protects_it(load, tmp_path):
    assert load(f"{TASK}protect: [./tests/, {tmp_path}/repo/a.csv]\n").protect == ["/tests/", "/a.csv"]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("tests/ prices.csv", "may be one path or several"),
        ("\n  tests/\n  prices.csv", "may be one path or several"),
        ("[../repo/tests]", "from the repository's top folder"),
        (r"tests\unit", "Separate folders with /"),
        ('"*.{js,ts}"', "Braces are not expanded"),
        ('"#notes"', "backslash before the #"),
    ],
)
def test_a_pattern_that_would_protect_nothing_is_refused(load, written, said):
    with fails_with("BAD_TASK", f":9: protect.*{said}"):
        load(f"{TASK}protect: {written}\n")


def test_escape_codes_are_taken_out_of_descriptions(load):
    assert load(TASK.replace("No", r'"\e[31mNo\e[0m"')).items[1].description == "No"
