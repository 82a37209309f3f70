"""One user's records in memory, and a draft of changes over them."""

from collections.abc import Iterable, Iterator

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store.keys import Tag, context_tags, version_tags
from nightmesh_memory.store.record import is_aside, version_order

CONTEXT_TAGS = ("message", "reply", "kind", "may_replace")


class RecordSet:
    """Records are held serialized, at a tenth of the memory, and each read gives a copy."""

    def __init__(self) -> None:
        self._records: dict[str, bytes] = {}
        self._ids_by_tag: dict[int, list[str]] = {}
        # Version tags wait until one is asked for, so that a first question does not pay for them.
        self._has_version_tags = False
        # The last message, if a named speaker said it: its origin, its id, and as its text what it asked.
        self.prompt = pb.Record()

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, record_id: str) -> bool:
        return record_id in self._records

    def __iter__(self) -> Iterator[pb.Record]:
        return map(pb.Record.FromString, list(self._records.values()))

    def get(self, record_id: str) -> pb.Record | None:
        return pb.Record.FromString(self._records[record_id]) if record_id in self._records else None

    def tagged(self, tag: Tag) -> list[pb.Record]:
        """Oldest version first."""
        return sorted(filter(None, map(self.get, self.ids(tag))), key=version_order)

    def ids(self, tag: Tag) -> tuple[str, ...]:
        if tag[0] not in CONTEXT_TAGS and not self._has_version_tags:
            self._has_version_tags = True
            for record in self:
                self._tag(record.id, version_tags(record))
        return tuple(self._ids_by_tag.get(hash(tag), ()))

    def beside(self, record: pb.Record) -> tuple[pb.Record | None, pb.Record | None]:
        """The statements before and after it in its message."""
        ids = self.ids(("message", record.message))
        before = max((other for other in ids if other < record.id), default="")
        after = min((other for other in ids if other > record.id), default="")
        return self.get(before), self.get(after)

    def linked(self, record: pb.Record) -> list[pb.Record]:
        """The records that it may replace, and those that may replace it."""
        ids = [*record.may_replace, *self.ids(("may_replace", record.id))]
        return list(filter(None, map(self.get, ids)))

    def latest_fact(self) -> pb.Record | None:
        newest_first = map(self.get, sorted(self._records, reverse=True))
        return next((record for record in newest_first if record and not is_aside(record)), None)

    def put(self, record: pb.Record, serialized: bytes | None = None) -> None:
        record_id = record.id
        if record_id in self._records:
            self.remove(record_id)
        self._records[record_id] = serialized or record.SerializeToString()
        self._tag(record_id, self._tags_of(record))

    def remove(self, record_id: str) -> None:
        record = self.get(record_id)
        if record is None:
            return
        del self._records[record_id]
        for tag in map(hash, self._tags_of(record)):
            self._ids_by_tag[tag].remove(record_id)
            if not self._ids_by_tag[tag]:
                del self._ids_by_tag[tag]

    def _tags_of(self, record: pb.Record) -> set[Tag]:
        return context_tags(record) | version_tags(record) if self._has_version_tags else context_tags(record)

    def _tag(self, record_id: str, tags: Iterable[Tag]) -> None:
        for tag in tags:
            self._ids_by_tag.setdefault(hash(tag), []).append(record_id)


class Draft:
    """Reads as the records would with the changes made. They themselves change only once those are stored."""

    def __init__(self, stored: RecordSet) -> None:
        self.stored = stored
        self.changed = RecordSet()
        self.erased: set[str] = set()
        self.effects = pb.Effects()
        self.prompt = stored.prompt

    def __iter__(self) -> Iterator[pb.Record]:
        yield from filter(self._is_untouched, self.stored)
        yield from self.changed

    def get(self, record_id: str) -> pb.Record | None:
        return None if record_id in self.erased else self.changed.get(record_id) or self.stored.get(record_id)

    def get_all(self, record_ids: Iterable[str]) -> list[pb.Record]:
        """Those of them that exist."""
        return list(filter(None, map(self.get, record_ids)))

    def tagged(self, tag: Tag) -> list[pb.Record]:
        untouched = filter(self._is_untouched, self.stored.tagged(tag))
        return sorted([*untouched, *self.changed.tagged(tag)], key=version_order)

    def latest_fact(self) -> pb.Record | None:
        latest = filter(None, (self.stored.latest_fact(), self.changed.latest_fact()))
        return self.get(max((record.id for record in latest), default=""))

    def put(self, record: pb.Record) -> None:
        if record != self.get(record.id):
            self.changed.put(record)

    def erase(self, record_id: str) -> None:
        self.changed.remove(record_id)
        self.erased.add(record_id)

    def _is_untouched(self, record: pb.Record) -> bool:
        return record.id not in self.erased and record.id not in self.changed
