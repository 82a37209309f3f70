"""Making a record from what was said."""

from datetime import UTC, timedelta, timezone

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.dates import dates_in
from nightmesh_memory.store.keys import USER, entity_key
from nightmesh_memory.store.record import new_id


def new_record(text: str, fact: pb.Fact | None, origin: pb.Origin) -> pb.Record:
    record_id = new_id()
    record = pb.Record(id=record_id, chain=record_id, state=pb.RECORD_STATE_ACTIVE, text=text, fact=fact, origin=origin)
    if fact and entity_key(fact.entity) == USER:
        record.fact.entity = USER
    zone = timezone(timedelta(minutes=origin.utc_offset_minutes)) if origin.HasField("utc_offset_minutes") else None
    record.dates.extend(dates_in(text or record.fact.value, origin.said_at.ToDatetime(UTC).astimezone(zone)))
    return record
