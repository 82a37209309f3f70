"""Finding candidates: by meaning, by the share of a question's words that they hold, and by what was said around."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nightmesh.core.terms import terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.rendering import wording
from nightmesh_memory.models.encoder import Vector
from nightmesh_memory.models.judge import Likeness
from nightmesh_memory.retrieval.index import COMMON_TERM, Index
from nightmesh_memory.retrieval.perspective import Perspective
from nightmesh_memory.store.record import FACT_KINDS, is_aside
from nightmesh_memory.store.record_set import RecordSet

MEANING_WEIGHT = 0.5
CONTEXT_WEIGHT = 0.7
SESSION_WEIGHT = 0.4
SPEAKER_WEIGHT = 0.25
ASIDE_PENALTY = 0.4
# A short remark, such as "Love the painting!", is near every question on its subject and answers none.
LENGTH_WEIGHT = 0.08
SHORT_BYTES = 12
NEIGHBOUR_SHARE = 0.5
POOL = 60
LEAST_SIMILARITY = 0.1
SAME_SUBJECT = 0.25
MAX_QUERY_TERMS = 32
NAME_IN_A_QUESTION = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?=[^.!?]*\?)")


@dataclass(frozen=True)
class Query:
    text: str
    vector: Vector


@dataclass(frozen=True)
class Candidate:
    record: pb.Record
    similarity: float  # from 0 to 1, of the record alone
    words_held: float
    standing: float  # what candidates are ordered by


class Ranking:
    """One query against one user's records of some kinds. `among` replaces the active ones."""

    def __init__(
        self,
        records: RecordSet,
        index: Index,
        query: Query,
        among: list[str] | None = None,
        kinds: Sequence[int] = FACT_KINDS,
    ) -> None:
        self._records = records
        self._index = index
        self.question = query.text
        is_wanted = index.of_kinds(kinds)
        self.perspective = Perspective(query.text, index.speakers)
        self.terms = list(dict.fromkeys(terms_of(self.perspective.without_names())))[:MAX_QUERY_TERMS]
        holders = [slots[is_wanted[slots]] for slots in map(index.holders, self.terms)]
        weights = np.array([math.log(2 + is_wanted.sum() / max(len(slots), 1)) for slots in holders], np.float32)
        self._weights = weights / (weights.sum() or 1)
        self._holds = np.zeros((len(holders), index.size), bool)
        for row, slots in zip(self._holds, holders, strict=True):
            row[slots] = len(slots) < COMMON_TERM
        self._words_held = np.einsum("t,ts->s", self._weights, self._holds)
        self._vector = query.vector
        self._fit = _blend(index.centred_cosines(query.vector), self._words_held)
        slots = index.slots(among)
        self._allowed = slots[is_wanted[slots]]
        self._is_wanted = is_wanted
        self._is_past = among is not None

    def best(self, count: int, *, in_context: bool = True) -> list[Candidate]:
        if not in_context:
            return self._ordered(self._allowed, self._fit, count, in_context=False)
        scores = self._fit + SESSION_WEIGHT * self._session_scores()
        return self._ordered(self._allowed, scores, max(count, POOL), in_context=True)[:count]

    def similar(self, count: int, speaker: str | None, least: float = LEAST_SIMILARITY) -> list[pb.Record]:
        """The nearest records of one speaker, or of any."""
        found = self.best(3 * count, in_context=False)
        near = [candidate.record for candidate in found if candidate.similarity >= least]
        return [record for record in near if speaker in (None, record.origin.speaker)][:count]

    def likeness_of_pair(self, record: pb.Record, other: pb.Record) -> Likeness:
        [cosine] = self._index.cosines(self._index.vector_of(record.id), self._index.slots([other.id]))
        return float(cosine), share_of_terms(wording(record), wording(other))

    def likeness(self, *records: pb.Record) -> Likeness:
        slots = self._index.slots(record.id for record in records)
        cosines = self._index.cosines(self._vector, slots)
        return float(cosines.max()), float(self._weights @ self._holds[:, slots].any(1))

    def names_a_stranger(self) -> bool:
        """Whether the question names someone or something that no record does. The index lacks past records' words."""
        names = terms_of(" ".join(NAME_IN_A_QUESTION.findall(self.perspective.without_names())))
        return not self._is_past and any(not self._is_wanted[self._index.holders(name)].any() for name in names)

    def allows(self, *records: pb.Record) -> bool:
        return all(slot in self._allowed for slot in self._index.slots(record.id for record in records))

    def linked_to(self, terms: Iterable[str], count: int) -> list[Candidate]:
        """The best of the records that hold any of these terms. The rarer the term, the surer the link."""
        links = np.zeros(self._index.size, np.float32)
        for slots in map(self._index.holders, terms):
            links[slots] += 1 / max(len(slots), 1)
        linked = self._allowed[links[self._allowed] > 0]
        return self._ordered(linked, self._fit + links.clip(0, 0.5), count, in_context=False)

    def _ordered(self, slots: np.ndarray, scores: np.ndarray, count: int, *, in_context: bool) -> list[Candidate]:
        nearest = slots[np.argpartition(-scores[slots], count)[:count]] if len(slots) > count else slots
        candidates = []
        similarities = _blend(self._index.cosines(self._vector, nearest), self._words_held[nearest])
        for slot, similarity in zip(nearest, similarities, strict=True):
            if record := self._records.get(self._index.id_at(slot)):
                held = float(self._words_held[slot])
                standing = float(scores[slot])
                if record.origin.speaker in self.perspective.subjects:
                    standing += SPEAKER_WEIGHT
                if is_aside(record):
                    standing -= ASIDE_PENALTY
                if in_context:
                    standing += CONTEXT_WEIGHT * self._held_around(record, held)
                    standing += LENGTH_WEIGHT * math.log1p(len(wording(record).encode()) / SHORT_BYTES)
                candidates.append(Candidate(record, float(similarity), held, standing))
        return sorted(candidates, key=lambda candidate: (candidate.standing, candidate.record.id), reverse=True)

    def _session_scores(self) -> np.ndarray:
        """By slot, how well its session fits: its best record's fit, and the share of the words that it holds."""
        sessions = self._index.sessions
        scores = np.zeros(sessions.max(initial=0) + 1, np.float32)
        np.maximum.at(scores, sessions[self._allowed], self._fit[self._allowed])
        for weight, holds in zip(self._weights, self._holds, strict=True):
            scores[np.unique(sessions[holds])] += weight
        return scores[sessions]

    def _held_around(self, record: pb.Record, alone: float) -> float:
        """The share of the words in its whole message. Those in the two messages on each side count for less."""
        own = self._records.ids(("message", record.message))[:POOL]
        before, after = self._neighbours(record)
        near = before + after
        for side, ids in enumerate((before, after)):
            if ids and (neighbour := self._records.get(ids[0])):
                near += self._neighbours(neighbour)[side]
        if len(own) <= 1 and not near:
            return alone
        in_own, in_near = (self._holds[:, self._index.slots(ids)].any(1) for ids in (own, near))
        return float(self._weights @ np.maximum(in_own, NEIGHBOUR_SHARE * in_near))

    def _neighbours(self, record: pb.Record) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The records of the message that this one replies to, and of the reply to it."""
        before = self._records.ids(("message", record.replies_to))
        after = self._records.ids(("reply", record.message))
        return before[:POOL], after[:POOL]


def share_of_terms(text: str, other: str) -> float:
    """How much of a text's terms the other holds, for texts that no index has."""
    terms = set(terms_of(text))
    return len(terms.intersection(terms_of(other))) / max(len(terms), 1)


def _blend(cosines: np.ndarray, words_held: np.ndarray) -> np.ndarray:
    blend: np.ndarray = MEANING_WEIGHT * cosines + (1 - MEANING_WEIGHT) * words_held
    return blend
