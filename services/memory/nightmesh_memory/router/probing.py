"""Deciding whether the candidates answer a question, alone or in a chain."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import product

import numpy as np

from nightmesh.core.terms import terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import ASKS_FOR_A_LIST, says_change
from nightmesh_memory.language.lookalikes import is_about_another
from nightmesh_memory.language.rendering import evidence_of, spelled_out, wording
from nightmesh_memory.language.statements import continues
from nightmesh_memory.language.tense import is_out_of_date
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.labels import Intent, Relation
from nightmesh_memory.models.reviewer import MOST_UNSURE, is_unsure
from nightmesh_memory.retrieval.perspective import FIRST_PERSON
from nightmesh_memory.retrieval.ranking import Candidate, Ranking
from nightmesh_memory.router.outdating import successors
from nightmesh_memory.router.paths import SURE_ANSWER, SURE_LEAD, Chain, Ids, Path, ids_of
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
POSSIBLE_LEAD = 0.02
# A question about a name that no record holds is nearly always a near miss, so it needs a surer answer.
STRANGER_BAR = 0.7
# When another speaker's record answers about as well, the question has likely mixed the two up.
RIVAL_SHARE = 0.97
RERANK_WEIGHT = 0.8
ASKS_ABOUT_A_QUOTATION = re.compile(r"\b(?:past(?:e|ed)|forwarded|quoted)\b|粘贴|转发|贴的", re.IGNORECASE)


class Inquiry:
    """One question against one ranking."""

    def __init__(self, records: RecordSet, ranking: Ranking, models: Models, config: Config, now: datetime) -> None:
        self._records = records
        self._ranking = ranking
        self._judge = models.judge
        self._models = models
        self._config = config
        self._now = now
        self._paths: dict[Ids, Path] = {}
        self._wants_list = ASKS_FOR_A_LIST.search(ranking.question) is not None

    def search(self, limit: int) -> list[pb.Evidence]:
        candidates = self._ranking.best(max(limit, self._config.rerank_depth))
        self._weigh([(candidate.record,) for candidate in candidates[: self._config.rerank_depth]])
        self._judge.uses["reranker"] += len(self._paths)
        if self._config.hops > 1:
            self._weigh(list(self._onward(1, SURE_LEAD)))
        scored = [(candidate.record, self._merit(candidate)) for candidate in candidates]
        scored.sort(key=lambda pair: pair[1], reverse=True)
        ceiling = max([1 + RERANK_WEIGHT, *(merit for _, merit in scored)])
        return [evidence_of(record, max(merit, 0) / ceiling, self._now) for record, merit in scored[:limit]]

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
        self._review()
        if self._best_chance() < SURE_ANSWER:
            self._consider(list(self._in_their_sentences(candidates[:FIRST_LOOK])))
        for length in range(1, self._config.hops):
            # The surer an answer already is, the surer a lead must be to be worth following.
            bar = max(POSSIBLE_LEAD, SURE_LEAD * self._best_chance() ** 2)
            self._consider(list(self._onward(length, bar)))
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

    def _onward(self, length: int, bar: float) -> Iterator[Chain]:
        """The chains that are one record longer than a path that leads on with at least this chance."""
        leads = [path for path in self._paths.values() if len(path.records) == length and not path.is_rival]
        for path in sorted(leads, key=lambda path: -path.leads)[:BEAM]:
            if path.leads >= bar:
                self._judge.uses["hop head"] += 1
                names = set(terms_of(wording(path.last))) - set(self._ranking.terms)
                for candidate in self._ranking.linked_to(names, LINKS + length):
                    if candidate.record.id not in path.ids:
                        yield (*path.records, candidate.record)

    def _consider(self, chains: list[Chain]) -> None:
        """Weigh those that may be evidence, and for the promising ones, the newer records linked to their last."""
        chains = [chain for chain in chains if all(map(self._may_answer, chain))]
        self._weigh(chains)
        self._weigh_newer([self._paths[ids_of(chain)] for chain in chains])

    def _weigh_newer(self, paths: list[Path]) -> None:
        promising = [path for path in paths if path.promise >= self._config.coverage_threshold]
        self._weigh([(*path.records[:-1], newer) for path in promising for newer in self._newer(path.last)])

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
        chains = [chain for chain in chains if ids_of(chain) not in self._paths]
        pairs = list(map(self._pair_of, chains))
        likeness = [self._ranking.likeness(*chain) for chain in chains]
        for chain, row in zip(chains, self._judge.weigh(Relation.ANSWERS, pairs, likeness), strict=True):
            path = Path(chain, float(row[Relation.ANSWERS]), float(row[Relation.LEADS]), perspective.is_rival(chain[0]))
            self._paths[path.ids] = path

    def _review(self) -> None:
        """The reviewer weighs the best records again, where the judge was unsure. It is no better at chains."""
        single = [path for path in self._paths.values() if len(path.records) == 1]
        best = sorted(single, key=lambda path: -path.promise)[: self._config.review_depth]
        paths = [path for path in best if is_unsure(path.promise)]
        is_settled = self._best_chance() >= MOST_UNSURE and not self._wants_list
        if is_settled or not paths:
            return
        judged = np.zeros((len(paths), len(Relation)), np.float32)
        judged[:, Relation.ANSWERS] = [path.answers for path in paths]
        judged[:, Relation.LEADS] = [path.leads for path in paths]
        rows = self._models.reviewer.review([self._pair_of(path.records) for path in paths], judged)
        self._judge.uses["reviewer"] += len(paths)
        for path, row in zip(paths, rows, strict=True):
            answers = float(row[Relation.ANSWERS])
            self._paths[path.ids] = replace(path, answers=answers, leads=float(row[Relation.LEADS]))
        self._weigh_newer([self._paths[path.ids] for path in paths])

    def _pair_of(self, chain: Chain) -> tuple[str, str]:
        return self._ranking.perspective.question_for(chain[0]), " ".join(map(spelled_out, chain))

    def _answering(self) -> list[Path]:
        """Best first. A longer path counts only where it adds to its start."""
        passing = {ids: path for ids, path in self._paths.items() if path.answers >= self._config.coverage_threshold}
        return sorted(
            (path for ids, path in passing.items() if not path.is_rival and path.adds_to(passing.get(ids[:-1]))),
            key=lambda path: -path.answers,
        )

    def _merit(self, candidate: Candidate) -> float:
        """A record is as good as the best path that it is on."""
        if is_aside(candidate.record):
            return candidate.standing
        paths = [path for ids, path in self._paths.items() if candidate.record.id in ids and not path.is_rival]
        return candidate.standing + RERANK_WEIGHT * max((path.answers for path in paths), default=0)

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
        if is_gated and rival > best * RIVAL_SHARE:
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
        listed = {_attribute_of(path.last) for path in answering if self._wants_list} - {None}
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
        if self._config.replace_threshold == 1:
            return paths
        newer = successors(self._old_and_new(paths), self._ranking, self._models, self._config)
        current = []
        for path in paths:
            latest = path
            while latest.ids in newer:
                latest = newer[latest.ids]
            if latest is not path:
                latest = replace(latest, answers=max(latest.answers, self._config.coverage_threshold))
            if not any(latest.ids[:length] in newer for length in range(1, len(latest.ids))):
                current.append(latest)
        return current or paths

    def _old_and_new(self, paths: list[Path]) -> list[tuple[Path, Path]]:
        """The linked pairs, and each of the best answers with every later one, or later statement of a change."""
        pairs = {}
        for ids in dict.fromkeys(path.ids[:length] for path in paths for length in range(1, len(path.ids) + 1)):
            old = self._paths.get(ids)
            if old is None:
                continue
            for newer in self._newer(old.last):
                if new := self._paths.get((*ids[:-1], newer.id)):
                    pairs[old.ids, new.ids] = old, new
        best = paths[:USUAL_LIMIT]
        changes = [path for path in self._paths.values() if len(path.records) == 1 and says_change(path.last.text)]
        for old, new in product(best, best + changes):
            is_later = version_order(new.last) > version_order(old.last)
            is_same_message = new.last.message == old.last.message != ""
            is_same_speaker = new.last.origin.speaker == old.last.origin.speaker
            if is_later and is_same_speaker and not is_same_message and old.last.id not in new.ids:
                pairs[old.ids, new.ids] = old, new
        return list(pairs.values())

    def _evidence(self, paths: list[Path]) -> list[pb.Evidence]:
        """After the answers come the statements that go on about one, such as "Her name is Clover", then the rest."""
        scored = [(record, path.answers) for path in paths for record in path.records]
        for record, score in scored[:USUAL_LIMIT]:
            _, after = self._records.beside(record)
            if after and after.follows == record.id and self._ranking.allows(after):
                scored.append((after, score))
        scored.sort(key=lambda pair: pair[1] < self._config.coverage_threshold)
        evidence: dict[str, pb.Evidence] = {}
        for record, score in scored:
            evidence.setdefault(record.id, evidence_of(record, score, self._now))
        return list(evidence.values())


def _attribute_of(record: pb.Record) -> tuple[str, str] | None:
    return (entity_key(record.fact.entity), attribute_key(record.fact.attribute)) if record.HasField("fact") else None
