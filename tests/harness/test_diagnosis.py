import pytest

from nightmesh.v1.tools_pb2 import CommandResult
from nightmesh_harness.runs.diagnosis import what_matters, why_it_cannot_run
from nightmesh_tools.excerpt import Excerpt

ITEM_WORDS = {"write", "build", "sh", "add", "slugify"}


@pytest.mark.parametrize(
    ("code", "output", "named"),
    [
        (127, "/bin/bash: line 1: pytset: command not found", "pytset"),
        (127, "sh: 1: jest: not found", "jest"),
        (127, "/bin/bash: line 1: .venv/bin/pytest: No such file or directory", ".venv/bin/pytest"),
        (2, "make: pytest: No such file or directory\nmake: *** [Makefile:2: test] Error 127", "pytest"),
        (2, "make: *** No rule to make target 'check'.  Stop.", "check"),
        (1, 'npm error Missing script: "unit"', "unit"),
        (1, "/usr/bin/python3: No module named pytest", "pytest"),
        (4, "ImportError while loading conftest\nE   ModuleNotFoundError: No module named 'yaml'", "yaml"),
        (1, "Error: Cannot find module 'tape'", "tape"),
        (1, "a.go:3:2: module lookup disabled by GOPROXY=off", "network"),
    ],
)
def test_a_check_that_cannot_run_is_given_its_cause(code, output, named):
    assert named in why_it_cannot_run(CommandResult(exit_code=code, output=output), ITEM_WORDS)


@pytest.mark.parametrize(
    ("code", "output"),
    [
        (1, "AssertionError: 3 != 4"),
        (1, "AssertionError: user: not found"),
        (1, "--- FAIL: TestGet\n    a_test.go:9: dial tcp 127.0.0.1:80: connection refused"),
        (2, "grep: out.txt: No such file or directory"),
        (1, "/bin/bash: line 1: out.txt: No such file or directory"),
        (127, "/bin/bash: line 1: ./build.sh: No such file or directory"),
        (1, "ModuleNotFoundError: No module named 'slugify'"),
        (1, "/usr/bin/python3: No module named tests.test_slugify"),
        (1, "Error: Cannot find module '../src/new'"),
    ],
)
def test_a_check_that_waits_for_the_work_can_run(code, output):
    assert why_it_cannot_run(CommandResult(exit_code=code, output=output), ITEM_WORDS) == ""


def test_a_time_limit_names_its_setting():
    assert "check_timeout" in why_it_cannot_run(CommandResult(exit_code=137, limit="LIMIT_TIME"), ITEM_WORDS)


def test_one_failure_among_a_thousand_passes_reaches_the_model():
    passes = "".join(f"ok {number} - works\n" for number in range(500))
    excerpt = Excerpt()
    excerpt.add(f"{passes}not ok 501 - adds\n  expected: 4\n  actual: 5\n{passes}".encode())
    shown = what_matters(str(excerpt), 400)
    assert "not ok 501 - adds\n  expected: 4\n  actual: 5" in shown and len(shown) <= 410


def test_the_frames_of_libraries_are_left_out():
    output = (
        "\x1b[31mERROR\x1b[0m: test_a\n-----\nTraceback:\n"
        '  File "/usr/lib/python3.11/unittest/case.py", line 5\n    run()\n'
        '  File "/home/a/workspaces/run-x/tree/shop.py", line 2\n    1 / 0\n    ~~^~~\nZeroDivisionError\n'
    )
    assert (
        what_matters(output, 400) == 'ERROR: test_a\nTraceback:\n  File "shop.py", line 2\n    1 / 0\nZeroDivisionError'
    )
