"""The tools that a turn offers, and running them.

The set depends on how the chat was opened, and never on what the user says. It is small, since each schema costs
tokens and tempts a small model, and stable, so that it stays in the prefix cache.
"""

import json
import uuid

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import ResponseFormat, ToolCall, ToolSpec
from nightmesh.v1.tools_pb2 import CallToolRequest, CallToolResponse
from nightmesh_harness.agent.rules import forbidding, refusal
from nightmesh_harness.chat import memory_tools
from nightmesh_harness.chat.folder import Folder
from nightmesh_harness.chat.history import Past
from nightmesh_harness.chat.recall import may_write
from nightmesh_harness.peers import Peers

# Those that write are in the catalogue only if the folder is writable.
FOLDER_TOOLS = (
    *("add_line", "remove_line", "edit_file", "write_file"),
    *("read_file", "list_files", "search_files", "tally", "calculate", "run_shell"),
)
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
            "additionalProperties": False,
        }
    ),
)


class Toolbox:
    def __init__(self, peers: Peers, request: pb.ChatRequest, turn: pb.Turn, past: Past, folder: Folder | None) -> None:
        self._peers = peers
        self._turn = turn
        self._rules = past.rules
        self._change_set = uuid.uuid4().hex
        self._memory_tools = memory_tools.MemoryTools(peers, request, turn, past)
        self.folder = folder
        self.clients_own = {tool.name for tool in request.conversation.tools}
        ours = [tool for tool in _our_tools(request, folder) if tool.name not in self.clients_own]
        self.offered = [*request.conversation.tools, *ours]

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
        result = await self._peers.tools.CallTool(request)
        if result.changes:
            self._turn.workspace = self.folder.workspace
            self._turn.change_set = self._change_set
        return result


def _our_tools(request: pb.ChatRequest, folder: Folder | None) -> list[ToolSpec]:
    tools = []
    if folder:
        tools = [*(folder.catalogue[name] for name in FOLDER_TOOLS if name in folder.catalogue), MEASURE]
    # A program that brings its own tools, or wants JSON, expects no others to be called.
    wants_json = request.conversation.response_format.type > ResponseFormat.TYPE_TEXT
    if request.memory == pb.MEMORY_MODE_OFF or request.conversation.tools or wants_json:
        return tools
    # Beside tools that write files, a small model confuses those that write memory.
    names = memory_tools.PARAMETERS if may_write(request) and not folder else ["memory_read"]
    return [*tools, *map(memory_tools.spec_of, names)]


def file_read_by(use: pb.ToolUse) -> str:
    is_read = use.call.name in ("read_file", "tally") and not use.result.failed
    return str(json.loads(use.call.arguments_json)["path"]) if is_read else ""
