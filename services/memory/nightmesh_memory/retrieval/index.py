"""One user's search index: exact cosines by SimSIMD, and terms in SQLite's FTS5. It is only a cache."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import simsimd
from numpy.typing import NDArray

from nightmesh_memory.models.encoder import Vector, eight_bits

Slots = NDArray[np.intp]

# A term in more records than this says little, and scoring them all would be most of a search.
COMMON_TERM = 2000
# A few records say little of what is usual, so their mean is drawn to zero by this many more.
UNCENTRED_RECORDS = 4
SCHEMA = "CREATE VIRTUAL TABLE words USING fts5(terms, tokenize = 'ascii', detail = none, columnsize = 0)"


class Item(NamedTuple):
    """What the index holds of one record."""

    id: str
    vector: bytes
    terms: str  # parted by spaces
    is_active: bool  # any other is found only by a search of the past
    kind: int
    session: str
    speaker: str


class Index:
    def __init__(self, dimensions: int) -> None:
        self._vectors = np.zeros((16, dimensions), np.int8)
        self._sum = np.zeros(dimensions, np.int64)
        self._active = np.zeros(16, bool)
        self._kinds = np.zeros(16, np.int8)
        self._sessions = np.zeros(16, np.int32)
        self._session_numbers: dict[int, int] = {}
        self._slots: dict[str, int] = {}
        self._ids: list[str] = []
        self._free: list[int] = []
        self.speakers: set[str] = set()
        self._words = sqlite3.connect(":memory:", check_same_thread=False)
        self._words.execute(SCHEMA)

    def __contains__(self, record_id: str) -> bool:
        return record_id in self._slots

    def active_ids(self) -> set[str]:
        return {self._ids[slot] for slot in np.flatnonzero(self._active)}

    def put(self, items: Sequence[Item]) -> None:
        """Many at once, since a first load brings a whole user."""
        if not items:
            return
        slots = [self._slots[item.id] if item.id in self._slots else self._new_slot(item.id) for item in items]
        self._grow()
        self._clear(np.array(slots))
        vectors = np.frombuffer(b"".join(item.vector for item in items), np.int8).reshape(len(items), -1)
        self._vectors[slots] = vectors
        self._sum += vectors.sum(0, dtype=np.int64)
        self._active[slots] = [item.is_active for item in items]
        self._kinds[slots] = [item.kind for item in items]
        numbers = self._session_numbers
        self._sessions[slots] = [numbers.setdefault(hash(item.session), len(numbers)) for item in items]
        self.speakers.update(item.speaker for item in items)
        rows = ((slot, item.terms) for slot, item in zip(slots, items, strict=True) if item.is_active)
        with self._words:
            self._words.executemany("INSERT INTO words (rowid, terms) VALUES (?, ?)", rows)

    def remove(self, record_ids: Iterable[str]) -> None:
        slots = [self._slots.pop(record_id) for record_id in record_ids if record_id in self._slots]
        self._clear(np.array(slots, np.intp))
        self._free += slots

    def vector_of(self, record_id: str) -> Vector:
        vector: Vector = self._vectors[self._slots[record_id]]
        return vector

    def of_kinds(self, kinds: Sequence[int]) -> NDArray[np.bool_]:
        """By slot."""
        return np.isin(self._kinds[: self.size], kinds)

    @property
    def size(self) -> int:
        return len(self._ids)

    @property
    def sessions(self) -> NDArray[np.int32]:
        """By slot, a small number for the session in which the record was said."""
        return self._sessions[: self.size]

    def id_at(self, slot: int) -> str:
        return self._ids[slot]

    def slots(self, record_ids: Iterable[str] | None) -> Slots:
        """With no ids, those of the active records."""
        if record_ids is None:
            return np.flatnonzero(self._active)
        return np.array([self._slots[record_id] for record_id in record_ids], np.intp)

    def cosines(self, query: Vector, slots: Slots) -> NDArray[np.float32]:
        """Never below zero."""
        return _cosines(query, self._vectors[slots]).clip(0, 1)

    def centred_cosines(self, query: Vector) -> NDArray[np.float32]:
        """By slot, leaving out what all records share: "I'm left-handed" is near any question about oneself."""
        centred = query - self._sum / (len(self._slots) + UNCENTRED_RECORDS)
        return _cosines(eight_bits(centred), self._vectors[: self.size])

    def holders(self, term: str) -> Slots:
        """The active records that hold a term, up to COMMON_TERM of them."""
        # A term is letters and digits alone, so in quotes it cannot be read as query syntax.
        query = "SELECT json_group_array(rowid) FROM (SELECT rowid FROM words WHERE words MATCH ? LIMIT ?)"
        return np.array(json.loads(self._words.execute(query, (f'"{term}"', COMMON_TERM)).fetchone()[0]), np.intp)

    def _new_slot(self, record_id: str) -> int:
        if self._free:
            slot = self._free.pop()
            self._ids[slot] = record_id
        else:
            slot = len(self._ids)
            self._ids.append(record_id)
        self._slots[record_id] = slot
        return slot

    def _grow(self) -> None:
        if self.size > len(self._active):
            more = max(self.size - len(self._active), len(self._active) // 2)
            self._vectors = np.pad(self._vectors, ((0, more), (0, 0)))
            self._active = np.pad(self._active, (0, more))
            self._kinds = np.pad(self._kinds, (0, more))
            self._sessions = np.pad(self._sessions, (0, more))

    def _clear(self, slots: Slots) -> None:
        with self._words:
            rows = ((slot,) for slot in slots[self._active[slots]].tolist())
            self._words.executemany("DELETE FROM words WHERE rowid = ?", rows)
        self._sum -= self._vectors[slots].sum(0, dtype=np.int64)
        self._vectors[slots] = 0
        self._active[slots] = False


def _cosines(query: Vector, vectors: Vector) -> NDArray[np.float32]:
    if not len(vectors):
        return np.zeros(0, np.float32)
    cosines: NDArray[np.float32] = 1 - np.asarray(simsimd.cdist(query[None], vectors, "cosine", out_dtype="float32"))[0]
    return cosines
