"""Counting the requests in the engine, and turning away those past its queue depth."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Gauge

from nightmesh.core.errors import queue_full

# Runs cannot fill the queue: the rest is kept for chat.
BACKGROUND_SHARE = 0.75

ACTIVE = Gauge("nightmesh_generations_active", "Generations running or waiting.")


class Admission:
    def __init__(self, depth: int) -> None:
        self._depth = depth
        self.active = 0
        self._last_busy = time.monotonic()

    def idle_seconds(self) -> float:
        return 0 if self.active else time.monotonic() - self._last_busy

    @contextmanager
    def admit(self, *, background: bool) -> Iterator[None]:
        if self.active >= self._depth * (BACKGROUND_SHARE if background else 1):
            message = f"{self.active} requests are running or waiting, and the queue's depth is {self._depth}."
            raise queue_full(message, "Call Generate again in a second.")
        self.active += 1
        try:
            with ACTIVE.track_inprogress():
                yield
        finally:
            self.active -= 1
            self._last_busy = time.monotonic()
