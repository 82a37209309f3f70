"""One user's records, index and recent probes, kept level with the store by revision."""

from collections import deque
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from nightmesh.storage.store import Changes
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.rendering import index_terms
from nightmesh_memory.models.encoder import Vector
from nightmesh_memory.retrieval.index import Index, Item
from nightmesh_memory.store.audit import Finding, audit
from nightmesh_memory.store.migration import needs_migration
from nightmesh_memory.store.record import is_active
from nightmesh_memory.store.record_set import RecordSet

# The keys in a user's space.
RECORD = "record/"
# A record's index entry: the encoder's digest, the vector, and the terms. Format 1 had no terms.
VECTOR = "vector/"
PROMPT = "prompt"
ERASED_MARK = "user-erased"

KEPT_DECISIONS = 50


class UserMemory:
    def __init__(self, encoder_digest: bytes, dimensions: int) -> None:
        self.records = RecordSet()
        self.index = Index(dimensions)
        self.revision = 0
        self.decisions: deque[pb.GetTraceResponse.Decision] = deque(maxlen=KEPT_DECISIONS)
        self.unindexed: dict[str, bytes] = {}  # records with no usable index entry, each with its vector if it has one
        self.unreadable: set[str] = set()
        self.unmigrated: set[str] = set()
        self._digest = encoder_digest
        self._terms_start = len(encoder_digest) + dimensions

    def apply(self, changes: Changes) -> None:
        index_entries = {}
        changed = []
        removed = []
        for key, value, _ in changes.entries:
            if key.startswith(VECTOR):
                index_entries[key.removeprefix(VECTOR)] = value or b""
            elif key.startswith(RECORD):
                record_id = key.removeprefix(RECORD)
                if record := self._apply_record(record_id, value):
                    changed.append(record)
                else:
                    removed.append(record_id)
            elif key == PROMPT:
                self.records.prompt = read_record("", value) or pb.Record()
            elif key == ERASED_MARK:
                self.decisions.clear()
        self.index.remove(removed)
        self.index_records(changed, index_entries)
        self.revision = changes.revision

    def index_records(self, records: list[pb.Record], index_entries: dict[str, bytes]) -> None:
        items = []
        for record in records:
            record_id = record.id
            entry = index_entries.get(record_id)
            if entry is None and record_id in self.index:  # only its state has changed
                entry = self.index_entry(record, self.index.vector_of(record_id).tobytes())
            if not entry or not entry.startswith(self._digest) or len(entry) < self._terms_start:
                self.unindexed[record_id] = b""
                continue
            vector = entry[len(self._digest) : self._terms_start]
            terms = entry[self._terms_start :].decode(errors="replace")
            if not terms:
                self.unindexed[record_id] = vector
                continue
            origin = record.origin
            items.append(Item(record_id, vector, terms, is_active(record), record.kind, origin.session, origin.speaker))
        self.index.put(items)

    def index_entry(self, record: pb.Record, vector: Vector | bytes) -> bytes:
        return self._digest + bytes(vector) + " ".join(index_terms(record)).encode()

    def findings(self, stored: Changes) -> Iterator[Finding]:
        """`stored` is everything in the store, read afresh."""
        for record_id in self.unreadable:
            yield Finding(kind="record", record_id=record_id, detail="It cannot be read.")
        yield from audit(self.records)
        keys = {entry.key for entry in stored.entries if entry.value is not None}
        records = {key.removeprefix(RECORD) for key in keys if key.startswith(RECORD)}
        vectors = {key.removeprefix(VECTOR) for key in keys if key.startswith(VECTOR)}
        active = {record.id for record in self.records if is_active(record)}
        for ids, detail in (
            (records - vectors, "It has no stored vector."),
            (vectors - records, "Its vector has outlived it."),
            (active ^ self.index.active_ids(), "The index and the record disagree on whether it is active."),
        ):
            yield from (Finding(kind="index", record_id=record_id, detail=detail) for record_id in sorted(ids))

    def _apply_record(self, record_id: str, value: bytes | None) -> pb.Record | None:
        self.unreadable.discard(record_id)
        self.unmigrated.discard(record_id)
        record = read_record(record_id, value)
        if record is None or record.state == pb.RECORD_STATE_RETRACTED:
            self.decisions.clear()  # a question may quote what is being forgotten
        if record is None:
            self.records.remove(record_id)
            self.unindexed.pop(record_id, None)
            if value is not None:
                self.unreadable.add(record_id)
            return None
        self.records.put(record, value)
        if needs_migration(record):
            self.unmigrated.add(record_id)
        return record


def read_record(record_id: str, value: bytes | None) -> pb.Record | None:
    """None for one that is erased or damaged."""
    try:
        record = pb.Record.FromString(value or b"")
    except DecodeError:
        return None
    return record if record.id == record_id else None
