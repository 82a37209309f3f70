"""Checking that a user's records keep the store's rules."""

from collections.abc import Iterator

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store.keys import Tag, keys_of
from nightmesh_memory.store.record_set import RecordSet
from nightmesh_memory.store.versions import linked, versions

Finding = pb.AuditResponse.Finding


def audit(records: RecordSet) -> Iterator[Finding]:
    holders: dict[Tag, pb.Record] = {}
    for record in records:
        if not (record.text.strip() or record.fact.value.strip()):
            yield Finding(kind="record", record_id=record.id, detail="It has no text and no value.")
        if record.state != pb.RECORD_STATE_ACTIVE:
            continue
        for key in keys_of(record):
            if (holder := holders.setdefault(key, record)).id != record.id:
                yield Finding(kind="key", record_id=record.id, detail=f"{holder.id} is active for the same fact.")
    for chain in {record.chain for record in records}:
        stored = versions(records, chain)
        for found, wanted in zip(stored, linked(stored), strict=True):
            if found != wanted:
                right = f"superseded by {wanted.superseded_by}" if wanted.superseded_by else "the last version"
                yield Finding(kind="chain", record_id=found.id, detail=f"It should be {right}.")
