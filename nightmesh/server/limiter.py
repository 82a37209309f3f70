"""Limits on each user's calls. A busy user's calls queue behind each other, and delay nobody else's."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nightmesh.core.errors import queue_full

# Running or waiting.
MAX_CALLS_PER_USER = 128
MAX_CALLS = 512


class PerUserLimiter:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._total = 0
        self._calls = Counter[str]()
        self._semaphores: dict[str, asyncio.Semaphore] = {}

    @asynccontextmanager
    async def slot(self, user: str) -> AsyncIterator[None]:
        if self._calls[user] >= MAX_CALLS_PER_USER:
            raise queue_full(f"This user has {MAX_CALLS_PER_USER} calls under way.")
        if self._total >= MAX_CALLS:
            raise queue_full(f"The service has {MAX_CALLS} calls under way.")
        self._calls[user] += 1
        self._total += 1
        try:
            async with self._semaphores.setdefault(user, asyncio.Semaphore(self._at_once)):
                yield
        finally:
            self._calls[user] -= 1
            self._total -= 1
            if not self._calls[user]:
                del self._calls[user], self._semaphores[user]
