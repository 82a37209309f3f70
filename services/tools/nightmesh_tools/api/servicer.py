"""ToolsService: finds the workspace, and hands each call to the module that does its work."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server import Context
from nightmesh.server.background import to_completion
from nightmesh.server.locks import Locks
from nightmesh.server.paging import page_of
from nightmesh.v1 import tools_pb2 as pb
from nightmesh.v1.tools_pb2_grpc import ToolsServiceServicer
from nightmesh_tools import machine
from nightmesh_tools.api import catalogue
from nightmesh_tools.api.idempotency import IdempotentCalls
from nightmesh_tools.changes import lines, undo
from nightmesh_tools.code.finding import find_code
from nightmesh_tools.code.writing import syntax_warning, write_definitions
from nightmesh_tools.figures import calculator, tally
from nightmesh_tools.files import listing, reading, sizes, writing
from nightmesh_tools.git.branch import Branch
from nightmesh_tools.sandbox.runner import Runner
from nightmesh_tools.search.passages import FolderSearch
from nightmesh_tools.workspaces import managed, notes
from nightmesh_tools.workspaces.registry import Workspaces
from nightmesh_tools.workspaces.workspace import Workspace

Response = TypeVar("Response")

REFUSALS = (Reason.WRITE_DENIED, Reason.PATH_OUTSIDE)
# These concern the caller, not the model.
CALLER_ERRORS = (Reason.FENCED, Reason.WORKSPACE_NOT_FOUND, Reason.CONFLICT)


class ToolsServicer(ToolsServiceServicer):
    def __init__(self, workspaces: Workspaces, runner: Runner) -> None:
        self._workspaces = workspaces
        self._runner = runner
        self._idempotent = IdempotentCalls()
        self._search = FolderSearch()
        self._recording_locks = Locks()

    async def OpenWorkspace(self, request: pb.OpenWorkspaceRequest, context: Context) -> pb.OpenWorkspaceResponse:
        async def open_it() -> pb.OpenWorkspaceResponse:
            async with self._workspaces.opening(request) as workspace:
                response = pb.OpenWorkspaceResponse(workspace=workspace.record, sandbox=self._runner.tier.kind)
                response.sandbox_limits.extend(self._runner.limits(workspace))
                if workspace.managed:
                    response.MergeFrom(await to_completion(managed.open_copy, workspace))
                return response

        return await self._idempotent.once(request.managed.name or request.in_place.path, request, open_it)

    async def ListWorkspaces(self, request: pb.ListWorkspacesRequest, context: Context) -> pb.ListWorkspacesResponse:
        page, token = await asyncio.to_thread(
            page_of, self._workspaces.managed(), lambda workspace: workspace.id, request
        )
        return pb.ListWorkspacesResponse(workspaces=page, next_page_token=token)

    async def DeleteWorkspace(self, request: pb.DeleteWorkspaceRequest, context: Context) -> pb.DeleteWorkspaceResponse:
        if self._workspaces.find(request.workspace):
            await self._change_files(request, managed.delete)
        return pb.DeleteWorkspaceResponse()

    async def ListTools(self, request: pb.ListToolsRequest, context: Context) -> pb.ListToolsResponse:
        return pb.ListToolsResponse(tools=catalogue.offered_in(self._workspaces.get(request.workspace)))

    async def CallTool(self, request: pb.CallToolRequest, context: Context) -> pb.CallToolResponse:
        try:
            tool = catalogue.tool_named(request.call.name)
            typed = tool.request_for(request)
            async with self._recording(request, tool, typed) as changes:
                response = await getattr(self, tool.method)(typed, context)
        except MeshError as error:
            if error.reason in CALLER_ERRORS:
                raise
            return pb.CallToolResponse(text=f"Error: {error}", failed=True, refused=error.reason in REFUSALS)
        failed = isinstance(response, pb.RunShellResponse) and response.result.exit_code != 0
        text = tool.word(typed, response)
        if isinstance(response, pb.WriteFileResponse | pb.EditFileResponse):
            root = self._workspaces.get(request.workspace).root
            text = f"{text} {await asyncio.to_thread(syntax_warning, root, response.path)}".rstrip()
        return pb.CallToolResponse(text=text, failed=failed, changes=changes)

    async def RunShell(self, request: pb.RunShellRequest, context: Context) -> pb.RunShellResponse:
        async def run(workspace: Workspace, _: object) -> pb.RunShellResponse:
            return pb.RunShellResponse(
                result=await self._runner.run(workspace, request.command, request.timeout_seconds)
            )

        return await self._change(request, run)

    async def ReadFile(self, request: pb.ReadFileRequest, context: Context) -> pb.ReadFileResponse:
        return await self._read(request, reading.read_file)

    async def TailLog(self, request: pb.TailLogRequest, context: Context) -> pb.TailLogResponse:
        return await self._read(request, reading.tail_log)

    async def WriteFile(self, request: pb.WriteFileRequest, context: Context) -> pb.WriteFileResponse:
        return await self._change_files(request, writing.write_file)

    async def EditFile(self, request: pb.EditFileRequest, context: Context) -> pb.EditFileResponse:
        return await self._change_files(request, writing.edit_file)

    async def AddLine(self, request: pb.AddLineRequest, context: Context) -> pb.AddLineResponse:
        return await self._change_files(request, lines.add_line)

    async def RemoveLine(self, request: pb.RemoveLineRequest, context: Context) -> pb.RemoveLineResponse:
        return await self._change_files(request, lines.remove_line)

    async def UndoChanges(self, request: pb.UndoChangesRequest, context: Context) -> pb.UndoChangesResponse:
        return await self._change_files(request, undo.undo_changes)

    async def FindPassages(self, request: pb.FindPassagesRequest, context: Context) -> pb.FindPassagesResponse:
        return await self._read(request, self._search.find_passages)

    async def Tally(self, request: pb.TallyRequest, context: Context) -> pb.TallyResponse:
        return await self._read(request, tally.tally)

    async def Calculate(self, request: pb.CalculateRequest, context: Context) -> pb.CalculateResponse:
        return calculator.calculate(request)

    async def WriteDefinitions(
        self, request: pb.WriteDefinitionsRequest, context: Context
    ) -> pb.WriteDefinitionsResponse:
        return await self._change_files(request, write_definitions)

    async def FindCode(self, request: pb.FindCodeRequest, context: Context) -> pb.FindCodeResponse:
        return await asyncio.to_thread(find_code, self._workspaces.get(request.workspace), request)

    async def ListFiles(self, request: pb.ListFilesRequest, context: Context) -> pb.ListFilesResponse:
        return await self._read(request, listing.list_files)

    async def PeekFiles(self, request: pb.PeekFilesRequest, context: Context) -> pb.PeekFilesResponse:
        return await self._read(request, listing.peek_files)

    async def SearchFiles(self, request: pb.SearchFilesRequest, context: Context) -> pb.SearchFilesResponse:
        return await self._read(request, listing.search_files)

    async def DirSize(self, request: pb.DirSizeRequest, context: Context) -> pb.DirSizeResponse:
        return await self._read(request, sizes.dir_size)

    async def DiskSpace(self, request: pb.DiskSpaceRequest, context: Context) -> pb.DiskSpaceResponse:
        return await self._read(request, sizes.disk_space)

    async def Processes(self, request: pb.ProcessesRequest, context: Context) -> pb.ProcessesResponse:
        return await asyncio.to_thread(machine.processes, request)

    async def Ports(self, request: pb.PortsRequest, context: Context) -> pb.PortsResponse:
        return await asyncio.to_thread(machine.ports)

    async def AddNote(self, request: pb.AddNoteRequest, context: Context) -> pb.AddNoteResponse:
        return await self._change_files(request, notes.add_note)

    async def ReadNotes(self, request: pb.ReadNotesRequest, context: Context) -> pb.ReadNotesResponse:
        return pb.ReadNotesResponse(notes=notes.read_notes(self._workspaces.get(request.workspace)))

    async def SetUp(self, request: pb.SetUpRequest, context: Context) -> pb.SetUpResponse:
        return await self._change(request, partial(managed.set_up, self._runner))

    async def Snapshot(self, request: pb.SnapshotRequest, context: Context) -> pb.SnapshotResponse:
        return await self._change_files(request, managed.snapshot)

    async def RunCheck(self, request: pb.RunCheckRequest, context: Context) -> pb.RunCheckResponse:
        return await self._change(request, partial(managed.run_check, self._runner))

    async def Commit(self, request: pb.CommitRequest, context: Context) -> pb.CommitResponse:
        return await self._change_files(request, managed.commit)

    async def Rollback(self, request: pb.RollbackRequest, context: Context) -> pb.RollbackResponse:
        return await self._change_files(request, managed.rollback)

    async def ListCommits(self, request: pb.ListCommitsRequest, context: Context) -> pb.ListCommitsResponse:
        return await asyncio.to_thread(Branch(self._workspaces.get(request.workspace)).list_commits, request)

    @asynccontextmanager
    async def _recording(
        self, request: pb.CallToolRequest, tool: catalogue.Tool, typed: Any
    ) -> AsyncIterator[list[pb.FileChange]]:
        """The list is filled, on the way out, with what the call changed."""
        changes: list[pb.FileChange] = []
        workspace = self._workspaces.get(request.workspace) if request.change_set and tool.may_change_files else None
        if not workspace or not workspace.writable:
            yield changes
            return
        async with self._recording_locks[request.workspace]:
            baseline = await asyncio.to_thread(undo.take_baseline, workspace, typed.path if tool.writes else None)
            try:
                yield changes
            finally:
                changes += await to_completion(undo.record_changes, workspace, request.change_set, baseline)

    async def _read(self, request: Any, read: Callable[[Path, Any], Response]) -> Response:
        return await asyncio.to_thread(read, self._workspaces.get(request.workspace).root, request)

    async def _change_files(self, request: Any, change: Callable[[Workspace, Any], Response]) -> Response:
        return await self._change(request, lambda workspace, _: to_completion(change, workspace, request))

    async def _change(self, request: Any, change: Callable[[Workspace, Any], Awaitable[Response]]) -> Response:
        """Runs a change under the workspace's lock and fencing token, once for each request id."""

        async def locked() -> Response:
            async with self._workspaces.changing(request.workspace, request.fencing_token) as workspace:
                return await change(workspace, request)

        return await self._idempotent.once(request.workspace, request, locked)
