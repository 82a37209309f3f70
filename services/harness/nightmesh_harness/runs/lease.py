"""Holding a run's lease: the heartbeat, changes that arrive through the API, and the ending."""

import asyncio
from contextlib import suppress

import structlog

from nightmesh.core.errors import SEE_LOGS, MeshError, Reason
from nightmesh.server.background import in_background
from nightmesh.storage.store import Store, fenced
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs import metrics
from nightmesh_harness.runs.breakers import Halt, failed
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.report import report_of
from nightmesh_harness.runs.run import Run
from nightmesh_harness.settings import HarnessSettings

SETTLE_SECONDS = 5
STOPPED = pb.RunEvent.Ended(outcome=pb.OUTCOME_STOPPED, detail="It was asked to stop.")
FOREIGN_WORKSPACE = "A workspace of this name belongs to another ledger. Give the task a new name."

log = structlog.get_logger()


class RunLease:
    def __init__(
        self, store: Store, peers: Peers, settings: HarnessSettings, ledger: Ledger, fencing_token: int
    ) -> None:
        self._store = store
        self._peers = peers
        self._settings = settings
        self._ledger = ledger
        self._fencing_token = fencing_token

    async def serve(self) -> None:
        """Returns once the run has ended."""
        try:
            await self._ledger.take_up(self._fencing_token)
            while self._ledger.state.is_running:
                await self._serve_submission()
        except asyncio.CancelledError:
            await self._ledger.record(leaving=True)
            raise
        metrics.export(self._ledger.key, report_of(self._ledger))

    async def _serve_submission(self) -> None:
        state = self._ledger.state
        submission = state.submission
        run = Run(self._peers, self._ledger, self._fencing_token, self._settings.reply_tokens)
        async with in_background(_ending_of(run)) as work:
            while not (work.done() or state.stop_requested or state.submission is not submission):
                await asyncio.wait([work], timeout=min(1, self._settings.lease_seconds / 4))
                await self._heartbeat()
        if state.submission is not submission:
            return
        ending = STOPPED if work.cancelled() else work.result()
        await self._heartbeat()
        with suppress(MeshError, Halt, TimeoutError):  # whatever is left undone is done when the run resumes
            await asyncio.wait_for(run.settle(), SETTLE_SECONDS)
        # A task that arrives this late is worked on, not ended.
        await self._ledger.decide(lambda now: [pb.RunEvent(ended=ending)] if now.submission is submission else [])

    async def _heartbeat(self) -> None:
        if not await self._store.renew(self._ledger.space, self._fencing_token, self._settings.lease_seconds):
            raise fenced()
        await self._ledger.record()
        metrics.export(self._ledger.key, report_of(self._ledger))


async def _ending_of(run: Run) -> pb.RunEvent.Ended:
    try:
        return await run.work()
    except MeshError as error:
        if error.is_transient:  # the store is down, so nothing can be recorded
            raise
        # After a real takeover the store refuses this ending too, so it is seen only when the ledger was replaced.
        return failed(FOREIGN_WORKSPACE if error.reason is Reason.FENCED else str(error))
    except Exception as error:
        log.exception("a run failed")
        return failed(f"The harness hit {type(error).__name__}. {SEE_LOGS}")
