"""The folder that a turn works in, as the harness sees it through the tools service."""

from dataclasses import dataclass

from nightmesh.v1 import tools_pb2 as pb
from nightmesh.v1.inference_pb2 import ToolSpec
from nightmesh_harness.chat.history import Past
from nightmesh_harness.peers import Peers

Findings = pb.FindPassagesResponse
# A rule that denies one of these keeps the harness from reading on the model's behalf, too.
READING_TOOLS = {"read_file", "search_files", "list_files"}


@dataclass(frozen=True)
class Folder:
    peers: Peers
    workspace: str
    is_writable: bool
    sandbox: pb.Sandbox.ValueType
    catalogue: dict[str, ToolSpec]

    async def search(self, text: str, past: Past, max_tokens: int) -> Findings:
        if any(READING_TOOLS.intersection(rule.deny_tools) for rule in past.rules.constraints):
            return Findings()
        request = pb.FindPassagesRequest(workspace=self.workspace, query=text, max_tokens=max_tokens)
        findings = await self.peers.tools.FindPassages(request)
        # "And the second one?" is about whatever the turn before was about.
        if past.last_paths and all(passage.is_filler for passage in findings.passages):
            request.query = " ".join([text, *past.last_paths])
            findings = await self.peers.tools.FindPassages(request)
        return findings


async def open_folder(peers: Peers, place: pb.InPlaceWorkspace) -> Folder:
    opened = await peers.tools.OpenWorkspace(pb.OpenWorkspaceRequest(in_place=place))
    listed = await peers.tools.ListTools(pb.ListToolsRequest(workspace=opened.workspace.id))
    catalogue = {tool.name: tool for tool in listed.tools}
    return Folder(peers, opened.workspace.id, place.writable, opened.sandbox, catalogue)


def is_whole_file(passage: pb.Passage) -> bool:
    return passage.start_line <= 1 and passage.end_line >= passage.total_lines
