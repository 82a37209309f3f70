"""Collecting a command's output."""

import asyncio
import os
from contextlib import suppress

from nightmesh_tools.excerpt import Excerpt
from nightmesh_tools.sandbox.credentials import Secrets

READ_BYTES = 2**20


class Output:
    """A pipe that is read as it fills. It never waits for its end, which a stray process could hold off."""

    def __init__(self, secrets: Secrets) -> None:
        self.excerpt = Excerpt()
        self._secrets = secrets
        self._held_back = b""  # it may be the start of a secret

    def __enter__(self) -> "Output":
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        asyncio.get_running_loop().add_reader(self._reader, self._read)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self._reader)
        self._read()
        self.excerpt.add(self._held_back)
        os.close(self._reader)
        os.close(self.writer)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            text = self._secrets.masked(self._held_back + os.read(self._reader, READ_BYTES))
            safe_length = max(0, len(text) - self._secrets.longest)
            self.excerpt.add(text[:safe_length])
            self._held_back = text[safe_length:]
