"""One-line edits, diffs and undo."""

import json

import pytest

from nightmesh_tools.changes.contents import MAX_BYTES
from tests.support.helpers import fails_with


def change(workspace, tool, **arguments):
    return workspace.CallTool(call={"name": tool, "arguments_json": json.dumps(arguments)}, change_set="turn")


def test_one_line_is_added_or_removed_and_every_other_byte_stays(workspace):
    path = workspace.root / "list.txt"
    path.write_bytes(b"\xef\xbb\xbfgreen tea\r\ntea\r\nsteak")
    assert workspace.AddLine(path="list.txt", text="茶").line == 4
    workspace.RemoveLine(path="list.txt", text="Tea")
    assert path.read_bytes() == "\ufeffgreen tea\r\nsteak\r\n茶\r\n".encode()
    workspace.RemoveLine(path="list.txt", text="tea")
    assert path.read_bytes() == "\ufeffsteak\r\n茶\r\n".encode()


@pytest.mark.parametrize(("content", "text"), [(b"red a\nred b\n", "red"), (b"a\n", "b"), (b"a\n\xe9\n", "a")])
def test_a_doubtful_removal_changes_nothing(workspace, content, text):
    (workspace.root / "a").write_bytes(content)
    assert workspace.call("remove_line", path="a", text=text).failed
    assert (workspace.root / "a").read_bytes() == content


def test_changes_by_tools_and_commands_are_shown_and_undone(workspace):
    (workspace.root / "a.txt").write_text("one\n")
    (workspace.root / "run.sh").write_text("true\n")
    (workspace.root / "run.sh").chmod(0o751)
    [added] = change(workspace, "add_line", path="a.txt", text="two").changes
    assert added.diff.endswith(" one\n+two")
    changes = change(workspace, "run_shell", command="rm run.sh; echo three >> a.txt; touch new").changes
    assert [changed.path for changed in changes] == ["a.txt", "new", "run.sh"]
    assert len(workspace.UndoChanges(change_set="turn").paths) == 3
    assert {path.name: path.read_text() for path in workspace.root.iterdir()} == {"a.txt": "one\n", "run.sh": "true\n"}
    assert (workspace.root / "run.sh").stat().st_mode & 0o777 == 0o751
    assert not workspace.UndoChanges(change_set="turn").paths


def test_undo_never_overwrites_a_later_edit(workspace):
    change(workspace, "write_file", path="a", content="model")
    change(workspace, "write_file", path="b", content="model")
    (workspace.root / "b").write_text("user")
    with fails_with("EDIT_MISMATCH", "nothing was undone"):
        workspace.UndoChanges(change_set="turn")
    assert [(workspace.root / name).read_text() for name in "ab"] == ["model", "user"]


def test_a_change_that_cannot_be_undone_says_so(workspace):
    (workspace.root / "film").write_bytes(bytes(MAX_BYTES + 1))
    [removed] = change(workspace, "run_shell", command="rm film").changes
    assert removed.irreversible
