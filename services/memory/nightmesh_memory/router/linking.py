"""Whether a statement replaces a stored record. Clear structure supersedes it, and a guess only links the two."""

from dataclasses import dataclass, replace

import numpy as np

from nightmesh.core.terms import folded, mentions, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config
from nightmesh_memory.language.cues import ADDS, LAUGHING
from nightmesh_memory.language.rendering import wording
from nightmesh_memory.language.statements import Statement, names_what_changed, without_lead_in, without_value
from nightmesh_memory.language.values import shape_of
from nightmesh_memory.models.chances import Chances
from nightmesh_memory.models.judge import Judge
from nightmesh_memory.models.labels import Intent, Relation
from nightmesh_memory.retrieval.ranking import SAME_SUBJECT, Query, Ranking, share_of_terms
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.router.classify import value_in
from nightmesh_memory.store.keys import attribute_key, entity_key, has_attribute_of, has_many_values
from nightmesh_memory.store.record import is_active, is_aside

REPLACE_CANDIDATES = 3
JUST_SAID_CANDIDATES = 12
# "Actually, make that Thursday" nearly always means what was just said, so less is asked of it.
FIX_DISCOUNT = 0.25
# Less still of a fix so short that it can have no subject of its own.
BARE_FIX_DISCOUNT = 0.1
BARE_TERMS = 3
# A link takes nothing away, so it needs less than lending a statement the subject of another does.
LINK_DISCOUNT = 0.5
# With the same attribute, the judge must still give this much: "My mug is green" and "My mug is from Delft".
SAME_NUMBER_BAR = 0.05
SAME_SHAPE_BAR = 0.5
OTHER_SHAPE_BAR = 0.9
USUAL_COSINE = 0.6


@dataclass(frozen=True)
class ClassifiedStatement:
    statement: Statement
    record_ids: tuple[str, ...] = ()  # the records that it seems to replace
    subject: str = ""  # what it is about, where its own words don't say


def clearly_replaces(judge: Judge, statement: Statement, holder: pb.Record) -> bool:
    """Whether a statement with the same entity and attribute as a record gives the same fact a new value."""
    if statement.fact is None or LAUGHING.search(statement.text):
        return False
    old = wording(holder)
    likeness = (USUAL_COSINE, share_of_terms(statement.text, old))
    chance = judge.weigh(Relation.REPLACES, [(statement.text, old)], [likeness])[0, Relation.REPLACES]
    shape = shape_of(statement.fact.value)
    if shape != shape_of(holder.fact.value):
        return statement.signals_change and bool(chance >= OTHER_SHAPE_BAR)
    is_plain = shape == "number" or mentions(statement.text, holder.fact.value)
    return bool(chance >= (SAME_NUMBER_BAR if is_plain else SAME_SHAPE_BAR))


class Linker:
    def __init__(self, memory: UserMemory, judge: Judge, config: Config, origin: pb.Origin) -> None:
        self._memory = memory
        self._judge = judge
        self._threshold = config.replace_threshold
        self._origin = origin

    def link(self, statement: Statement, query: Query) -> ClassifiedStatement:
        if self._threshold == 1 or statement.is_doubtful or LAUGHING.search(statement.text):
            return ClassifiedStatement(statement)
        just_said = self._just_said() if statement.intent is Intent.FIX else []
        if just_said and ADDS.search(statement.text):  # "And Peru too" leans on what was just said, and leaves it true
            subject = self._subject(just_said[-1])
            return ClassifiedStatement(
                replace(statement, intent=Intent.FACT), subject=subject if "…" in subject else ""
            )
        ranking = Ranking(self._memory.records, self._memory.index, query)
        similar = just_said + self._candidates(statement, ranking)
        records = list({record.id: record for record in similar if _may_replace(statement, record)}.values())
        pairs = [(statement.text, wording(record)) for record in records]
        chances = self._judge.weigh(Relation.REPLACES, pairs, list(map(ranking.likeness, records)))[
            :, Relation.REPLACES
        ]
        self._judge.uses["same-fact head"] += len(records)
        scored = sorted(zip(chances, records, strict=True), key=lambda pair: -pair[0])
        likely = [record for chance, record in scored if chance >= self._bar(statement, record in just_said, chances)]
        if statement.intent is Intent.FIX:
            likely = [record for record in likely if record in just_said][:1] or likely[:1]
        possible = [record for chance, record in scored if chance >= self._threshold * LINK_DISCOUNT]
        subject = self._subject(likely[0]) if likely and _needs_subject(statement, likely[0]) else ""
        return ClassifiedStatement(statement, tuple(dict.fromkeys(record.id for record in likely + possible)), subject)

    def _candidates(self, statement: Statement, ranking: Ranking) -> list[pb.Record]:
        """If the fact has an earlier version, the records that are only faintly alike were weighed against that."""
        speaker = self._origin.speaker
        similar = ranking.similar(REPLACE_CANDIDATES, speaker)
        fact = statement.fact
        earlier = next((record for record in similar if fact and has_attribute_of(record, fact)), None)
        if earlier is None:
            return similar
        linked = list(filter(is_active, self._memory.records.linked(earlier)))
        return ranking.similar(REPLACE_CANDIDATES, speaker, SAME_SUBJECT) + linked[-REPLACE_CANDIDATES:]

    def _bar(self, statement: Statement, was_just_said: bool, chances: Chances) -> float:
        is_bare = statement.signals_change and len(terms_of(statement.text)) <= BARE_TERMS
        if was_just_said:
            return self._threshold * (BARE_FIX_DISCOUNT if is_bare else FIX_DISCOUNT)
        if is_bare and statement.fact is None and any(map(str.isdigit, statement.text)):
            # "我换到 E-4402 了" gives the judge little to go on, and a bare change of number must be to something.
            return float(np.clip(chances.max(), self._threshold * LINK_DISCOUNT, self._threshold))
        return self._threshold

    def _just_said(self) -> list[pb.Record]:
        records = self._memory.records
        latest = records.latest_fact() or pb.Record()
        said = records.tagged(("message", latest.message))[-JUST_SAID_CANDIDATES:] or [latest]
        here = (self._origin.speaker, self._origin.session)
        return [
            record
            for record in said
            if is_active(record) and not is_aside(record) and (record.origin.speaker, record.origin.session) == here
        ]

    def _subject(self, record: pb.Record) -> str:
        """Its words, less its value."""
        if "…" in record.about:
            return record.about
        text = wording(record)
        value = record.fact.value if record.fact.value in text else ""
        return without_value(text, value or value_in(text, self._judge.read([text])[0]))


def _may_replace(statement: Statement, record: pb.Record) -> bool:
    new = statement.fact
    old = record.fact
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
    # "Language" may be "default language", and is never "project name". The same name is for structure to settle.
    one, other = (set(terms_of(attribute_key(fact.attribute))) for fact in (new, old))
    return one < other or other < one


def _needs_subject(statement: Statement, replaced: pb.Record) -> bool:
    """Whether it leans on the record that it replaces, and would not be understood without it."""
    is_apart = statement.signals_change and not set(terms_of(statement.text)) & set(terms_of(wording(replaced)))
    has_subject = names_what_changed(statement.text)
    return statement.fact is None and (statement.intent is Intent.FIX or (is_apart and not has_subject))
