"""The manual's links and commands. Its examples are run in tests/e2e/test_mesh.py."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from nightmesh.cli.main import app
from tests.compatibility.public_names import flags_of

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)


def commands_in(page, program):
    return re.findall(rf"(?:^|`|&& ){program} ([^`#\n>&|]+)", page.read_text(), re.MULTILINE)


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@PAGES
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_in(target)), f"{path}#{anchor}"


@PAGES
def test_every_command_and_flag_exists(page):
    root = typer.main.get_command(app)
    known = set(flags_of("nightmesh", root))
    for first, *rest in (shlex.split(command.rstrip("\\")) for command in commands_in(page, "nightmesh")):
        is_group = hasattr(root.commands[first], "commands") and rest and not rest[0].startswith("-")
        command = f"nightmesh {first} {rest[0]}" if is_group else f"nightmesh {first}"
        assert {command, *(f"{command} {word}" for word in rest if re.match("--(?!help)", word))} <= known


# The commands in tasks.md are for the reader's own project.
@pytest.mark.parametrize("page", [page for page in MANUAL if page.name != "tasks.md"], ids=lambda page: page.name)
def test_every_make_target_exists(page):
    targets = re.search(r"^\.PHONY: (.+)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    assert {command.split()[0] for command in commands_in(page, "make")} <= set(targets)


def test_every_module_that_the_makefile_or_the_manual_runs_exists():
    texts = [path.read_text() for path in (ROOT / "Makefile", *MANUAL)]
    modules = re.findall(r"python -m ([\w.]+)", "\n".join(texts))
    assert [module for module in modules if not find_spec(module)] == []
