import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from nightmesh.cli.init import init
from nightmesh.tasks.file import load_task
from nightmesh.tasks.projects.detect import detect
from nightmesh.testing.git import make_repository, write_files
from tests.support.helpers import fails_with

TODO = "# Ship it\n\n- [x] Add `add` (check: `make add`)\n* [ ] 写文档\n"
UNITTEST = "import unittest\n"
PYTEST = "def test_it(): pass\n"
PACKAGE = '[build-system]\n[project]\nname = "shop"\n'


@pytest.fixture(autouse=True)
def plain_shell(monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.base_prefix, 'bin')}:/usr/bin:/bin")


@pytest.fixture
def run_init(tmp_path, capsys):
    def run(**options):
        init(tmp_path / "shop", output=tmp_path / "task.yaml", as_json=True, **options)
        return json.loads(capsys.readouterr().out)

    return run


def test_a_checklist_becomes_a_task_that_protects_the_tests(tmp_path, run_init):
    make_repository(tmp_path / "shop", {"todo.md": "\ufeff" + TODO.replace("\n", "\r\n"), "test_a.py": UNITTEST})
    assert run_init()["ticked"] == ["F01"]
    task = load_task(tmp_path / "task.yaml")
    items = [(item.id, item.description, item.check, item.ticked) for item in task.items]
    assert items == [("F01", "Add `add`", "make add", True), ("F02", "写文档", "", False)]
    assert (task.goal, task.default_check, task.check) == ("Ship it", "python3 -m unittest discover", "")
    assert task.workspace == str(tmp_path / "shop") and {"tests/", "conftest.py"} <= set(task.protect)


def test_items_with_no_check_are_named_and_refused(tmp_path, run_init):
    make_repository(tmp_path / "shop", {"TODO.md": TODO})
    assert run_init()["unchecked"] == ["F02"]
    with fails_with("BAD_TASK", "items with none: F02"):
        load_task(tmp_path / "task.yaml")


def test_a_broken_checklist_is_named_and_nothing_is_written(tmp_path, run_init):
    make_repository(tmp_path / "shop", {"prd.json": '{"userStories": ['})
    with fails_with("BAD_TASK", "line 1"):
        run_init()
    assert not (tmp_path / "task.yaml").exists()


def test_a_file_that_init_did_not_write_is_left_alone(tmp_path, run_init):
    make_repository(tmp_path / "shop", {"TODO.md": TODO})
    (tmp_path / "task.yaml").write_text("name: mine\nworkspace: shop\n")
    with fails_with("BAD_REQUEST", "exists already"):
        run_init()


def test_a_second_night_gets_the_new_items_and_the_new_dependencies(tmp_path, run_init):
    repository = make_repository(tmp_path / "shop", {"TODO.md": TODO, "requirements.txt": "six\n"})
    first = run_init(check="make all")
    write_files(repository, {"TODO.md": "- [ ] Next\n", "requirements.txt": "six\nattrs\n"})
    run_init()
    task = load_task(tmp_path / "task.yaml")
    assert ([item.description for item in task.items], task.default_check) == (["Next"], "make all")
    assert task.setup != first["setup"] and not (tmp_path / "task.yaml.bak").exists()


def test_a_second_night_keeps_what_the_user_changed(tmp_path, run_init):
    repository = make_repository(tmp_path / "shop", {"TODO.md": TODO, "requirements.txt": "six\n"})
    run_init(check="make all")
    path = tmp_path / "task.yaml"
    edited = path.read_text().replace("8h", "2h, steps: 5").replace("check_timeout: 10m\n", "")
    edited = edited.replace("写文档\n", "写文档\n  check: make docs\n")
    edited = edited + "constraints: [{id: 010, text: No, deny_write: [a]}]\n"
    path.write_text(edited)
    write_files(repository, {"TODO.md": "- [ ] Next\n- [ ] 写文档\n"})
    run_init()
    assert (tmp_path / "task.yaml.bak").read_text() == edited
    run_init()
    task = load_task(path)
    assert (task.budget.wall.seconds, task.budget.steps, task.HasField("check_timeout")) == (7200, 5, False)
    assert [(rule.id, rule.text, rule.deny_write) for rule in task.constraints] == [("010", "No", ["a"])]
    assert [(item.description, item.check) for item in task.items] == [("Next", ""), ("写文档", "make docs")]


@pytest.mark.parametrize(
    ("files", "test", "installs"),
    [
        ({"tests/test_a.py": UNITTEST}, "python3 -m unittest discover -s tests", ""),
        ({"tests/test_a.py": UNITTEST, "tests/__init__.py": ""}, "python3 -m unittest discover", ""),
        ({"manage.py": "", "shop/tests.py": ""}, "python3 manage.py test", ""),
        ({"test_a.py": PYTEST, "requirements.txt": "", "requirements-dev.txt": ""}, "python3 -m pytest",
         "-r requirements.txt -r requirements-dev.txt"),
        ({"pyproject.toml": PACKAGE + "optional-dependencies = {docs = [], test = [], dev = []}"}, "", "-e '.[test]'"),
        ({"pyproject.toml": '[project]\ndependencies = ["six>1"]\n[dependency-groups]\nbase = ["attrs"]\n'
          'dev = [{include-group = "base"}]'}, "", "pip install 'six>1' attrs"),
        ({"package.json": '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}}', "package-lock.json": ""},
         "CI=true npm test", "npm ci"),
        ({"package.json": '{"scripts": {"test": "jest"}, "packageManager": "pnpm@9.1.0+sha"}'},
         "CI=true pnpm test", "pnpm@9.1.0\n"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}', "a.test.js": ""}, "node --test", ""),
        ({"package.json": '{"scripts": {"test": "tape", "posttest": "npm audit"}}'},
         "npm run --if-present pretest && CI=true npm test --ignore-scripts", ""),
        ({"go.mod": "module a\n"}, "go test ./...", "go mod download"),
        ({"backend/go.mod": "module a\n"}, "(cd backend && go test ./...)", "cd backend\ngo mod download"),
        ({"Cargo.toml": "[workspace]\n"}, "cargo test --workspace", "cargo fetch"),
        ({"Makefile": "test: all\n"}, "make test", ""),
    ],
)  # fmt: skip
def test_the_project_says_how_it_is_set_up_and_tested(tmp_path, files, test, installs):
    recipe = detect(make_repository(tmp_path / "shop", files), [])
    assert recipe.test == test
    assert installs in "\n".join(recipe.setup) and bool(recipe.setup) == bool(installs)


@pytest.mark.parametrize("where", ["activated", "on PATH", "in the project"])
def test_the_users_virtual_environment_is_the_toolchain(tmp_path, monkeypatch, where):
    repository = make_repository(tmp_path / "shop", {"test_a.py": UNITTEST})
    venv = repository / ".venv" if where == "in the project" else tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    if where == "activated":
        monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    if where == "on PATH":
        monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    assert detect(repository, []).toolchains[0] == venv


def test_a_program_that_a_check_starts_is_a_toolchain(tmp_path, monkeypatch):
    write_files(tmp_path / "bin", {"just": "#!/bin/sh\n", "unused": "#!/bin/sh\n"})
    for program in (tmp_path / "bin").iterdir():
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    recipe = detect(make_repository(tmp_path / "shop", {"a": ""}), ["grep unused a && just test"])
    assert recipe.toolchains == [tmp_path / "bin/just"]


def test_a_committed_interpreter_is_not_run(tmp_path):
    files = {"test_a.py": UNITTEST, ".venv/bin/python": f"#!/bin/sh\ntouch {tmp_path}/ran\n"}
    repository = make_repository(tmp_path / "shop", files)
    (repository / ".venv/bin/python").chmod(0o755)
    detect(repository, [])
    assert not (tmp_path / "ran").exists()
