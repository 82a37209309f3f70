"""The tools as a model sees them: a short schema for each typed call. Parameters are the request's own fields."""

import json
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import ParseDict, ParseError

from nightmesh.core.errors import MeshError, Reason, did_you_mean, require
from nightmesh.v1 import tools_pb2 as pb
from nightmesh.v1.inference_pb2 import ToolSpec
from nightmesh_tools.api import wording
from nightmesh_tools.sandbox.runner import SHELL
from nightmesh_tools.workspaces.workspace import Workspace

JSON_TYPES = {FieldDescriptor.TYPE_STRING: "string", FieldDescriptor.TYPE_BOOL: "boolean"}
LONG_TEXT = {
    "content": "application/octet-stream",
    "code": "application/octet-stream",
    "command": "application/x-sh",
    "old_text": "text/plain",
    "new_text": "text/plain",
}


@dataclass(frozen=True)
class Tool:
    name: str
    parameters: str  # their names; a trailing ? marks an optional one
    description: str
    word: Callable[[Any, Any], str]  # puts a request and its response into words for the model
    writes: bool = False

    @property
    def method(self) -> str:
        """The RPC that does the work: ReadFile for read_file."""
        return self.name.title().replace("_", "")

    @property
    def may_change_files(self) -> bool:
        return self.writes or self.name == "run_shell"

    @property
    def required(self) -> dict[str, bool]:
        return {name.rstrip("?"): not name.endswith("?") for name in self.parameters.split()}

    def spec(self) -> ToolSpec:
        fields = self._new_request().DESCRIPTOR.fields_by_name
        properties = {}
        for name in self.required:
            properties[name] = {"type": JSON_TYPES.get(fields[name].type, "integer")}
            if name in LONG_TEXT:
                properties[name]["contentMediaType"] = LONG_TEXT[name]
        required = [name for name, needed in self.required.items() if needed]
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return ToolSpec(name=self.name, description=self.description, parameters_json=json.dumps(schema))

    def request_for(self, call: pb.CallToolRequest) -> Any:
        usage = f"Call {self.name}({', '.join(self.parameters.split())})."
        request = self._new_request()
        try:
            arguments = json.loads(call.call.arguments_json or "{}")
            require(isinstance(arguments, dict), "The arguments are not a JSON object.", usage)
            for name in arguments:
                require(name in self.required, f"{self.name} has no parameter {name!r}.", usage)
            for name, needed in self.required.items():
                require(not needed or arguments.get(name) is not None, f"`{name}` is missing.", usage)
            ParseDict(arguments, request)
        except (ValueError, RecursionError, ParseError) as error:
            raise MeshError(Reason.BAD_REQUEST, f"The arguments are wrong: {error}", usage) from None
        for shared in ("workspace", "request_id", "fencing_token"):
            if hasattr(request, shared):
                setattr(request, shared, getattr(call, shared))
        return request

    def _new_request(self) -> Any:
        return getattr(pb, f"{self.method}Request")()


SHELL_USE = f"Run a {SHELL.rpartition('/')[2]} command on {platform.system()}, in the workspace."
DEFINITIONS_USE = "Replace or add whole functions or classes in a source file, by their names."
TOOLS = [
    Tool("write_file", "path content", "Create a file, or replace all of it.", wording.written, writes=True),
    Tool("edit_file", "path old_text new_text", "Replace one exact text in a file.", wording.edited, writes=True),
    Tool("add_line", "path text", "Add a line to the end of a file.", wording.line_added, writes=True),
    Tool("remove_line", "path text", "Remove one line from a file.", wording.line_removed, writes=True),
    Tool("write_definitions", "path code", DEFINITIONS_USE, wording.defined, writes=True),
    Tool("read_file", "path start_line? end_line?", "Show a text file.", wording.lines),
    Tool("list_files", "path pattern? recursive?", "List and count the files in a folder.", wording.listing),
    Tool("peek_files", "pattern path? lines?", "Count files like *.log, and show how they begin.", wording.peeks),
    Tool("search_files", "text path? pattern?", "Find the lines that hold a text.", wording.matches),
    Tool("tally", "path containing? column?", "Count, add up and sort a file's rows.", wording.tallied),
    Tool("calculate", "expression", "Work out arithmetic.", wording.calculated),
    Tool("tail_log", "path lines?", "Show the end of a file.", wording.tail),
    Tool("dir_size", "path", "Measure a folder's size.", wording.size),
    Tool("disk_space", "path?", "Measure free disk space.", wording.space),
    Tool("processes", "name?", "List running programs.", wording.processes),
    Tool("ports", "", "List listening network ports.", wording.ports),
    Tool("add_note", "text", "Keep a short note for later.", wording.noted),
    Tool("read_notes", "", "Show the notes.", wording.notes),
    Tool("run_shell", "command", SHELL_USE, wording.command),
]


def offered_in(workspace: Workspace) -> list[ToolSpec]:
    return [tool.spec() for tool in TOOLS if workspace.writable or not tool.writes]


def tool_named(name: str) -> Tool:
    known = {tool.name: tool for tool in TOOLS}
    require(name in known, f"There is no tool called {name!r}.", did_you_mean(name, known, f"Use {', '.join(known)}."))
    return known[name]
