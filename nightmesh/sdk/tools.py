"""The client of ToolsService."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from nightmesh.sdk.transport import Transport
from nightmesh.v1 import tools_pb2 as pb
from nightmesh.v1.inference_pb2 import ToolCall, ToolSpec
from nightmesh.v1.tools_pb2_grpc import ToolsServiceStub


class ToolsClient:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._stub = ToolsServiceStub(transport.channel)

    def open(self, folder: str | os.PathLike[str], *, write: bool = False) -> str:
        """Open a folder in place, and return the workspace's id."""
        request = pb.OpenWorkspaceRequest(in_place=in_place(folder, write=write))
        return self._transport.call(self._stub.OpenWorkspace, request).workspace.id

    def catalogue(self, workspace: str) -> list[ToolSpec]:
        return list(self._transport.call(self._stub.ListTools, pb.ListToolsRequest(workspace=workspace)).tools)

    def call(self, workspace: str, tool: str, /, **arguments: Any) -> pb.CallToolResponse:
        """Use a tool as a model would."""
        request = pb.CallToolRequest(
            workspace=workspace, call=ToolCall(name=tool, arguments_json=json.dumps(arguments))
        )
        return self._transport.call(self._stub.CallTool, request)

    def send(self, request: Message) -> Any:
        """Make the typed call that a request belongs to: a `ReadFileRequest` goes to ReadFile."""
        return self._transport.call(getattr(self._stub, request.DESCRIPTOR.name.removesuffix("Request")), request)

    def workspaces(self) -> Iterator[pb.Workspace]:
        return self._transport.pages(
            self._stub.ListWorkspaces, pb.ListWorkspacesRequest(), lambda page: page.workspaces
        )


def in_place(folder: str | os.PathLike[str], *, write: bool) -> pb.InPlaceWorkspace:
    return pb.InPlaceWorkspace(path=str(Path(folder).expanduser().absolute()), writable=write)
