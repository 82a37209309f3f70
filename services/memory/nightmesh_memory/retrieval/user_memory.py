"""One user's records, index and recent probes, kept level with the store by revision."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from google.protobuf.message import DecodeError

from nightmesh.storage.store import Changes
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.retrieval.index import Index, Vector
from nightmesh_memory.store.audit import Finding, audit
from nightmesh_memory.store.record import index_terms
from nightmesh_memory.store.record_set import RecordSet

RECORD, VECTOR, PROMPT, ERASED_MARK = "record/", "vector/", "prompt", "user-erased"
KEPT_DECISIONS = 50


class UserMemory:
    def __init__(self, encoder_digest: bytes, dimensions: int) -> None:
        self.records, self.index, self.revision = RecordSet(), Index(dimensions), 0
        self.decisions: deque[pb.GetTraceResponse.Decision] = deque(maxlen=KEPT_DECISIONS)
        self.unencoded: set[str] = set()  # records whose stored vector is missing, or another encoder's
        self.unreadable: set[str] = set()
        self._digest, self._dimensions = encoder_digest, dimensions

    def apply(self, changes: Changes) -> None:
        for entry in changes.entries:
            if entry.key.startswith(RECORD):
                self._apply_record(entry.key.removeprefix(RECORD), entry.value)
            elif entry.key == PROMPT:
                self.records.prompt = read_record("", entry.value) or pb.Record()
            elif entry.key == ERASED_MARK:
                self.decisions.clear()
        for entry in changes.entries:
            if entry.key.startswith(VECTOR) and (record_id := entry.key.removeprefix(VECTOR)) in self.index:
                value = entry.value or b""
                if value.startswith(self._digest) and len(value) == len(self._digest) + self._dimensions:
                    self.set_vector(record_id, np.frombuffer(value, np.int8, offset=len(self._digest)))
                else:
                    self.unencoded.add(record_id)
        self.index.settle()
        self.revision = changes.revision

    def set_vector(self, record_id: str, vector: Vector) -> None:
        self.index.set_vector(record_id, vector)
        self.unencoded.discard(record_id)

    def stored_vector(self, vector: Vector) -> bytes:
        return self._digest + vector.tobytes()

    def findings(self, stored: Changes) -> Iterator[Finding]:
        """`stored` is everything in the store, read afresh."""
        yield from (Finding(kind="record", record_id=each, detail="It cannot be read.") for each in self.unreadable)
        yield from audit(self.records)
        keys = {entry.key for entry in stored.entries if entry.value is not None}
        records, vectors = (
            {key.removeprefix(kind) for key in keys if key.startswith(kind)} for kind in (RECORD, VECTOR)
        )
        active = {record.id for record in self.records if record.state == pb.RECORD_STATE_ACTIVE}
        for ids, detail in (
            (records - vectors, "It has no stored vector."),
            (vectors - records, "Its vector has outlived it."),
            (active ^ self.index.active_ids(), "The index and the record disagree on whether it is active."),
        ):
            yield from (Finding(kind="index", record_id=each, detail=detail) for each in sorted(ids))

    def _apply_record(self, record_id: str, value: bytes | None) -> None:
        self.unreadable.discard(record_id)
        record = read_record(record_id, value)
        if record is None or record.state == pb.RECORD_STATE_RETRACTED:
            self.decisions.clear()  # a question may quote what is being forgotten
        if record is None:
            self.records.remove(record_id)
            self.index.remove(record_id)
            self.unencoded.discard(record_id)
            self.unreadable |= {record_id} if value is not None else set()
            return
        if record_id not in self.index:
            self.unencoded.add(record_id)
        self.records.put(record)
        self.index.speakers.add(record.origin.speaker)
        terms = index_terms(record) if record.state == pb.RECORD_STATE_ACTIVE else None
        self.index.put(record_id, terms, record.origin.session)


def read_record(record_id: str, value: bytes | None) -> pb.Record | None:
    """None for one that is erased or damaged."""
    try:
        record = pb.Record.FromString(value or b"")
    except DecodeError:
        return None
    return record if record.id == record_id else None
