"""The users that are loaded: loading one, changing it through the store, and letting it go when it is idle."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC
from functools import partial

from cachetools import TTLCache

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.background import to_completion
from nightmesh.server.locks import Locks
from nightmesh.storage.store import Changes, Entry, Receipt, Store, opaque, put
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.rendering import index_terms, rendered
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.retrieval.user_memory import ERASED_MARK, PROMPT, RECORD, VECTOR, UserMemory
from nightmesh_memory.store.migration import migrate
from nightmesh_memory.store.record_set import Draft

IDLE_SECONDS = 600
MAX_LOADED_USERS = 1000
# Applying this many takes less time than handing them to a thread.
FEW_ENTRIES = 8
# Its keys are `<when>/<space>`: where something hidden is due to be erased.
ERASURES = "erasures"

Edit = Callable[[Draft], None]


def space_of(user: str) -> str:
    return f"user/{opaque(user)}"


class UserMemoryCache:
    def __init__(self, store: Store, encoder: Encoder) -> None:
        self._store = store
        self._encoder = encoder
        self._locks = Locks()
        self.loaded: TTLCache[str, UserMemory] = TTLCache(MAX_LOADED_USERS, IDLE_SECONDS)

    @asynccontextmanager
    async def open(self, space: str, *, importing: bool = False) -> AsyncIterator[UserMemory]:
        """Up to date, and the caller's alone. An import comes in parts, so it is migrated only afterwards."""
        async with self._locks[space]:
            memory = self.loaded.get(space) or UserMemory(self._encoder.digest, self._encoder.dimensions)
            self.loaded[space] = memory
            await self._catch_up(space, memory)
            if memory.unmigrated and not importing:
                await self._commit(space, memory, "", partial(migrate, record_ids=memory.unmigrated))
                await self._catch_up(space, memory)
            yield memory

    async def change(
        self,
        space: str,
        request_id: str,
        edit: Edit,
        *,
        wipe: bool = False,
        mark: bool = False,
        importing: bool = False,
    ) -> pb.Effects:
        """`wipe` takes damaged entries too, and `mark` tells the change feed that the user was erased."""
        async with self.open(space, importing=importing) as memory:
            return await self._commit(space, memory, request_id, edit, wipe=wipe, mark=mark)

    async def _commit(
        self, space: str, memory: UserMemory, request_id: str, edit: Edit, *, wipe: bool = False, mark: bool = False
    ) -> pb.Effects:
        """`edit` runs again whenever another replica came first."""
        while True:
            if request_id and (first := await self._store.receipt(space, request_id)):
                return pb.Effects.FromString(first)
            draft = Draft(memory.records)
            await to_completion(edit, draft)
            if wipe:
                draft.erased |= memory.unreadable
            draft.effects.revision = memory.revision + 1
            values = await self._values(memory, draft)
            if mark:
                values[ERASED_MARK] = b""
            await self._schedule_erasures(space, draft)
            receipt = Receipt(request_id, draft.effects.SerializeToString()) if request_id else None
            try:
                await self._store.commit(space, memory.revision, values, receipt=receipt)
            except MeshError as error:
                if error.reason is not Reason.CONFLICT:
                    raise
                await self._catch_up(space, memory)
                continue
            # At once, or this process would hold erased text until the next call.
            revision = memory.revision + 1
            await _apply(memory, Changes(revision, [Entry(key, value, revision) for key, value in values.items()]))
            return draft.effects

    async def _catch_up(self, space: str, memory: UserMemory) -> None:
        is_first_load = memory.revision == 0
        changes = await self._store.changes(space, memory.revision)
        if changes.revision < memory.revision:
            del self.loaded[space]
            raise MeshError(Reason.UNAVAILABLE, "The store has lost its latest changes.", "Check it, and call again.")
        if changes.revision > memory.revision:
            await _apply(memory, changes)
        if not memory.unindexed:
            return
        entries = await self._reindex(memory)
        # Only once, or two replicas with different encoders would overwrite each other for ever.
        if is_first_load:
            values = {VECTOR + record_id: entry for record_id, entry in entries.items()}
            with suppress(MeshError):
                memory.revision = await self._store.commit(space, memory.revision, values)

    async def _reindex(self, memory: UserMemory) -> dict[str, bytes]:
        vectors = dict(memory.unindexed)
        records = list(filter(None, map(memory.records.get, vectors)))
        unencoded = [record for record in records if not vectors[record.id]]
        for record, vector in zip(unencoded, await self._encoder.encode(list(map(rendered, unencoded))), strict=True):
            vectors[record.id] = vector.tobytes()

        def index() -> dict[str, bytes]:
            entries = {record.id: memory.index_entry(record, vectors[record.id]) for record in records}
            memory.index_records(records, entries)
            memory.unindexed.clear()
            return entries

        return await to_completion(index)

    async def _values(self, memory: UserMemory, draft: Draft) -> dict[str, bytes | None]:
        values: dict[str, bytes | None] = {}
        for record_id in draft.erased:
            values[RECORD + record_id] = None
            values[VECTOR + record_id] = None
        if draft.prompt != memory.records.prompt:
            values[PROMPT] = draft.prompt.SerializeToString() or None
        reworded = []
        for record in draft.changed:
            values[RECORD + record.id] = record.SerializeToString()
            before = memory.records.get(record.id)
            if not before or rendered(before) != rendered(record) or index_terms(before) != index_terms(record):
                reworded.append(record)
        for record, vector in zip(reworded, await self._encoder.encode(list(map(rendered, reworded))), strict=True):
            values[VECTOR + record.id] = memory.index_entry(record, vector)
        return values

    async def _schedule_erasures(self, space: str, draft: Draft) -> None:
        """Before the commit, so that no record has a time to be erased and nothing to do it."""
        due = {record.erase_at.ToDatetime(UTC).timestamp() for record in draft.changed if record.HasField("erase_at")}
        if due:
            await put(self._store, ERASURES, {f"{time}/{space}": b"" for time in due})


async def _apply(memory: UserMemory, changes: Changes) -> None:
    if len(changes.entries) <= FEW_ENTRIES:
        memory.apply(changes)
    else:
        await to_completion(memory.apply, changes)
