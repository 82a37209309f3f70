"""The standing instructions and preferences that a reply should heed, though nobody asked about them."""

import numpy as np

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.cues import says_change
from nightmesh_memory.language.rendering import rendered
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.models.encoder import Vector
from nightmesh_memory.models.heads import Purpose
from nightmesh_memory.models.labels import Topic
from nightmesh_memory.retrieval.user_memory import UserMemory
from nightmesh_memory.store.keys import kind_tag
from nightmesh_memory.store.record import is_active

# For instructions, and again for preferences: about a hundred tokens in either language.
BUDGET_BYTES = 400
MAX_CONSIDERED = 200
# The chance that a preference and a request have the same topic.
SAME_TOPIC = 0.25
# Of two linked instructions or preferences, the older gives way only if they are this alike.
SAME_MATTER = 0.55


class Preferences:
    def __init__(self, memory: UserMemory, models: Models) -> None:
        self._memory = memory
        self._heads = models.heads

    def instructions(self) -> list[pb.Record]:
        return _within_budget(self._current(pb.RECORD_KIND_INSTRUCTION))

    def bearing_on(self, request: Purpose) -> list[tuple[pb.Record, float]]:
        """Likeliest first, each with its chance."""
        records = self._current(pb.RECORD_KIND_PREFERENCE)
        chances = {}
        for record, vector in zip(records, self._vectors(records), strict=True):
            shared = self._heads.purpose(record.text, vector).topics * request.topics
            chances[record.id] = float(shared.sum() - shared[Topic.OTHER])
        bearing = [record for record in records if chances[record.id] >= SAME_TOPIC]
        bearing.sort(key=lambda record: -chances[record.id])
        return [(record, chances[record.id]) for record in _within_budget(bearing)]

    def _current(self, kind: int) -> list[pb.Record]:
        """The user's own, newest first."""
        stored = self._memory.records
        newest = filter(None, map(stored.get, sorted(stored.ids(kind_tag(kind)))[-MAX_CONSIDERED:]))
        own = [record for record in newest if is_active(record) and not record.origin.speaker]
        return [record for record in reversed(own) if not self._has_given_way(record)]

    def _has_given_way(self, record: pb.Record) -> bool:
        for newer in self._memory.records.tagged(("may_replace", record.id)):
            if is_active(newer) and newer.kind == record.kind and says_change(newer.text):
                one, other = np.array(self._vectors([record, newer]), np.float32)
                if one @ other >= SAME_MATTER * np.linalg.norm(one) * np.linalg.norm(other):
                    return True
        return False

    def _vectors(self, records: list[pb.Record]) -> list[Vector]:
        if self._heads.shares_encoder:
            return [self._memory.index.vector_of(record.id) for record in records]
        return self._heads.encoder.vectors(list(map(rendered, records)))


def _within_budget(records: list[pb.Record]) -> list[pb.Record]:
    kept = []
    left = BUDGET_BYTES
    for record in records:
        size = len(rendered(record).encode())
        if size <= left:
            kept.append(record)
            left -= size
    return kept
