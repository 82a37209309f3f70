"""The migration of format 1's resent messages, which named a space after a plain hash of each one.

The text is gone, so they cannot become marks. Each hash is keyed with the harness's own token instead, which is in
neither the store nor a backup, and the old space is dropped.
"""

import asyncio
import json
from collections.abc import Iterable

from nightmesh.storage.store import Store, opaque, put
from nightmesh_harness.chat.forgetting import read_feed
from nightmesh_harness.chat.marks import Marker
from nightmesh_harness.chat.stored_space import StoredSpace, Values
from nightmesh_harness.peers import Peers

OLD_PREFIX = "resent/"
SPACE = "resent-in-format-1"
# Beside this key, an old space has the id of each record that its turn held, with memory's revision at the time.
SAID = "said"
BATCH = 500


class OldMarks(StoredSpace):
    def __init__(self, store: Store, peers: Peers, secret: str) -> None:
        super().__init__(store, SPACE)
        self._peers = peers
        self._marker = Marker(secret)
        self._records: dict[str, dict[str, int]] = {}
        self._lock = asyncio.Lock()
        self._is_migrated = False

    def take_in(self, key: str, value: bytes | None) -> None:
        self._records[key] = json.loads(value or "{}")

    async def migrate(self) -> None:
        async with self._lock:
            spaces = await self.store.spaces(OLD_PREFIX)
            for start in range(0, len(spaces), BATCH):
                await self._move(spaces[start : start + BATCH])
            if spaces:
                await self.store.scrub()
            await self.refresh()
            self._is_migrated = True

    async def holding_records(self, user: str, texts: Iterable[str]) -> dict[str, dict[str, int]]:
        if not self._is_migrated:
            await self.migrate()
        if not self._records:
            return {}
        keys = {text: self._marker.hash(OLD_PREFIX + opaque(user, text)) for text in texts}
        return {text: self._records[key] for text, key in keys.items() if self._records.get(key)}

    async def forgotten_among(self, user: str, held: dict[str, dict[str, int]]) -> set[str]:
        """Those of the messages whose turns held a record that has been forgotten."""
        if not held:
            return set()
        feed = await read_feed(self._peers, user, min(min(records.values()) for records in held.values()))
        return {text for text, records in held.items() if feed.forgotten & records.keys()}

    async def _move(self, spaces: list[str]) -> None:
        values: Values = {}
        for space in spaces:
            entries = (await self.store.changes(space)).entries
            if records := {entry.key: int(entry.value or 0) for entry in entries if entry.key != SAID}:
                values[self._marker.hash(space)] = json.dumps(records).encode()
        if values:
            await put(self.store, SPACE, values)
        for space in spaces:
            await self.store.drop(space)
