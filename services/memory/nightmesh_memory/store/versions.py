"""Version chains. One rule keeps them: in order of when they were said, each is superseded by the next."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import zip_longest

from google.protobuf.timestamp_pb2 import Timestamp

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store.record import is_hidden, keys_of, new_id, says_the_same, version_order
from nightmesh_memory.store.record_set import Draft, RecordSet

LIVE = (pb.RECORD_STATE_ACTIVE, pb.RECORD_STATE_SUPERSEDED)


def versions(records: RecordSet | Draft, chain: str) -> list[pb.Record]:
    return _counting(records.tagged(("chain", chain)))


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
    if record.state != pb.RECORD_STATE_QUARANTINED:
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
        waiting = [each for each in draft.tagged(keys_of(record)[0]) if each.state == record.state]
        record = next((each for each in waiting if says_the_same(each, record)), record)
        draft.put(record)
        draft.effects.quarantined.append(record.id)
        return record.id
    chain = sorted((each for name in _chains_of(draft, record) for each in versions(draft, name)), key=version_order)
    said = record.origin.said_at.ToNanoseconds()
    held = [each for each in chain if each.origin.said_at.ToNanoseconds() <= said][-1:]
    following = [each for each in chain if version_order(each)[0] > said][:1]
    for same in (each for each in held + following if each.state in LIVE and says_the_same(each, record)):
        first, last = min(said, same.origin.said_at.ToNanoseconds()), max(said, version_order(same)[0])
        same.origin.said_at.FromNanoseconds(first)
        if last > first:
            same.confirmed_at.FromNanoseconds(last)
        place(draft, same)
        draft.effects.repeated.append(same.id)
        return same.id
    place(draft, record)
    draft.effects.written.append(record.id)
    return record.id


def join(draft: Draft, record: pb.Record, replaced: list[pb.Record]) -> None:
    """Make a record that is not yet stored a version of others."""
    record.chain, record.guessed = replaced[0].chain, True
    for version in (each for other in replaced[1:] for each in versions(draft, other.chain)):
        version.chain = record.chain
        draft.put(version)


def part(draft: Draft, record: pb.Record) -> bool:
    """Undo a guess that a record was replaced: it and the versions that share its keys get a chain of their own."""
    chain = versions(draft, record.chain)
    if record.state != pb.RECORD_STATE_SUPERSEDED or not any(each.guessed for each in chain):
        return False
    own = [each for each in chain if set(keys_of(each)) & set(keys_of(record))]
    if len(own) == len(chain):
        return False
    shared, apart = record.chain, new_id()
    for version in own:
        version.chain = apart
        draft.put(version)
    relink(draft, shared)
    relink(draft, apart)
    return True


def retract(draft: Draft, record: pb.Record, time: datetime) -> None:
    if record.state != pb.RECORD_STATE_RETRACTED:
        record.state = pb.RECORD_STATE_RETRACTED
        record.retracted_at.FromDatetime(time)
        draft.put(record)


def active_at(book: RecordSet, time: Timestamp) -> Iterator[pb.Record]:
    instant, held = time.ToNanoseconds(), dict[str, tuple[tuple[int, str], pb.Record]]()
    for record in _counting(book):
        said, confirmed = record.origin.said_at.ToNanoseconds(), record.confirmed_at.ToNanoseconds()
        rank = (max(said, confirmed if confirmed <= instant else said), record.id)
        if said <= instant and (record.chain not in held or rank > held[record.chain][0]):
            held[record.chain] = rank, record
    for _, record in held.values():
        withdrawn = record.state == pb.RECORD_STATE_RETRACTED and record.retracted_at.ToNanoseconds() <= instant
        if not (withdrawn or is_hidden(record)):
            yield record


def _chains_of(draft: Draft, record: pb.Record) -> set[str]:
    return {record.chain, *(each.chain for key in keys_of(record) for each in _counting(draft.tagged(key)))}


def _counting(records: Iterable[pb.Record]) -> list[pb.Record]:
    return [record for record in records if record.state != pb.RECORD_STATE_QUARANTINED]
