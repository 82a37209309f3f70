"""One run, from top to bottom: prepare, then attempt, check and commit until something says stop."""

import asyncio
from datetime import timedelta

from nightmesh.core.times import duration
from nightmesh.server.telemetry import tracer
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs import breakers, constraints, resume
from nightmesh_harness.runs.attempt import Attempt
from nightmesh_harness.runs.breakers import Halt, failed
from nightmesh_harness.runs.briefing import Assignment
from nightmesh_harness.runs.checks import Checks, standing_checks
from nightmesh_harness.runs.diagnosis import how_it_failed
from nightmesh_harness.runs.guide import Guide, can_guide
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.model import RunModel
from nightmesh_harness.runs.outage import through_outages
from nightmesh_harness.runs.proof import Prover
from nightmesh_harness.runs.window import Window
from nightmesh_harness.runs.workspace import RunWorkspace

Event = pb.RunEvent


class Run:
    def __init__(self, peers: Peers, ledger: Ledger, fencing_token: int, reply_tokens: int) -> None:
        self._ledger = ledger
        self._state = ledger.state
        # A later submission replaces the state's task a moment before it replaces this Run.
        self._task = ledger.state.task
        self._checklist = ledger.state.checklist
        self._workspace = RunWorkspace(
            peers, self._task, ledger.scope, fencing_token, self._state.prepared.tools_address
        )
        self._model = RunModel(peers, ledger, reply_tokens)
        self._checks = Checks(self._workspace)
        self._window: Window | None = None  # None until the workspace is prepared

    async def work(self) -> Event.Ended:
        # Only the open workspace can tell whether this is a new round, with a whole budget.
        spent = timedelta() if resume.has_another_checklist(self._state) else self._wall_spent()
        try:
            async with asyncio.timeout(breakers.wall_left(self._task, spent)):
                await through_outages(self._ledger, self._open, attempt_dropped=True)
            async with asyncio.timeout(breakers.wall_left(self._task, self._wall_spent())):
                while True:
                    await through_outages(self._ledger, self._advance, attempt_dropped=True)
        except TimeoutError:
            return breakers.out_of_wall(self._task)
        except Halt as halt:
            return halt.ending

    async def settle(self) -> None:
        """Leave the workspace and the ledger at the last green point, wherever the work was cut."""
        if self._workspace.id and self._state.in_progress is not None:
            await self._open()
            await self._agree_with_git()

    async def _advance(self) -> None:
        """One step. A call whose outcome is unknown is never sent again: after a failure, all starts over from git."""
        window = self._window or await self._prepare()
        self._window = None
        item = breakers.next_item_or_ending(self._state)
        if isinstance(item, Event.Ended):
            raise Halt(item)
        with tracer.start_as_current_span("attempt", record_exception=False, set_status_on_exception=False):
            await self._step(item, window)
        self._window = window

    async def _prepare(self) -> Window:
        await self._open()
        tools = constraints.offered_tools(self._task, await self._workspace.tools())
        set_up = await self._workspace.set_up()
        if set_up.exit_code:
            raise Halt(failed(f"The set-up {how_it_failed(set_up)}:\n{set_up.output}"))
        await self._agree_with_git()
        if self._state.preflight is None or self._state.preflight.cannot_run:
            preflight, problem = await self._checks.preflight(self._state)
            await self._ledger.record(Event(preflight=preflight))
            if problem:
                raise Halt(failed(problem))
        return Window(self._ledger, self._workspace, self._model, tools)

    async def _open(self) -> None:
        """Return to the last green point."""
        opened = await self._workspace.open()
        await self._workspace.roll_back()
        self._checks = Checks(self._workspace)
        events = []
        base = self._state.prepared.base or opened.base
        if resume.is_new_round(self._state, opened.base):
            await self._workspace.set_up()
            reopened = [item.id for item in await self._lost_items(when_in_doubt=True)]
            events.append(Event(new_round=Event.NewRound(wall_before=duration(self._ledger.wall), reopened=reopened)))
            base = opened.base
        prepared = Event.Prepared(
            base=base, sandbox=opened.sandbox, tools_address=self._workspace.address, branch=opened.branch
        )
        if prepared != self._state.prepared:
            events.append(Event(prepared=prepared))
        if events:
            await self._ledger.record(*events)
        await self._note_publication(opened.publish_error)

    async def _lost_items(self, *, when_in_doubt: bool) -> list[pb.Item]:
        """Those whose commits have left the branch, unless the user has merged their work in another form."""
        commits = await self._workspace.commits_after(self._state.prepared.base)
        may_be_merged = self._workspace.base != self._state.prepared.base
        lost = []
        for item, green in resume.missing_greens(self._state, commits):
            if not may_be_merged:
                is_lost = True
            elif command := resume.command_to_find(green):
                is_lost = (await self._checks.before_work(command)).exit_code != 0
            else:
                is_lost = when_in_doubt
            if is_lost:
                lost.append(item)
        return lost

    async def _agree_with_git(self) -> None:
        if lost := await self._lost_items(when_in_doubt=False):
            raise Halt(failed(resume.disagreement(self._state, self._workspace.branch, lost)))
        commits = await self._workspace.commits_after(self._state.prepared.base)
        for item, green in resume.unrecorded_greens(self._state, commits):
            subjects = standing_checks(self._state) | {green.proof.check: "Its check"}
            if failure := await self._checks.first_failure(subjects, snapshot=""):
                raise Halt(failed(f"The ledger and git disagree: {green.commit} claims {item.id}. {failure.failure}"))
            await self._ledger.record(Event(attempt_ended=green))

    async def _step(self, item: pb.Item, window: Window) -> None:
        await self._ledger.record(Event(attempt_started=Event.AttemptStarted(item=item.id)))
        commands = filter(None, [self._checklist.check_of(item), self._task.check])
        before = {command: await self._checks.before_work(command) for command in commands}
        await self._workspace.roll_back()
        prover = Prover(item, before, self._state, self._workspace, self._checks)
        assignment = await self._look_into(item, prover)
        conversation = await self._conversation_for(assignment, window)

        attempt, snapshot = await Attempt(assignment, conversation, prover, self._workspace, self._ledger).run()
        attempt.item = item.id
        attempt.item_digest = self._checklist.digests[item.id]
        if snapshot:
            committed = await self._workspace.commit(item, snapshot, resume.trailers_of(self._task, attempt))
            attempt.commit = committed.commit
            self._checks.note_green_point([prover.check, *standing_checks(self._state)])
            await self._note_publication(committed.publish_error)
        await self._ledger.record(Event(attempt_ended=attempt))
        if not snapshot:
            await self._workspace.roll_back()
        window.end(attempt)

    async def _look_into(self, item: pb.Item, prover: Prover) -> Assignment:
        found = await self._workspace.find_code(item, prover.check, prover.output_before)
        others = [path for path in item.files if not any(target.path == path for target in found.targets)]
        agent_notes = await self._workspace.read("AGENTS.md")
        return Assignment(
            item=item,
            check=prover.check,
            output=prover.output_before,
            needs_new_test=prover.needs_new_test,
            found=found,
            files={path: file for path in others if (file := await self._workspace.read(path))},
            agent_notes=agent_notes.text if agent_notes else "",
        )

    async def _conversation_for(self, assignment: Assignment, window: Window) -> Window | Guide:
        failures = len(self._state.failures_of(assignment.item))
        may_guide = can_guide(assignment, failures) and constraints.allows_guiding(self._task)
        if may_guide and await self._model.is_small():
            window.messages.clear()
            return Guide(self._ledger, self._model, assignment)
        window.begin(assignment)
        return window

    async def _note_publication(self, error: str) -> None:
        if error != self._state.publish_error:
            await self._ledger.record(Event(published=Event.Published(error=error)))

    def _wall_spent(self) -> timedelta:
        return self._ledger.wall - self._state.totals.wall_before
