"""The steps of a probe or a search: which candidates are weighed, and when to stop."""

from collections.abc import Iterator
from datetime import datetime

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import says_change
from nightmesh_memory.language.rendering import evidence_of
from nightmesh_memory.language.statements import continues, is_question, pieces_of, with_question_mark
from nightmesh_memory.language.structure import fact_in
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.labels import Intent
from nightmesh_memory.retrieval.ranking import SAME_SUBJECT, Candidate, Ranking
from nightmesh_memory.router.paths import SURE_ANSWER, SURE_LEAD, Chain
from nightmesh_memory.router.verdict import USUAL_LIMIT, Verdict
from nightmesh_memory.router.weighing import RERANK_WEIGHT, Weigher
from nightmesh_memory.store.keys import has_attribute_of
from nightmesh_memory.store.record_set import RecordSet

LIST_LIMIT = 20
# The first few are judged first, and the rest only if none of them surely answers.
FIRST_LOOK = 3
SECOND_LOOK = 8
# A record with less than this share of the best one's similarity waits for the second look.
CONTENDER_SHARE = 0.3
POSSIBLE_LEAD = 0.02


class Inquiry:
    """One question against one ranking."""

    def __init__(self, records: RecordSet, ranking: Ranking, models: Models, config: Config, now: datetime) -> None:
        self._weigher = Weigher(records, ranking, models, config, now)
        self._records = records
        self._ranking = ranking
        self._judge = models.judge
        self._config = config
        self._now = now

    def search(self, limit: int) -> list[pb.Evidence]:
        candidates = self._ranking.best(max(limit, self._config.rerank_depth))
        self._weigher.weigh([(candidate.record,) for candidate in candidates[: self._config.rerank_depth]])
        self._judge.uses["reranker"] += len(self._weigher.paths)
        if self._config.hops > 1:
            self._weigher.weigh(list(self._weigher.onward(1, SURE_LEAD)))
        scored = [(candidate.record, self._weigher.merit(candidate)) for candidate in candidates]
        scored.sort(key=lambda pair: pair[1], reverse=True)
        ceiling = max([1 + RERANK_WEIGHT, *(merit for _, merit in scored)])
        return [evidence_of(record, max(merit, 0) / ceiling, self._now) for record, merit in scored[:limit]]

    def probe(self, limit: int) -> pb.ProbeResponse:
        """With a limit of 0, the question decides."""
        limit = limit or (LIST_LIMIT if self._weigher.wants_list else USUAL_LIMIT)
        depth = max(limit, SECOND_LOOK) if self._weigher.wants_list else limit
        candidates = self._ranking.best(max(limit, SECOND_LOOK))
        if not self._is_needed(candidates):
            return pb.ProbeResponse(stop_reason=pb.STOP_REASON_NOT_NEEDED)
        if self._config.probe_threshold:
            self._judge.uses["threshold gate"] += 1
        if not any(candidate.similarity >= self._config.probe_threshold for candidate in candidates):
            return pb.ProbeResponse(stop_reason=pb.STOP_REASON_BELOW_THRESHOLD, needed=True)
        if self._config.coverage_threshold:
            self._judge.uses["coverage gate"] += 1
        if not self._only_tells():
            self._look_for_answers(candidates, depth)
            return Verdict(self._weigher, is_glance=False).response(candidates, limit)
        self._glance_at(candidates)
        response = Verdict(self._weigher, is_glance=True).response(candidates, limit)
        # Nothing was asked, so nothing has been refused.
        return response if response.evidence else pb.ProbeResponse(stop_reason=pb.STOP_REASON_NOT_NEEDED)

    def _look_for_answers(self, candidates: list[Candidate], depth: int) -> None:
        first = candidates[: max(FIRST_LOOK, min(depth, self._config.rerank_depth))]
        self._weigher.look_at(first if depth > FIRST_LOOK else _contenders(first))
        if self._weigher.best_chance() < SURE_ANSWER:
            # One word can lift a whole session, so the records that fit best by themselves are seen too.
            self._weigher.look_at(candidates[:SECOND_LOOK] + self._ranking.best(FIRST_LOOK, in_context=False))
        self._weigher.review()
        if self._weigher.best_chance() < SURE_ANSWER:
            self._weigher.consider(list(self._in_their_sentences(candidates[:FIRST_LOOK])))
        for length in range(1, self._config.hops):
            # The surer an answer already is, the surer a lead must be to be worth following.
            bar = max(POSSIBLE_LEAD, SURE_LEAD * self._weigher.best_chance() ** 2)
            self._weigher.consider(list(self._weigher.onward(length, bar)))

    def _only_tells(self) -> bool:
        sentences = list(map(with_question_mark, pieces_of(self._ranking.question)))
        if any(map(is_question, sentences)):
            return False
        readings = self._judge.read(sentences)
        return all(reading.intents[Intent.FACT] + reading.intents[Intent.FIX] >= 0.5 for reading in readings)

    def _glance_at(self, candidates: list[Candidate]) -> None:
        """A statement may still call for a record, as "I forgot my locker code" does, but is not worth a search."""
        near = [candidate.record for candidate in candidates[:FIRST_LOOK] if candidate.similarity >= SAME_SUBJECT]
        if stated := fact_in(self._ranking.question):  # the value that it replaces would only mislead
            near = [record for record in near if not has_attribute_of(record, stated)]
        latest = {record.id: record for record in map(self._weigher.latest, near)}
        self._weigher.weigh([(record,) for record in latest.values() if self._weigher.may_answer(record)])

    def _is_needed(self, candidates: list[Candidate]) -> bool:
        if not self._config.need_threshold or any(candidate.words_held >= 0.5 for candidate in candidates):
            return True
        self._judge.uses["need gate"] += 1
        [reading] = self._judge.read([self._ranking.question])
        return bool(1 - reading.intents[Intent.GENERAL] >= self._config.need_threshold)

    def _in_their_sentences(self, candidates: list[Candidate]) -> Iterator[Chain]:
        """A clause such as "pager 0031" says whose it is only beside the one that it was cut from."""
        for candidate in candidates:
            before, after = self._records.beside(candidate.record)
            for first, second in ((before, candidate.record), (candidate.record, after)):
                if first and second and continues(first.text, second.text) and self._ranking.allows(first, second):
                    yield from [(first,), (first, second)]


def _contenders(candidates: list[Candidate]) -> list[Candidate]:
    """A statement of a change always is one, since it often shares no word with what it changes."""
    least = CONTENDER_SHARE * max(candidate.similarity for candidate in candidates)
    return [found for found in candidates if found.similarity >= least or says_change(found.record.text)]
