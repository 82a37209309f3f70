"""What a request to forget covers, and its two speeds: hiding and erasing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from nightmesh.core.terms import folded, mentions, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.structure import USER, attribute_key, entity_key
from nightmesh_memory.store import versions
from nightmesh_memory.store.record import is_hidden, keys_of, searchable
from nightmesh_memory.store.record_set import Draft

PADDING = re.compile(
    r"^(?:(?:everything|all|anything|what|the \w+) (?:(?:that )?(?:i (?:said|told you)|you know) )?about "
    r"|that (?=.)|关于|有关)"
    r"|(?:,? please|'s (?:details|information)| (?:details|information|info)"
    r"|的?(?:相关)?(?:信息|事情?|记录|内容)|吧|\?)+$"
)
EVERYTHING = re.compile(r"everything|all|me|it all|all of it|我|一切|(?:我的)?(?:所有|全部|一切)的?")
LAST_MESSAGE = re.compile(r"that|this|what i just (?:said|told you)|我?刚才(?:说的话?|那句话?|的话?)?")


@dataclass(frozen=True)
class Hiding:
    now: datetime
    erase_at: datetime


def about(draft: Draft, topic: str, speaker: str | None) -> list[pb.Record]:
    """The records that clearly concern a topic: by their structure if any has it, and else by their words."""
    topic = PADDING.sub("", folded(topic)).strip()
    own = [record for record in draft if speaker in (None, record.origin.speaker)]
    if EVERYTHING.fullmatch(topic):
        return own
    if LAST_MESSAGE.fullmatch(topic):
        latest = max(own, key=lambda record: record.id, default=pb.Record())
        return [each for each in own if each.id == latest.id or (each.message and each.message == latest.message)]
    name, wanted = attribute_key(topic), set(terms_of(topic))
    structured = [record for record in own if name in _names_of(record)]
    worded = [
        record
        for record in own
        if wanted and not (structured and record.HasField("fact")) and wanted <= set(terms_of(_all_words(record)))
    ]
    return structured + worded


def guessed(draft: Draft, ids: Iterable[str], clear: list[pb.Record]) -> list[pb.Record]:
    """Where structure has named a record, a guess adds no other that has structure."""
    is_settled = any(record.HasField("fact") for record in clear)
    return [record for record in map(draft.get, ids) if record and not (is_settled and record.HasField("fact"))]


def hide(draft: Draft, records: list[pb.Record], hiding: Hiding) -> None:
    for record in with_related(draft, records):
        if not is_hidden(record):
            record.erase_at.FromDatetime(hiding.erase_at)
            draft.put(record)
            versions.retract(draft, record, hiding.now)
            draft.effects.hidden.append(record.id)


def erase(draft: Draft, records: Iterable[pb.Record]) -> None:
    chains, words = set(), set()
    for record in records:
        draft.erase(record.id)
        draft.effects.erased.append(record.id)
        chains.add(record.chain)
        words.update(terms_of(f"{record.text} {record.fact.value}"))
    # Another speaker's question may have quoted it.
    for record in [each for each in draft if each.cue and words & set(terms_of(each.cue))] if words else ():
        record.ClearField("cue")
        draft.put(record)
    draft.prompt = pb.Record()
    for chain in chains:
        versions.relink(draft, chain)


def erase_hidden(draft: Draft, due_by: datetime | None = None) -> None:
    hidden = [record for record in draft if is_hidden(record)]
    erase(draft, [record for record in hidden if due_by is None or record.erase_at.ToDatetime(UTC) <= due_by])


def with_related(draft: Draft, records: list[pb.Record]) -> list[pb.Record]:
    """With every other version of each, and what the same message said about the same thing."""
    found, pending = {record.id: record for record in records}, list(records)
    siblings: dict[str, list[pb.Record]] = {}  # by message, read once
    while pending:
        record = pending.pop()
        if record.message and record.message not in siblings:
            siblings[record.message] = [
                each for each in draft.tagged(("message", record.message)) if each.id not in found
            ]
        related = [each for tag in (("chain", record.chain), *keys_of(record)) for each in draft.tagged(tag)]
        related += [each for each in siblings.get(record.message, []) if _depends_on(each, record)]
        new = {each.id: each for each in related if each.id not in found}
        found |= new
        pending += new.values()
    return sorted(found.values(), key=lambda record: record.id)


def _depends_on(other: pb.Record, record: pb.Record) -> bool:
    if other.follows == record.id:
        return True
    if not other.HasField("fact"):
        return mentions(other.text, record.fact.value)
    return entity_key(other.fact.entity) in (folded(record.fact.value), attribute_key(record.fact.attribute))


def _names_of(record: pb.Record) -> set[str]:
    entity, attributes = entity_key(record.fact.entity), map(attribute_key, (record.fact.attribute, *record.aliases))
    if not record.HasField("fact"):
        return set()
    if entity == USER:
        return set(attributes)
    return {entity, *(name for each in attributes for name in (f"{entity}'s {each}", f"{entity}的{each}"))}


def _all_words(record: pb.Record) -> str:
    return f"{searchable(record)} {record.fact.value}"
