"""The sentence encoder, which turns a text into an eight-bit vector."""

import asyncio
import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nightmesh_memory.models.batching import Batcher
from nightmesh_memory.models.runtime import Network, Text

Vector = NDArray[np.int8]


class Encoder:
    def __init__(self, name: str, threads: int = 0) -> None:
        self.name = name
        self.digest = hashlib.sha256(name.encode()).digest()[:8]
        self.uses = 0
        self._network = Network(name, "encoder", threads=threads)
        self._batcher = Batcher(self._run)
        self.dimensions = len(self.vectors(["Warming up."])[0])

    async def encode(self, texts: Sequence[str]) -> list[Vector]:
        return await asyncio.gather(*map(asyncio.wrap_future, self._batcher.submit(texts)))

    def vectors(self, texts: Sequence[str]) -> list[Vector]:
        """The same, for a caller that may block."""
        return self._batcher.results(texts)

    def _run(self, texts: Sequence[Text]) -> list[Vector]:
        self.uses += len(texts)
        return [eight_bits(row) for _, (row,) in self._network.run(texts)]


def eight_bits(vector: NDArray[np.floating]) -> Vector:
    """Scaled to fill the range: only its direction counts."""
    scaled: Vector = (127 * vector / np.abs(vector).max()).round().astype(np.int8)
    return scaled
