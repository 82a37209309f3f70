"""Bringing records of format 1 up to date. It goes by each record's own fields, so backups and exports get it too.

Format 1 let a guess supersede a record, and erased whatever speech had hidden once a day had passed.
"""

from collections.abc import Iterable

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store import versions
from nightmesh_memory.store.keys import keys_of
from nightmesh_memory.store.record import is_hidden, new_id
from nightmesh_memory.store.record_set import Draft


def needs_migration(record: pb.Record) -> bool:
    return record.guessed or (record.HasField("erase_at") and not is_hidden(record))


def migrate(draft: Draft, record_ids: Iterable[str]) -> None:
    guessed_chains = set()
    for record in draft.get_all(record_ids):
        if record.guessed:
            guessed_chains.add(record.chain)
        if record.HasField("erase_at") and not is_hidden(record):
            # Nothing says whether it was a guess, so it waits for confirmation.
            record.hiding.request = str(record.erase_at.ToNanoseconds())
            record.ClearField("erase_at")
            draft.put(record)
    for chain in guessed_chains:
        _split(draft, chain)


def _split(draft: Draft, chain: str) -> None:
    """Give each fact in a chain one of its own, and turn the guesses that joined them into links."""
    facts: list[list[pb.Record]] = []
    unlinked: list[pb.Record] = []  # the records since the last guess, and that guess
    for record in draft.tagged(("chain", chain)):
        fact = _fact_of(record, facts, unlinked)
        fact.append(record)
        if record.guessed:
            record.may_replace[:] = [older.id for older in unlinked if older not in fact]
            record.guessed = False
            unlinked = []
        unlinked.append(record)
    names = [new_id() for _ in facts]
    for name, fact in zip(names, facts, strict=True):
        for record in fact:
            record.chain = name
            draft.put(record)
    for name in names:
        versions.relink(draft, name)


def _fact_of(record: pb.Record, facts: list[list[pb.Record]], earlier: list[pb.Record]) -> list[pb.Record]:
    """The versions that it continues. If there are none, a new list, which is added to `facts`."""
    keys = set(keys_of(record))
    for fact in facts:
        if any(keys.intersection(keys_of(version)) for version in fact):
            return fact
    if earlier and _is_correction(record):
        return next(fact for fact in facts if earlier[-1] in fact)
    facts.append([])
    return facts[-1]


def _is_correction(record: pb.Record) -> bool:
    """Correct alone wrote records with no message, session, turn or time zone."""
    origin = record.origin
    return not (record.message or origin.session or origin.source_id or origin.HasField("utc_offset_minutes"))
