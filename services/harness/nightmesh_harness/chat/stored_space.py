"""A copy of one space of the store, which catches up by revision and commits against the revision that it read."""

from collections.abc import Awaitable, Callable

from nightmesh.core.errors import MeshError, Reason
from nightmesh.storage.store import Receipt, Store

Values = dict[str, bytes | None]


class StoredSpace:
    """A subclass keeps its own view of the entries. That view holds only what is in the store."""

    def __init__(self, store: Store, space: str) -> None:
        self.store = store
        self.space = space
        self.revision = 0
        self.size = 0
        self._sizes: dict[str, int] = {}

    def take_in(self, key: str, value: bytes | None) -> None:
        raise NotImplementedError

    async def refresh(self) -> None:
        known = self.revision
        changes = await self.store.changes(self.space, known)
        if changes.revision < known:  # the store was emptied, or put back to an earlier state
            for key in list(self._sizes):
                self._set(key, None)
            self.revision = 0
            await self.refresh()
            return
        for entry in changes.entries:
            if entry.revision > self.revision:  # another refresh may have finished first
                self._set(entry.key, entry.value)
        self.revision = max(self.revision, changes.revision)

    async def change(self, edit: Callable[[], Awaitable[Values]], receipt: Receipt | None = None) -> bool:
        """`edit` reads this copy and returns what to write. It is run again if another writer came first."""
        while True:
            revision = self.revision
            values = await edit()
            if not values and not receipt:
                return False
            try:
                await self.store.commit(self.space, revision, values, receipt=receipt)
            except MeshError as error:
                if error.reason is not Reason.CONFLICT:
                    raise
                await self.refresh()
            else:
                if self.revision == revision:  # no refresh has brought this commit in already
                    for key, value in values.items():
                        self._set(key, value)
                    self.revision += 1
                return True

    def _set(self, key: str, value: bytes | None) -> None:
        self.size -= self._sizes.pop(key, 0)
        if value is not None:
            self._sizes[key] = len(value)
            self.size += len(value)
        self.take_in(key, value)
