"""Finding the runs that no live harness holds, and taking them up."""

import asyncio
from contextlib import suppress

import structlog

from nightmesh.core.errors import MeshError
from nightmesh.storage.store import Store
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs.index import RunIndex
from nightmesh_harness.runs.lease import RunLease
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.report import report_of
from nightmesh_harness.runs.webhook import post_report
from nightmesh_harness.settings import HarnessSettings

SCAN_SECONDS = 1

log = structlog.get_logger()


class Scheduler:
    def __init__(self, store: Store, index: RunIndex, peers: Peers, settings: HarnessSettings) -> None:
        self._store = store
        self._index = index
        self._peers = peers
        self._settings = settings
        self._held: set[str] = set()
        self._wake = asyncio.Event()

    def wake(self) -> None:
        self._wake.set()

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as runs:
            while True:
                self._wake.clear()
                try:
                    await self._take_up_free_runs(runs)
                except MeshError as error:
                    log.warning("cannot look for runs", reason=error.reason)
                with suppress(TimeoutError):
                    async with asyncio.timeout(SCAN_SECONDS):
                        await self._wake.wait()

    async def _take_up_free_runs(self, runs: asyncio.TaskGroup) -> None:
        await self._index.refresh()
        for key in self._index.active_keys() - self._held:
            ledger = Ledger(self._store, key)
            if fencing_token := await self._store.acquire(ledger.space, self._settings.lease_seconds):
                self._held.add(key)
                runs.create_task(self._serve_run(ledger, fencing_token))

    async def _serve_run(self, ledger: Ledger, fencing_token: int) -> None:
        """Whatever goes wrong with one run, the others go on, and the next scan takes this one up again."""
        try:
            was_running = await self._hold(ledger, fencing_token)
            if was_running and ledger.state.task.webhook:
                await post_report(ledger.state.task.webhook, report_of(ledger))
        except Exception:
            log.exception("let go of a run")

    async def _hold(self, ledger: Ledger, fencing_token: int) -> bool:
        try:
            await ledger.refresh()
            was_running = ledger.state.is_running
            if was_running:
                await RunLease(self._store, self._peers, self._settings, ledger, fencing_token).serve()
            # From a ledger of its own: the webhook is told of this ending, even if a new task has come since.
            with suppress(MeshError):  # the run stays active, so the next scan does this again
                await self._index.update(Ledger(self._store, ledger.key))
            return was_running
        finally:
            with suppress(MeshError):  # an unreleased lease runs out by itself
                await self._store.renew(ledger.space, fencing_token, 0)
            self._held.discard(ledger.key)
