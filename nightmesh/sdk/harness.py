"""The client of HarnessService."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from nightmesh.core.errors import MeshError, Reason
from nightmesh.sdk.tools import in_place
from nightmesh.sdk.transport import Transport
from nightmesh.tasks.file import load_task
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.harness_pb2_grpc import HarnessServiceStub
from nightmesh.v1.inference_pb2 import Sampling

MemoryMode = Literal["on", "read_only", "off"]
RECONNECT_SECONDS = 120


class HarnessClient:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._stub = HarnessServiceStub(transport.channel)

    def stream_chat(
        self,
        *,
        user: str,
        text: str,
        session: str = "",
        workspace: str | os.PathLike[str] | None = None,
        write: bool = False,
        memory: MemoryMode = "on",
        sampling: Sampling | None = None,
        request_id: str = "",
    ) -> Iterator[pb.ChatResponse]:
        request = pb.ChatRequest(
            request_id=request_id,
            user=user,
            text=text,
            session=session,
            workspace=in_place(workspace, write=write) if workspace else None,
            memory=pb.MemoryMode.Value(f"MEMORY_MODE_{memory.upper()}"),
            sampling=sampling,
        )
        return self._transport.stream(self._stub.Chat, request)

    def chat(self, **arguments: Any) -> pb.Turn:
        """Takes the arguments of `stream_chat`, and returns the finished turn."""
        *_, last = self.stream_chat(**arguments)
        return last.turn

    def sessions(self, user: str) -> Iterator[pb.ListSessionsResponse.Summary]:
        request = pb.ListSessionsRequest(user=user)
        return self._transport.pages(self._stub.ListSessions, request, lambda page: page.sessions)

    def session(self, user: str, name: str) -> pb.Session:
        return self._transport.call(self._stub.GetSession, pb.GetSessionRequest(user=user, name=name)).session

    def load_session(self, user: str, session: pb.Session) -> None:
        self._transport.call(self._stub.LoadSession, pb.LoadSessionRequest(user=user, session=session))

    def update_session(self, user: str, name: str, **rules: Any) -> None:
        """`rules` may hold `constraints` and `history_tokens`."""
        request = pb.UpdateSessionRequest(user=user, name=name, rules=pb.SessionRules(**rules))
        self._transport.call(self._stub.UpdateSession, request)

    def delete_session(self, user: str, name: str) -> None:
        self._transport.call(self._stub.DeleteSession, pb.DeleteSessionRequest(user=user, name=name))

    def undo_turn(self, user: str, session: str) -> pb.UndoTurnResponse:
        return self._transport.call(self._stub.UndoTurn, pb.UndoTurnRequest(user=user, session=session))

    def configure_chat(self, history_tokens: int | None = None) -> pb.ConfigureChatResponse:
        return self._transport.call(self._stub.ConfigureChat, pb.ConfigureChatRequest(history_tokens=history_tokens))

    def start_run(self, task: pb.Task | str | os.PathLike[str], *, request_id: str = "") -> int:
        """Returns the sequence to watch from."""
        request = pb.StartRunRequest(request_id=request_id, task=_as_task(task))
        return self._transport.call(self._stub.StartRun, request).sequence

    def watch_run(self, name: str, after_sequence: int = 0) -> Iterator[pb.RunEvent]:
        """Ends when the run has. If the harness goes away, it waits two minutes for one to come back."""
        request = pb.WatchRunRequest(name=name, after_sequence=after_sequence)
        lost_at = None
        while True:
            try:
                for response in self._transport.stream(self._stub.WatchRun, request):
                    request.after_sequence = response.event.sequence
                    lost_at = None
                    yield response.event
            except MeshError as error:
                lost_at = lost_at or time.monotonic()
                if error.reason is not Reason.UNAVAILABLE or time.monotonic() - lost_at > RECONNECT_SECONDS:
                    raise
                time.sleep(1)
            else:
                return

    def run(self, task: pb.Task | str | os.PathLike[str]) -> pb.Report:
        """Start, resume or attach to a run, and wait for its report."""
        task = _as_task(task)
        for _ in self.watch_run(task.name, self.start_run(task)):
            pass
        return self.report(task.name)

    def stop_run(self, name: str) -> int:
        """Returns the sequence to watch from."""
        return self._transport.call(self._stub.StopRun, pb.StopRunRequest(name=name)).sequence

    def report(self, name: str) -> pb.Report:
        return self._transport.call(self._stub.GetRun, pb.GetRunRequest(name=name)).report

    def runs(self) -> Iterator[pb.ListRunsResponse.Summary]:
        return self._transport.pages(self._stub.ListRuns, pb.ListRunsRequest(), lambda page: page.runs)


def _as_task(task: pb.Task | str | os.PathLike[str]) -> pb.Task:
    return task if isinstance(task, pb.Task) else load_task(Path(task))
