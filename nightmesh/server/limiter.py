"""Sharing a service among its users. A busy user waits behind their own calls, and in front of nobody else's."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nightmesh.core.errors import queue_full

# Running or waiting.
MOST_FOR_A_USER = 128
MOST_IN_ALL = 512


class PerUserLimiter:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._in_all = 0
        self._calls = Counter[str]()
        self._places: dict[str, asyncio.Semaphore] = {}

    @asynccontextmanager
    async def slot(self, user: str) -> AsyncIterator[None]:
        if self._calls[user] >= MOST_FOR_A_USER:
            raise queue_full(f"This user has {MOST_FOR_A_USER} calls under way.")
        if self._in_all >= MOST_IN_ALL:
            raise queue_full(f"The service has {MOST_IN_ALL} calls under way.")
        self._calls[user] += 1
        self._in_all += 1
        try:
            async with self._places.setdefault(user, asyncio.Semaphore(self._at_once)):
                yield
        finally:
            self._calls[user] -= 1
            self._in_all -= 1
            if not self._calls[user]:
                del self._calls[user], self._places[user]
