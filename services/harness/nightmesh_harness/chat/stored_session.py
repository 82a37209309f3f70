"""A session as the store holds it: its rules, its archive and its recent turns."""

from collections.abc import Collection, Iterable, Sequence

from nightmesh.storage.store import FORMAT_VERSION, Store, opaque
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat.archive import Archive, chunk_of
from nightmesh_harness.chat.forgetting import facts_in, redacted
from nightmesh_harness.chat.redaction import Redactor
from nightmesh_harness.chat.stored_space import StoredSpace, Values

SPACE_PREFIX = "session/"
# The head is the session less its turns. A chunk or a turn is keyed by the time at which it began.
HEAD = "head"
USER = "user"
CHUNK = "archive/"
TURN = "turn/"

Part = pb.Turn | pb.Session.Chunk


def space_of(user: str, name: str) -> str:
    return f"{SPACE_PREFIX}{opaque(user)}/{opaque(name)}"


class StoredSession(StoredSpace):
    """Several requests share it, so its messages are replaced and never changed in place."""

    def __init__(self, store: Store, space: str) -> None:
        super().__init__(store, space)
        self.user = ""
        self.head: pb.Session | None = None
        self.archive = Archive()
        self._turns: dict[str, pb.Turn] = {}

    def take_in(self, key: str, value: bytes | None) -> None:
        if key == USER:
            self.user = (value or b"").decode()
        elif key == HEAD:
            self.head = None if value is None else pb.Session.FromString(value)
        elif key.startswith(CHUNK):
            self.archive.set(key, None if value is None else pb.Session.Chunk.FromString(value))
        elif value is None:
            self._turns.pop(key, None)
        else:
            self._turns[key] = pb.Turn.FromString(value)

    def recent_turns(self) -> dict[str, pb.Turn]:
        return dict(sorted(self._turns.items()))

    def parts(self) -> dict[str, Part]:
        """Oldest first."""
        return {**dict(sorted(self.archive.chunks.items())), **self.recent_turns()}

    def whole(self) -> pb.Session:
        archive = [chunk for _, chunk in sorted(self.archive.chunks.items())]
        whole = pb.Session(archive=archive, turns=self.recent_turns().values(), format_version=FORMAT_VERSION)
        whole.MergeFrom(self.head or pb.Session())
        return whole


def turns_in(parts: Iterable[Part]) -> list[pb.Turn]:
    return [turn for part in parts for turn in ([part] if isinstance(part, pb.Turn) else part.turns)]


def without_records(parts: dict[str, Part], record_ids: Collection[str], echoed: Sequence[pb.Turn] = ()) -> Values:
    """The parts that change when those records are taken out. `echoed` has turns that the parts may only echo."""
    facts = facts_in([*turns_in(parts.values()), *echoed], record_ids)
    if not facts:
        return {}
    redactor = Redactor(facts)
    changes: Values = {}
    for key, part in parts.items():
        turns = turns_in([part])
        clean = [redacted(turn, redactor, record_ids) for turn in turns]
        if clean != turns:
            changes[key] = (clean[0] if isinstance(part, pb.Turn) else chunk_of(clean)).SerializeToString()
    return changes
