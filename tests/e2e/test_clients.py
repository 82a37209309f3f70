"""The terminal, MCP, the selftest and the evaluation, as processes beside a mesh with a scripted model."""

import json
import signal
import threading
import uuid

import pexpect
import pytest
from mcp import Client, StdioServerParameters

from nightmesh.testing.git import make_repository
from nightmesh.testing.local_mesh import COMMAND, local_mesh
from nightmesh.testing.scripted_model import Upstream, calls, in_turn, prompt_of, says
from nightmesh.testing.waiting import eventually
from nightmesh_harness.chat.prompts import PREFERRED, REMEMBERED

pytestmark = pytest.mark.slow


def obliging(request):
    """It calls a tool when it must, and otherwise repeats the last message, evidence and all."""
    if request.get("tool_choice") == "required":
        return calls((request["tools"][0]["function"]["name"], {}))
    last = request["messages"][-1]["content"]
    return says(last.replace("\n", " ") if last.startswith(REMEMBERED + PREFERRED) else "I don't know.")


@pytest.fixture(scope="module")
def mesh():
    with Upstream() as upstream, local_mesh(ENGINE="openai", UPSTREAM_URL=upstream.url) as started:
        started.upstream = upstream
        yield started


@pytest.fixture(autouse=True)
def model(mesh):
    mesh.upstream.script = obliging
    return mesh.upstream


@pytest.fixture
def user():
    return uuid.uuid4().hex


@pytest.fixture
def said(command, user):
    def say(*texts):
        return command("chat", "--user", user, "--session", "s", *(part for text in texts for part in ("--say", text)))

    return say


def test_slash_commands(mesh, said, model):
    assert "B2" in said("My desk is A1.", "My desk is B2.", "/arm off", "My desk is C3.", "/memory")
    assert "superseded" in said("/all") and "evidence found" in said("/probe Where is my desk?")
    assert said("/trace 1").startswith("Where is my desk?")
    shown = said("/undo", "/all")
    assert "A1" in shown and "B2" not in shown
    assert "A1" in said("Forget my desk.", "/undo", "/memory")
    said("Name a river.", "/pin Be brief.", "/pin Be kind.", "/unpin C1", "/reset", "/etc/hosts is what?")
    prompt = prompt_of(model.requests[-1])
    assert "C2: Be kind." in prompt and "C1" not in prompt and "river" not in prompt and "/etc/hosts" in prompt
    assert "memory_read" in said("/tools") and "/undo" in mesh.json("chat", "--say", "/help")["output"]
    assert "Did you mean /memory?" in said("/memroy") and "/arm on|off" in said("/arm")


def test_a_session_is_saved_and_loaded(command, said, user):
    said("Name a river.")
    for arguments in (["save", "s", "s.json"], ["delete", "s"], ["load", "s.json", "--name", "back"]):
        assert "error" not in command("sessions", *arguments, "--user", user, "--json")
    assert json.loads(command("sessions", "list", "--user", user, "--json"))["sessions"] == [
        {"name": "back", "turns": 1, "archived_turns": 0}
    ]


def test_the_terminal(mesh, user, model):
    environment = {name: value for name, value in mesh.environment.items() if name != "NO_COLOR"}
    environment |= {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    # A suite that is started in the background ignores Ctrl-C, and its children would too.
    options = {"env": environment, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with pexpect.spawn(COMMAND, ["chat", "--user", user], encoding="utf-8", timeout=90, **options) as terminal:

        def enter(keys, *expected):
            terminal.expect_exact("\x1b[?2004h")  # the prompt is reading
            terminal.send(keys + "\r")
            for pattern in expected:
                terminal.expect(pattern)

        enter("y desk is A1.\x01M", "1 kept")
        enter("/nonsense", "no command")
        model.script = in_turn(says("There are 100 GB."))
        enter("How much disk space is free?", r"\x1b\[31mThere are 100 GB")
        released = threading.Event()
        asked = len(model.requests)
        model.script = lambda _: released.wait() and says("Late.")
        enter("Where is my desk?", "recalled: My desk is A1.")
        eventually(lambda: len(model.requests) > asked)
        terminal.sendintr()
        terminal.expect("cancelled")
        eventually(lambda: not mesh.client.inference.model().active_requests)
        released.set()
        enter("/probe my desk?", "evidence found")
        terminal.expect_exact("\x1b[?2004h")
        terminal.sendeof()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0


@pytest.mark.asyncio
async def test_mcp(mesh, user):
    make_repository(mesh.folder / "repo", {"a": ""})
    task = mesh.folder / "task.yaml"
    task.write_text("name: m\nworkspace: repo\nitems: [{id: A, description: No., check: 'true'}]")
    async with Client(
        StdioServerParameters(command=COMMAND, args=["mcp", "--user", user], env=mesh.environment)
    ) as client:

        async def call(name, /, **arguments):
            return (await client.call_tool(name, arguments)).structured_content

        await call("remember", text="My desk is A1.")
        await call("correct", value="B2")
        assert (await call("recall", question="Where is my desk?"))["evidence"][0]["text"] == "My desk is B2"
        assert len((await call("forget", topic="my desk"))["erased"]) == 2
        assert await call("start_run", task_file=str(task)) == {"name": "m"}
        assert (await call("run_report", name="m"))["items"][0]["id"] == "A"
        failed = await client.call_tool("run_report", {"name": "none"})
        assert failed.is_error and "none" in failed.content[0].text


def test_the_selftest_is_green_until_a_gate_is_turned_off(mesh):
    def failed():
        return {check["name"]: check["detail"] for check in mesh.json("selftest")["checks"] if check["state"] != "ok"}

    assert failed() == {}
    usual = mesh.client.memory.state().config["coverage_threshold"]
    mesh.client.memory.configure(coverage_threshold=0)
    try:
        assert {"every gate is on", "a near miss is refused"} <= failed().keys()
    finally:
        mesh.client.memory.configure(coverage_threshold=usual)


def test_the_evaluation_tells_the_arms_apart(mesh):
    table = mesh.json("eval", "en")["en"]
    assert (table["recall"]["on"], table["recall"]["off"], table["records_stored_while_off"]) == ("5/5", "0/5", 0)


def test_status_gives_the_address_for_openai_clients(mesh):
    assert mesh.json("status")["services"]["harness"]["openai"].endswith("/v1")
