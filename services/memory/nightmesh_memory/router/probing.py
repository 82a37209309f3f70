"""Deciding whether the candidates answer a question, alone or in a chain."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations

from nightmesh.core.terms import terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import ADDS, ASKS_FOR_A_LIST, CHANGING, LAUGHING
from nightmesh_memory.language.rendering import evidence_of, spelled_out, wording
from nightmesh_memory.language.statements import as_first_person, continues, names_what_changed
from nightmesh_memory.language.tense import is_out_of_date
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.labels import Act, Intent, Relation
from nightmesh_memory.retrieval.perspective import FIRST_PERSON
from nightmesh_memory.retrieval.ranking import Candidate, Ranking
from nightmesh_memory.router.classify import value_in
from nightmesh_memory.router.outdating import Answer, is_about_another, outdating_features
from nightmesh_memory.store.keys import attribute_key, entity_key
from nightmesh_memory.store.record import is_aside, version_order
from nightmesh_memory.store.record_set import RecordSet

USUAL_LIMIT = 3
LIST_LIMIT = 20
# The first few are judged first, and the rest only if none of them surely answers.
FIRST_LOOK = 3
SECOND_LOOK = 8
BEAM = 2
LINKS = 3
NEWER_VERSIONS = 3
SURE_ANSWER = 0.5
SURE_LEAD = 0.5
POSSIBLE_LEAD = 0.02
# A question about a name that no record holds is nearly always a near miss, so it needs a surer answer.
STRANGER_BAR = 0.7
RERANK_WEIGHT = 0.8
# Below this a newer record does not answer at all, and so takes no older one's place.
POSSIBLE_ANSWER = 0.02
# One that answers far worse than the older record is likely about something else. The model is then shown both.
LEAST_SHARE = 0.5
# A stated change that answers about as well as the older record needs little more to take its place.
CHANGE_DISCOUNT = 0.1
ASKS_ABOUT_A_QUOTATION = re.compile(r"\b(?:past(?:e|ed)|forwarded|quoted)\b|粘贴|转发|贴的", re.IGNORECASE)

Chain = tuple[pb.Record, ...]


@dataclass(frozen=True)
class Path:
    """Records that each lead to the next, and the chances that together they answer, or lead further."""

    records: Chain
    answers: float
    leads: float
    is_rival: bool

    @property
    def ids(self) -> tuple[str, ...]:
        return _ids(self.records)

    def adds_to(self, start: "Path | None") -> bool:
        return start is None or start.leads >= SURE_LEAD or start.answers < min(self.answers, SURE_ANSWER)


class Inquiry:
    """One question against one ranking."""

    def __init__(self, records: RecordSet, ranking: Ranking, models: Models, config: Config, now: datetime) -> None:
        self._records = records
        self._ranking = ranking
        self._judge = models.judge
        self._heads = models.heads
        self._config = config
        self._now = now
        self._paths: dict[tuple[str, ...], Path] = {}
        self._wants_list = ASKS_FOR_A_LIST.search(ranking.question) is not None

    def search(self, limit: int) -> list[pb.Evidence]:
        candidates = self._ranking.best(max(limit, self._config.rerank_depth))
        self._weigh([(candidate.record,) for candidate in candidates[: self._config.rerank_depth]])
        self._judge.uses["reranker"] += len(self._paths)
        ceiling = max([1 + RERANK_WEIGHT, *map(self._merit, candidates)])
        ordered = sorted(candidates, key=self._merit, reverse=True)[:limit]
        return [evidence_of(found.record, max(self._merit(found), 0) / ceiling, self._now) for found in ordered]

    def probe(self, limit: int) -> pb.ProbeResponse:
        """With a limit of 0, the question decides."""
        limit = limit or (LIST_LIMIT if self._wants_list else USUAL_LIMIT)
        depth = max(limit, SECOND_LOOK) if self._wants_list else limit
        candidates = self._ranking.best(max(limit, SECOND_LOOK))
        if not self._is_needed(candidates):
            return pb.ProbeResponse(stop_reason=pb.STOP_REASON_NOT_NEEDED)
        if self._config.probe_threshold:
            self._judge.uses["threshold gate"] += 1
        if not any(candidate.similarity >= self._config.probe_threshold for candidate in candidates):
            return pb.ProbeResponse(stop_reason=pb.STOP_REASON_BELOW_THRESHOLD, needed=True)
        if self._config.coverage_threshold:
            self._judge.uses["coverage gate"] += 1
        self._look_at(candidates[: max(FIRST_LOOK, min(depth, self._config.rerank_depth))])
        if self._best_chance() < SURE_ANSWER:
            # One word can lift a whole session, so the records that fit best by themselves are seen too.
            self._look_at(candidates[:SECOND_LOOK] + self._ranking.best(FIRST_LOOK, in_context=False))
        if not self._answering():
            self._consider(list(self._in_their_sentences(candidates[:FIRST_LOOK])))
        for length in range(1, self._config.hops):
            self._consider(list(self._onward(length)))
        return self._verdict(candidates, limit)

    def _is_needed(self, candidates: list[Candidate]) -> bool:
        if not self._config.need_threshold or any(candidate.words_held >= 0.5 for candidate in candidates):
            return True
        self._judge.uses["need gate"] += 1
        [reading] = self._judge.read([self._ranking.question])
        return bool(1 - reading.intents[Intent.GENERAL] >= self._config.need_threshold)

    def _look_at(self, candidates: list[Candidate]) -> None:
        """A statement about "him" or "it" is also judged after the one that it points back to."""
        chains: list[Chain] = [(candidate.record,) for candidate in candidates]
        for candidate in candidates:
            earlier = self._records.get(candidate.record.follows)
            if earlier and self._ranking.allows(earlier):
                chains += [(earlier,), (earlier, candidate.record)]
        self._consider(chains)

    def _in_their_sentences(self, candidates: list[Candidate]) -> Iterator[Chain]:
        """A clause such as "pager 0031" says whose it is only beside the one that it was cut from."""
        for candidate in candidates:
            before, after = self._records.beside(candidate.record)
            for first, second in ((before, candidate.record), (candidate.record, after)):
                if first and second and continues(first.text, second.text) and self._ranking.allows(first, second):
                    yield from [(first,), (first, second)]

    def _best_chance(self) -> float:
        return max((path.answers for path in self._answering()), default=0)

    def _onward(self, length: int) -> Iterator[Chain]:
        # The surer an answer already is, the surer a lead must be to be worth following.
        bar = max(POSSIBLE_LEAD, SURE_LEAD * self._best_chance() ** 2)
        leads = [path for path in self._paths.values() if len(path.records) == length and not path.is_rival]
        for path in sorted(leads, key=lambda path: -path.leads)[:BEAM]:
            if path.leads >= bar:
                self._judge.uses["hop head"] += 1
                names = set(terms_of(wording(path.records[-1]))) - set(self._ranking.terms)
                for candidate in self._ranking.linked_to(names, LINKS + length):
                    if candidate.record.id not in path.ids:
                        yield (*path.records, candidate.record)

    def _consider(self, chains: list[Chain]) -> None:
        """Weigh those that may be evidence, and for the promising ones, the newer records linked to their last."""
        chains = [chain for chain in chains if all(map(self._may_answer, chain))]
        self._weigh(chains)
        bar = self._config.coverage_threshold
        promising = [
            path for path in (self._paths[_ids(chain)] for chain in chains) if max(path.answers, path.leads) >= bar
        ]
        self._weigh([(*path.records[:-1], newer) for path in promising for newer in self._newer(path.records[-1])])

    def _may_answer(self, record: pb.Record) -> bool:
        question = self._ranking.question
        if record.kind != pb.RECORD_KIND_QUOTED:
            return not is_out_of_date(record, question, self._now)
        # The "I" of a pasted text is someone else.
        names_it = ASKS_ABOUT_A_QUOTATION.search(question) or set(terms_of(record.cue)).intersection(
            self._ranking.terms
        )
        return bool(names_it) or not (FIRST_PERSON.search(question) or FIRST_PERSON.search(record.text))

    def _newer(self, record: pb.Record) -> list[pb.Record]:
        """The later records that are linked to it, directly or through one another."""
        found: dict[str, pb.Record] = {}
        pending = [record]
        while pending:
            older = pending.pop()
            for other in self._records.linked(older):
                if other.id not in found and version_order(other) > version_order(older):
                    found[other.id] = other
                    if len(found) < LIST_LIMIT:
                        pending.append(other)
        allowed = [other for other in found.values() if self._ranking.allows(other) and self._may_answer(other)]
        return allowed[:NEWER_VERSIONS]

    def _weigh(self, chains: list[Chain]) -> None:
        perspective = self._ranking.perspective
        chains = [chain for chain in chains if _ids(chain) not in self._paths]
        pairs = [(perspective.question_for(chain[0]), " ".join(map(spelled_out, chain))) for chain in chains]
        likeness = [self._ranking.likeness(*chain) for chain in chains]
        for chain, row in zip(chains, self._judge.weigh(Relation.ANSWERS, pairs, likeness), strict=True):
            path = Path(chain, float(row[Relation.ANSWERS]), float(row[Relation.LEADS]), perspective.is_rival(chain[0]))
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
        counts = path and not path.is_rival and not is_aside(candidate.record)
        return candidate.standing + (RERANK_WEIGHT * path.answers if path and counts else 0)

    def _verdict(self, candidates: list[Candidate], limit: int) -> pb.ProbeResponse:
        response = pb.ProbeResponse(stop_reason=pb.STOP_REASON_NOT_COVERED, needed=True)
        paths = sorted(self._paths.values(), key=lambda path: -path.answers)
        for path in paths:
            response.hops.add(record_ids=path.ids, score=path.answers, leads_on=path.leads, other_speaker=path.is_rival)
        best, runner_up, *_ = [*(path.answers for path in paths if not path.is_rival), 0, 0]
        rival = max((path.answers for path in paths if path.is_rival), default=0)
        response.score = best
        response.margin = best - runner_up
        answering = self._answering()
        is_gated = self._config.coverage_threshold > 0
        if is_gated and rival > best:
            response.coverage = pb.COVERAGE_OTHER_SPEAKER
        elif not answering or (is_gated and best < STRANGER_BAR and self._ranking.names_a_stranger()):
            response.coverage = pb.COVERAGE_NEAR_MISS
        else:
            response.stop_reason = pb.STOP_REASON_EVIDENCE_FOUND
            response.coverage = pb.COVERAGE_ANSWERED
            shown = self._without_lookalikes([*answering, *self._supporting(candidates, answering, limit)])
            response.evidence.extend(self._evidence(self._up_to_date(shown))[:limit])
        return response

    def _supporting(self, candidates: list[Candidate], answering: list[Path], limit: int) -> Iterator[Path]:
        """Once a question is answered, a caller that asks for many records is given less certain ones too."""
        share = 1 / 3 if self._wants_list else (USUAL_LIMIT / limit) ** 2
        listed = {_attribute_of(path.records[-1]) for path in answering if self._wants_list} - {None}
        for candidate in sorted(candidates, key=self._merit, reverse=True):
            path = self._paths.get((candidate.record.id,))
            if not path or path.is_rival:
                continue
            if path.answers >= self._config.coverage_threshold * share or _attribute_of(candidate.record) in listed:
                yield path

    def _without_lookalikes(self, paths: list[Path]) -> list[Path]:
        """A question on room 214 is not answered by what is said of room 215."""
        sure = [
            path.records[0] for path in paths[:SECOND_LOOK] if len(path.records) == 1 and path.answers >= SURE_ANSWER
        ]
        kept = [
            path
            for path in paths
            if len(path.records) > 1 or not any(self._is_about_another(record, path.records[0]) for record in sure)
        ]
        return kept or paths

    def _is_about_another(self, record: pb.Record, other: pb.Record) -> bool:
        return is_about_another(self._ranking.question, wording(record), wording(other))

    def _up_to_date(self, paths: list[Path]) -> list[Path]:
        """For this question alone, a newer record that answers it too takes an older one's place."""
        pairs = self._old_and_new(paths)
        texts = [
            (as_first_person(wording(new.records[-1])), as_first_person(wording(old.records[-1]))) for old, new in pairs
        ]
        likeness = [self._ranking.likeness_of_pair(new.records[-1], old.records[-1]) for old, new in pairs]
        replaces = self._judge.weigh(Relation.REPLACES, texts, likeness)[:, Relation.REPLACES]
        successors = {
            old.ids: new
            for (old, new), chance in zip(pairs, replaces, strict=True)
            if self._outdates(old, new, float(chance))
        }
        current = []
        for path in paths:
            latest = path
            while latest.ids in successors:
                latest = successors[latest.ids]
            if not any(latest.ids[:length] in successors for length in range(1, len(latest.ids))):
                current.append(
                    replace(latest, answers=max(latest.answers, self._config.coverage_threshold))
                    if latest is not path
                    else path
                )
        return current or paths

    def _old_and_new(self, paths: list[Path]) -> list[tuple[Path, Path]]:
        """The linked pairs, and among the best answers, those of which the later speaks of a change."""
        pairs = {}
        for ids in dict.fromkeys(path.ids[:length] for path in paths for length in range(1, len(path.ids) + 1)):
            old = self._paths.get(ids)
            if old is None:
                continue
            for newer in self._newer(old.records[-1]):
                if new := self._paths.get((*ids[:-1], newer.id)):
                    pairs[old.ids, new.ids] = old, new
        best = {path.ids[-1]: path for path in reversed(paths[:USUAL_LIMIT])}.values()
        for old, new in combinations(sorted(best, key=lambda path: version_order(path.records[-1])), 2):
            older = old.records[-1]
            newer = new.records[-1]
            is_separate = newer.origin.speaker == older.origin.speaker and not (newer.message == older.message != "")
            if is_separate and older.id not in new.ids and CHANGING.search(newer.text) and not ADDS.search(newer.text):
                pairs[old.ids, new.ids] = old, new
        return list(pairs.values())

    def _outdates(self, old: Path, new: Path, replaces: float) -> bool:
        older = old.records[-1]
        newer = new.records[-1]
        is_lead = old.leads > old.answers
        old_answer = Answer(wording(older), old.leads if is_lead else old.answers)
        new_answer = Answer(wording(newer), new.leads if is_lead else new.answers)
        if self._config.replace_threshold == 1 or new_answer.chance < POSSIBLE_ANSWER:
            return False
        if LAUGHING.search(newer.text) or self._is_about_another(older, newer):
            return False
        [purpose] = self._heads.read([newer.text])
        if purpose.does(Act.MENTION):
            return False
        if "…" in newer.about and older.id in newer.may_replace:  # it was said as a correction of that very record
            return not ADDS.search(newer.text)
        says_change = CHANGING.search(newer.text) and not ADDS.search(newer.text)
        answers_as_well = new_answer.chance >= old_answer.chance * LEAST_SHARE
        if answers_as_well and says_change and replaces >= self._config.replace_threshold * CHANGE_DISCOUNT:
            return True
        if not value_in(newer.text, *self._judge.read([newer.text])):
            return False
        if not answers_as_well:
            passes_gate = new_answer.chance >= self._config.coverage_threshold
            is_sure = passes_gate and replaces >= self._config.replace_threshold
            return bool(says_change) and is_sure and not names_what_changed(newer.text)
        return self._heads.outdates(outdating_features(self._ranking.question, old_answer, new_answer, replaces)) >= 0.5

    def _evidence(self, paths: list[Path]) -> list[pb.Evidence]:
        """Last come the statements that go on about one of the others: "Her name is Clover"."""
        scored = [(record, path.answers) for path in paths for record in path.records]
        for record, score in scored[:USUAL_LIMIT]:
            _, after = self._records.beside(record)
            if after and after.follows == record.id and self._ranking.allows(after):
                scored.append((after, score))
        evidence: dict[str, pb.Evidence] = {}
        for record, score in scored:
            evidence.setdefault(record.id, evidence_of(record, score, self._now))
        return list(evidence.values())


def _ids(chain: Chain) -> tuple[str, ...]:
    return tuple(record.id for record in chain)


def _attribute_of(record: pb.Record) -> tuple[str, str] | None:
    return (entity_key(record.fact.entity), attribute_key(record.fact.attribute)) if record.HasField("fact") else None
