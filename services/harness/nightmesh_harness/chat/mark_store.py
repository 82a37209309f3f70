"""Each user's marks in the store, kept level with what memory has forgotten."""

import asyncio
import secrets
import uuid
from collections import defaultdict
from collections.abc import Callable

import structlog
from cachetools import LRUCache
from pydantic import BaseModel

from nightmesh.core.errors import MeshError
from nightmesh.storage.store import Store, opaque
from nightmesh_harness.chat.forgetting import read_feed
from nightmesh_harness.chat.marks import Mark, Marker, after_feed
from nightmesh_harness.chat.old_marks import OldMarks
from nightmesh_harness.chat.stored_space import StoredSpace, Values
from nightmesh_harness.peers import Peers

SPACE_PREFIX = "marks/"
HEAD = "head"
CACHED_USERS = 2000
# The place in memory's feed is saved this often, so that a turn need not commit just to move it.
REVISIONS_BETWEEN_SAVES = 50


class Head(BaseModel):
    key: str
    user: str  # empty once the user has been erased
    memory_revision: int


class UserMarks(StoredSpace):
    def __init__(self, store: Store, space: str) -> None:
        super().__init__(store, space)
        self.head: Head | None = None
        self._marks: dict[str, Mark] = {}
        self._by_bucket: dict[str, set[str]] = defaultdict(set)
        self._by_record: dict[str, set[str]] = defaultdict(set)

    def take_in(self, key: str, value: bytes | None) -> None:
        if key == HEAD:
            self.head = Head.model_validate_json(value) if value else None
        elif value is None:
            self._marks.pop(key, None)
        else:
            mark = self._marks[key] = Mark.model_validate_json(value)
            self._by_bucket[mark.bucket].add(key)
            for fact in mark.facts:
                self._by_record[fact.record_id].add(key)

    @property
    def marker(self) -> Marker:
        return Marker(self.head.key if self.head else "")

    def of_message(self, text: str) -> list[Mark]:
        marker = self.marker
        return [mark for mark in self._marks_at(self._by_bucket, marker.bucket(text)) if marker.fits(mark, text)]

    def is_forgotten(self, record_id: str) -> bool:
        marks = self._marks_at(self._by_record, record_id)
        return any(fact.is_forgotten for mark in marks for fact in mark.facts if fact.record_id == record_id)

    async def add(self, user: str, memory_revision: int, make: Callable[[Marker], list[Mark]]) -> None:
        """`memory_revision` is from before the marks' records were read, so that no change to them is missed."""

        async def add_marks() -> Values:
            head = self.head or Head(key=secrets.token_hex(), user=user, memory_revision=memory_revision)
            marks = await asyncio.to_thread(make, Marker(head.key))
            values: Values = {uuid.uuid4().hex: _encoded(mark) for mark in marks if not self._has(mark)}
            head = Head(key=head.key, user=user, memory_revision=min(head.memory_revision, memory_revision))
            return values and values | {HEAD: _encoded(head)}

        await self.change(add_marks)

    async def catch_up(self, peers: Peers) -> None:
        async def apply_feed() -> Values:
            if not (head := self.head) or not head.user:
                return {}
            feed = await read_feed(peers, head.user, head.memory_revision)
            # A mark whose observation went unanswered has a fact with no id.
            touched = {key for record_id in ("", *feed.changed) for key in self._by_record.get(record_id, ())}
            marks = {key: self._marks[key] for key in touched if key in self._marks}
            updated = {key: after_feed(mark, feed) for key, mark in marks.items()}
            values: Values = {key: _encoded(mark) for key, mark in updated.items() if mark != marks[key]}
            erasures.append(bool(values and feed.forgotten) or feed.user_erased)
            if values or feed.user_erased or feed.revision - head.memory_revision >= REVISIONS_BETWEEN_SAVES:
                is_gone = feed.user_erased and feed.forgotten == feed.changed.keys()
                values[HEAD] = _encoded(
                    Head(key=head.key, user="" if is_gone else head.user, memory_revision=feed.revision)
                )
            return values

        erasures: list[bool] = []
        if await self.change(apply_feed) and any(erasures):
            await self.store.scrub()

    def _has(self, mark: Mark) -> bool:
        def essence(one: Mark) -> Mark:
            return one.model_copy(update={"said_at": 0})

        return essence(mark) in map(essence, self._marks_at(self._by_bucket, mark.bucket))

    def _marks_at(self, index: dict[str, set[str]], name: str) -> list[Mark]:
        return [self._marks[key] for key in index.get(name, ()) if key in self._marks]


class MarkStore:
    def __init__(self, store: Store, peers: Peers, secret: str) -> None:
        self._store = store
        self._peers = peers
        self._cache: LRUCache[str, UserMarks] = LRUCache(CACHED_USERS)
        self.old = OldMarks(store, peers, secret)

    async def of_user(self, user: str) -> UserMarks:
        return await self._read(SPACE_PREFIX + opaque(user))

    async def serve(self, interval_seconds: float) -> None:
        """Erase the hashes of what has been forgotten, for users who send nothing more."""
        while True:
            try:
                await self.old.migrate()
                for space in await self._store.spaces(SPACE_PREFIX):
                    await (await self._read(space)).catch_up(self._peers)
            except MeshError as error:
                structlog.get_logger().warning("cannot sweep marks yet", reason=error.reason)
            await asyncio.sleep(interval_seconds)

    async def _read(self, space: str) -> UserMarks:
        marks = self._cache.get(space) or UserMarks(self._store, space)
        self._cache[space] = marks
        await marks.refresh()
        return marks


def _encoded(model: BaseModel) -> bytes:
    return model.model_dump_json(exclude_defaults=True).encode()
