"""Memory and runs as MCP tools, for one user."""

from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from nightmesh.core.errors import MeshError
from nightmesh.core.plain import as_plain
from nightmesh.sdk.mesh import Mesh
from nightmesh.tasks.file import load_task

Json = dict[str, Any]
Tool = Callable[..., Json]


def server_for(mesh: Mesh, user: str) -> MCPServer:
    server = MCPServer("nightmesh", version=version("nightmesh"), log_level="WARNING")

    def tool(*, reads: bool = False, erases: bool = False) -> Callable[[Tool], Tool]:
        hints = ToolAnnotations(read_only_hint=reads, destructive_hint=erases)
        return lambda function: server.tool(annotations=hints)(_explaining(function))

    @tool()
    def remember(text: str) -> Json:
        """Take in what the user said, in their own words. Facts are kept, and newer ones replace older ones."""
        return as_plain(mesh.memory.observe(user, text))

    @tool(reads=True)
    def recall(question: str) -> Json:
        """Find what the user has said that answers a question. No evidence means that it is not known."""
        decision = as_plain(mesh.memory.probe(user, question))
        return {name: decision[name] for name in ("stop_reason", "evidence")}

    @tool(reads=True)
    def search_memory(query: str) -> Json:
        """List the ten records nearest to a query, whether or not they answer it."""
        return as_plain(mesh.memory.search(user, query))

    @tool()
    def correct(value: str, attribute: str = "") -> Json:
        """Give an attribute a new value. With no attribute, it is the fact that was stored last."""
        return as_plain(mesh.memory.correct(user, value, attribute=attribute))

    @tool(erases=True)
    def forget(topic: str) -> Json:
        """Erase what is known about a topic, such as "my emergency contact", with its earlier values."""
        return as_plain(mesh.memory.forget(user, topic))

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
