"""The sentence encoder. Texts that arrive together are encoded together, off the event loop."""

import asyncio
import hashlib
import heapq
from collections.abc import Sequence
from itertools import count

import numpy as np

from nightmesh_memory.models.runtime import THREAD, Network
from nightmesh_memory.retrieval.index import Vector, eight_bits

BATCH_SIZE = 32


class Encoder:
    def __init__(self, name: str) -> None:
        self.name, self.digest, self.uses = name, hashlib.sha256(name.encode()).digest()[:8], 0
        self._network = Network(name)
        self.dimensions = len(self.vectors(["Warming up."])[0])
        self._waiting: list[tuple[int, int, str, asyncio.Future[Vector]]] = []
        self._arrivals = count()
        self._worker: asyncio.Task[None] | None = None

    async def encode(self, texts: Sequence[str]) -> list[Vector]:
        vectors = [asyncio.Future[Vector]() for _ in texts]
        # Like lengths share a batch. Every call's first batch goes first, so a question overtakes a long import.
        for place, (text, vector) in enumerate(sorted(zip(texts, vectors, strict=True), key=lambda pair: len(pair[0]))):
            heapq.heappush(self._waiting, (place // BATCH_SIZE, next(self._arrivals), text, vector))
        if self._waiting and (self._worker is None or self._worker.done()):
            self._worker = asyncio.create_task(self._drain())
        return await asyncio.gather(*vectors)

    async def _drain(self) -> None:
        while self._waiting:
            batch = [heapq.heappop(self._waiting)[2:] for _ in range(min(BATCH_SIZE, len(self._waiting)))]
            encoding = asyncio.wrap_future(THREAD.submit(self.vectors, [text for text, _ in batch]))
            await asyncio.wait([encoding])
            for row, (_, vector) in enumerate(batch):
                if vector.cancelled():
                    continue
                if error := encoding.exception():
                    vector.set_exception(error)
                else:
                    vector.set_result(encoding.result()[row])

    def vectors(self, texts: Sequence[str]) -> Vector:
        self.uses += len(texts)
        return eight_bits(np.stack([row for _, (row,) in self._network.run(texts)]))
