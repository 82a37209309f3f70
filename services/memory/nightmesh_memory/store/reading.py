"""Finding and listing records."""

from google.protobuf.timestamp_pb2 import Timestamp

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.server.paging import page_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store.keys import attribute_tag
from nightmesh_memory.store.record import FACT_KINDS, is_hidden, version_order
from nightmesh_memory.store.record_set import Draft, RecordSet
from nightmesh_memory.store.versions import active_at, versions


def get(records: RecordSet, request: pb.GetRecordRequest) -> pb.GetRecordResponse:
    return pb.GetRecordResponse(record=find_some(records, request.target)[-1])


def list_records(records: RecordSet, request: pb.ListRecordsRequest, as_of: Timestamp | None) -> pb.ListRecordsResponse:
    states = request.states or [pb.RECORD_STATE_ACTIVE]
    kinds = request.kinds or FACT_KINDS
    in_state = (record for record in records if record.state in states) if as_of is None else active_at(records, as_of)
    listed = (record for record in in_state if record.kind in kinds)
    page, token = page_of(listed, lambda record: record.id, request)
    return pb.ListRecordsResponse(records=page, next_page_token=token)


def history(records: RecordSet, request: pb.ListHistoryRequest) -> pb.ListHistoryResponse:
    def place(record: pb.Record) -> str:
        nanoseconds, record_id = version_order(record)
        return f"{nanoseconds + 10**19:020}{record_id}"  # shifted, so that a time before 1970 sorts as text too

    chains = {record.chain for record in find_some(records, request.target)}
    shown = (version for chain in chains for version in versions(records, chain) if not is_hidden(version))
    page, token = page_of(shown, place, request)
    return pb.ListHistoryResponse(records=page, next_page_token=token)


def find(records: RecordSet | Draft, target: pb.Target) -> list[pb.Record]:
    """By id, that record. By attribute, the last version of each of its values."""
    require(target.id or target.attribute, "No record is named.", "Give `target.id` or `target.attribute`.")
    if target.id:
        if not (record := records.get(target.id)):
            raise _not_found(f"No record has the id {target.id[:64]!r}.")
        return [record]
    named = records.tagged(attribute_tag(target.speaker, target.entity, target.attribute))
    return [last for chain in dict.fromkeys(record.chain for record in named) for last in versions(records, chain)[-1:]]


def find_some(records: RecordSet | Draft, target: pb.Target) -> list[pb.Record]:
    if not (found := find(records, target)):
        raise _not_found(f"Nothing is stored under {target.attribute[:64]!r}.")
    return found


def _not_found(message: str) -> MeshError:
    return MeshError(Reason.RECORD_NOT_FOUND, message, "Call Search or ListRecords to find its id, or Write to add it.")
