"""The two speeds of forgetting: hiding, which can be undone, and erasing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nightmesh.core.terms import folded, mentions, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store import versions
from nightmesh_memory.store.keys import attribute_key, entity_key, keys_of
from nightmesh_memory.store.record import is_hidden, new_id
from nightmesh_memory.store.record_set import Draft


@dataclass(frozen=True)
class HideRequest:
    now: datetime
    erase_at: datetime  # for what it names beyond doubt
    id: str = field(default_factory=new_id)


def hide(draft: Draft, records: list[pb.Record], request: HideRequest, *, is_certain: bool) -> None:
    """What is hidden on a guess waits for the user's confirmation, however long that takes."""
    for record in with_related(draft, records):
        if is_hidden(record):
            continue
        record.hiding.request = request.id
        record.hiding.was_retracted = record.state == pb.RECORD_STATE_RETRACTED
        if is_certain:
            record.erase_at.FromDatetime(request.erase_at)
        draft.put(record)
        versions.retract(draft, record, request.now)
        draft.effects.hidden.append(record.id)


def unhide(draft: Draft, record: pb.Record) -> None:
    """Put a record back in the state that it had."""
    was_retracted = record.hiding.was_retracted
    record.ClearField("hiding")
    record.ClearField("erase_at")
    draft.put(record)
    if not was_retracted:
        versions.reinstate(draft, record)


def erase(draft: Draft, records: Iterable[pb.Record]) -> None:
    chains = set()
    words = set()
    for record in records:
        draft.erase(record.id)
        draft.effects.erased.append(record.id)
        chains.add(record.chain)
        words.update(terms_of(f"{record.text} {record.fact.value}"))
    if not chains:
        return
    for record in list(draft):
        if record.cue or record.may_replace or record.follows:
            _drop_traces(draft, record, words)
    draft.prompt = pb.Record()
    for chain in chains:
        versions.relink(draft, chain)


def erase_hidden(draft: Draft) -> None:
    erase(draft, [record for record in draft if is_hidden(record)])


def erase_due(draft: Draft, now: datetime) -> None:
    timed = [record for record in draft if is_hidden(record) and record.HasField("erase_at")]
    erase(draft, [record for record in timed if record.erase_at.ToDatetime(UTC) <= now])


def with_related(draft: Draft, records: list[pb.Record]) -> list[pb.Record]:
    """With every other version of each, and what the same message said about the same thing."""
    pending = draft.get_all(record.id for record in records)
    found = {record.id: record for record in pending}
    siblings: dict[str, list[pb.Record]] = {}  # by message, read once
    while pending:
        record = pending.pop()
        if record.message and record.message not in siblings:
            said_with_it = draft.tagged(("message", record.message))
            siblings[record.message] = [other for other in said_with_it if other.id not in found]
        related = [other for tag in (("chain", record.chain), *keys_of(record)) for other in draft.tagged(tag)]
        related += [other for other in siblings.get(record.message, []) if _depends_on(other, record)]
        new = {other.id: other for other in related if other.id not in found}
        found |= new
        pending += new.values()
    return sorted(found.values(), key=lambda record: record.id)


def _drop_traces(draft: Draft, record: pb.Record, erased_words: set[str]) -> None:
    """A record's `cue` and `about` hold the words of other records."""
    if erased_words.intersection(terms_of(record.cue)):
        record.ClearField("cue")
    if draft.erased.intersection([record.follows, *record.may_replace]):
        record.ClearField("about")
        record.may_replace[:] = [older for older in record.may_replace if older not in draft.erased]
    draft.put(record)


def _depends_on(other: pb.Record, record: pb.Record) -> bool:
    if other.follows == record.id:
        return True
    if not other.HasField("fact"):
        return mentions(other.text, record.fact.value)
    return entity_key(other.fact.entity) in (folded(record.fact.value), attribute_key(record.fact.attribute))
