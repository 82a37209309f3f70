"""Guessing which stored records a statement replaces, or asks to forget. Clear structure is never overruled."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nightmesh.core.terms import folded, mentions, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import LAUGHING, SWEEPING
from nightmesh_memory.language.statements import Statement, continues, without_lead_in, without_value
from nightmesh_memory.language.structure import ADDS, attribute_key, entity_key, has_many_values
from nightmesh_memory.models.judge import Chances, Judge
from nightmesh_memory.models.labels import Intent, Relation
from nightmesh_memory.retrieval.ranking import Query, Ranking
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.router.classify import value_in
from nightmesh_memory.router.writing import ClassifiedStatement
from nightmesh_memory.store.record import attribute_tag, wording

REPLACE_CANDIDATES, FORGET_CANDIDATES = 3, 12
LEAST_SIMILARITY = 0.1
# "Actually, make that Thursday" nearly always means what was just said, so less is asked of it.
# Less still of a fix so short that it can have no subject of its own.
FIX_DISCOUNT, BARE_FIX_DISCOUNT, BARE_TERMS = 0.25, 0.1, 3
# "我换到 E-4402 了" gives the judge little to go on, and a bare change of number must be to something.
BARE_NUMBER_DISCOUNT = 0.5
# A request to forget nearly always means something stored, and hiding can be undone.
LIKELIEST_DISCOUNT = 0.2
# Below this, two statements only look alike: "My mug is green" and "My mug is from Delft".
VETO = 0.05
SAME_FRAME = 0.6


class Guesser:
    def __init__(self, memory: UserMemory, judge: Judge, config: Config, origin: pb.Origin | None) -> None:
        """With no origin, a request to forget covers every speaker."""
        self._memory, self._judge, self._config, self._origin = memory, judge, config, origin

    def forgotten_by(self, request: str, query: Query) -> list[str]:
        ranking = Ranking(self._memory.records, self._memory.index, query)
        records = self._similar(ranking, FORGET_CANDIDATES)
        threshold, forgets = self._config.forget_threshold, self._weigh(Relation.FORGETS, request, ranking, records)
        self._judge.uses["forgetting head"] += len(records)
        bar = threshold if threshold == 1 else _bar(forgets, threshold, LIKELIEST_DISCOUNT)
        meant = [record for record, chance in zip(records, forgets, strict=True) if chance >= bar]
        if SWEEPING.search(request):
            meant += [clause for record in meant for clause in self._rest_of_sentence(record)]
        return [record.id for record in meant]

    def hear(self, statement: Statement, query: Query) -> ClassifiedStatement:
        if statement.intent is Intent.FORGET:
            return ClassifiedStatement(statement, self.forgotten_by(statement.text, query))
        threshold = self._config.replace_threshold
        if threshold == 1 or statement.is_doubtful:
            return ClassifiedStatement(statement)
        if LAUGHING.search(statement.text):  # it may be a joke, so it stands beside what it would replace
            return ClassifiedStatement(replace(statement, fact=None) if self._holder_of(statement.fact) else statement)
        just_said = self._just_said() if statement.intent is Intent.FIX else []
        if just_said and ADDS.search(statement.text):  # "And Peru too" leans on what was just said, and leaves it true
            subject = self._subject(just_said[-1])
            return ClassifiedStatement(
                replace(statement, intent=Intent.FACT), subject=subject if "…" in subject else ""
            )
        held, ranking = self._holder_of(statement.fact), Ranking(self._memory.records, self._memory.index, query)
        similar = [
            each for each in just_said + self._similar(ranking, REPLACE_CANDIDATES) if _may_replace(statement, each)
        ]
        records = list({each.id: each for each in held + similar}.values())
        chances = self._weigh(Relation.REPLACES, statement.text, ranking, records)
        self._judge.uses["same-fact head"] += len(records)
        scored = sorted(zip(chances, records, strict=True), key=lambda pair: -pair[0])
        if any(chance < VETO and record in held for chance, record in scored):
            return ClassifiedStatement(replace(statement, fact=None))
        is_bare = statement.signals_change and len(terms_of(statement.text)) <= BARE_TERMS
        discount = BARE_FIX_DISCOUNT if is_bare else FIX_DISCOUNT
        is_bare_number = is_bare and statement.fact is None and any(map(str.isdigit, statement.text))
        bar = _bar(chances, threshold, BARE_NUMBER_DISCOUNT) if is_bare_number else threshold
        replaced = [
            record
            for chance, record in scored
            if record not in held
            and chance >= (threshold * discount if record in just_said else bar)
            and (record in just_said or statement.signals_change or self._differ_only_in_value(statement, record))
        ]
        if statement.intent is Intent.FIX:
            replaced = [each for each in replaced if each in just_said][:1] or replaced[:1]
        subject = self._subject(replaced[0]) if replaced and _needs_subject(statement, replaced[0]) else ""
        return ClassifiedStatement(statement, [record.id for record in replaced], subject)

    def _weigh(self, relation: Relation, text: str, ranking: Ranking, records: list[pb.Record]) -> Chances:
        pairs = [(text, wording(each)) for each in records]
        return self._judge.weigh(relation, pairs, list(map(ranking.likeness, records)))[:, relation]

    def _similar(self, ranking: Ranking, count: int) -> list[pb.Record]:
        found = ranking.best(3 * count, in_context=False)
        return [each.record for each in found if each.similarity >= LEAST_SIMILARITY and self._is_own(each.record)][
            :count
        ]

    def _rest_of_sentence(self, record: pb.Record) -> Iterator[pb.Record]:
        """A clause such as "valid until June" is part of the details of the one that it was cut from."""
        while (after := self._memory.records.beside(record)[1]) and continues(record.text, after.text):
            yield (record := after)

    def _just_said(self) -> list[pb.Record]:
        records = self._memory.records
        latest = records.get(records.latest_id()) or pb.Record()
        records = records.tagged(("message", latest.message))[-FORGET_CANDIDATES:] or [latest]
        return [
            each
            for each in records
            if self._is_own(each) and self._origin and each.origin.session == self._origin.session
        ]

    def _holder_of(self, fact: pb.Fact | None) -> list[pb.Record]:
        """The record that this fact's structure would supersede."""
        if fact is None or self._origin is None or has_many_values(fact):
            return []
        named = self._memory.records.tagged(attribute_tag(self._origin.speaker, fact.entity, fact.attribute))
        return [each for each in named if self._is_own(each) and folded(each.fact.value) != folded(fact.value)][-1:]

    def _is_own(self, record: pb.Record) -> bool:
        is_active = record.state == pb.RECORD_STATE_ACTIVE
        return is_active and (self._origin is None or record.origin.speaker == self._origin.speaker)

    def _differ_only_in_value(self, statement: Statement, record: pb.Record) -> bool:
        """People come back to a subject far more often than they change a fact without saying so."""
        frames = self._frame(statement.text, statement.fact), self._subject(record)
        new, old = (set(terms_of(each)) for each in frames)
        is_alike = len(new & old) > SAME_FRAME * len(new | old)
        return all("…" in each for each in frames) and is_alike and not record.dates

    def _subject(self, record: pb.Record) -> str:
        return record.about or self._frame(wording(record), record.fact)

    def _frame(self, text: str, fact: pb.Fact | None) -> str:
        value = fact.value if fact and fact.value in text else ""
        return without_value(text, value or value_in(text, self._judge.read([text])[0]))


def _bar(chances: Chances, threshold: float, discount: float) -> float:
    """If none reaches the threshold, the likeliest alone may pass, at a discount."""
    return float(np.clip(chances.max(initial=0), threshold * discount, threshold))


def _may_replace(statement: Statement, record: pb.Record) -> bool:
    new, old = statement.fact, record.fact
    if not statement.signals_change and set(terms_of(without_lead_in(statement.text))) <= set(terms_of(record.text)):
        return False
    if folded(statement.text) == folded(record.text):
        return False
    if new is None or not record.HasField("fact"):
        return statement.signals_change or not ADDS.search(statement.text)
    if entity_key(new.entity) != entity_key(old.entity) or folded(new.value) == folded(old.value):
        return False
    if has_many_values(new) or has_many_values(old):
        return mentions(statement.text, old.value)
    # "Language" may be "default language", and is never "project name".
    one, other = (set(terms_of(attribute_key(each.attribute))) for each in (new, old))
    return one <= other or other <= one


def _needs_subject(statement: Statement, replaced: pb.Record) -> bool:
    """Whether it would be found, and understood, with the record that it replaces out of sight."""
    is_apart = not set(terms_of(statement.text)) & set(terms_of(wording(replaced)))
    return statement.fact is None and (statement.intent is Intent.FIX or is_apart)
