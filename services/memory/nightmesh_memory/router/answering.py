"""A whole probe: an overview, or the records that answer, and then the preferences that bear on the request."""

import heapq
from collections.abc import Sequence
from itertools import zip_longest

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import ASKS_TO_RECALL
from nightmesh_memory.language.rendering import evidence_of
from nightmesh_memory.language.tense import period_in, said_on
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.heads import Purpose
from nightmesh_memory.models.labels import Act
from nightmesh_memory.retrieval.ranking import Query, Ranking
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.router.paths import SURE_ANSWER
from nightmesh_memory.router.preferences import Preferences
from nightmesh_memory.router.probing import LIST_LIMIT, Inquiry
from nightmesh_memory.store.keys import kind_tag
from nightmesh_memory.store.record import ASIDE_KINDS, FACT_KINDS, is_active, is_aside, now, version_order
from nightmesh_memory.store.versions import active_at


class Answerer:
    def __init__(
        self, memory: UserMemory, models: Models, config: Config, request: pb.ProbeRequest | pb.SearchRequest
    ) -> None:
        self._memory = memory
        self._models = models
        self._config = config
        self._limit = request.limit
        self._now = now()
        self._past: list[pb.Record] | None = None  # the records that were active at `as_of`
        if request.HasField("as_of"):
            self._now = request.as_of.ToDatetime(self._now.tzinfo)
            self._past = list(active_at(memory.records, request.as_of))

    def search(self, queries: Sequence[Query]) -> list[pb.Evidence]:
        found = [self._inquiry(query, FACT_KINDS + ASIDE_KINDS).search(self._limit) for query in queries]
        return _in_turns(found)[: self._limit]

    def probe(self, queries: Sequence[Query]) -> pb.ProbeResponse:
        """For several questions, the decision on the best answered, with the evidence for all."""
        responses = list(map(self._probe, queries))
        best = max(responses, key=lambda response: (bool(response.evidence), response.needed, response.score))
        if len(responses) == 1:
            return best
        merged = pb.ProbeResponse()
        merged.CopyFrom(best)
        merged.ClearField("evidence")
        merged.evidence.extend(_in_turns([response.evidence for response in responses])[: self._limit or None])
        return merged

    def _probe(self, query: Query) -> pb.ProbeResponse:
        [purpose] = self._models.heads.read([query.text])
        response = self._overview(query) if purpose.does(Act.OVERVIEW) else self._answer(query)
        if self._past is None:
            self._add_preferences(response, query, purpose)
        return response

    def _answer(self, query: Query) -> pb.ProbeResponse:
        response = self._inquiry(query, FACT_KINDS).probe(self._limit)
        if (
            response.needed
            and response.score < SURE_ANSWER
            and self._memory.records.ids(kind_tag(pb.RECORD_KIND_QUOTED))
        ):
            quoted = self._inquiry(query, [pb.RECORD_KIND_QUOTED]).probe(self._limit)
            if quoted.evidence and quoted.score > response.score:
                return quoted
        return response

    def _overview(self, query: Query) -> pb.ProbeResponse:
        """The latest facts, of the period that the question names if it names one."""
        active = filter(is_active, self._memory.records) if self._past is None else self._past
        facts = (record for record in active if not is_aside(record))
        if period := period_in(query.text, self._now):
            first, last = period
            facts = (record for record in facts if first <= said_on(record).isoformat() <= last)
        latest = heapq.nlargest(self._limit or LIST_LIMIT, facts, key=version_order)
        if not latest:
            return pb.ProbeResponse(stop_reason=pb.STOP_REASON_BELOW_THRESHOLD, needed=True)
        return pb.ProbeResponse(
            stop_reason=pb.STOP_REASON_EVIDENCE_FOUND,
            evidence=[evidence_of(record, 1, self._now) for record in latest],
            needed=True,
            coverage=pb.COVERAGE_ANSWERED,
            score=1,
        )

    def _add_preferences(self, response: pb.ProbeResponse, query: Query, purpose: Purpose) -> None:
        preferences = Preferences(self._memory, self._models)
        response.instructions.extend(evidence_of(record, 1, self._now) for record in preferences.instructions())
        if not purpose.does(Act.TASK) or ASKS_TO_RECALL.search(query.text):
            return
        bearing = [evidence_of(record, chance, self._now) for record, chance in preferences.bearing_on(purpose)]
        if not (bearing or response.instructions):
            return
        # The request may be a question after all, so its best answer never gives way to a preference.
        sure = [*response.evidence[:1], *(item for item in response.evidence if item.score >= SURE_ANSWER)]
        ordered: dict[str, pb.Evidence] = {}
        for item in (*sure, *bearing, *response.instructions, *response.evidence):
            ordered.setdefault(item.record_id, item)
        evidence = list(ordered.values())[: self._limit or None]
        response.ClearField("evidence")
        response.evidence.extend(evidence)
        response.stop_reason = pb.STOP_REASON_EVIDENCE_FOUND
        response.needed = True

    def _inquiry(self, query: Query, kinds: Sequence[int]) -> Inquiry:
        among = None if self._past is None else [record.id for record in self._past]
        ranking = Ranking(self._memory.records, self._memory.index, query, among, kinds)
        return Inquiry(self._memory.records, ranking, self._models, self._config, self._now)


def _in_turns(lists: Sequence[Sequence[pb.Evidence]]) -> list[pb.Evidence]:
    """The first of each list, then the second of each, and so on. No record comes twice."""
    merged: dict[str, pb.Evidence] = {}
    for items in zip_longest(*lists):
        for item in filter(None, items):
            merged.setdefault(item.record_id, item)
    return list(merged.values())
