"""Which records a request to forget means: some beyond doubt, and others by a guess."""

from collections.abc import Iterator
from dataclasses import dataclass

from nightmesh.core.terms import mentions
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import SWEEPING
from nightmesh_memory.language.rendering import spelled_out
from nightmesh_memory.language.statements import MEANS_LAST_MESSAGE, continues
from nightmesh_memory.language.topics import last_message, matches_of
from nightmesh_memory.models.judge import Judge
from nightmesh_memory.models.labels import Relation
from nightmesh_memory.retrieval.ranking import Query, Ranking
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.store.record import ASIDE_KINDS, is_aside

FORGET_CANDIDATES = 12
# Past this many records that hold the topic's words, the oldest are hidden unjudged.
MAX_JUDGED = 200
# A request nearly always means something stored, so the likeliest record needs less. So does one that holds the
# topic's words, and another clause or version of one that is meant.
DISCOUNT = 0.2


@dataclass(frozen=True)
class Targets:
    named: tuple[str, ...] = ()  # beyond doubt
    about: tuple[str, ...] = ()  # they hold the topic's words and the judge agrees, or the topic is "everything"
    guessed: tuple[str, ...] = ()


class TargetFinder:
    def __init__(self, memory: UserMemory, judge: Judge, config: Config, speaker: str | None) -> None:
        """With no speaker, a request covers them all."""
        self._memory = memory
        self._judge = judge
        self._threshold = config.forget_threshold
        self._speaker = speaker

    def find(self, request: str, topic: str, query: Query) -> Targets:
        records = self._memory.records
        own = [record for record in records if self._speaker in (None, record.origin.speaker)]
        matches = matches_of(own, topic)
        if not (matches.named or matches.worded) and MEANS_LAST_MESSAGE.match(request):
            matches.swept = last_message(own)
        if matches.swept:
            return Targets(about=_ids(matches.swept))
        ranking = Ranking(records, self._memory.index, query)
        asides = Ranking(records, self._memory.index, query, kinds=ASIDE_KINDS).similar(3, self._speaker)
        similar = ranking.similar(FORGET_CANDIDATES, self._speaker)
        if any(record.HasField("fact") for record in matches.named):  # structure has settled which fact it is
            similar = [record for record in similar if not record.HasField("fact")]
        chances = self._chances(request, ranking, matches.worded[-MAX_JUDGED:] + similar + asides)
        low_bar = self._threshold * DISCOUNT
        about = [record for record in matches.worded if chances.get(record.id, 0) >= self._threshold]
        guessed = [record for record in matches.worded if is_aside(record) or chances.get(record.id, 1) >= low_bar]
        if self._threshold < 1:
            guessed += [record for record in similar + asides if chances[record.id] >= self._threshold]
        if about or matches.named:
            # Beside a record that is surely meant, a doubtful one more likely only shares a word.
            guessed = [record for record in guessed if is_aside(record) or chances.get(record.id, 1) >= self._threshold]
        elif self._threshold < 1 and similar and all(map(is_aside, guessed)):
            likeliest = max(similar, key=lambda record: chances[record.id])
            if chances[likeliest.id] >= low_bar:
                guessed.append(likeliest)
        meant = matches.named + about + guessed
        guessed += self._going_with(meant, request, ranking)
        values = {record.fact.value for record in meant if record.HasField("fact")}
        guessed += [record for record in own if is_aside(record) and any(mentions(record.text, v) for v in values)]
        return Targets(_ids(matches.named), _ids(about), _ids(guessed))

    def _going_with(self, meant: list[pb.Record], request: str, ranking: Ranking) -> list[pb.Record]:
        """Their other clauses, and the records that seem to be their other versions."""
        clauses = [clause for record in meant[-MAX_JUDGED:] for clause in self._rest_of_sentence(record)]
        found = clauses if SWEEPING.search(request) else []
        seen = {record.id for record in meant}
        pending = list(meant)
        while pending and len(seen) < MAX_JUDGED:
            record = pending.pop()
            others = [other for other in self._memory.records.linked(record) if other.id not in seen]
            chances = self._chances(request, ranking, others)
            for other in others:
                seen.add(other.id)
                newer = other if record.id in other.may_replace else record
                if "…" in newer.about or chances[other.id] >= self._threshold * DISCOUNT:
                    found.append(other)
                    pending.append(other)
        chances = self._chances(request, ranking, clauses)
        return found + [clause for clause in clauses if chances[clause.id] >= self._threshold * DISCOUNT]

    def _rest_of_sentence(self, record: pb.Record) -> Iterator[pb.Record]:
        """A clause such as "valid until June" is part of the details of the one that it was cut from."""
        while (after := self._memory.records.beside(record)[1]) and continues(record.text, after.text):
            yield after
            record = after

    def _chances(self, request: str, ranking: Ranking, records: list[pb.Record]) -> dict[str, float]:
        pairs = [(request, spelled_out(record)) for record in records]
        chances = self._judge.weigh(Relation.FORGETS, pairs, list(map(ranking.likeness, records)))
        self._judge.uses["forgetting head"] += len(records)
        return {record.id: float(row[Relation.FORGETS]) for record, row in zip(records, chances, strict=True)}


def _ids(records: list[pb.Record]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(record.id for record in records))
