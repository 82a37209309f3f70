"""Which records a request to forget means: some beyond doubt, and others by a guess."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from nightmesh.core.terms import mentions
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import SWEEPING
from nightmesh_memory.language.rendering import borrows_subject, spelled_out
from nightmesh_memory.language.statements import (
    CLAUSE_BREAK,
    GIVES_A_DETAIL,
    MEANS_LAST_MESSAGE,
    continues,
    stands_alone,
)
from nightmesh_memory.language.topics import last_message, matches_of
from nightmesh_memory.models.judge import Judge, Likeness
from nightmesh_memory.models.labels import Relation
from nightmesh_memory.retrieval.ranking import Query, Ranking, share_of_terms
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.router.classify import clauses_in
from nightmesh_memory.store.record import ASIDE_KINDS, is_active, is_aside

FORGET_CANDIDATES = 12
# Past this many records that hold the topic's words, the oldest are hidden unjudged.
MAX_JUDGED = 200
# A request nearly always means something stored, so the likeliest record needs less. So does one that holds the
# topic's words, and another clause or version of one that is meant.
DISCOUNT = 0.2
# A sentence that was stored whole may still hold two facts.
POSSIBLE_CUT = 0.15


@dataclass(frozen=True)
class Targets:
    named: tuple[str, ...] = ()  # beyond doubt
    about: tuple[str, ...] = ()  # they hold the topic's words and the judge agrees, or the topic is "everything"
    guessed: tuple[str, ...] = ()
    spared: tuple[tuple[str, str], ...] = ()  # a record's id, and a clause of it that states another fact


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
        spared = () if SWEEPING.search(request) else self._other_facts(meant[-MAX_JUDGED:], request, ranking)
        return Targets(_ids(matches.named), _ids(about), _ids(guessed), tuple(dict.fromkeys(spared)))

    def _other_facts(self, meant: list[pb.Record], request: str, ranking: Ranking) -> Iterator[tuple[str, str]]:
        """In "My PIN is 4471, I row on Sundays", forgetting the PIN must not cost the rowing."""
        whole = [record for record in meant if is_active(record) and not is_aside(record) and not record.about]
        whole = [record for record in whole if CLAUSE_BREAK.search(record.text)]
        for record, reading in zip(whole, self._judge.read([record.text for record in whole]), strict=True):
            clauses = list(clauses_in(record.text, reading, POSSIBLE_CUT))
            if len(clauses) == 1:
                continue
            cosine, _ = ranking.likeness(record)
            chances = self._weigh(request, clauses, [(cosine, share_of_terms(request, clause)) for clause in clauses])
            low_bar = self._threshold * DISCOUNT
            if max(chances) < low_bar:  # it is not clear which clause is meant
                continue
            for clause, chance in zip(clauses, chances, strict=True):
                if chance < low_bar * DISCOUNT and stands_alone(clause):
                    yield record.id, clause

    def _going_with(self, meant: list[pb.Record], request: str, ranking: Ranking) -> list[pb.Record]:
        """Their other clauses, and the records that seem to be their other versions."""
        clauses = [clause for record in meant[-MAX_JUDGED:] for clause in self._rest_of_sentence(record)]
        found = list(clauses) if SWEEPING.search(request) else self._details_of(meant[-MAX_JUDGED:])
        seen = {record.id for record in meant}
        pending = list(meant)
        while pending and len(seen) < MAX_JUDGED:
            record = pending.pop()
            others = [other for other in self._memory.records.linked(record) if other.id not in seen]
            chances = self._chances(request, ranking, others)
            for other in others:
                seen.add(other.id)
                older, newer = (record, other) if record.id in other.may_replace else (other, record)
                if borrows_subject(newer, older) or chances[other.id] >= self._threshold * DISCOUNT:
                    found.append(other)
                    pending.append(other)
        chances = self._chances(request, ranking, clauses)
        return found + [clause for clause in clauses if chances[clause.id] >= self._threshold * DISCOUNT]

    def _details_of(self, records: list[pb.Record]) -> list[pb.Record]:
        """The "extension 4062" that follows someone's name."""
        details: list[pb.Record] = []
        for record in records:
            details += takewhile(lambda clause: GIVES_A_DETAIL.match(clause.text), self._rest_of_sentence(record))
        return details

    def _rest_of_sentence(self, record: pb.Record) -> Iterator[pb.Record]:
        """A clause such as "valid until June" is part of the details of the one that it was cut from."""
        while (after := self._memory.records.beside(record)[1]) and continues(record.text, after.text):
            yield after
            record = after

    def _chances(self, request: str, ranking: Ranking, records: list[pb.Record]) -> dict[str, float]:
        chances = self._weigh(request, list(map(spelled_out, records)), list(map(ranking.likeness, records)))
        return {record.id: chance for record, chance in zip(records, chances, strict=True)}

    def _weigh(self, request: str, texts: list[str], likeness: list[Likeness]) -> list[float]:
        """The chance that the request means each text."""
        rows = self._judge.weigh(Relation.FORGETS, [(request, text) for text in texts], likeness)
        self._judge.uses["forgetting head"] += len(texts)
        return [float(chance) for chance in rows[:, Relation.FORGETS]]


def _ids(records: list[pb.Record]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(record.id for record in records))
