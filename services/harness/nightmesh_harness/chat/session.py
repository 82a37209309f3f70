"""One request's use of a session. Every change is a commit against the revision that was read."""

import asyncio
import time
from collections.abc import Sequence

from nightmesh.core.errors import MeshError, Reason
from nightmesh.storage.store import Receipt, opaque
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat import compaction
from nightmesh_harness.chat.archive import chunk_of, sound
from nightmesh_harness.chat.forgetting import Feed, facts_in, read_feed, redacted
from nightmesh_harness.chat.history import Past
from nightmesh_harness.chat.redaction import Redactor
from nightmesh_harness.chat.stored_session import (
    CHUNK,
    HEAD,
    TURN,
    USER,
    Part,
    StoredSession,
    turns_in,
    without_records,
)
from nightmesh_harness.chat.stored_space import Values
from nightmesh_harness.peers import Peers


class Session:
    def __init__(self, stored: StoredSession, peers: Peers, user: str, name: str, request_id: str = "") -> None:
        self.stored = stored
        self._peers = peers
        self._user = user
        self._name = name
        self._receipt_id = opaque(request_id) if request_id else ""
        # How much of memory's feed this request has applied.
        self._memory_revision = self._head().memory_revision
        self._turns_in_prompt: list[pb.Turn] = []

    async def receipt(self) -> bytes | None:
        """What this request left, if it has been made before."""
        return await self.stored.store.receipt(self.stored.space, self._receipt_id) if self._receipt_id else None

    async def finished_turn(self) -> pb.Turn | None:
        if not (key := await self.receipt()):
            return None
        gone = pb.Turn(answer="That turn is no longer kept.", stop=pb.TURN_STOP_ANSWERED)
        turn = pb.Turn()
        turn.CopyFrom(self.stored.recent_turns().get(key.decode(), gone))
        turn.ClearField("facts")
        return turn

    async def is_new(self, text: str) -> bool:
        return True

    async def past(self, turn: pb.Turn) -> Past:
        knows_what_is_forgotten = await self._catch_up_for(turn)
        rules = self._head().rules
        await self._compact(turn, rules.history_tokens or await compaction.live_budget(self.stored.store))
        recent = sound(self.stored.recent_turns().values())
        # Memory knows which value is current, and the archive does not.
        recalled = [] if turn.probe.evidence else self.stored.archive.recall(turn.text)
        self._turns_in_prompt = [*recent, *recalled]
        if not knows_what_is_forgotten:
            facts = facts_in(turns_in(self.stored.parts().values()))
            redactor = await asyncio.to_thread(Redactor, facts)
            record_ids = {fact.record_id for fact in facts}
            recent = [redacted(earlier, redactor, record_ids) for earlier in recent]
            recalled = [redacted(earlier, redactor, record_ids) for earlier in recalled]
        return Past(
            message=turn.text,
            exchanges=compaction.exchanges(recent),
            recalled=recalled,
            rules=rules,
            sources=[text for earlier in (*recent, *recalled) for text in _sources_in(earlier)],
            last_paths=list(recent[-1].source_paths) if recent else [],
        )

    async def record(self, turn: pb.Turn) -> None:
        if not turn.stop and not turn.change_set:  # a failed turn is kept only for its changes to be undone
            return
        key = f"{TURN}{time.time_ns():020}"

        async def append() -> Values:
            values: Values = {key: turn.SerializeToString()}
            if turn.observed.hidden:  # a request to forget often quotes what it is about
                parts = {**self.stored.parts(), key: turn}
                values |= await asyncio.to_thread(without_records, parts, set(turn.observed.hidden))
            return values | self._head_values(self._memory_revision)

        await self.stored.change(append, self._receipt(key) if turn.stop else None)
        # Something may have been forgotten while the model was answering.
        try:
            await self.catch_up()
        except MeshError as error:
            if not error.is_transient:
                raise

    async def catch_up(self) -> None:
        """Take out what memory has forgotten."""
        feed = await read_feed(self._peers, self._user, self._memory_revision)

        async def forget() -> Values:
            claimed = _claim_unanswered(self.stored.recent_turns(), feed, self._memory_revision)
            values: Values = {key: turn.SerializeToString() for key, turn in claimed.items()}
            if feed.forgotten:
                parts = {**self.stored.parts(), **claimed}
                values |= await asyncio.to_thread(without_records, parts, feed.forgotten, self._turns_in_prompt)
            return values and values | self._head_values(feed.revision)

        if feed.user_erased and self.stored.head is not None:
            await self._erase(None)
        elif await self.stored.change(forget) and feed.forgotten:
            await self.stored.store.scrub()
        self._memory_revision = feed.revision

    async def set_rules(self, rules: pb.SessionRules) -> None:
        if self.stored.head is None:
            await self.catch_up()

        async def replace_rules() -> Values:
            is_new = self.stored.head is None
            return self._head_values(self._memory_revision if is_new else self._head().memory_revision, rules)

        await self.stored.change(replace_rules, self._receipt(HEAD))

    async def fill(self, saved: pb.Session) -> None:
        feed = await read_feed(self._peers, self._user, 0)
        parts: dict[str, Part] = {}
        for chunk in saved.archive:
            parts[f"{CHUNK}{len(parts):020}"] = chunk_of(chunk.turns)
        for turn in saved.turns:
            parts[f"{TURN}{len(parts):020}"] = turn
        values: Values = {key: part.SerializeToString() for key, part in parts.items()}
        values |= await asyncio.to_thread(without_records, parts, feed.forgotten)

        async def create() -> Values:
            if self.stored.head is not None:
                hint = "Give it another name, or call DeleteSession first."
                raise MeshError(Reason.SESSION_EXISTS, f"There is already a session {self._name!r}.", hint)
            return values | self._head_values(feed.revision, saved.rules)

        await self.stored.change(create, self._receipt(HEAD))

    async def delete(self) -> None:
        await self._erase(self._receipt(HEAD))

    async def _catch_up_for(self, turn: pb.Turn) -> bool:
        # Nothing earlier can be in a new session, and an old one is often level with memory already.
        if turn.probe.revision and (self.stored.head is None or _is_level(turn, self._memory_revision)):
            own_change = turn.observed.revision if _is_level(turn, turn.probe.revision) else 0
            self._memory_revision = max(turn.probe.revision, own_change)
            return True
        try:
            await self.catch_up()
        except MeshError as error:
            if not error.is_transient:
                raise
            turn.memory_error = error.message
            return False
        return True

    async def _compact(self, turn: pb.Turn, budget: int) -> None:
        planned = self.stored.recent_turns()
        plan = await compaction.plan(self._peers, list(planned.values()), budget)
        if not plan:
            return
        turn.compaction.CopyFrom(plan)

        async def archive() -> Values:
            turns = self.stored.recent_turns()
            keys = [key for key in list(planned)[: plan.archived_turns] if key in turns]
            values: Values = dict.fromkeys(keys)
            for start in range(0, len(keys), compaction.CHUNK_TURNS):
                together = keys[start : start + compaction.CHUNK_TURNS]
                chunk = chunk_of([turns[key] for key in together])
                values[CHUNK + together[0].removeprefix(TURN)] = chunk.SerializeToString()
            return values

        await self.stored.change(archive)

    async def _erase(self, receipt: Receipt | None) -> None:
        async def erase() -> Values:
            return dict.fromkeys([HEAD, USER, *self.stored.parts()])

        await self.stored.change(erase, receipt)
        await self.stored.store.scrub()

    def _head(self) -> pb.Session:
        return self.stored.head or pb.Session()

    def _head_values(self, memory_revision: int, rules: pb.SessionRules | None = None) -> Values:
        if rules is None and self._head().HasField("rules"):
            rules = self._head().rules
        head = pb.Session(name=self._name, rules=rules, memory_revision=memory_revision)
        return {HEAD: head.SerializeToString(), USER: self._user.encode()}

    def _receipt(self, result: str) -> Receipt | None:
        return Receipt(self._receipt_id, result.encode()) if self._receipt_id else None


def _sources_in(turn: pb.Turn) -> Sequence[str]:
    evidence = [item.text for item in turn.probe.evidence]
    return [turn.text, turn.answer, *evidence, *(use.result.text for use in turn.tool_uses)]


def _claim_unanswered(turns: dict[str, pb.Turn], feed: Feed, applied_revision: int) -> dict[str, pb.Turn]:
    """Memory may have stored a turn's words and failed to say so. The turn then holds all that changed next."""
    claimed = {}
    for key, turn in turns.items():
        is_open = turn.memory_error and turn.HasField("probe") and turn.probe.revision >= applied_revision
        if is_open and (later := feed.changed_after(turn.probe.revision)):
            claimed[key] = pb.Turn(read_record_ids=later)
            claimed[key].MergeFrom(turn)
    return claimed


def _is_level(turn: pb.Turn, revision: int) -> bool:
    """Whether memory has had no change since `revision` but this turn's own, and that one forgot nothing."""
    said = turn.observed
    forgot = said.hidden or said.retracted or said.erased
    return turn.probe.revision == revision and said.revision in (0, revision + 1) and not forgot
