"""One record: making it, finding it again, and showing it."""

import calendar
import secrets
import time
from datetime import UTC, datetime, timedelta, timezone

from nightmesh.core.terms import folded, is_chinese, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.dates import dates_in
from nightmesh_memory.language.statements import with_subject
from nightmesh_memory.language.structure import USER, attribute_key, entity_key, has_many_values

Tag = tuple[str, ...]


def new_id() -> str:
    """Later ids sort after earlier ones."""
    return f"{time.time_ns():016x}{secrets.token_hex(3)}"


def new_record(text: str, fact: pb.Fact | None, origin: pb.Origin) -> pb.Record:
    record = pb.Record(
        id=(own := new_id()), chain=own, state=pb.RECORD_STATE_ACTIVE, text=text, fact=fact, origin=origin
    )
    if fact:
        record.fact.entity = USER if entity_key(fact.entity) == USER else fact.entity
    zone = timezone(timedelta(minutes=origin.utc_offset_minutes)) if origin.HasField("utc_offset_minutes") else None
    record.dates.extend(dates_in(text or record.fact.value, origin.said_at.ToDatetime(UTC).astimezone(zone)))
    return record


def version_order(record: pb.Record) -> tuple[int, str]:
    return max(record.origin.said_at.ToNanoseconds(), record.confirmed_at.ToNanoseconds()), record.id


def is_hidden(record: pb.Record) -> bool:
    return record.HasField("erase_at")


def attribute_tag(speaker: str, entity: str, attribute: str) -> Tag:
    return "attribute", speaker, entity_key(entity), attribute_key(attribute)


def keys_of(record: pb.Record) -> list[Tag]:
    """Two records that share a key are versions of one fact."""
    speaker, fact = record.origin.speaker, record.fact
    if not record.HasField("fact"):
        # "I ran today" on two days is two facts.
        return [("key", speaker, folded(record.text), *(each.date for each in record.dates))]
    value = [folded(fact.value)] if has_many_values(fact) else []
    return [("key", *attribute_tag(speaker, fact.entity, name), *value) for name in (fact.attribute, *record.aliases)]


def tags_of(record: pb.Record) -> set[Tag]:
    """Everything that a record can be looked up by."""
    tags = {("chain", record.chain), *keys_of(record)}
    if record.HasField("fact"):
        names = (record.fact.attribute, *record.aliases)
        tags |= {attribute_tag(record.origin.speaker, record.fact.entity, name) for name in names}
    optional = {("message", record.message), ("reply", record.replies_to), ("turn", record.origin.source_id)}
    return tags | {tag for tag in optional if tag[1]}


def says_the_same(one: pb.Record, other: pb.Record) -> bool:
    if one.HasField("fact") and other.HasField("fact"):
        return folded(one.fact.value) == folded(other.fact.value) and _dates(one) == _dates(other)
    return keys_of(one) == keys_of(other)


def wording(record: pb.Record) -> str:
    return with_subject(record.text or _sentence(record.fact), record.about)


def rendered(record: pb.Record) -> str:
    """What a model is shown. It is never stored, so it cannot go on saying an old value."""
    dates = "; ".join(f"{each.phrase} = {each.date}" for each in record.dates)
    speaker = f"{record.origin.speaker}: " if record.origin.speaker else ""
    return speaker + wording(record) + (f" ({dates})" if dates else "")


def searchable(record: pb.Record) -> str:
    return " ".join([rendered(record), record.fact.attribute, *record.aliases])


def index_terms(record: pb.Record) -> list[str]:
    """With the day on which it was said, as a question would write it."""
    said = record.origin.said_at.ToDatetime() + timedelta(minutes=record.origin.utc_offset_minutes)
    return terms_of(f"{searchable(record)} {record.cue} {said.day} {calendar.month_name[said.month]} {said.year}")


def evidence_of(record: pb.Record, score: float) -> pb.Evidence:
    origin = record.origin
    return pb.Evidence(
        record_id=record.id, text=rendered(record), source_id=origin.source_id, said_at=origin.said_at, score=score
    )


def now() -> datetime:
    return datetime.now(UTC)


def _dates(record: pb.Record) -> list[str]:
    return [each.date for each in record.dates if each.phrase in record.fact.value]


def _sentence(fact: pb.Fact) -> str:
    attribute, own = fact.attribute.replace("_", " "), fact.entity == USER
    if is_chinese(attribute):
        return f"{'我' if own else fact.entity}的{attribute}是 {fact.value}"
    owner = "My" if own else f"{fact.entity}'s"
    return f"{owner} {attribute} is {fact.value}"
