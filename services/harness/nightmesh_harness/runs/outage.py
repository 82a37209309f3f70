"""Waiting out a service that is down."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1.harness_pb2 import RunEvent
from nightmesh_harness.runs.ledger import Ledger

Result = TypeVar("Result")

BACKOFF = wait_exponential(multiplier=0.25, max=15)


async def through_outages(ledger: Ledger, call: Callable[[], Awaitable[Result]], *, attempt_dropped: bool) -> Result:
    """Repeats `call` while it fails in a way that waiting cures. Failures with nothing between them are one outage."""
    recorded_at = -1

    async def record(retry: RetryCallState) -> None:
        nonlocal recorded_at
        error = retry.outcome.exception() if retry.outcome else None
        is_new = recorded_at != ledger.state.sequence
        if isinstance(error, MeshError) and error.reason is not Reason.QUEUE_FULL and is_new:
            await ledger.record(RunEvent(outage=RunEvent.Outage(detail=error.message, attempt_dropped=attempt_dropped)))
            recorded_at = ledger.state.sequence

    async def attempt() -> Result:
        return await call()

    is_transient = retry_if_exception(lambda error: isinstance(error, MeshError) and error.is_transient)
    return await AsyncRetrying(retry=is_transient, wait=BACKOFF, before_sleep=record)(attempt)
