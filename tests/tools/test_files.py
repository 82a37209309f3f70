import json
import os
import socket
import subprocess
import threading

import pytest

from nightmesh.testing.git import write_files
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import tools_pb2 as pb
from tests.support.helpers import fails_with, program


def output_of(*argv, cwd=None):
    return subprocess.check_output(argv, text=True, cwd=cwd)


@pytest.fixture
def tree(workspace):
    files = {f"d{n % 3}/e{n % 2}/f{n}.{'log' if n % 4 else 'txt'}": f"first {n}\n" + "Needle\n" * n for n in range(150)}
    write_files(workspace.root, files | {"文档/说明.txt": "你好\n", ".hidden": ""})
    (workspace.root / "twin").hardlink_to(workspace.root / "d0/e0/f6.log")
    return workspace


def test_listing_agrees_with_find_across_pages(tree):
    expected = sorted(output_of("find", ".", "-type", "f", "-name", "*.log", "-printf", "%P\n", cwd=tree.root).split())
    first = tree.ListFiles(pattern="*.log", recursive=True)
    second = tree.ListFiles(pattern="*.log", recursive=True, page_token=first.next_page_token)
    assert [entry.path for entry in (*first.entries, *second.entries)] == expected
    assert (first.total_files, second.next_page_token) == (len(expected), "")
    text = tree.call("list_files", path=".", pattern="**/*.log").text
    assert text.startswith(f"{len(expected)} files") and f"{len(expected) - 100} more" in text


def test_size_agrees_with_du(tree):
    size = tree.DirSize()
    assert size.disk_bytes == int(output_of("du", "-sB1", tree.root).split()[0])
    assert size.files == len(output_of("find", tree.root, "-type", "f").splitlines())


def test_space_agrees_with_df(workspace):
    total, free = map(int, output_of("df", "-B1", "--output=size,avail", workspace.root).split()[2:])
    space = workspace.DiskSpace()
    assert space.total_bytes == total and space.free_bytes == pytest.approx(free, rel=0.05)


def test_search_agrees_with_grep(tree):
    expected = output_of("grep", "-rni", "needle", "d1", cwd=tree.root).splitlines()
    found = tree.SearchFiles(path="d1", text="NEEDLE")
    assert found.total_matches == len(expected) and len(found.matches) == 30
    assert {f"{match.path}:{match.line}:{match.text}" for match in found.matches} <= set(expected)


def test_peeking_agrees_with_find_and_head(tree):
    expected = sorted(output_of("find", ".", "-name", "*.txt", "-printf", "%P\n", cwd=tree.root).split())
    peeked = tree.PeekFiles(pattern="*.txt", lines=2)
    assert peeked.total_files == len(expected)
    assert [file.text + "\n" for file in peeked.files] == [
        output_of("head", "-2", tree.root / name) for name in expected[:5]
    ]


def test_ports_agree_with_ss(workspace):
    def listening():
        return {int(line.split()[3].rpartition(":")[2]) for line in output_of(program("ss"), "-Hltn").splitlines()}

    def agrees():
        found = {port.port for port in workspace.service.tools.send(pb.PortsRequest()).ports if port.protocol == "tcp"}
        return listener.getsockname()[1] in found and found == listening()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        eventually(agrees)  # other tests open and close ports meanwhile


def test_processes_are_shown_without_their_arguments(workspace):
    with subprocess.Popen(["sleep", "654.321"]) as child:
        text = workspace.call("processes", name="sleep").text
        child.kill()
    assert f"pid {child.pid}" in text and "654.321" not in text and "this machine" in text


def test_a_long_file_is_read_in_ranges(workspace):
    (workspace.root / "n.log").write_text("".join(f"line {n}\r\n" for n in range(1, 5001)), newline="")
    assert workspace.ReadFile(path="n.log", start_line=3, end_line=4).text == "line 3\nline 4\n"
    assert workspace.TailLog(path="n.log", lines=2).text == "line 4999\nline 5000\n"
    shown = workspace.ReadFile(path="n.log")
    assert (
        shown.total_lines == 5000
        and f"start_line {shown.end_line + 1}" in workspace.call("read_file", path="n.log").text
    )


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("run_shell", {"command": "true"}, "succeeded and printed nothing. Do not repeat it"),
        ("run_shell", {"command": "exit 4"}, "exit code 4"),
        ("read_file", {"path": "main.py"}, "Did you mean src/main.py?"),
        ("read_file", {"path": "src/mian.py"}, "Did you mean src/main.py?"),
        ("read_file", {"path": "src"}, "Call list_files"),
        ("read_file", {"path": "image"}, "binary file of 3 bytes"),
        ("read_file", {"path": "pipe"}, "not a regular file"),
        ("read_file", {"path": "empty"}, "empty is empty"),
        ("read_file", {"path": "x" * 300}, "too long"),
        ("read_file", {"path": "a\0b"}, "not a path"),
        ("read_file", {"file": "x"}, "no parameter 'file'. Call read_file(path, start_line?, end_line?)"),
        ("read_file", {"path": "src/main.py", "start_line": -1}, "arguments are wrong"),
        ("read_fil", {}, "Did you mean read_file?"),
        ("list_files", {"path": "."}, "bad\\xff"),
        ("edit_file", {"path": "src/main.py", "old_text": "retrun 1", "new_text": ""}, "line 2, is:\n    return 1"),
        ("edit_file", {"path": "src/main.py", "old_text": "n", "new_text": ""}, "2 times"),
        ("write_file", {"path": "src", "content": ""}, "it is a folder"),
        ("read_notes", {}, "There are no notes"),
    ],
)
def test_a_result_says_what_happened_and_what_would_work(workspace, tool, arguments, said):
    write_files(
        workspace.root, {"src/main.py": "def main():\n    return 1\n", "image": "a\0b", "empty": "", "bad\udcff": ""}
    )
    os.mkfifo(workspace.root / "pipe")
    assert said in workspace.call(tool, **arguments).text


def test_every_tool_in_the_catalogue_answers(workspace):
    (workspace.root / "a").write_text("a")
    special_arguments = {
        "list_files": {"path": "."},
        "run_shell": {"command": "ls"},
        "calculate": {"expression": "1 + 1"},
        "write_definitions": {"path": "a.py", "code": "def a():\n    return 1\n"},
    }
    for tool in workspace.ListTools().tools:
        arguments = dict.fromkeys(json.loads(tool.parameters_json)["required"], "a")
        arguments |= special_arguments.get(tool.name, {})
        result = workspace.call(tool.name, **arguments)
        assert result.text and not result.failed, tool.name


def test_writes_keep_line_endings_marks_and_modes(workspace):
    path = workspace.root / "run.bat"
    path.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nend\r\n")
    path.chmod(0o751)
    workspace.EditFile(path="run.bat", old_text="one\ntwo", new_text="1\n2")
    assert path.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\nend\r\n"
    workspace.WriteFile(path="run.bat", content="a\nb\n")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"\xef\xbb\xbfa\r\nb\r\n", 0o751)
    assert os.listdir(workspace.root) == ["run.bat"]  # noqa: PTH208


@pytest.mark.parametrize("path", ["../outside/secret.txt", "{secret}", "link", "door/secret.txt", "door/new.txt"])
def test_no_path_leads_out(workspace, secret, path):
    (workspace.root / "link").symlink_to(secret)
    (workspace.root / "door").symlink_to(secret.parent)
    path = path.format(secret=secret)
    for tool in ("read_file", "tail_log", "list_files", "dir_size", "disk_space"):
        assert workspace.call(tool, path=path).refused
    assert workspace.call("write_file", path=path, content="x").refused
    assert workspace.SearchFiles(text="hunter2").total_matches == workspace.PeekFiles(pattern="*").total_files == 0
    assert [file.read_text() for file in secret.parent.iterdir()] == ["hunter2"]


def test_a_link_swapped_in_mid_call_leads_nowhere(workspace, secret):
    root = workspace.root
    done = threading.Event()
    write_files(root, {"real/secret.txt": "harmless"})
    (root / "fake").symlink_to(secret.parent)

    def swap():
        while not done.is_set():
            for name in ("real", "fake"):
                (root / name).rename(root / "door")
                (root / "door").rename(root / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        seen = {workspace.call("read_file", path="door/secret.txt").text for _ in range(300)}
    finally:
        done.set()
        swapper.join()
    assert not any("hunter2" in text for text in seen) and len(seen) > 1


def test_a_workspace_opens_only_under_the_roots_and_away_from_the_mesh(service, tmp_path):
    (tmp_path / "up").symlink_to("/usr")
    for folder in ("/usr", tmp_path / "up", service.home, service.home.parent):
        with fails_with("PATH_OUTSIDE"):
            service.tools.open(folder)
    with fails_with("FILE_NOT_FOUND"):
        service.tools.open(tmp_path / "missing")
    with fails_with("WORKSPACE_NOT_FOUND", "OpenWorkspace"):
        service.tools.call("../..", "read_file", path="x")


@pytest.mark.parametrize("encoding", ["gbk", "big5", "utf-16"])
def test_a_file_that_is_not_utf8_is_refused_with_the_cause_and_kept(workspace, encoding):
    path = workspace.root / "old.txt"
    before = "width = 4\n# 大小\n".encode(encoding)
    path.write_bytes(before)
    for reply in (
        workspace.call("read_file", path="old.txt"),
        workspace.call("write_file", path="old.txt", content="width = 5\n"),
        workspace.call("edit_file", path="old.txt", old_text="4", new_text="五"),
    ):
        assert reply.failed and ("UTF-16" if encoding == "utf-16" else "not UTF-8: line 2") in reply.text
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\nb\nc\nd\r\n", "b", "x\nb", "a\nx\nb\nc\nd\r\n"),
        ("a\r\nb\nc\nd\n", "a", "a\nx", "a\r\nx\nb\nc\nd\n"),
        ("a\nb\nc\nd\r\ne\r\n", "d\ne", "d\nx\nE", "a\nb\nc\nd\r\nx\r\nE\r\n"),
        ("a\nb\r\nc\n", "a\nb\nc", "A\nB\nC", "A\nB\r\nC\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\nb\n", "a", "x\r\na", "x\na\nb\n"),
        ("a\r\r\nb\fc\r\r\n", "a", "x\na", "x\r\r\na\r\r\nb\fc\r\r\n"),
    ],
)
def test_a_line_keeps_its_ending_and_a_new_one_ends_like_its_neighbours(workspace, before, old, new, after):
    path = workspace.root / "f"
    path.write_bytes(before.encode())
    workspace.EditFile(path="f", old_text=old, new_text=new)
    assert path.read_bytes() == after.encode()
    path.write_bytes(before.encode())
    workspace.WriteFile(path="f", content=before.replace("\r", "").replace(old, new))
    assert path.read_bytes() == after.encode()


def test_a_line_that_was_shown_cut_short_is_not_written_back(workspace):
    path = workspace.root / "f"
    before = "x" * 7000 + "\n"
    path.write_text(before)
    assert workspace.call("write_file", path="f", content=workspace.ReadFile(path="f").text).failed
    assert path.read_text() == before
