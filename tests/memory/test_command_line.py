"""What `nightmesh memory` and the MCP tools print."""

import pytest
from mcp import Client
from typer.testing import CliRunner

from nightmesh.cli import memory as commands
from nightmesh.cli.mcp_server import server_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mesh(sqlite_mesh):
    return sqlite_mesh


@pytest.fixture
def run(ada, monkeypatch):
    monkeypatch.setattr(commands, "_memory", lambda: ada.memory)

    def invoke(*arguments, stdin=None):
        return CliRunner().invoke(commands.app, [*arguments, "--user", ada.name], stdin, catch_exceptions=False).stdout

    return invoke


def test_changes_are_told_in_words(run):
    assert "kept: My editor is Vim" in run("observe", "My editor is Vim", "--said-at", "2024-03-05T12:00")
    assert "2024-03-05  active       My editor is Vim" in run("list")
    corrected = run("correct", "Emacs", "--attribute", "editor")
    assert "kept: user: editor = Emacs" in corrected and "replaced: My editor is Vim" in corrected
    assert "erased: My editor is Vim" in run("forget", "my editor", "--preview") and "Emacs" in run("list")
    assert "erased: My editor is Vim" in run("forget", "my editor") and "no records" in run("list")


def test_notes_come_from_standard_input_once_and_are_listed_by_topic(run):
    notes = "# Cabin\n- The wifi password is heron\n# Health\n- I take iron tablets\n"
    assert "imported: 2" in run("import", "-", stdin=notes)
    assert "imported: 0" in run("import", "-", stdin=notes)
    listed = run("list", "--topic", "cabin wifi")
    assert "heron (about: Cabin)" in listed and "iron" not in listed
    assert len(run("probe", "What is my shoe size?").splitlines()) == 2


async def test_mcp_remembers_without_hiding_and_can_list_and_undo(mesh, ada):
    async with Client(server_for(mesh.client, ada.name)) as client:
        await client.call_tool("remember", {"text": "My desk is A1."})
        await client.call_tool("remember", {"text": "Forget my desk."})
        assert (await client.call_tool("list_memory", {})).structured_content["total"] == 2
        await client.call_tool("undo", {})
    assert ada.known() == ["My desk is A1."]
