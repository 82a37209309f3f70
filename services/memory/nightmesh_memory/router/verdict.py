"""From the weighed paths to a probe's reply: whether the question is answered, and by which records."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.cues import says_change
from nightmesh_memory.language.lookalikes import is_about_another
from nightmesh_memory.language.rendering import evidence_of, wording
from nightmesh_memory.retrieval.ranking import Candidate
from nightmesh_memory.router.outdating import successors
from nightmesh_memory.router.paths import SURE_ANSWER, Path
from nightmesh_memory.router.weighing import Weigher
from nightmesh_memory.store.keys import attribute_key, entity_key
from nightmesh_memory.store.record import version_order

USUAL_LIMIT = 3
MAX_COMPARED = 8
# A question about a name that no record holds is nearly always a near miss, so it needs a surer answer.
STRANGER_BAR = 0.7
# When another speaker's record answers about as well, the question has likely mixed the two up.
RIVAL_SHARE = 0.97


class Verdict:
    def __init__(self, weigher: Weigher, *, is_glance: bool) -> None:
        self._weigher = weigher
        self._is_glance = is_glance
        self._records = weigher.records
        self._ranking = weigher.ranking
        self._config = weigher.config

    def response(self, candidates: list[Candidate], limit: int) -> pb.ProbeResponse:
        response = pb.ProbeResponse(stop_reason=pb.STOP_REASON_NOT_COVERED, needed=True)
        paths = sorted(self._weigher.paths.values(), key=lambda path: -path.answers)
        for path in paths:
            response.hops.add(record_ids=path.ids, score=path.answers, leads_on=path.leads, other_speaker=path.is_rival)
        best, runner_up, *_ = [*(path.answers for path in paths if not path.is_rival), 0, 0]
        rival = max((path.answers for path in paths if path.is_rival), default=0)
        response.score = best
        response.margin = best - runner_up
        answering = self._weigher.answering()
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
        share = 1 / 3 if self._weigher.wants_list else (USUAL_LIMIT / limit) ** 2
        listed = {_attribute_of(path.last) for path in answering if self._weigher.wants_list} - {None}
        for candidate in sorted(candidates, key=self._weigher.merit, reverse=True):
            path = self._weigher.paths.get((candidate.record.id,))
            if not path or path.is_rival:
                continue
            if path.answers >= self._config.coverage_threshold * share or _attribute_of(candidate.record) in listed:
                yield path

    def _without_lookalikes(self, paths: list[Path]) -> list[Path]:
        """A question on room 214 is not answered by what is said of room 215."""
        sure = [
            path.records[0] for path in paths[:MAX_COMPARED] if len(path.records) == 1 and path.answers >= SURE_ANSWER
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
        newer = successors(self._old_and_new(paths), self._ranking, self._weigher.models, self._config)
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
            old = self._weigher.paths.get(ids)
            if old is None:
                continue
            for newer in self._weigher.newer(old.last):
                if new := self._weigher.paths.get((*ids[:-1], newer.id)):
                    pairs[old.ids, new.ids] = old, new
        best = paths[:USUAL_LIMIT]
        changes = [
            path for path in self._weigher.paths.values() if len(path.records) == 1 and says_change(path.last.text)
        ]
        later = changes if self._is_glance else best + changes
        for old, new in product(best, later):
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
            evidence.setdefault(record.id, evidence_of(record, score, self._weigher.now))
        return list(evidence.values())


def _attribute_of(record: pb.Record) -> tuple[str, str] | None:
    return (entity_key(record.fact.entity), attribute_key(record.fact.attribute)) if record.HasField("fact") else None
