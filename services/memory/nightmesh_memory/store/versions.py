"""Version chains. One rule keeps them: in order of when they were said, each is superseded by the next."""

from collections.abc import Iterator
from datetime import datetime
from itertools import zip_longest

from google.protobuf.timestamp_pb2 import Timestamp

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store.keys import keys_of, says_the_same
from nightmesh_memory.store.record import is_aside, is_hidden, version_order
from nightmesh_memory.store.record_set import Draft, RecordSet

LIVE = (pb.RECORD_STATE_ACTIVE, pb.RECORD_STATE_SUPERSEDED)


def versions(records: RecordSet | Draft, chain: str) -> list[pb.Record]:
    return list(filter(_counts, records.tagged(("chain", chain))))


def linked(chain: list[pb.Record]) -> Iterator[pb.Record]:
    """Copies of the versions as the rule wants them. A retracted last one leaves nothing active."""
    for version, following in zip_longest(chain, chain[1:]):
        wanted = pb.Record()
        wanted.CopyFrom(version)
        wanted.superseded_by = following.id if following else ""
        if version.state in LIVE:
            wanted.state = pb.RECORD_STATE_SUPERSEDED if following else pb.RECORD_STATE_ACTIVE
        yield wanted


def relink(draft: Draft, chain: str) -> None:
    before = versions(draft, chain)
    for old, new in zip(before, linked(before), strict=True):
        draft.put(new)
        if (old.state, new.state) == LIVE:
            draft.effects.superseded.append(new.id)


def place(draft: Draft, record: pb.Record) -> None:
    """Store a record in the chain of its keys, joining chains where it has keys of several."""
    if _counts(record):
        chains = _chains_of(draft, record)
        record.chain = min(chains)
        for other in chains - {record.chain}:
            for version in versions(draft, other):
                version.chain = record.chain
                draft.put(version)
    draft.put(record)
    relink(draft, record.chain)


def add(draft: Draft, record: pb.Record) -> str:
    """Store a statement, unless it only repeats a version next to it in time. Returns the id that has it."""
    if record.state == pb.RECORD_STATE_QUARANTINED:
        waiting = [other for other in draft.tagged(keys_of(record)[0]) if other.state == record.state]
        record = next((other for other in waiting if says_the_same(other, record)), record)
        draft.put(record)
        draft.effects.quarantined.append(record.id)
        return record.id
    if same := _repeated_by(draft, record):
        _confirm(draft, same, record)
        (draft.effects.remarks if is_aside(same) else draft.effects.repeated).append(same.id)
        return same.id
    place(draft, record)
    (draft.effects.remarks if is_aside(record) else draft.effects.written).append(record.id)
    return record.id


def retract(draft: Draft, record: pb.Record, time: datetime) -> None:
    if record.state != pb.RECORD_STATE_RETRACTED:
        record.was_quarantined = record.state == pb.RECORD_STATE_QUARANTINED
        record.state = pb.RECORD_STATE_RETRACTED
        record.retracted_at.FromDatetime(time)
        draft.put(record)


def reinstate(draft: Draft, record: pb.Record) -> None:
    """Undo a retraction. Its place in its chain decides whether it is active or superseded."""
    record.state = pb.RECORD_STATE_QUARANTINED if record.was_quarantined else pb.RECORD_STATE_ACTIVE
    record.was_quarantined = False
    record.ClearField("retracted_at")
    place(draft, record)


def active_at(records: RecordSet, time: Timestamp) -> Iterator[pb.Record]:
    instant = time.ToNanoseconds()
    latest: dict[str, tuple[tuple[int, str], pb.Record]] = {}  # by chain
    for record in filter(_counts, records):
        said = record.origin.said_at.ToNanoseconds()
        confirmed = record.confirmed_at.ToNanoseconds()
        rank = (max(said, confirmed if confirmed <= instant else said), record.id)
        if said <= instant and (record.chain not in latest or rank > latest[record.chain][0]):
            latest[record.chain] = rank, record
    for _, record in latest.values():
        withdrawn = record.state == pb.RECORD_STATE_RETRACTED and record.retracted_at.ToNanoseconds() <= instant
        if not (withdrawn or is_hidden(record)):
            yield record


def _repeated_by(draft: Draft, record: pb.Record) -> pb.Record | None:
    chain = [version for name in _chains_of(draft, record) for version in versions(draft, name)]
    chain.sort(key=version_order)
    said = record.origin.said_at.ToNanoseconds()
    before = [version for version in chain if version.origin.said_at.ToNanoseconds() <= said][-1:]
    after = [version for version in chain if version_order(version)[0] > said][:1]
    return next((other for other in before + after if other.state in LIVE and says_the_same(other, record)), None)


def _confirm(draft: Draft, stored: pb.Record, repeat: pb.Record) -> None:
    said = repeat.origin.said_at.ToNanoseconds()
    first = min(said, stored.origin.said_at.ToNanoseconds())
    last = max(said, version_order(stored)[0])
    stored.origin.said_at.FromNanoseconds(first)
    if last > first:
        stored.confirmed_at.FromNanoseconds(last)
    stored.kind = repeat.kind or stored.kind
    stored.may_replace[:] = sorted({*stored.may_replace, *repeat.may_replace} - {stored.id})
    place(draft, stored)


def _chains_of(draft: Draft, record: pb.Record) -> set[str]:
    sharing = (other for key in keys_of(record) for other in draft.tagged(key))
    return {record.chain, *(other.chain for other in sharing if _counts(other))}


def _counts(record: pb.Record) -> bool:
    """A record is no version of a fact until it has been approved."""
    return record.state != pb.RECORD_STATE_QUARANTINED and not record.was_quarantined
