"""The keys that make two records versions of one fact, and the other tags that records are looked up by."""

import re
from functools import lru_cache

from nightmesh.core.terms import folded
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store.record import is_aside

Tag = tuple[str, ...]

USER = "user"
USER_NAMES = ("", "me", "i", "the user", "我", "用户")
# Attributes whose values accumulate even without `many`.
MANY_VALUED = re.compile(
    r"\b(?:allerg(?:y|ies)|pets?|hobb(?:y|ies)|friends?|child(?:ren)?|kids?|sons?|daughters?|brothers?|sisters?|cousins?"
    r"|colleagues?|skills?|interests?|medications?)$|(?:过敏[原源]?|宠物|爱好|孩子|同事|技能|(?<![男女])朋友)$"
)


def entity_key(entity: str) -> str:
    name = folded(entity)
    return USER if name in USER_NAMES else name.removeprefix("my ").removeprefix("我的")


@lru_cache(maxsize=10_000)
def attribute_key(attribute: str) -> str:
    return folded(attribute.replace("_", " ")).removeprefix("my ").removeprefix("我的")


def has_many_values(fact: pb.Fact) -> bool:
    return fact.many or MANY_VALUED.search(attribute_key(fact.attribute)) is not None


def attribute_tag(speaker: str, entity: str, attribute: str) -> Tag:
    return "attribute", speaker, entity_key(entity), attribute_key(attribute)


def kind_tag(kind: int) -> Tag:
    return "kind", str(kind)


def keys_of(record: pb.Record) -> list[Tag]:
    """Two records that share a key are versions of one fact."""
    speaker = record.origin.speaker
    fact = record.fact
    if not record.HasField("fact"):
        # "I ran today" on two days is two facts, and so is "She has two kids" of two people.
        context = [record.about, str(is_aside(record)), *(date.date for date in record.dates)]
        return [("key", speaker, folded(record.text), *context)]
    value = [folded(fact.value)] if has_many_values(fact) else []
    return [("key", *attribute_tag(speaker, fact.entity, name), *value) for name in (fact.attribute, *record.aliases)]


def version_tags(record: pb.Record) -> set[Tag]:
    """The tags that placing a new version needs. They are slow to work out."""
    tags = {("chain", record.chain), *keys_of(record)}
    if record.HasField("fact"):
        names = (record.fact.attribute, *record.aliases)
        tags |= {attribute_tag(record.origin.speaker, record.fact.entity, name) for name in names}
    if record.origin.source_id:
        tags.add(("turn", record.origin.source_id))
    return tags


def context_tags(record: pb.Record) -> set[Tag]:
    """The tags that answering a question needs."""
    tags: set[Tag] = set()
    if record.message:
        tags.add(("message", record.message))
    if record.replies_to:
        tags.add(("reply", record.replies_to))
    if record.kind:
        tags.add(kind_tag(record.kind))
    for older in record.may_replace:
        tags.add(("may_replace", older))
    return tags


def says_the_same(one: pb.Record, other: pb.Record) -> bool:
    if one.HasField("fact") and other.HasField("fact"):
        return folded(one.fact.value) == folded(other.fact.value) and _value_dates(one) == _value_dates(other)
    return keys_of(one) == keys_of(other)


def _value_dates(record: pb.Record) -> list[str]:
    return [date.date for date in record.dates if date.phrase in record.fact.value]


def has_attribute_of(record: pb.Record, fact: pb.Fact) -> bool:
    """Whether both give a value to one attribute, which has only one."""
    if not record.HasField("fact") or has_many_values(fact) or has_many_values(record.fact):
        return False
    stored = attribute_tag("", record.fact.entity, record.fact.attribute)
    return stored == attribute_tag("", fact.entity, fact.attribute)
