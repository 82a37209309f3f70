"""One user's search index: exact cosines by SimSIMD, and terms in SQLite's FTS5. It is only a cache."""

import json
import sqlite3
from collections.abc import Iterable

import numpy as np
import simsimd
from numpy.typing import NDArray

Vector = NDArray[np.int8]
Slots = NDArray[np.intp]

# A term in more records than this says little, and scoring them all would be most of a search.
COMMON_TERM = 2000
# A few records say little of what is usual, so their mean is drawn to zero by this many more.
UNCENTRED_RECORDS = 4
SCHEMA = "CREATE VIRTUAL TABLE words USING fts5(terms, tokenize = 'ascii', detail = none, columnsize = 0)"


class Index:
    def __init__(self, dimensions: int) -> None:
        self._vectors = np.zeros((16, dimensions), np.int8)
        self._sum = np.zeros(dimensions, np.int64)
        self._active = np.zeros(16, bool)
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

    def put(self, record_id: str, terms: list[str] | None, session: str = "") -> None:
        """With no terms, the record is not active, and is found only by a search of the past."""
        slot = self._slots[record_id] if record_id in self._slots else self._new_slot(record_id)
        if self._active[slot]:
            self._words.execute("DELETE FROM words WHERE rowid = ?", (slot,))
        self._active[slot] = terms is not None
        self._sessions[slot] = self._session_numbers.setdefault(hash(session), len(self._session_numbers))
        if terms is not None:
            self._words.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (slot, " ".join(terms)))

    def set_vector(self, record_id: str, vector: Vector) -> None:
        slot = self._slots[record_id]
        self._sum += vector.astype(np.int64) - self._vectors[slot]
        self._vectors[slot] = vector

    def remove(self, record_id: str) -> None:
        if record_id in self._slots:
            self.put(record_id, None)
            self.set_vector(record_id, np.zeros_like(self._vectors[0]))
            self._free.append(self._slots.pop(record_id))

    def settle(self) -> None:
        self._words.commit()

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
        return np.array([self._slots[each] for each in record_ids], np.intp)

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
        if not self._free:
            self._free.append(len(self._ids))
            self._ids.append("")
        if (slot := self._free.pop()) == len(self._active):
            self._vectors = np.pad(self._vectors, ((0, slot // 2), (0, 0)))
            self._active = np.pad(self._active, (0, slot // 2))
            self._sessions = np.pad(self._sessions, (0, slot // 2))
        self._slots[record_id], self._ids[slot] = slot, record_id
        return slot


def eight_bits(vectors: NDArray[np.floating]) -> Vector:
    """Each is scaled to fill the range: only its direction counts."""
    scaled: Vector = (127 * vectors / np.abs(vectors).max(-1, keepdims=True)).round().astype(np.int8)
    return scaled


def _cosines(query: Vector, vectors: Vector) -> NDArray[np.float32]:
    if not len(vectors):
        return np.zeros(0, np.float32)
    cosines: NDArray[np.float32] = 1 - np.asarray(simsimd.cdist(query[None], vectors, "cosine", out_dtype="float32"))[0]
    return cosines
