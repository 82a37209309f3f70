"""The tools that one turn offers, and running them. Each schema costs tokens and tempts a small model, so few go in."""

import re

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import tools_pb2
from nightmesh.v1.inference_pb2 import ToolCall, ToolSpec
from nightmesh_harness.chat import memory_tools
from nightmesh_harness.chat.guards import measuring_tool
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs.constraints import forbidding

# A tool that is named here is offered only when the user's words match. The shell stands in for one that is missed.
CUES = {
    "peek_files": r"first (?:\w+ )?lines?|begin|start|peek|第一行|开头|前几行",
    "search_files": r"search|find|grep|contain|mention|which files?|where|搜|找|包含|哪",
    "tail_log": r"\blogs?\b|last (?:\w+ )?lines?|\btail\b|\bend of|日志|最后|末尾",
    "dir_size": r"size|\bbig|large|space|大小|多大|空间",
    "disk_space": r"disk|drive|space|storage|盘|空间",
    "processes": r"process|running|\bpid\b|cpu|进程|运行",
    "ports": r"\bports?\b|listen|端口|监听",
    "add_note": r"\bnotes?\b|笔记|便签",
    "read_notes": r"\bnotes?\b|笔记|便签",
    "memory_read": r"\b(?:know|remember) about\b|\b(?:your|in) memory\b"
    r"|你[都还]*(?:知道|记得|记住了).{0,6}(?:什么|哪些)|记忆",
    "memory_write": r"(?<!do you )\b(?:remember|memori[sz]e)\b|keep in mind|记住(?!了)|记一?下",
    "memory_admin": r"(?<!n't )\bforget\b|\bcorrect(?:ion)?\b|that's wrong|(?<!别)忘|更正|纠正|记错",
}


def is_cued(name: str, text: str) -> bool:
    return name not in CUES or bool(re.search(CUES[name], text, re.IGNORECASE)) or name == measuring_tool(text)


class Toolbox:
    def __init__(self, peers: Peers, request: pb.ChatRequest, turn: pb.Turn) -> None:
        self._peers, self._request, self._turn, self._workspace = peers, request, turn, ""
        self.clients_own = {tool.name for tool in request.conversation.tools}
        self.offered: list[ToolSpec] = list(request.conversation.tools)

    async def open_workspace(self) -> None:
        request = tools_pb2.OpenWorkspaceRequest(in_place=self._request.workspace)
        opened = await self._peers.tools.OpenWorkspace(request)
        self._workspace, self._turn.sandbox = opened.workspace.id, opened.sandbox
        catalogue = await self._peers.tools.ListTools(tools_pb2.ListToolsRequest(workspace=self._workspace))
        self._offer(list(catalogue.tools))

    def offer_memory(self) -> None:
        """Only for what the router has not already done."""
        said = self._turn.observed
        is_done = said.written or said.repeated or said.hidden or said.quarantined
        self._offer([memory_tools.spec_of(name) for name in memory_tools.PARAMETERS if not is_done])

    def has(self, name: str) -> bool:
        return name not in self.clients_own and any(tool.name == name for tool in self.offered)

    async def call(self, call: ToolCall, rules: pb.SessionRules, users_words: list[str]) -> tools_pb2.CallToolResponse:
        if constraint := forbidding(rules, call):
            self._turn.guards.append(pb.GUARD_CONSTRAINT)
            text = f"Rule {constraint.id} forbids {call.name}: {constraint.text}"
            return tools_pb2.CallToolResponse(text=text, failed=True, refused=True)
        if call.name in memory_tools.PARAMETERS:
            return await memory_tools.MemoryTools(self._peers, self._request, self._turn, users_words).call(call)
        return await self._peers.tools.CallTool(tools_pb2.CallToolRequest(workspace=self._workspace, call=call))

    def _offer(self, tools: list[ToolSpec]) -> None:
        self.offered += [
            each for each in tools if each.name not in self.clients_own and is_cued(each.name, self._turn.text)
        ]
