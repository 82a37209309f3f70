"""Deciding whether the candidates answer a question, alone or in a chain."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from nightmesh.core.terms import terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import CHANGING
from nightmesh_memory.language.statements import continues
from nightmesh_memory.language.structure import ADDS, IMPLIED, USER
from nightmesh_memory.models.judge import Judge
from nightmesh_memory.models.labels import Intent, Relation
from nightmesh_memory.retrieval.ranking import Candidate, Ranking
from nightmesh_memory.store.record import evidence_of, version_order, wording
from nightmesh_memory.store.record_set import RecordSet

USUAL_LIMIT = 3
# The first few are judged first, and the rest only if none of them surely answers.
FIRST_LOOK, SECOND_LOOK = 3, 8
BEAM, LINKS = 2, 3
SURE_ANSWER, SURE_LEAD, POSSIBLE_LEAD = 0.5, 0.5, 0.02
# Another speaker's record must be this many times likelier, in odds, to show that the question has the wrong person.
RIVAL_ODDS = 1
# A question about a name that no record holds is nearly always a near miss, so it needs a surer answer.
STRANGER_BAR = 0.7
RERANK_WEIGHT = 0.8
OUTDATED_DISCOUNT = 0.5


@dataclass(frozen=True)
class Path:
    """Records that each lead to the next, and the chances that together they answer, or lead further."""

    records: tuple[pb.Record, ...]
    answers: float
    leads: float
    is_rival: bool

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(record.id for record in self.records)

    def adds_to(self, start: "Path | None") -> bool:
        return start is None or start.leads >= SURE_LEAD or start.answers < min(self.answers, SURE_ANSWER)


class Inquiry:
    def __init__(self, records: RecordSet, ranking: Ranking, judge: Judge, config: Config) -> None:
        self._records, self._ranking, self._judge, self._config = records, ranking, judge, config
        self._paths: dict[tuple[str, ...], Path] = {}

    def search(self, limit: int) -> list[pb.Evidence]:
        candidates = self._ranking.best(max(limit, self._config.rerank_depth))
        self._weigh([(each.record,) for each in candidates[: self._config.rerank_depth]])
        self._judge.uses["reranker"] += len(self._paths)
        ceiling = max([1 + RERANK_WEIGHT, *(self._merit(each) for each in candidates)])
        ordered = sorted(candidates, key=self._merit, reverse=True)[:limit]
        return [evidence_of(each.record, self._merit(each) / ceiling) for each in ordered]

    def probe(self, limit: int) -> pb.ProbeResponse:
        candidates = self._ranking.best(max(limit, SECOND_LOOK))
        if not self._is_needed(candidates):
            return pb.ProbeResponse(stop_reason=pb.STOP_REASON_NOT_NEEDED)
        self._judge.uses["threshold gate"] += self._config.probe_threshold > 0
        if not any(each.similarity >= self._config.probe_threshold for each in candidates):
            return pb.ProbeResponse(stop_reason=pb.STOP_REASON_BELOW_THRESHOLD, needed=True)
        self._judge.uses["coverage gate"] += self._config.coverage_threshold > 0
        self._look_at(candidates[: max(FIRST_LOOK, min(limit, self._config.rerank_depth))])
        if self._best_chance() < SURE_ANSWER:
            # One word can lift a whole session, so the records that fit best by themselves are seen too.
            self._look_at(candidates[:SECOND_LOOK] + self._ranking.best(FIRST_LOOK, in_context=False))
        if not self._answering():
            self._weigh(list(self._in_their_sentences(candidates[:FIRST_LOOK])))
        for length in range(1, self._config.hops):
            self._weigh(list(self._onward(length)))
        return self._verdict(candidates, limit)

    def _is_needed(self, candidates: list[Candidate]) -> bool:
        if not self._config.need_threshold or any(each.words_held >= 0.5 for each in candidates):
            return True
        self._judge.uses["need gate"] += 1
        [reading] = self._judge.read([self._ranking.question])
        return bool(1 - reading.intents[Intent.GENERAL] >= self._config.need_threshold)

    def _look_at(self, candidates: list[Candidate]) -> None:
        """A statement about "him" or "it" is also judged after the one that it points back to."""
        paths: list[tuple[pb.Record, ...]] = [(each.record,) for each in candidates]
        for record in (each.record for each in candidates):
            if (earlier := self._records.get(record.follows)) and self._ranking.allows(earlier):
                paths += [(earlier,), (earlier, record)]
        self._weigh(paths)

    def _in_their_sentences(self, candidates: list[Candidate]) -> Iterator[tuple[pb.Record, ...]]:
        """A clause such as "pager 0031" says whose it is only beside the one that it was cut from."""
        for record in (each.record for each in candidates):
            before, after = self._records.beside(record)
            for first, second in ((before, record), (record, after)):
                if first and second and continues(first.text, second.text) and self._ranking.allows(first, second):
                    yield from [(first,), (first, second)]

    def _best_chance(self) -> float:
        return max((path.answers for path in self._answering()), default=0)

    def _onward(self, length: int) -> Iterator[tuple[pb.Record, ...]]:
        # The surer an answer already is, the surer a lead must be to be worth following.
        bar = max(POSSIBLE_LEAD, SURE_LEAD * self._best_chance() ** 2)
        leads = [path for path in self._paths.values() if len(path.records) == length and not path.is_rival]
        for path in sorted(leads, key=lambda path: -path.leads)[:BEAM]:
            if path.leads >= bar:
                self._judge.uses["hop head"] += 1
                names = set(terms_of(wording(path.records[-1]))) - set(self._ranking.terms)
                linked = (each.record for each in self._ranking.linked_to(names, LINKS + length))
                yield from ((*path.records, record) for record in linked if record.id not in path.ids)

    def _weigh(self, paths: list[tuple[pb.Record, ...]]) -> None:
        perspective = self._ranking.perspective
        paths = [records for records in paths if tuple(each.id for each in records) not in self._paths]
        pairs = [(perspective.question_for(records[0]), " ".join(map(_spelled_out, records))) for records in paths]
        likeness = [self._ranking.likeness(*records) for records in paths]
        for records, chances in zip(paths, self._judge.weigh(Relation.ANSWERS, pairs, likeness), strict=True):
            answers, leads = float(chances[Relation.ANSWERS]), float(chances[Relation.LEADS])
            path = Path(records, answers, leads, perspective.is_rival(records[0]))
            self._paths[path.ids] = path

    def _answering(self) -> list[Path]:
        """Best first. A longer path counts only where it adds to its start."""
        passing = {ids: path for ids, path in self._paths.items() if path.answers >= self._config.coverage_threshold}
        return sorted(
            (path for ids, path in passing.items() if not path.is_rival and path.adds_to(passing.get(ids[:-1]))),
            key=lambda path: -path.answers,
        )

    def _merit(self, candidate: Candidate) -> float:
        path = self._paths.get((candidate.record.id,))
        return candidate.standing + RERANK_WEIGHT * (path.answers if path and not path.is_rival else 0)

    def _verdict(self, candidates: list[Candidate], limit: int) -> pb.ProbeResponse:
        response = pb.ProbeResponse(stop_reason=pb.STOP_REASON_NOT_COVERED, needed=True)
        paths = sorted(self._paths.values(), key=lambda path: -path.answers)
        for path in paths:
            response.hops.add(record_ids=path.ids, score=path.answers, leads_on=path.leads, other_speaker=path.is_rival)
        best, runner_up, *_ = [*(path.answers for path in paths if not path.is_rival), 0, 0]
        rival = max((path.answers for path in paths if path.is_rival), default=0)
        response.score, response.margin = best, best - runner_up
        is_gated = self._config.coverage_threshold > 0
        is_astray = is_gated and best < STRANGER_BAR and self._ranking.names_a_stranger()
        if is_gated and rival * (1 - best) > RIVAL_ODDS * best * (1 - rival):
            response.coverage = pb.COVERAGE_OTHER_SPEAKER
        elif is_astray or not (answering := self._answering()):
            response.coverage = pb.COVERAGE_NEAR_MISS
        else:
            response.stop_reason, response.coverage = pb.STOP_REASON_EVIDENCE_FOUND, pb.COVERAGE_ANSWERED
            shown = self._up_to_date([*answering, *self._supporting(candidates, limit)], answering[:USUAL_LIMIT])
            response.evidence.extend(self._evidence(shown)[:limit])
        return response

    def _evidence(self, paths: list[Path]) -> list[pb.Evidence]:
        """Last come the statements that go on about one of the others: "Her name is Clover"."""
        scored = [(record, path.answers) for path in paths for record in path.records]
        for record, score in scored[:USUAL_LIMIT]:
            _, after = self._records.beside(record)
            if after and after.follows == record.id and self._ranking.allows(after):
                scored.append((after, score))
        evidence: dict[str, pb.Evidence] = {}
        for record, score in scored:
            evidence.setdefault(record.id, evidence_of(record, score))
        return list(evidence.values())

    def _up_to_date(self, paths: list[Path], best: list[Path]) -> list[Path]:
        """Of two answers to one question, a later one that speaks of a change needs less to stand alone."""
        pairs = [
            (new, old)
            for old, new in combinations(
                sorted({each.ids[-1]: each.records[-1] for each in best}.values(), key=version_order), 2
            )
            if new.origin.speaker == old.origin.speaker and new.message != old.message
            if CHANGING.search(new.text) and not ADDS.search(new.text)
        ]
        texts = [(wording(new), wording(old)) for new, old in pairs]
        chances = self._judge.weigh(Relation.REPLACES, texts, [self._ranking.likeness(old) for _, old in pairs])
        bar = self._config.replace_threshold * OUTDATED_DISCOUNT
        outdated = {old.id for (_, old), row in zip(pairs, chances, strict=True) if row[Relation.REPLACES] > bar}
        return [path for path in paths if path.ids[-1] not in outdated]

    def _supporting(self, candidates: list[Candidate], limit: int) -> Iterator[Path]:
        """Once a question is answered, a caller that asks for many records is given less certain ones too."""
        bar = self._config.coverage_threshold * (USUAL_LIMIT / limit) ** 2
        for each in sorted(candidates, key=self._merit, reverse=True):
            if (path := self._paths.get((each.record.id,))) and path.answers >= bar and not path.is_rival:
                yield path


def _spelled_out(record: pb.Record) -> str:
    text, fact = wording(record), record.fact
    implied = IMPLIED.get(fact.attribute, "").format(fact.value) if fact.entity == USER else ""
    return text if implied in text else f"{text} {implied}"
