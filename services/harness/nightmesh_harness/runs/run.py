"""One run, from top to bottom: prepare, then attempt, check and commit until something says stop."""

import asyncio

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.telemetry import tracer
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs import breakers, checks, constraints, resume
from nightmesh_harness.runs.attempt import let_model_work
from nightmesh_harness.runs.breakers import Halt, failed
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.model import RunModel
from nightmesh_harness.runs.outage import Patience
from nightmesh_harness.runs.window import Window
from nightmesh_harness.runs.workspace import RunWorkspace

Event = pb.RunEvent


class Run:
    def __init__(self, peers: Peers, ledger: Ledger, fencing_token: int, reply_tokens: int) -> None:
        self._peers, self._ledger, self._reply_tokens = peers, ledger, reply_tokens
        self._state, self._task = ledger.state, ledger.state.task
        self._workspace = RunWorkspace(peers, self._task, fencing_token, self._state.prepared.tools_address)

    async def work(self) -> Event.Ended:
        try:
            async with asyncio.timeout(breakers.wall_left(self._task, self._ledger.wall)):
                return await self._work_through_outages()
        except TimeoutError:
            return breakers.out_of_wall(self._task)
        except Halt as halt:
            return halt.ending

    async def settle(self) -> None:
        """Leave the workspace and the ledger at the last green point, wherever the work was cut."""
        if self._workspace.id and self._state.in_progress is not None:
            await self._return_to_green_point()
            await self._agree_with_git()

    async def _work_through_outages(self) -> Event.Ended:
        patience = Patience(self._ledger)
        while True:
            try:
                window = await self._prepare()
                while isinstance(item := breakers.next_item_or_ending(self._state), pb.Item):
                    with tracer.start_as_current_span("attempt", record_exception=False, set_status_on_exception=False):
                        await self._step(item, window)
                return item
            except MeshError as error:
                # A call's outcome is unknown, so it is never sent again: the attempt starts over from git.
                await patience.wait_out(error, attempt_dropped=True)

    async def _prepare(self) -> Window:
        await self._return_to_green_point()
        tools = constraints.offered_tools(self._task, await self._workspace.tools())
        if (set_up := await self._workspace.set_up()).exit_code:
            raise Halt(failed(f"The set-up {checks.how_it_failed(set_up)}:\n{set_up.output}"))
        await self._agree_with_git()
        if self._state.preflight is None:
            await self._ledger.record(Event(preflight=await checks.preflight(self._workspace, self._state)))
        # The interrupted item is trusted to be neither done nor not done.
        for item in self._task.items:
            if item.id == self._state.in_progress and (attempt := await self._check_and_commit(item)).commit:
                await self._ledger.record(Event(attempt_ended=attempt))
        return Window(self._ledger, self._workspace, RunModel(self._peers, self._ledger, tools, self._reply_tokens))

    async def _return_to_green_point(self) -> None:
        opened = await self._workspace.open()
        base = self._state.prepared.base or opened.base
        prepared = Event.Prepared(base=base, sandbox=opened.sandbox, tools_address=self._workspace.address)
        if prepared != self._state.prepared:
            await self._ledger.record(Event(prepared=prepared))
        await self._note_publication(opened.publish_error)
        await self._workspace.roll_back()

    async def _agree_with_git(self) -> None:
        commits = await self._workspace.commits_after(self._state.prepared.base)
        if disagreement := resume.disagreement(self._state, commits):
            raise Halt(failed(disagreement))
        for item, commit in resume.unrecorded_greens(self._state, commits):
            if failure := await checks.first_failure(self._workspace, self._state, item, snapshot=""):
                raise Halt(failed(f"The ledger and git disagree: {commit} claims {item.id}. {failure.failure}"))
            await self._ledger.record(Event(attempt_ended=pb.Attempt(item=item.id, commit=commit)))

    async def _step(self, item: pb.Item, window: Window) -> None:
        await self._ledger.record(Event(attempt_started=Event.AttemptStarted(item=item.id)))
        cut_short = await let_model_work(item, window, self._workspace, self._ledger)
        attempt = await self._check_and_commit(item)
        attempt.cut_short = cut_short
        await self._ledger.record(Event(attempt_ended=attempt))
        if not attempt.commit:
            await self._workspace.roll_back()
        window.end(attempt)

    async def _check_and_commit(self, item: pb.Item) -> pb.Attempt:
        try:
            work = await self._workspace.snapshot()
        except MeshError as error:
            if error.reason is not Reason.GIT_FAILED:
                raise
            return pb.Attempt(item=item.id, failure="Its files could not be committed.", output=error.message)
        if refusals := [constraints.refused_write(self._task, item, path, "change") for path in work.refused_paths]:
            await self._ledger.record(*refusals)
        if failure := await checks.first_failure(self._workspace, self._state, item, work.snapshot):
            failure.diff = work.diff
            failure.failure += f" Changes to {', '.join(work.refused_paths[:5])} were undone." if refusals else ""
            return failure
        committed = await self._workspace.commit(item, work.snapshot)
        await self._note_publication(committed.publish_error)
        return pb.Attempt(item=item.id, commit=committed.commit)

    async def _note_publication(self, error: str) -> None:
        if error != self._state.publish_error:
            await self._ledger.record(Event(published=Event.Published(error=error)))
