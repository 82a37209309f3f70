"""What the API does to runs. It only writes to and reads from ledgers, so any replica can serve it."""

import asyncio
import re
from collections.abc import AsyncIterator

from nightmesh.core.errors import MeshError, Reason, did_you_mean
from nightmesh.core.names import RUN_NAME
from nightmesh.core.task_rules import check_task
from nightmesh.server.access import caller, may_see
from nightmesh.server.paging import page_of
from nightmesh.storage.store import Store, opaque
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.runs.ledger import SPACE_PREFIX, Ledger
from nightmesh_harness.runs.report import report_of
from nightmesh_harness.runs.state import RunState

POLL_SECONDS = 0.1


async def start(store: Store, request: pb.StartRunRequest) -> pb.StartRunResponse:
    (task := request.task).ClearField("owner")
    await asyncio.to_thread(check_task, task)

    def submit(state: RunState) -> list[pb.RunEvent]:
        if state.sequence and not may_see(state.task.owner):
            raise MeshError(Reason.NOT_ALLOWED, f"The name {task.name} is taken.", "Give the task another.")
        task.owner = state.task.owner if state.sequence else caller.get().user
        if state.prepared.base and task.workspace != state.task.workspace:
            message = f"The run {task.name} works on {state.task.workspace}."
            raise MeshError(Reason.BAD_TASK, message, f"Give the task for {task.workspace} another name.")
        completed = state.ending and state.ending.outcome == pb.OUTCOME_COMPLETED and not state.publish_error
        attaches = task == state.task and (completed or (state.is_running and not state.stop_requested))
        return [] if attaches else [pb.RunEvent(submitted=task)]

    ledger = Ledger(store, task.name)
    await ledger.refresh()
    return pb.StartRunResponse(sequence=await ledger.decide(submit, request_id=_scoped("start", request.request_id)))


async def stop(store: Store, request: pb.StopRunRequest) -> pb.StopRunResponse:
    def ask(state: RunState) -> list[pb.RunEvent]:
        return [pb.RunEvent(stop_requested=pb.RunEvent.StopRequested())] if state.is_running else []

    ledger, _ = await _read(store, request.name)
    return pb.StopRunResponse(sequence=await ledger.decide(ask, request_id=_scoped("stop", request.request_id)))


async def report(store: Store, name: str) -> pb.Report:
    ledger, _ = await _read(store, name)
    return report_of(ledger)


async def list_runs(store: Store, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
    names, token = page_of(await _names(store), str, request)
    response = pb.ListRunsResponse(next_page_token=token)
    for name in names:
        if await (ledger := Ledger(store, name)).refresh():
            run = report_of(ledger)
            counts = {"items": len(run.items), "greens": run.greens, "steps": run.steps}
            response.runs.add(name=name, outcome=run.outcome, started_at=run.started_at, **counts)
    return response


async def watch(store: Store, request: pb.WatchRunRequest) -> AsyncIterator[pb.RunEvent]:
    ledger, events = await _read(store, request.name)
    while True:
        for event in events:
            if event.sequence > request.after_sequence:
                yield event
        if not ledger.state.is_running:
            return
        await asyncio.sleep(POLL_SECONDS)
        events = await ledger.refresh()


async def _read(store: Store, name: str) -> tuple[Ledger, list[pb.RunEvent]]:
    ledger = Ledger(store, name)
    if re.fullmatch(RUN_NAME, name) and (events := await ledger.refresh()) and may_see(ledger.state.task.owner):
        return ledger, events
    hint = did_you_mean(name, await _names(store), "ListRuns, or `nightmesh runs list`, shows them all.")
    raise MeshError(Reason.RUN_NOT_FOUND, f"There is no run called {name!r}.", hint)


async def _names(store: Store) -> list[str]:
    names = [space.removeprefix(SPACE_PREFIX) for space in await store.spaces(SPACE_PREFIX)]
    if caller.get().role != "user":
        return names
    return [
        name for name in names if await (ledger := Ledger(store, name)).refresh() and may_see(ledger.state.task.owner)
    ]


def _scoped(method: str, request_id: str) -> str:
    return request_id and opaque(method, caller.get().user, request_id)
