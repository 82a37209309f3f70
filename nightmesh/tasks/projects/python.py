"""Python projects, with pip or uv."""

import configparser
import json
import re
import shlex
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from nightmesh.tasks.projects.interpreter import VENV_NAMES, Interpreter, find_interpreter
from nightmesh.tasks.projects.project import Project, Recipe, missing, single_program

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "uv.lock")
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
# Names for what the tests need, as an extra, a dependency group or a requirements file. `dev` is the last resort.
TEST_NAMES = ("test", "tests", "testing")
REQUIREMENTS_FILES = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
)
VENV = '"$SETUP_DIR/venv"'
PYTEST_PROGRAM = r'#!/bin/sh\nexec python3 -m pytest "$@"\n'


def recipe(project: Project) -> Recipe:
    test_files = sorted(filter(TEST_FILE.search, project.files))
    if not (project.has(*MANIFESTS) or test_files or project.checks_run(r"python[\d.]*|pytest|uv")):
        return Recipe()
    found = Recipe(test=_test_command(project, test_files))
    found.manifests = project.paths(*MANIFESTS, *_requirements_files(project))
    has_uv = bool(shutil.which("uv"))
    uses_uv = has_uv and project.has("uv.lock")
    if not (python := find_interpreter(project, uses_uv=uses_uv)):
        found.notes.append(missing("python3"))
        return found
    found.toolchains = python.toolchains()
    if uses_uv or project.checks_run("uv"):
        found.toolchains += single_program("uv")
    needs_pytest = "pytest" in found.test or project.checks_run("pytest")
    if uses_uv:
        found.setup = _with_uv(project, needs_pytest=needs_pytest)
    else:
        found.setup = _with_pip(project, python, needs_pytest=needs_pytest)
    # A check or a Makefile may name the environment that the user keeps in the project.
    for name in VENV_NAMES:
        if (project.folder / name / "pyvenv.cfg").exists() and not project.has(f"{name}/pyvenv.cfg"):
            found.setup.append(f"ln -s {VENV if found.setup else shlex.quote(python.prefix)} {name}")
            break
    return found


def _test_command(project: Project, test_files: list[str]) -> str:
    if not test_files:
        return ""
    if _uses_pytest(project, test_files):
        # By default pytest does not look in a file called tests.py.
        unnoticed = all(PurePosixPath(file).stem in ("test", "tests") for file in test_files)
        return f"python3 -m pytest {shlex.join(test_files)}" if unnoticed else "python3 -m pytest"
    if project.has("manage.py"):
        return "python3 manage.py test"
    command = "python3 -m unittest discover"
    folder = str(PurePosixPath(test_files[0]).parent)
    # Discovery goes only into packages.
    return command if _is_in_packages(project, test_files[0]) else f"{command} -s {shlex.quote(folder)}"


def _uses_pytest(project: Project, test_files: list[str]) -> bool:
    settings = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "Makefile", *_requirements_files(project))
    if project.has("pytest.ini", "pytest.toml") or any("pytest" in project.text(name) for name in settings):
        return True
    if any(file.endswith(("conftest.py", "_test.py")) for file in project.files):
        return True
    texts = [project.text(file) for file in test_files]
    if any(re.search(r"^(import pytest|from pytest|(async )?def test|class Test\w*:)", text, re.M) for text in texts):
        return True
    # One run of unittest cannot find tests in several plain folders.
    folders = {PurePosixPath(file).parent for file in test_files}
    return len(folders) > 1 and not all(_is_in_packages(project, file) for file in test_files)


def _is_in_packages(project: Project, file: str) -> bool:
    return all(project.has(f"{folder}/__init__.py") for folder in PurePosixPath(file).parents[:-1])


def _with_uv(project: Project, *, needs_pytest: bool) -> list[str]:
    pyproject = project.document("pyproject.toml")
    options = [f"--extra {name}" for name in _for_tests(_extras(project))]
    options += [f"--group {name}" for name in _for_tests(pyproject.get("dependency-groups", {}))]
    if "workspace" in pyproject.get("tool", {}).get("uv", {}):
        options.append("--all-packages")
    lines = [" ".join([f"UV_PROJECT_ENVIRONMENT={VENV} uv sync", *options])]
    if needs_pytest:
        lines.append(f"uv pip install --python {VENV} pytest")
    return lines


def _with_pip(project: Project, python: Interpreter, *, needs_pytest: bool) -> list[str]:
    """A new environment on top of the user's, so what they have installed is there, and is never changed."""
    arguments = _pip_arguments(project)
    has_pytest = "pytest" in python.modules
    if needs_pytest and not has_pytest and "pytest" not in arguments:
        arguments.append("pytest")
    if not arguments:
        return []
    options = ["--without-pip"] if "pip" in python.modules else []
    if not python.is_venv:
        options.append("--system-site-packages")
    lines = [" ".join([shlex.quote(python.executable), "-m venv", *options, VENV])]
    if python.is_venv:
        adding = shlex.quote(f"import site; site.addsitedir({json.dumps(python.packages)})")
        lines.append(f'echo {adding} > "$SETUP_DIR/venv/lib/python{python.version}/site-packages/zz_yours.pth"')
    if has_pytest:  # the user's own `pytest` program would not see the new environment
        program = '"$SETUP_DIR/venv/bin/pytest"'
        lines += [f"printf {shlex.quote(PYTEST_PROGRAM)} > {program}", f"chmod +x {program}"]
    return [*lines, f'"$SETUP_DIR/venv/bin/python" -m pip install {shlex.join(arguments)}']


def _pip_arguments(project: Project) -> list[str]:
    pyproject = project.document("pyproject.toml")
    poetry = pyproject.get("tool", {}).get("poetry", {})
    extras = _for_tests(_extras(project))
    arguments = []
    if _is_installable(project, pyproject):
        arguments += ["-e", f".[{','.join(extras)}]" if extras else "."]
    else:
        table = pyproject.get("project", {})
        arguments += table.get("dependencies", [])
        arguments += [need for name in extras for need in table.get("optional-dependencies", {}).get(name, [])]
        arguments += [name for name in poetry.get("dependencies", {}) if name != "python"]
    for file in _requirements_files(project):
        arguments += ["-r", file]
    groups = pyproject.get("dependency-groups", {})
    for name in _for_tests(groups):
        arguments += _group(groups, name)
    poetry_groups = {"dev": {"dependencies": poetry.get("dev-dependencies", {})}, **poetry.get("group", {})}
    for name in _for_tests(poetry_groups):
        arguments += list(poetry_groups[name].get("dependencies", {}))
    if not extras and not _for_tests(groups):
        tox_needs = _ini(project, "tox.ini").get("testenv", "deps", fallback="").splitlines()
        arguments += [need.strip() for need in tox_needs if re.fullmatch(r"\s*\w[\w\[\]<>=!~., -]*", need)]
    return arguments


def _is_installable(project: Project, pyproject: dict[str, Any]) -> bool:
    tools = pyproject.get("tool", {})
    if tools.get("poetry", {}).get("package-mode") is False or tools.get("uv", {}).get("package") is False:
        return False
    has_src = any(file.startswith("src/") for file in project.files)
    is_described = "project" in pyproject and (has_src or "setuptools" in tools)
    return project.has("setup.py") or "build-system" in pyproject or is_described


def _extras(project: Project) -> list[str]:
    names = list(project.document("pyproject.toml").get("project", {}).get("optional-dependencies", {}))
    if (settings := _ini(project, "setup.cfg")).has_section("options.extras_require"):
        names += settings.options("options.extras_require")
    # setup.py is a program, and is not run outside the sandbox. pip only warns of an extra that does not exist.
    return names + re.findall(r"[\"'](\w+)[\"']\s*:", project.text("setup.py").partition("extras_require")[2])


def _requirements_files(project: Project) -> list[str]:
    by_name = {
        name: files
        for name in (*TEST_NAMES, "dev")
        if (files := [pattern.format(name) for pattern in REQUIREMENTS_FILES if project.has(pattern.format(name))])
    }
    main = ["requirements.txt"] if project.has("requirements.txt") else []
    return main + [file for name in _for_tests(by_name) for file in by_name[name]]


def _for_tests(names: Collection[str]) -> list[str]:
    return [name for name in TEST_NAMES if name in names] or [name for name in ("dev",) if name in names]


def _group(groups: dict[str, Any], name: str) -> list[str]:
    """A dependency group's requirements. pip reads groups itself only from version 25.1."""
    others = {other: entries for other, entries in groups.items() if other != name}
    needs = []
    for entry in groups.get(name, []):
        if isinstance(entry, str):
            needs.append(entry)
        else:
            needs += _group(others, entry.get("include-group", ""))
    return needs


def _ini(project: Project, name: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):  # the tool that owns the file will say what is wrong with it
        parser.read_string(project.text(name))
    return parser
