"""Waiting out a service that is down."""

import asyncio

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1.harness_pb2 import RunEvent
from nightmesh_harness.runs.ledger import Ledger

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.25, 15.0


class Patience:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._recorded_at, self._wait = -1, FIRST_WAIT_SECONDS

    async def wait_out(self, error: MeshError, *, attempt_dropped: bool) -> None:
        """Raises an error that waiting will not cure. Failures with nothing between them are one outage."""
        if not error.passes:
            raise error
        if self._recorded_at != self._ledger.state.sequence and error.reason is not Reason.QUEUE_FULL:
            outage = RunEvent.Outage(detail=error.message, attempt_dropped=attempt_dropped)
            await self._ledger.record(RunEvent(outage=outage))
            self._recorded_at, self._wait = self._ledger.state.sequence, FIRST_WAIT_SECONDS
        await asyncio.sleep(self._wait)
        self._wait = min(2 * self._wait, LONGEST_WAIT_SECONDS)
