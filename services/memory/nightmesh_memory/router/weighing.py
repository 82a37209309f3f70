"""Weighing records against one question, alone or in chains, by the judge and on close calls by the reviewer."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from nightmesh.core.terms import terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import ASKS_FOR_A_LIST
from nightmesh_memory.language.rendering import spelled_out, wording
from nightmesh_memory.language.tense import is_out_of_date
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.labels import Relation
from nightmesh_memory.models.reviewer import MOST_UNSURE, is_unsure
from nightmesh_memory.retrieval.perspective import FIRST_PERSON
from nightmesh_memory.retrieval.ranking import Candidate, Ranking
from nightmesh_memory.router.paths import SURE_ANSWER, Chain, Ids, Path, ids_of
from nightmesh_memory.store.record import is_aside, version_order
from nightmesh_memory.store.record_set import RecordSet

BEAM = 2
LINKS = 3
NEWER_VERSIONS = 3
MAX_FOLLOWED_LINKS = 20
RERANK_WEIGHT = 0.8
ASKS_ABOUT_A_QUOTATION = re.compile(r"\b(?:past(?:e|ed)|forwarded|quoted)\b|粘贴|转发|贴的", re.IGNORECASE)


class Weigher:
    """It keeps every path that it has weighed, so none is weighed twice."""

    def __init__(self, records: RecordSet, ranking: Ranking, models: Models, config: Config, now: datetime) -> None:
        self.paths: dict[Ids, Path] = {}
        self.wants_list = ASKS_FOR_A_LIST.search(ranking.question) is not None
        self.records = records
        self.ranking = ranking
        self.models = models
        self.config = config
        self.now = now

    def look_at(self, candidates: list[Candidate]) -> None:
        """A statement about "him" or "it" is also judged after the one that it points back to."""
        chains: list[Chain] = [(candidate.record,) for candidate in candidates]
        for candidate in candidates:
            earlier = self.records.get(candidate.record.follows)
            if earlier and self.ranking.allows(earlier):
                chains += [(earlier,), (earlier, candidate.record)]
        self.consider(chains)

    def consider(self, chains: list[Chain]) -> None:
        """Weigh those that may be evidence, and for the promising ones, the newer records linked to their last."""
        chains = [chain for chain in chains if all(map(self.may_answer, chain))]
        self.weigh(chains)
        self._weigh_newer([self.paths[ids_of(chain)] for chain in chains])

    def weigh(self, chains: list[Chain]) -> None:
        perspective = self.ranking.perspective
        chains = [chain for chain in chains if ids_of(chain) not in self.paths]
        pairs = list(map(self._pair_of, chains))
        likeness = [self.ranking.likeness(*chain) for chain in chains]
        for chain, row in zip(chains, self.models.judge.weigh(Relation.ANSWERS, pairs, likeness), strict=True):
            path = Path(chain, float(row[Relation.ANSWERS]), float(row[Relation.LEADS]), perspective.is_rival(chain[0]))
            self.paths[path.ids] = path

    def review(self) -> None:
        """The reviewer weighs the best records again, where the judge was unsure. It is no better at chains."""
        single = [path for path in self.paths.values() if len(path.records) == 1]
        best = sorted(single, key=lambda path: -path.promise)[: self.config.review_depth]
        paths = [path for path in best if is_unsure(path.promise)]
        is_settled = any(map(self._is_beyond_doubt, self.answering())) and not self.wants_list
        if is_settled or not paths:
            return
        judged = np.zeros((len(paths), len(Relation)), np.float32)
        judged[:, Relation.ANSWERS] = [path.answers for path in paths]
        judged[:, Relation.LEADS] = [path.leads for path in paths]
        rows = self.models.reviewer.review([self._pair_of(path.records) for path in paths], judged)
        self.models.judge.uses["reviewer"] += len(paths)
        for path, row in zip(paths, rows, strict=True):
            answers = float(row[Relation.ANSWERS])
            self.paths[path.ids] = replace(path, answers=answers, leads=float(row[Relation.LEADS]))
        self._weigh_newer([self.paths[path.ids] for path in paths])

    def onward(self, length: int, bar: float) -> Iterator[Chain]:
        """The chains that are one record longer than a path that leads on with at least this chance."""
        leads = [path for path in self.paths.values() if len(path.records) == length and not path.is_rival]
        for path in sorted(leads, key=lambda path: -path.leads)[:BEAM]:
            if path.leads >= bar:
                self.models.judge.uses["hop head"] += 1
                names = set(terms_of(wording(path.last))) - set(self.ranking.terms)
                for candidate in self.ranking.linked_to(names, LINKS + length):
                    if candidate.record.id not in path.ids:
                        yield (*path.records, candidate.record)

    def answering(self) -> list[Path]:
        """Best first. A longer path counts only where it adds to its start."""
        passing = {ids: path for ids, path in self.paths.items() if path.answers >= self.config.coverage_threshold}
        return sorted(
            (path for ids, path in passing.items() if not path.is_rival and path.adds_to(passing.get(ids[:-1]))),
            key=lambda path: -path.answers,
        )

    def best_chance(self) -> float:
        return max((path.answers for path in self.answering()), default=0)

    def merit(self, candidate: Candidate) -> float:
        """A record is as good as the best path that it is on."""
        if is_aside(candidate.record):
            return candidate.standing
        paths = [path for ids, path in self.paths.items() if candidate.record.id in ids and not path.is_rival]
        return candidate.standing + RERANK_WEIGHT * max((path.answers for path in paths), default=0)

    def may_answer(self, record: pb.Record) -> bool:
        question = self.ranking.question
        if record.kind != pb.RECORD_KIND_QUOTED:
            return not is_out_of_date(record, question, self.now)
        # The "I" of a pasted text is someone else.
        names_it = ASKS_ABOUT_A_QUOTATION.search(question) or set(terms_of(record.cue)).intersection(self.ranking.terms)
        return bool(names_it) or not (FIRST_PERSON.search(question) or FIRST_PERSON.search(record.text))

    def newer(self, record: pb.Record) -> list[pb.Record]:
        return self._linked_after(record)[:NEWER_VERSIONS]

    def latest(self, record: pb.Record) -> pb.Record:
        return max([record, *self._linked_after(record)], key=version_order)

    def _linked_after(self, record: pb.Record) -> list[pb.Record]:
        """The later records that are linked to it, directly or through one another."""
        found: dict[str, pb.Record] = {}
        pending = [record]
        while pending:
            older = pending.pop()
            for other in self.records.linked(older):
                if other.id not in found and version_order(other) > version_order(older):
                    found[other.id] = other
                    if len(found) < MAX_FOLLOWED_LINKS:
                        pending.append(other)
        return [other for other in found.values() if self.ranking.allows(other) and self.may_answer(other)]

    def _weigh_newer(self, paths: list[Path]) -> None:
        promising = [path for path in paths if path.promise >= self.config.coverage_threshold]
        self.weigh([(*path.records[:-1], newer) for path in promising for newer in self.newer(path.last)])

    def _is_beyond_doubt(self, path: Path) -> bool:
        """A likely answer that also holds every word of the question is as good as a sure one."""
        _, words_held = self.ranking.likeness(*path.records)
        return path.answers >= (SURE_ANSWER if np.isclose(words_held, 1) else MOST_UNSURE)

    def _pair_of(self, chain: Chain) -> tuple[str, str]:
        return self.ranking.perspective.question_for(chain[0]), " ".join(map(spelled_out, chain))
