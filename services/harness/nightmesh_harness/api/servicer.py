"""HarnessService."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from nightmesh.server import Context
from nightmesh.storage.store import Store
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.harness_pb2_grpc import HarnessServiceServicer
from nightmesh_harness.chat import compaction
from nightmesh_harness.chat.chats import Chats
from nightmesh_harness.chat.sessions import Sessions
from nightmesh_harness.runs.control import RunControl
from nightmesh_harness.runs.scheduler import Scheduler


class HarnessServicer(HarnessServiceServicer):
    def __init__(self, store: Store, chats: Chats, sessions: Sessions, runs: RunControl, scheduler: Scheduler) -> None:
        self._store = store
        self._chats = chats
        self._sessions = sessions
        self._runs = runs
        self._scheduler = scheduler

    async def Chat(self, request: pb.ChatRequest, context: Context) -> AsyncIterator[pb.ChatResponse]:
        async with aclosing(self._chats.take(request)) as events:
            async for event in events:
                yield event

    async def ListSessions(self, request: pb.ListSessionsRequest, context: Context) -> pb.ListSessionsResponse:
        return await self._sessions.page(request)

    async def GetSession(self, request: pb.GetSessionRequest, context: Context) -> pb.GetSessionResponse:
        return pb.GetSessionResponse(session=await self._sessions.get(request))

    async def LoadSession(self, request: pb.LoadSessionRequest, context: Context) -> pb.LoadSessionResponse:
        await self._sessions.load(request)
        return pb.LoadSessionResponse()

    async def UpdateSession(self, request: pb.UpdateSessionRequest, context: Context) -> pb.UpdateSessionResponse:
        await self._sessions.update(request)
        return pb.UpdateSessionResponse()

    async def DeleteSession(self, request: pb.DeleteSessionRequest, context: Context) -> pb.DeleteSessionResponse:
        await self._sessions.delete(request)
        return pb.DeleteSessionResponse()

    async def UndoTurn(self, request: pb.UndoTurnRequest, context: Context) -> pb.UndoTurnResponse:
        return await self._sessions.undo(request)

    async def ConfigureChat(self, request: pb.ConfigureChatRequest, context: Context) -> pb.ConfigureChatResponse:
        return pb.ConfigureChatResponse(history_tokens=await compaction.configure(self._store, request))

    async def StartRun(self, request: pb.StartRunRequest, context: Context) -> pb.StartRunResponse:
        response = await self._runs.start(request)
        self._scheduler.wake()
        return response

    async def StopRun(self, request: pb.StopRunRequest, context: Context) -> pb.StopRunResponse:
        return await self._runs.stop(request)

    async def GetRun(self, request: pb.GetRunRequest, context: Context) -> pb.GetRunResponse:
        return pb.GetRunResponse(report=await self._runs.report(request.name))

    async def ListRuns(self, request: pb.ListRunsRequest, context: Context) -> pb.ListRunsResponse:
        return await self._runs.list_runs(request)

    async def WatchRun(self, request: pb.WatchRunRequest, context: Context) -> AsyncIterator[pb.WatchRunResponse]:
        async for event in self._runs.watch(request):
            yield pb.WatchRunResponse(event=event)
