"""A session's older turns, and finding the ones that a question is about."""

import math
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import islice

from nightmesh.core.terms import terms_of
from nightmesh.v1 import harness_pb2 as pb

RECALLED_TURNS = 2
RECALL_SHARE = 0.3
QUESTION_TERMS = 32
# Only the latest chunks that hold a term are scored, so that a common word costs no more in a long session.
CHUNKS_FOR_A_TERM = 32


class Archive:
    def __init__(self) -> None:
        self.chunks: dict[str, pb.Session.Chunk] = {}
        self._holders: dict[str, dict[str, None]] = {}  # for each term, its chunks' keys as an ordered set

    def set(self, key: str, chunk: pb.Session.Chunk | None) -> None:
        for term in self.chunks.pop(key, pb.Session.Chunk()).terms.split():
            self._holders.get(term, {}).pop(key, None)
            if not self._holders.get(term):
                self._holders.pop(term, None)
        if chunk is not None:
            self.chunks[key] = chunk
            for term in chunk.terms.split():
                self._holders.setdefault(term, {})[key] = None

    def recall(self, question: str) -> list[pb.Turn]:
        """The turns that hold most of a question's words, with the rare words counting for more."""
        if not self.chunks:
            return []
        holders = {term: self._holders.get(term, {}) for term in terms_of(question)[:QUESTION_TERMS]}
        weights = {term: math.log(1 + len(self.chunks) / max(len(keys), 1)) for term, keys in holders.items()}
        bar = RECALL_SHARE * sum(weights.values())

        def chunk_score(key: str) -> tuple[float, str]:
            return sum(weight for term, weight in weights.items() if key in holders[term]), key

        def turn_score(turn: pb.Turn) -> float:
            return sum(weights.get(term, 0) for term in _terms_in([turn]))

        candidates = {key for keys in holders.values() for key in islice(reversed(keys), CHUNKS_FOR_A_TERM)}
        best = nlargest(RECALLED_TURNS, candidates, key=chunk_score)
        turns = [turn for key in best for turn in sound(self.chunks[key].turns)]
        return [turn for turn in nlargest(RECALLED_TURNS, turns, key=turn_score) if turn_score(turn) > bar]


def sound(turns: Iterable[pb.Turn]) -> list[pb.Turn]:
    """A broken turn is left out, so that it cannot teach the next one."""
    answered = (turn for turn in turns if turn.stop == pb.TURN_STOP_ANSWERED)
    return [turn for turn in answered if not turn.unverified and pb.GUARD_GARBLED not in turn.guards]


def chunk_of(turns: Sequence[pb.Turn]) -> pb.Session.Chunk:
    return pb.Session.Chunk(turns=turns, terms=f" {' '.join(_terms_in(sound(turns)))} ")


def _terms_in(turns: Iterable[pb.Turn]) -> list[str]:
    return sorted({term for turn in turns for term in terms_of(f"{turn.text} {turn.answer}")})
