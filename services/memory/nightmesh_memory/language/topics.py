"""Which records the topic of a request to forget names, or only mentions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from nightmesh.core.terms import folded, is_chinese, mentions, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.rendering import searchable
from nightmesh_memory.store.keys import USER, attribute_key, entity_key

PADDING = re.compile(
    r"^(?:(?:everything|all|anything|what|the \w+) (?:(?:that )?(?:i (?:said|told you)|you know) )?about "
    r"|that (?=.)|关于|有关)"
    r"|(?:,? please|'s (?:details|information)| (?:details|information|info)"
    r"|的?(?:相关)?(?:信息|事情?|记录|内容)|吧|\?)+$"
)
EVERYTHING = re.compile(r"everything|all|me|it all|all of it|我|一切|(?:我的)?(?:所有|全部|一切)的?")
LAST_MESSAGE = re.compile(r"that|this|what i just (?:said|told you)|我?刚才(?:说的话?|那句话?|的话?)?")
# Fewer terms than this in a row can be chance. Chinese terms are pairs of characters, so three are four characters.
PHRASE_TERMS = {"en": 2, "zh": 3}


@dataclass
class Matches:
    named: list[pb.Record] = field(default_factory=list)  # by structure, a name or a whole phrase: beyond doubt
    swept: list[pb.Record] = field(default_factory=list)  # by "everything" or "what I just said"
    worded: list[pb.Record] = field(default_factory=list)  # they hold its words, perhaps in another sense


def matches_of(records: Iterable[pb.Record], request_topic: str) -> Matches:
    records = list(records)
    topic = PADDING.sub("", folded(request_topic)).strip()
    if EVERYTHING.fullmatch(topic):
        return Matches(swept=records)
    if LAST_MESSAGE.fullmatch(topic):
        return Matches(swept=last_message(records))
    name = attribute_key(topic)
    wanted = set(terms_of(topic))
    structured = [record for record in records if name in _names_of(record)]
    matches = Matches(named=list(structured))
    for record in records:
        if not wanted or (structured and record.HasField("fact")):
            continue
        words = f"{searchable(record)} {record.fact.value}"
        if wanted <= set(terms_of(words)):
            is_named = mentions(words, name) and _is_distinctive(name, request_topic, words)
            (matches.named if is_named else matches.worded).append(record)
    return matches


def last_message(records: list[pb.Record]) -> list[pb.Record]:
    latest = max(records, key=lambda record: record.id, default=pb.Record())
    return [
        record for record in records if record.id == latest.id or (latest.message and record.message == latest.message)
    ]


def _is_distinctive(name: str, request_topic: str, words: str) -> bool:
    """Whether a text that holds these very words must be about them."""
    if len(terms_of(name)) >= PHRASE_TERMS["zh" if is_chinese(name) else "en"] or any(map(str.isdigit, name)):
        return True
    proper = name.title()
    return not is_chinese(name) and proper in request_topic and proper in words


def _names_of(record: pb.Record) -> set[str]:
    if not record.HasField("fact"):
        return set()
    entity = entity_key(record.fact.entity)
    attributes = {attribute_key(name) for name in (record.fact.attribute, *record.aliases)}
    if entity == USER:
        return attributes
    return {entity, *(f"{entity}{link}{attribute}" for attribute in attributes for link in ("'s ", "的"))}
