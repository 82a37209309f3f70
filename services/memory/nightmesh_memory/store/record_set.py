"""One user's records in memory, and a draft of changes over them."""

from collections.abc import Iterator

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store.record import Tag, tags_of, version_order


class RecordSet:
    """Records are held serialized, at a tenth of the memory, and each read gives a copy."""

    def __init__(self) -> None:
        self._records: dict[str, bytes] = {}
        self._ids_by_tag: dict[int, tuple[str, ...]] = {}
        # The last message, if a named speaker said it: its origin, its id, and as its text what it asked.
        self.prompt = pb.Record()

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[pb.Record]:
        return map(pb.Record.FromString, list(self._records.values()))

    def get(self, record_id: str) -> pb.Record | None:
        return pb.Record.FromString(self._records[record_id]) if record_id in self._records else None

    def tagged(self, tag: Tag) -> list[pb.Record]:
        """Oldest version first."""
        return sorted((pb.Record.FromString(self._records[each]) for each in self.ids(tag)), key=version_order)

    def ids(self, tag: Tag) -> tuple[str, ...]:
        return self._ids_by_tag.get(hash(tag), ())

    def beside(self, record: pb.Record) -> tuple[pb.Record | None, pb.Record | None]:
        """The statements before and after it in its message."""
        ids = self.ids(("message", record.message))
        before = max((each for each in ids if each < record.id), default="")
        after = min((each for each in ids if each > record.id), default="")
        return self.get(before), self.get(after)

    def latest_id(self) -> str:
        return max(self._records, default="")

    def put(self, record: pb.Record) -> None:
        self.remove(record_id := record.id)
        self._records[record_id] = record.SerializeToString()
        for tag in map(hash, tags_of(record)):
            self._ids_by_tag[tag] = (*self._ids_by_tag.get(tag, ()), record_id)

    def remove(self, record_id: str) -> None:
        if record := self.get(record_id):
            del self._records[record_id]
            for tag in map(hash, tags_of(record)):
                if rest := tuple(each for each in self._ids_by_tag.pop(tag) if each != record_id):
                    self._ids_by_tag[tag] = rest


class Draft:
    """Reads as the book would with the changes made. The book itself changes only once they are stored."""

    def __init__(self, book: RecordSet) -> None:
        self.records, self.changed, self.effects = book, RecordSet(), pb.Effects()
        self.erased: set[str] = set()
        self.prompt = book.prompt

    def __iter__(self) -> Iterator[pb.Record]:
        yield from filter(self._is_untouched, self.records)
        yield from self.changed

    def get(self, record_id: str) -> pb.Record | None:
        return None if record_id in self.erased else self.changed.get(record_id) or self.records.get(record_id)

    def tagged(self, tag: Tag) -> list[pb.Record]:
        return sorted(
            [*filter(self._is_untouched, self.records.tagged(tag)), *self.changed.tagged(tag)], key=version_order
        )

    def latest(self) -> pb.Record | None:
        return self.get(max(self.records.latest_id(), self.changed.latest_id()))

    def put(self, record: pb.Record) -> None:
        if record != self.get(record.id):
            self.changed.put(record)

    def erase(self, record_id: str) -> None:
        self.changed.remove(record_id)
        self.erased.add(record_id)

    def _is_untouched(self, record: pb.Record) -> bool:
        return record.id not in self.erased and self.changed.get(record.id) is None
