"""Running the texts of concurrent calls through a network together, and remembering recent results."""

import hashlib
import heapq
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import count
from typing import Generic, TypeVar

from cachetools import TTLCache

from nightmesh_memory.models.runtime import THREAD, Text

Result = TypeVar("Result")

BATCH_SIZE = 32
# Long enough for a message to be probed and then observed. Results are found by a hash, so no text is kept.
CACHED_RESULTS = 2048
CACHE_SECONDS = 60


class Batcher(Generic[Result]):
    def __init__(self, run: Callable[[Sequence[Text]], Sequence[Result]]) -> None:
        self._run = run
        self._lock = threading.Lock()
        self._waiting: list[tuple[int, int, Text, Future[Result]]] = []
        self._arrivals = count()
        self._recent: TTLCache[bytes, Future[Result]] = TTLCache(CACHED_RESULTS, CACHE_SECONDS)

    def submit(self, texts: Sequence[Text]) -> list[Future[Result]]:
        """Like lengths share a batch. Every call's first batch goes first, so a question overtakes an import."""
        futures: dict[Text, Future[Result]] = {}
        queued = 0
        with self._lock:
            for text in sorted(dict.fromkeys(texts), key=lambda text: len("".join(text))):
                key = hashlib.sha256(repr(text).encode()).digest()
                future = self._recent.get(key)
                if future is None or (future.done() and future.exception()):
                    future = self._recent[key] = Future()
                    future.set_running_or_notify_cancel()  # others may share it, so no caller can cancel it
                    heapq.heappush(self._waiting, (queued // BATCH_SIZE, next(self._arrivals), text, future))
                    queued += 1
                futures[text] = future
        if queued:
            THREAD.submit(self._run_batch)
        return [futures[text] for text in texts]

    def results(self, texts: Sequence[Text]) -> list[Result]:
        return [future.result() for future in self.submit(texts)]

    def _run_batch(self) -> None:
        with self._lock:
            batch = [heapq.heappop(self._waiting)[2:] for _ in range(min(BATCH_SIZE, len(self._waiting)))]
            if self._waiting:
                THREAD.submit(self._run_batch)  # behind the other network's turn
        if not batch:
            return
        try:
            results = self._run([text for text, _ in batch])
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
