"""A run's workspace in the tools service. Every changing call carries the lease's fencing token."""

import math
import uuid
from typing import Any

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import tools_pb2 as pb
from nightmesh.v1.harness_pb2 import Item, Task
from nightmesh.v1.inference_pb2 import ToolCall, ToolSpec
from nightmesh_harness.peers import Peers

RUN_TRAILER, ITEM_TRAILER = "Nightmesh-Run", "Nightmesh-Item"
SUBJECT_WIDTH = 72


class RunWorkspace:
    def __init__(self, peers: Peers, task: Task, fencing_token: int, last_address: str) -> None:
        self.address = peers.tools_address_of(task.name, last_address)
        self._tools, self._task, self._fencing_token = peers.tools_replicas[self.address], task, fencing_token
        self.id = self._head = ""

    async def open(self) -> pb.OpenWorkspaceResponse:
        task = self._task
        denied = [*task.protect, *(path for constraint in task.constraints for path in constraint.deny_write)]
        opened = await self._tools.OpenWorkspace(
            pb.OpenWorkspaceRequest(
                fencing_token=self._fencing_token,
                managed=pb.ManagedWorkspace(name=task.name, source=task.workspace),
                policy=pb.Policy(deny_write=denied, network=task.network),
            )
        )
        self.id, self._head = opened.workspace.id, opened.head
        return opened

    async def set_up(self) -> pb.CommandResult:
        request = pb.SetUpRequest(**self._change(), command=self._task.setup, network=True)
        return (await self._tools.SetUp(request)).result

    async def tools(self) -> list[ToolSpec]:
        return list((await self._tools.ListTools(pb.ListToolsRequest(workspace=self.id))).tools)

    async def call(self, call: ToolCall) -> pb.CallToolResponse:
        return await self._tools.CallTool(pb.CallToolRequest(**self._change(), call=call))

    async def snapshot(self) -> pb.SnapshotResponse:
        return await self._tools.Snapshot(pb.SnapshotRequest(**self._change()))

    async def check(self, command: str, snapshot: str = "") -> pb.CommandResult:
        seconds = math.ceil(self._task.check_timeout.ToTimedelta().total_seconds())
        request = pb.RunCheckRequest(**self._change(), snapshot=snapshot, command=command, timeout_seconds=seconds)
        return (await self._tools.RunCheck(request)).result

    async def commit(self, item: Item, snapshot: str) -> pb.CommitResponse:
        subject = f"{item.id}: {item.description.strip().splitlines()[0]}"
        committed = await self._tools.Commit(
            pb.CommitRequest(
                **self._change(),
                snapshot=snapshot,
                expected_head=self._head,
                subject=subject if len(subject) <= SUBJECT_WIDTH else subject[: SUBJECT_WIDTH - 1] + "…",
                trailers={RUN_TRAILER: self._task.name, ITEM_TRAILER: item.id},
            )
        )
        self._head = committed.commit
        return committed

    async def roll_back(self) -> None:
        await self._tools.Rollback(pb.RollbackRequest(**self._change()))

    async def commits_after(self, base: str) -> list[pb.Commit]:
        """Oldest first."""
        request, commits = pb.ListCommitsRequest(workspace=self.id, after=base, page_size=1000), []
        while True:
            page = await self._tools.ListCommits(request)
            commits += list(page.commits)
            if not page.next_page_token:
                return commits[::-1]
            request.page_token = page.next_page_token

    async def recent_commits(self, count: int) -> list[pb.Commit]:
        return list((await self._tools.ListCommits(pb.ListCommitsRequest(workspace=self.id, page_size=count))).commits)

    async def top_files(self, count: int) -> pb.ListFilesResponse:
        return await self._tools.ListFiles(pb.ListFilesRequest(workspace=self.id, page_size=count))

    async def notes(self) -> list[str]:
        return list((await self._tools.ReadNotes(pb.ReadNotesRequest(workspace=self.id))).notes)

    async def read(self, path: str) -> pb.ReadFileResponse | None:
        try:
            return await self._tools.ReadFile(pb.ReadFileRequest(workspace=self.id, path=path))
        except MeshError as error:
            if error.reason in (Reason.FILE_NOT_FOUND, Reason.FILE_UNUSABLE, Reason.PATH_OUTSIDE):
                return None
            raise

    def _change(self) -> dict[str, Any]:
        return {"request_id": uuid.uuid4().hex, "fencing_token": self._fencing_token, "workspace": self.id}
