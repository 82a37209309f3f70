"""Every user's memory: loading it, changing it through the store, and letting it go when it is idle."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC

from cachetools import TTLCache

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.background import to_completion
from nightmesh.server.locks import Locks
from nightmesh.storage.store import Receipt, Store, opaque, put
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.retrieval.user_memory import ERASED_MARK, PROMPT, RECORD, VECTOR, UserMemory
from nightmesh_memory.store.record import is_hidden, rendered
from nightmesh_memory.store.record_set import Draft

IDLE_SECONDS = 600
MAX_LOADED_USERS = 1000
# Its keys are `<when>/<space>`: where something hidden is due to be erased.
ERASURES = "erasures"


def space_of(user: str) -> str:
    return f"user/{opaque(user)}"


class UserMemoryCache:
    def __init__(self, store: Store, encoder: Encoder) -> None:
        self._store, self._encoder, self._locks = store, encoder, Locks()
        self.loaded: TTLCache[str, UserMemory] = TTLCache(MAX_LOADED_USERS, IDLE_SECONDS)

    @asynccontextmanager
    async def open(self, space: str) -> AsyncIterator[UserMemory]:
        """Up to date, and the caller's alone."""
        async with self._locks[space]:
            memory = self.loaded.get(space) or UserMemory(self._encoder.digest, self._encoder.dimensions)
            self.loaded[space] = memory
            await self._catch_up(space, memory)
            yield memory

    async def change(
        self, space: str, request_id: str, edit: Callable[[Draft], None], *, wipe: bool = False, mark: bool = False
    ) -> pb.Effects:
        """`edit` runs again whenever another replica came first. `wipe` takes damaged entries too."""
        async with self.open(space) as memory:
            while True:
                if request_id and (first := await self._store.receipt(space, request_id)):
                    return pb.Effects.FromString(first)
                await to_completion(edit, draft := Draft(memory.records))
                draft.erased |= memory.unreadable if wipe else set()
                draft.effects.revision = memory.revision + 1
                values = await self._values(memory, draft) | ({ERASED_MARK: b""} if mark else {})
                await self._schedule_erasures(space, draft)
                receipt = Receipt(request_id, draft.effects.SerializeToString()) if request_id else None
                try:
                    await self._store.commit(space, memory.revision, values, receipt=receipt)
                except MeshError as error:
                    if error.reason is not Reason.CONFLICT:
                        raise
                    await self._catch_up(space, memory)
                else:
                    if draft.erased:
                        await self._catch_up(space, memory)
                    return draft.effects

    async def _catch_up(self, space: str, memory: UserMemory) -> None:
        is_first_load, changes = memory.revision == 0, await self._store.changes(space, memory.revision)
        if changes.revision < memory.revision:
            del self.loaded[space]
            raise MeshError(Reason.UNAVAILABLE, "The store has lost its latest changes.", "Check it, and call again.")
        if changes.revision > memory.revision:
            await to_completion(memory.apply, changes)
        if stale := [record for record in map(memory.records.get, memory.unencoded) if record]:
            vectors = dict(
                zip((each.id for each in stale), await self._encoder.encode(list(map(rendered, stale))), strict=True)
            )
            for record_id, vector in vectors.items():
                memory.set_vector(record_id, vector)
            # Only once, or two replicas with different encoders would overwrite each other for ever.
            if is_first_load:
                values = {VECTOR + record_id: memory.stored_vector(vector) for record_id, vector in vectors.items()}
                with suppress(MeshError):
                    memory.revision = await self._store.commit(space, memory.revision, values)

    async def _values(self, memory: UserMemory, draft: Draft) -> dict[str, bytes | None]:
        values: dict[str, bytes | None] = {kind + each: None for each in draft.erased for kind in (RECORD, VECTOR)}
        if draft.prompt != memory.records.prompt:
            values[PROMPT] = draft.prompt.SerializeToString() or None
        reworded = {}
        for record in draft.changed:
            values[RECORD + record.id] = record.SerializeToString()
            if not (before := memory.records.get(record.id)) or rendered(before) != rendered(record):
                reworded[record.id] = rendered(record)
        vectors = await self._encoder.encode(list(reworded.values()))
        return values | {
            VECTOR + each: memory.stored_vector(vector) for each, vector in zip(reworded, vectors, strict=True)
        }

    async def _schedule_erasures(self, space: str, draft: Draft) -> None:
        """Before the commit, so that nothing is ever hidden with no erasure to follow."""
        if due := {record.erase_at.ToDatetime(UTC).timestamp() for record in draft.changed if is_hidden(record)}:
            await put(self._store, ERASURES, {f"{time}/{space}": b"" for time in due})
