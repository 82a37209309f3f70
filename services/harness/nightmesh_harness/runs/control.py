"""What the API does to runs. It only writes to and reads from the store, so any replica can serve it."""

import asyncio
import bisect
import re
from collections.abc import AsyncIterator

from nightmesh.core.errors import MeshError, Reason, did_you_mean
from nightmesh.core.names import RUN_NAME
from nightmesh.core.task_rules import check_task
from nightmesh.server.access import caller, may_see
from nightmesh.server.paging import page_of_sorted
from nightmesh.storage.store import Store, opaque
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.runs.index import OPERATOR, RunIndex, entry_of
from nightmesh_harness.runs.ledger import Ledger, key_of
from nightmesh_harness.runs.report import report_of
from nightmesh_harness.runs.state import RunState

POLL_SECONDS = 0.1
SUGGESTION_NEIGHBOURS = 100


class RunControl:
    def __init__(self, store: Store, index: RunIndex) -> None:
        self._store = store
        self._index = index

    async def start(self, request: pb.StartRunRequest) -> pb.StartRunResponse:
        task = request.task
        task.ClearField("owner")
        await asyncio.to_thread(check_task, task)

        def submit(state: RunState) -> list[pb.RunEvent]:
            task.owner = state.task.owner if state.sequence else _viewer()
            if state.prepared.base and task.workspace != state.task.workspace:
                message = f"The run {task.name} works on {state.task.workspace}."
                raise MeshError(Reason.BAD_TASK, message, f"Give the task for {task.workspace} another name.")
            completed = state.ending and state.ending.outcome == pb.OUTCOME_COMPLETED and not state.publish_error
            attaches = task == state.task and (completed or (state.is_running and not state.stop_requested))
            return [] if attaches else [pb.RunEvent(submitted=task)]

        ledger, _ = await self._own(task.name)
        request_id = _scoped("start", request.request_id)
        if request_id and (first := await self._store.receipt(ledger.space, request_id)):
            return pb.StartRunResponse(sequence=int(first))
        if submit(ledger.state):
            await self._index.announce(ledger)
        sequence = await ledger.decide(submit, request_id=request_id)
        await self._index.update(ledger)
        return pb.StartRunResponse(sequence=sequence)

    async def stop(self, request: pb.StopRunRequest) -> pb.StopRunResponse:
        def ask(state: RunState) -> list[pb.RunEvent]:
            return [pb.RunEvent(stop_requested=pb.RunEvent.StopRequested())] if state.is_running else []

        ledger, _ = await self._read(request.name)
        return pb.StopRunResponse(sequence=await ledger.decide(ask, request_id=_scoped("stop", request.request_id)))

    async def report(self, name: str) -> pb.Report:
        ledger, _ = await self._read(name)
        return report_of(ledger)

    async def list_runs(self, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        await self._index.refresh()
        names, token = page_of_sorted(self._index.names(_viewer()), request)
        response = pb.ListRunsResponse(next_page_token=token)
        for name in names:
            key, entry = self._index.find(_viewer(), name)
            if entry.is_active:  # its counts are still moving
                ledger = Ledger(self._store, key)
                await ledger.refresh()
                entry = entry_of(ledger)
            summary = response.runs.add(name=name, **entry.model_dump(include={"outcome", "items", "greens", "steps"}))
            summary.started_at.FromNanoseconds(entry.started_at_ns)
        return response

    async def watch(self, request: pb.WatchRunRequest) -> AsyncIterator[pb.RunEvent]:
        ledger, events = await self._read(request.name)
        while True:
            for event in events:
                if event.sequence > request.after_sequence:
                    yield event
            if not ledger.state.is_running:
                return
            await asyncio.sleep(POLL_SECONDS)
            events = await ledger.refresh()

    async def _own(self, name: str) -> tuple[Ledger, list[pb.RunEvent]]:
        """The ledger that the caller means by a name, even if it is empty."""
        # In format 1 every run was kept under its name alone, as the operator's still are.
        ledger = Ledger(self._store, name)
        events = await ledger.refresh()
        if _viewer() == OPERATOR or (events and may_see(ledger.state.task.owner)):
            return ledger, events
        ledger = Ledger(self._store, key_of(name, _viewer()))
        return ledger, await ledger.refresh()

    async def _read(self, name: str) -> tuple[Ledger, list[pb.RunEvent]]:
        if re.fullmatch(RUN_NAME, name):
            ledger, events = await self._own(name)
            if events:
                return ledger, events
        await self._index.refresh()
        if _viewer() == OPERATOR and (key := self._key_of_a_users_run(name)):
            ledger = Ledger(self._store, key)
            return ledger, await ledger.refresh()
        names = self._index.names(_viewer())
        place = bisect.bisect(names, name)
        nearby = names[max(0, place - SUGGESTION_NEIGHBOURS) : place + SUGGESTION_NEIGHBOURS]
        hint = did_you_mean(name, nearby, "ListRuns, or `nightmesh runs list`, shows them all.")
        raise MeshError(Reason.RUN_NOT_FOUND, f"There is no run called {name!r}.", hint)

    def _key_of_a_users_run(self, given: str) -> str | None:
        """The operator names it `user/name`, or by its name alone if no other user has one of that name."""
        owner, _, name = given.rpartition("/")
        keys = self._index.keys_named(name)
        if owner:
            keys &= {key_of(name, owner)}
        if len(keys) > 1:
            raise MeshError(Reason.RUN_NOT_FOUND, f"Several users have a run called {name!r}.", f"Say USER/{name}.")
        return next(iter(keys), None)


def _viewer() -> str:
    who = caller.get()
    return who.user if who.role == "user" else OPERATOR


def _scoped(method: str, request_id: str) -> str:
    return request_id and opaque(method, caller.get().user, request_id)
