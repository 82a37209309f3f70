"""Reporting a model that has stopped making progress."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

from nightmesh.core.errors import MeshError, Reason

Item = TypeVar("Item")


class Watchdog:
    """Requests that share one count each other's progress, so that waiting in a moving queue is not a hang."""

    def __init__(self, limit_seconds: float) -> None:
        self._limit = limit_seconds
        self._last_progress = time.monotonic()

    async def watch(self, items: AsyncIterable[Item]) -> AsyncIterator[Item]:
        iterator = aiter(items)
        while True:
            try:
                async with self.waiting():
                    item = await anext(iterator)
            except StopAsyncIteration:
                return
            yield item

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        timeout = asyncio.timeout(None)
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            seconds_left = self._last_progress + self._limit - time.monotonic()
            if seconds_left > 0:
                timer = loop.call_later(seconds_left, check)
            else:
                timeout.reschedule(loop.time())

        timer = loop.call_later(self._limit, check)
        try:
            async with timeout:
                yield
        except TimeoutError:
            message = f"The model has produced nothing for {self._limit:g} seconds."
            hint = "Start it again, or raise NIGHTMESH_MODEL_TIMEOUT_SECONDS if it is only slow."
            raise MeshError(Reason.UNAVAILABLE, message, hint) from None
        finally:
            timer.cancel()
        self._last_progress = time.monotonic()
