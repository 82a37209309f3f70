"""Finding the runs that no live harness holds, and taking them up."""

import asyncio
from contextlib import suppress

import structlog

from nightmesh.core.errors import MeshError
from nightmesh.storage.store import Store
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs.ledger import SPACE_PREFIX, Ledger
from nightmesh_harness.runs.report import report_of
from nightmesh_harness.runs.tenure import Tenure
from nightmesh_harness.runs.webhook import post_report
from nightmesh_harness.settings import HarnessSettings

SCAN_SECONDS = 1

log = structlog.get_logger()


class Scheduler:
    def __init__(self, store: Store, peers: Peers, settings: HarnessSettings) -> None:
        self._store, self._peers, self._settings = store, peers, settings
        self._held: set[str] = set()
        self._ended_at: dict[str, int] = {}  # revisions, so that a finished ledger is not read again
        self._wake = asyncio.Event()

    def wake(self) -> None:
        self._wake.set()

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tenures:
            while True:
                self._wake.clear()
                try:
                    for space in set(await self._store.spaces(SPACE_PREFIX)) - self._held:
                        if await self._may_be_running(space) and (token := await self._lease(space)):
                            self._held.add(space)
                            tenures.create_task(self._hold(space, token))
                except MeshError as error:
                    log.warning("cannot look for runs", reason=error.reason)
                with suppress(TimeoutError):
                    async with asyncio.timeout(SCAN_SECONDS):
                        await self._wake.wait()

    async def _may_be_running(self, space: str) -> bool:
        seen = self._ended_at.get(space)
        return seen is None or (await self._store.changes(space, seen)).revision != seen

    async def _lease(self, space: str) -> int | None:
        return await self._store.acquire(space, self._settings.lease_seconds)

    async def _hold(self, space: str, fencing_token: int) -> None:
        ledger = Ledger(self._store, space.removeprefix(SPACE_PREFIX))
        try:
            await ledger.refresh()
            if was_running := ledger.state.is_running:
                await Tenure(self._store, self._peers, self._settings, ledger, fencing_token).serve()
            self._ended_at[space] = ledger.revision
        except Exception:
            log.exception("let go of a run")
            return
        finally:
            with suppress(MeshError):  # an unreleased lease runs out by itself
                await self._store.renew(space, fencing_token, 0)
            self._held.discard(space)
        if was_running and ledger.state.task.webhook:
            await post_report(ledger.state.task.webhook, report_of(ledger))
