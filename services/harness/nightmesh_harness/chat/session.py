"""A session in the store: its rules, its archive and its recent turns."""

import time
from collections.abc import Iterable

from nightmesh.storage.store import FORMAT_VERSION, Receipt, Store, opaque, put
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import Message
from nightmesh.v1.memory_pb2 import Effects
from nightmesh_harness.chat import compaction, prompts
from nightmesh_harness.chat.forgetting import Forgotten, forgotten_since, records_in
from nightmesh_harness.chat.history import Past, sources_in
from nightmesh_harness.peers import Peers

SPACE_PREFIX = "session/"
# The head is the session less its turns. A chunk or a turn is keyed by the time at which it began.
HEAD, USER, CHUNK, TURN = "head", "user", "archive/", "turn/"
Values = dict[str, bytes | None]


def space_of(user: str, name: str) -> str:
    return f"{SPACE_PREFIX}{opaque(user)}/{opaque(name)}"


class Session:
    def __init__(self, store: Store, peers: Peers, space: str, request_id: str) -> None:
        self._store, self._peers, self._space = store, peers, space
        self._receipt_id = request_id and opaque(request_id)
        self._chunks: dict[str, pb.Session.Chunk] = {}
        self._turns: dict[str, pb.Turn] = {}
        self.user, self.head, self.exists = "", pb.Session(), False
        self.under_way: list[Message] = []

    async def load(self) -> None:
        entries = sorted((await self._store.changes(self._space)).entries, key=lambda entry: entry.key)
        values = {entry.key: entry.value for entry in entries if entry.value is not None}
        self.exists, self.user = HEAD in values, values.get(USER, b"").decode()
        self.head = pb.Session.FromString(values.get(HEAD, b""))
        self._chunks = {key: pb.Session.Chunk.FromString(values[key]) for key in values if key.startswith(CHUNK)}
        self._turns = {key: pb.Turn.FromString(values[key]) for key in values if key.startswith(TURN)}

    def whole(self) -> pb.Session:
        whole = pb.Session(archive=self._chunks.values(), turns=self._turns.values(), format_version=FORMAT_VERSION)
        whole.MergeFrom(self.head)
        return whole

    async def is_repeat(self) -> bool:
        return bool(self._receipt_id and await self._store.receipt(self._space, self._receipt_id))

    async def finished_turn(self) -> pb.Turn | None:
        if not self._receipt_id or not (key := await self._store.receipt(self._space, self._receipt_id)):
            return None
        return self._turns.get(key.decode()) or pb.Turn(
            answer="That turn is no longer kept.", stop=pb.TURN_STOP_ANSWERED
        )

    async def catch_up(self, turn: pb.Turn | None = None) -> None:
        # Nothing earlier can be in a new session, and an old one is often level with memory already.
        if turn and turn.probe.revision and (not self.exists or _is_level(turn, self.head.memory_revision)):
            is_level = _is_level(turn, turn.probe.revision)
            self.head.memory_revision = max(turn.probe.revision, turn.observed.revision * is_level)
            return
        forgotten = await forgotten_since(self._peers, self.user, self.head.memory_revision)
        if forgotten.user_erased_at and self.exists:
            await self._erase(None)
        elif changes := self._claim_unanswered(forgotten) | (dropped := self._drop(forgotten)):
            self.head.memory_revision = forgotten.revision
            await self._commit(changes)
            if dropped:
                await self._store.scrub()
        self.head.memory_revision = forgotten.revision

    async def past(self, turn: pb.Turn) -> Past:
        rules = self.head.rules
        budget = rules.history_tokens or await compaction.live_budget(self._store)
        if done := await compaction.plan(self._peers, list(self._turns.values()), budget):
            turn.compaction.CopyFrom(done)
            await self._archive(done.archived_turns)
        shown = compaction.sound(self._turns.values())
        # Memory knows which value is current, and the archive does not.
        recalled = [] if turn.probe.evidence else compaction.recall(self._chunks.values(), turn.text)
        sources = [text for each in (*shown, *recalled) for text in sources_in(each)]
        return Past(prompts.instructions(rules, ()), rules, compaction.exchanges(shown), sources, recalled)

    async def append(self, turn: pb.Turn) -> None:
        if turn.observed.hidden:  # a request to forget often quotes what it is about
            hidden = Effects(hidden=turn.observed.hidden)
            turn = pb.Turn(session=turn.session, text="Forget that.", answer="Done.", stop=turn.stop, observed=hidden)
        key = f"{TURN}{time.time_ns():020}"
        await self._commit({key: turn.SerializeToString()}, key)

    async def set_rules(self, rules: pb.SessionRules) -> None:
        if not self.exists:
            await self.catch_up()
        self.head.rules.CopyFrom(rules)
        await self._commit({}, HEAD)

    async def fill(self, saved: pb.Session) -> None:
        forgotten = await forgotten_since(self._peers, self.user, 0)
        self.head.rules.CopyFrom(saved.rules)
        self.head.memory_revision = forgotten.revision
        self._chunks = {f"{CHUNK}{n:020}": compaction.chunk_of(each.turns) for n, each in enumerate(saved.archive)}
        self._turns = {f"{TURN}{n:020}": each for n, each in enumerate(saved.turns, len(self._chunks))}
        self._drop(forgotten)
        kept: dict[str, pb.Session.Chunk | pb.Turn] = {**self._chunks, **self._turns}
        await self._commit({key: each.SerializeToString() for key, each in kept.items()}, HEAD)

    async def delete(self) -> None:
        await self._erase(self._receipt(HEAD))

    def _claim_unanswered(self, forgotten: Forgotten) -> Values:
        """Memory may have stored a turn's words and failed to say so. The turn then holds all that changed next."""
        changes: Values = {}
        for key, turn in self._turns.items():
            if turn.memory_error and turn.HasField("probe") and turn.probe.revision >= self.head.memory_revision:
                later = [each for each, revision in forgotten.changed.items() if revision > turn.probe.revision]
                turn.read_record_ids.extend(later)
                changes |= {key: turn.SerializeToString()} if later else {}
        return changes

    def _drop(self, forgotten: Forgotten) -> Values:
        """The first turn that held one of the records goes, and all after it: any of them may echo it."""
        changes: Values = {}
        for key, chunk in list(self._chunks.items()):
            held = [bool(forgotten.records.keys() & records_in(turn)) for turn in chunk.turns]
            if not changes and not any(held):
                continue
            if not changes and not held[0]:
                self._chunks[key] = compaction.chunk_of(chunk.turns[: held.index(True)])
                changes[key] = self._chunks[key].SerializeToString()
            else:
                changes[key] = None
                del self._chunks[key]
        for key, turn in list(self._turns.items()):
            if changes or forgotten.records.keys() & records_in(turn):
                changes[key] = None
                del self._turns[key]
        return changes

    async def _archive(self, count: int) -> None:
        keys, changes = list(self._turns)[:count], Values()
        for start in range(0, count, compaction.CHUNK_TURNS):
            together = keys[start : start + compaction.CHUNK_TURNS]
            key = CHUNK + together[0].removeprefix(TURN)
            self._chunks[key] = compaction.chunk_of([self._turns.pop(each) for each in together])
            changes |= {key: self._chunks[key].SerializeToString(), **dict.fromkeys(together)}
        await self._commit(changes)

    async def _erase(self, receipt: Receipt | None) -> None:
        await put(self._store, self._space, dict.fromkeys(self._keys()), receipt)
        self._chunks, self._turns, self.head, self.exists = {}, {}, pb.Session(name=self.head.name), False
        await self._store.scrub()

    def _keys(self) -> Iterable[str]:
        return (HEAD, USER, *self._chunks, *self._turns)

    async def _commit(self, values: Values, result: str = "") -> None:
        head = {HEAD: self.head.SerializeToString(), USER: self.user.encode()}
        await put(self._store, self._space, {**values, **head}, self._receipt(result))

    def _receipt(self, result: str) -> Receipt | None:
        return Receipt(self._receipt_id, result.encode()) if self._receipt_id and result else None


def _is_level(turn: pb.Turn, revision: int) -> bool:
    """Whether memory has had no change since `revision` but this turn's own, and that one forgot nothing."""
    said = turn.observed
    forgot = said.hidden or said.retracted or said.erased
    return turn.probe.revision == revision and said.revision in (0, revision + 1) and not forgot
