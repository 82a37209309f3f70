import uuid

import pytest

from nightmesh.testing.git import make_repository
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.workspaces.protection import Protection, is_test_path
from tests.tools.conftest import Workspace

COMMITTED = ["calc.py", "tests/test_a.py", "test/a.test.ts", "tests/io.rs", "src/main/resources/app.yml"]


def refusal(path, content=b"x"):
    return Protection(pb.Policy(protect=["*"]), lambda: COMMITTED).refusal(path, lambda: content)


@pytest.mark.parametrize(
    "path",
    [
        *("tests/test_b.py", "pkg/b_test.py", "tests/data/in.csv", "tests/fixtures/sample.py", "tests/test_a.json"),
        *("src/b.spec.tsx", "test/b.js", "src/__tests__/b.js", "src/__snapshots__/b.test.js.snap", "pkg/b_test.go"),
        *("pkg/testdata/in.go", "tests/parse.rs", "src/test/java/a/CalcTest.java", "spec/b_spec.rb", "tests/b.c"),
        *("test_b.sh", "b.bats", "tests/out/.gitkeep"),
    ],
)
def test_a_test_or_its_data_can_be_added(path):
    assert is_test_path(path)
    assert refusal(path) is None


@pytest.mark.parametrize("path", ["calc.py", "latest.py", "src/contest.js", "Contest.java", "docs/testing.md", "tests"])
def test_other_files_are_not_tests(path):
    assert not is_test_path(path)
    assert refusal(path)


@pytest.mark.parametrize(
    "path",
    [
        *("tests/test_a.py", "tests/Test_A.py", "tests/test_a.py/test_b.py", "tests/conftest.py", "tests/pytest.ini"),
        *("tests/data/conftest.py", "tests/__init__.py", "tests/sitecustomize.py", "tests/calc.py", "tests/json.py"),
        *("tests/__pycache__/test_a.cpython-312.pyc", "tests/x.dist-info/entry_points.txt", "tests/.gitignore"),
        *("test/jest.config.js", "test/vitest.setup.ts", "test/.mocharc.yml", "test/__mocks__/fs.js"),
        *("test/a.test.js", "test/node_modules/chai/index.js", "test/package.json", "tests/go.mod", "tests/io/main.rs"),
        *("src/test/java/a/Calc.java", "src/test/resources/app.yml", "spec/spec_helper.rb", "tests/Makefile"),
    ],
)
def test_what_exists_configures_a_runner_or_shadows_is_refused(path):
    assert refusal(path)


def test_some_files_are_judged_by_what_they_hold():
    assert refusal("tests/unit/__init__.py", b"\n") is None
    assert "hide tests/test_a.py" in refusal("tests/test_a/__init__.py", b"")
    assert refusal("b_test.go", b"package b\nfunc TestMain(m *testing.M) {}\n")


@pytest.fixture
def copy(service, tmp_path):
    source = make_repository(tmp_path / "repo", {"calc.py": "old\n", "gone.py": "", "tests/test_a.py": "a\n"})
    request = pb.OpenWorkspaceRequest(
        managed={"name": uuid.uuid4().hex, "source": str(source)},
        policy={"protect": ["tests/"], "deny_write": ["tests/test_denied.py"]},
    )
    return Workspace(service, service.tools.send(request), None)


def test_the_file_tools_add_and_edit_a_test_until_it_is_committed(copy):
    copy.WriteFile(path="tests/test_b.py", content="b\n")
    copy.EditFile(path="tests/test_b.py", old_text="b", new_text="c")
    copy.WriteFile(path="tests/__init__.py", content="\n")
    assert copy.call("edit_file", path="tests/__init__.py", old_text="\n", new_text="import os").refused
    for path in ("tests/test_a.py", "tests/test_denied.py", "tests/conftest.py"):
        assert copy.call("write_file", path=path, content="x").refused
    copy.Commit(snapshot=copy.Snapshot().snapshot, expected_head=copy.opened.head, subject="Add a test")
    assert copy.call("write_file", path="tests/test_b.py", content="x").refused


def test_a_snapshot_keeps_new_tests_and_leaves_out_the_rest(copy):
    copy.run(
        "echo new > calc.py; echo c > calc_test.py; cd tests; echo b > test_b.py; mv test_a.py test_moved.py;"
        "touch conftest.py test_denied.py; ln -s ../calc.py test_link.py"
    )
    snapshot = copy.Snapshot()
    assert snapshot.changed_paths == ["calc.py", "calc_test.py", "tests/test_b.py"]
    assert snapshot.added_tests == ["calc_test.py", "tests/test_b.py"]
    refused = ["conftest", "test_a", "test_denied", "test_link", "test_moved"]
    assert snapshot.refused_paths == [f"tests/{name}.py" for name in refused]


def test_a_check_runs_on_part_of_a_snapshot_and_leaves_the_whole(copy):
    copy.run("echo new > calc.py; echo b > tests/test_b.py; rm gone.py")
    snapshot = copy.Snapshot().snapshot

    def seen(**part):
        return copy.RunCheck(snapshot=snapshot, command="cat calc.py tests/*; ls gone* 2>&-", **part).result.output

    assert seen(omit_paths=["tests/test_b.py", "no/such"]).split() == ["new", "a"]
    assert seen(omit_paths=["tests/test_a.py"]).split() == ["new", "b"]
    assert seen(only_paths=["gone.py"]).split() == ["old", "a"]
    assert seen(only_paths=["tests/test_b.py"], omit_paths=["tests/test_a.py"]).split() == ["old", "b", "gone.py"]
    assert copy.Snapshot().snapshot == snapshot
