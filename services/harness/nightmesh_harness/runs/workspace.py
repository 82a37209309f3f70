"""A run's workspace in the tools service. Every changing call carries the lease's fencing token."""

import math
import uuid
from collections.abc import Sequence
from typing import Any

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import tools_pb2 as pb
from nightmesh.v1.harness_pb2 import Item, Task
from nightmesh.v1.inference_pb2 import ToolCall, ToolSpec
from nightmesh_harness.peers import Peers

DEFAULT_CHECK_SECONDS = 120
LONGEST_CHECK_SECONDS = 3600
SUBJECT_WIDTH = 72


class RunWorkspace:
    def __init__(self, peers: Peers, task: Task, scope: str, fencing_token: int, last_address: str) -> None:
        self.address = peers.tools_address_of(task.name, last_address)
        self.check_seconds = math.ceil(task.check_timeout.ToTimedelta().total_seconds()) or DEFAULT_CHECK_SECONDS
        self._tools = peers.tools_replicas[self.address]
        self._task = task
        self._scope = scope
        self._fencing_token = fencing_token
        # These are known once it is open.
        self.id = ""
        self.base = ""
        self.branch = ""
        self.sandbox_limits: list[str] = []
        self._head = ""

    async def open(self) -> pb.OpenWorkspaceResponse:
        task = self._task
        denied = [path for constraint in task.constraints for path in constraint.deny_write]
        opened = await self._tools.OpenWorkspace(
            pb.OpenWorkspaceRequest(
                fencing_token=self._fencing_token,
                managed=pb.ManagedWorkspace(name=task.name, source=task.workspace, owner=self._scope),
                policy=pb.Policy(
                    deny_write=denied,
                    protect=task.protect,
                    network=task.network,
                    toolchains=task.toolchains,
                    for_operator=not task.owner,
                ),
            )
        )
        self.id = opened.workspace.id
        self.base = opened.base
        self.branch = opened.branch
        self.sandbox_limits = list(opened.sandbox_limits)
        self._head = opened.head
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

    async def check(
        self, command: str, snapshot: str = "", *, omit: Sequence[str] = (), only: Sequence[str] = (), seconds: int = 0
    ) -> pb.CommandResult:
        request = pb.RunCheckRequest(
            **self._change(),
            snapshot=snapshot,
            command=command,
            timeout_seconds=min(seconds or self.check_seconds, LONGEST_CHECK_SECONDS),
            omit_paths=omit,
            only_paths=only,
        )
        return (await self._tools.RunCheck(request)).result

    async def restore(self, snapshot: str) -> None:
        """Drop whatever the checks left beside the snapshot."""
        await self.check("true", snapshot)

    async def find_code(self, item: Item, check: str, output: str) -> pb.FindCodeResponse:
        request = pb.FindCodeRequest(
            workspace=self.id, description=item.description, check=check, files=item.files, output=output
        )
        return await self._tools.FindCode(request)

    async def write(self, path: str, content: str) -> None:
        await self._tools.WriteFile(pb.WriteFileRequest(**self._change(), path=path, content=content))

    async def write_definitions(self, path: str, code: str, replaceable: Sequence[str]) -> pb.WriteDefinitionsResponse:
        request = pb.WriteDefinitionsRequest(**self._change(), path=path, code=code, replaceable=replaceable)
        return await self._tools.WriteDefinitions(request)

    async def commit(self, item: Item, snapshot: str, trailers: dict[str, str]) -> pb.CommitResponse:
        subject = f"{item.id}: {item.description.strip().splitlines()[0]}"
        committed = await self._tools.Commit(
            pb.CommitRequest(
                **self._change(),
                snapshot=snapshot,
                expected_head=self._head,
                subject=subject if len(subject) <= SUBJECT_WIDTH else subject[: SUBJECT_WIDTH - 1] + "…",
                trailers=trailers,
            )
        )
        self._head = committed.commit
        return committed

    async def roll_back(self) -> None:
        await self._tools.Rollback(pb.RollbackRequest(**self._change()))

    async def commits_after(self, base: str) -> list[pb.Commit]:
        """Oldest first."""
        request = pb.ListCommitsRequest(workspace=self.id, after=base, page_size=1000)
        commits: list[pb.Commit] = []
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
