"""Memory and runs as MCP tools, for one user."""

from collections.abc import Callable, Iterable
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from nightmesh.cli.records import change_lines, record_line, records_to_forget
from nightmesh.core.errors import MeshError
from nightmesh.core.plain import as_plain
from nightmesh.sdk.mesh import Mesh
from nightmesh.tasks.file import load_task
from nightmesh.v1 import memory_pb2 as pb

Json = dict[str, Any]
Tool = Callable[..., Json]

LISTED = 100


def server_for(mesh: Mesh, user: str) -> MCPServer:
    server = MCPServer("nightmesh", version=version("nightmesh"), log_level="WARNING")

    def tool(*, reads: bool = False, erases: bool = False) -> Callable[[Tool], Tool]:
        hints = ToolAnnotations(read_only_hint=reads, destructive_hint=erases)
        return lambda function: server.tool(annotations=hints)(_explaining(function))

    changes: list[pb.Effects] = []  # those that `undo` can take back, oldest first

    def described(effects: pb.Effects, known: Iterable[pb.Record] = ()) -> Json:
        return as_plain(effects) | {"changes": change_lines(mesh.memory, user, effects, known)}

    def changed(effects: pb.Effects, known: Iterable[pb.Record] = ()) -> Json:
        changes.append(effects)
        return described(effects, known)

    @tool()
    def remember(text: str) -> Json:
        """Keep facts about the user, word for word. It never hides or erases anything."""
        return changed(mesh.memory.observe(user, text, as_facts=True))

    @tool(reads=True)
    def recall(question: str) -> Json:
        """Find what the user has said that answers a question or bears on a task. No evidence: it is not known."""
        decision = as_plain(mesh.memory.probe(user, question))
        return {name: decision[name] for name in ("stop_reason", "evidence", "instructions")}

    @tool(reads=True)
    def list_memory() -> Json:
        """List the latest hundred facts and preferences, oldest first, each with its id and date."""
        records = list(mesh.memory.records(user))
        return {"records": list(map(record_line, records[-LISTED:])), "total": len(records)}

    @tool(erases=True)
    def undo() -> Json:
        """Take back the last remember, correct or forget of this connection. What was erased cannot come back."""
        if not changes:
            raise ToolError("There is nothing to undo.")
        effects = mesh.memory.undo(user, changes[-1])
        return described(effects) | {"erased_for_good": len(changes.pop().erased)}

    @tool(reads=True)
    def search_memory(query: str) -> Json:
        """List the ten records nearest to a query, whether or not they answer it."""
        return as_plain(mesh.memory.search(user, query))

    @tool()
    def correct(value: str, attribute: str = "") -> Json:
        """Give an attribute a new value. With no attribute, it is the fact that was stored last."""
        return changed(mesh.memory.correct(user, value, attribute=attribute))

    @tool(erases=True)
    def forget(topic: str) -> Json:
        """Erase what is known about a topic, such as "my emergency contact", with its earlier values."""
        known = records_to_forget(mesh.memory, user, topic)
        return changed(mesh.memory.forget(user, topic), known)

    @tool(erases=True)
    def start_run(task_file: str) -> Json:
        """Start or resume the unattended run that a task file describes. It returns at once."""
        mesh.harness.start_run(task := load_task(Path(task_file).expanduser()))
        return {"name": task.name}

    @tool(reads=True)
    def list_runs() -> Json:
        """List the runs, and how far each has got."""
        return {"runs": list(map(as_plain, mesh.harness.runs()))}

    @tool(reads=True)
    def run_report(name: str) -> Json:
        """Get a run's report so far."""
        return as_plain(mesh.harness.report(name))

    @tool()
    def stop_run(name: str) -> Json:
        """Ask a run to stop at its last green point."""
        mesh.harness.stop_run(name)
        return {"stopping": name}

    return server


def _explaining(function: Tool) -> Tool:
    """The SDK shows a model the text of a ToolError, and of no other."""

    @wraps(function)
    def explained(**arguments: Any) -> Json:
        try:
            return function(**arguments)
        except (MeshError, OSError) as error:
            raise ToolError(str(error)) from None

    return explained
