"""The tools that a turn offers, and running them.

The set depends on how the chat was opened, and never on what the user says. It is small, since each schema costs
tokens and tempts a small model, and stable, so that it stays in the prefix cache.
"""

import json
import uuid

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import ToolCall, ToolSpec
from nightmesh.v1.tools_pb2 import CallToolRequest, CallToolResponse
from nightmesh_harness.agent.rules import forbidding, refusal
from nightmesh_harness.chat import memory_tools
from nightmesh_harness.chat.clients import drives_the_model
from nightmesh_harness.chat.folder import Folder
from nightmesh_harness.chat.history import Past
from nightmesh_harness.chat.recall import may_write
from nightmesh_harness.peers import Peers

# The catalogue's tools that chat offers, each with the optional parameters that are worth their tokens.
READING_TOOLS = {
    "read_file": ["start_line"],
    "list_files": ["pattern", "recursive"],
    "search_files": [],
    "tally": ["containing", "column"],
    "calculate": [],
    "run_shell": [],
}
WRITING_TOOLS = ("add_line", "remove_line", "edit_file", "write_file")
# Four of the catalogue's tools behind one schema, with their arguments.
MEASURES = {"disk_space": {}, "dir_size": {"path": "."}, "processes": {}, "ports": {}}
MEASURE = ToolSpec(
    name="measure",
    description="Check this computer: free disk, the folder's size, running programs or open ports.",
    parameters_json=json.dumps(
        {
            "type": "object",
            "properties": {"what": {"type": "string", "enum": list(MEASURES)}},
            "required": ["what"],
        }
    ),
)


class Toolbox:
    def __init__(
        self,
        peers: Peers,
        request: pb.ChatRequest,
        turn: pb.Turn,
        past: Past,
        folder: Folder | None,
        *,
        is_small_model: bool,
    ) -> None:
        self._peers = peers
        self._turn = turn
        self._rules = past.rules
        self._change_set = uuid.uuid4().hex
        self._memory_tools = memory_tools.MemoryTools(peers, request, turn, past)
        self.folder = folder
        self.clients_own = {tool.name for tool in request.conversation.tools}
        # A small model would call memory for what its prompt holds already. In a folder, its guide has a menu.
        ours = [] if is_small_model else _our_tools(request, folder)
        self.offered = [*request.conversation.tools, *(tool for tool in ours if tool.name not in self.clients_own)]

    async def call(self, call: ToolCall) -> CallToolResponse:
        asked = call
        if call.name == MEASURE.name:
            name = json.loads(call.arguments_json)["what"]
            call = ToolCall(id=call.id, name=name, arguments_json=json.dumps(MEASURES[name]))
        if constraint := forbidding(self._rules, asked) or forbidding(self._rules, call):
            self._turn.guards.append(pb.GUARD_CONSTRAINT)
            return refusal(constraint)
        if self.folder is None or call.name in memory_tools.PARAMETERS:
            return await self._memory_tools.call(call)
        request = CallToolRequest(workspace=self.folder.workspace, call=call, change_set=self._change_set)
        may_have_changed = self.folder.is_writable  # it stays so if the call is cancelled part-way
        try:
            result = await self._peers.tools.CallTool(request)
            may_have_changed = bool(result.changes)
        finally:
            if may_have_changed:
                self._turn.workspace = self.folder.workspace
                self._turn.change_set = self._change_set
        return result


def _our_tools(request: pb.ChatRequest, folder: Folder | None) -> list[ToolSpec]:
    """Those that write go last, so that a read-only prompt and a writable one share their prefix."""
    memory_names = []
    if request.memory != pb.MEMORY_MODE_OFF and not drives_the_model(request):
        # In a folder, "write" and "forget" could as well mean a file, so the router alone changes memory there.
        memory_names = list(memory_tools.PARAMETERS) if may_write(request) and not folder else ["memory_read"]
    tools = [memory_tools.spec_of(name) for name in memory_names]
    if folder:
        tools = [*(_trimmed(folder.catalogue[name], kept) for name, kept in READING_TOOLS.items()), MEASURE, *tools]
        tools += [_trimmed(folder.catalogue[name], []) for name in WRITING_TOOLS if folder.is_writable]
    return tools


def _trimmed(tool: ToolSpec, optional: list[str]) -> ToolSpec:
    schema = json.loads(tool.parameters_json)
    properties = {name: schema["properties"][name] for name in (*schema["required"], *optional)}
    trimmed = {"type": "object", "properties": properties, "required": schema["required"]}
    return ToolSpec(name=tool.name, description=tool.description, parameters_json=json.dumps(trimmed))


def file_read_by(use: pb.ToolUse) -> str:
    is_read = use.call.name in ("read_file", "tally") and not use.result.failed
    return str(json.loads(use.call.arguments_json)["path"]) if is_read else ""
