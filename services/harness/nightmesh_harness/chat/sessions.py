"""Opening sessions, and the calls that manage them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cachetools import LRUCache, TTLCache

from nightmesh.core.errors import MeshError, Reason, require, require_text
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.server.locks import Locks
from nightmesh.server.paging import page_of
from nightmesh.storage.store import Receipt, Store, check_format, opaque, put
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat.compaction import check_budget
from nightmesh_harness.chat.session import Session
from nightmesh_harness.chat.stored_session import SPACE_PREFIX, StoredSession, space_of, turns_in
from nightmesh_harness.chat.undo import undo_latest
from nightmesh_harness.peers import Peers

MAX_CONSTRAINTS = 100
MAX_ID_CHARACTERS = 64
MAX_RULE_CHARACTERS = 2000
MAX_LOADED_TURNS = 50_000
CACHED_NAMES = 100_000
CACHED_NAME_SECONDS = 60
CACHED_BYTES = 32 * 2**20


class Sessions:
    def __init__(self, store: Store, peers: Peers) -> None:
        self._store = store
        self._peers = peers
        self._locks = Locks()
        # With its session here, a turn reads only what has changed since the last.
        self._cache: LRUCache[str, StoredSession] = LRUCache(CACHED_BYTES, _cached_size)
        # A space's name never changes. Without it, each page of a listing would read every session.
        self._names: TTLCache[str, str] = TTLCache(CACHED_NAMES, CACHED_NAME_SECONDS)

    @asynccontextmanager
    async def taking_turns(self, user: str, name: str, request_id: str = "") -> AsyncIterator[Session]:
        """On one replica, these wait for each other. Reading, sweeping and setting rules wait for nothing."""
        async with self._locks[space_of(user, name)]:
            yield await self._open(user, name, request_id)

    async def page(self, request: pb.ListSessionsRequest) -> pb.ListSessionsResponse:
        require_text("user", request.user, MAX_NAME_CHARACTERS)
        spaces = {}
        for space in await self._store.spaces(f"{SPACE_PREFIX}{opaque(request.user)}/"):
            if name := self._names.get(space) or (await self._summary(space)).name:
                self._names[space] = name
                spaces[name] = space
        names, token = page_of(spaces, str, request)
        summaries = [await self._summary(spaces[name]) for name in names]
        existing = [summary for summary in summaries if summary.name]
        return pb.ListSessionsResponse(sessions=existing, next_page_token=token)

    async def get(self, request: pb.GetSessionRequest) -> pb.Session:
        session = await self._open(request.user, request.name)
        if session.stored.head is not None:
            await session.catch_up()
        if session.stored.head is None:
            raise MeshError(Reason.SESSION_NOT_FOUND, f"There is no session {request.name!r}.", "Call ListSessions.")
        return session.stored.whole()

    async def load(self, request: pb.LoadSessionRequest) -> None:
        saved = request.session
        require(saved.format_version, "`format_version` is missing.", "Send a session as GetSession gave it.")
        check_format(saved.format_version, "The session")
        turns = len(saved.turns) + sum(len(chunk.turns) or 1 for chunk in saved.archive)
        require(turns <= MAX_LOADED_TURNS, f"The session has {turns:,} turns.", f"Send at most {MAX_LOADED_TURNS:,}.")
        _check_rules(saved.rules)
        async with self.taking_turns(request.user, saved.name, request.request_id) as session:
            if not await session.receipt():
                await session.fill(saved)

    async def update(self, request: pb.UpdateSessionRequest) -> None:
        _check_rules(request.rules)
        session = await self._open(request.user, request.name, request.request_id)
        if not await session.receipt():
            await session.set_rules(request.rules)

    async def delete(self, request: pb.DeleteSessionRequest) -> None:
        async with self.taking_turns(request.user, request.name, request.request_id) as session:
            if not await session.receipt():
                await session.delete()

    async def undo(self, request: pb.UndoTurnRequest) -> pb.UndoTurnResponse:
        async with self.taking_turns(request.user, request.session, request.request_id) as session:
            if first := await session.receipt():
                return pb.UndoTurnResponse.FromString(first)
            undone = await undo_latest(self._peers, request.user, turns_in(session.stored.parts().values()))
            if request.request_id and undone.ByteSize():
                receipt = Receipt(opaque(request.request_id), undone.SerializeToString())
                await put(self._store, session.stored.space, {}, receipt)
            return undone

    async def sweep(self, space: str) -> str:
        """Take what has been forgotten out of a session. Returns its user, or nothing if it has been deleted."""
        stored = await self._read(space)
        user = stored.user
        if stored.head is not None:
            await Session(stored, self._peers, user, stored.head.name).catch_up()
        return user

    async def _open(self, user: str, name: str, request_id: str = "") -> Session:
        require_text("user", user, MAX_NAME_CHARACTERS)
        require_text("session", name, MAX_NAME_CHARACTERS)
        stored = await self._read(space_of(user, name))
        self._cache[stored.space] = stored
        return Session(stored, self._peers, user, name, request_id)

    async def _read(self, space: str) -> StoredSession:
        stored = self._cache.get(space) or StoredSession(self._store, space)
        await stored.refresh()
        return stored

    async def _summary(self, space: str) -> pb.ListSessionsResponse.Summary:
        """That of a deleted session is empty."""
        stored = await self._read(space)
        return pb.ListSessionsResponse.Summary(
            name=stored.head.name if stored.head else "",
            turns=len(stored.recent_turns()),
            archived_turns=sum(len(chunk.turns) for chunk in stored.archive.chunks.values()),
        )


def _cached_size(session: StoredSession) -> int:
    """It is weighed before its turn is added, so an empty one counts for something."""
    return min(session.size + 8192, CACHED_BYTES)


def _check_rules(rules: pb.SessionRules) -> None:
    check_budget(rules)
    require(len(rules.constraints) <= MAX_CONSTRAINTS, "There are too many constraints.", f"Pin {MAX_CONSTRAINTS}.")
    for constraint in rules.constraints:
        require_text("constraints.id", constraint.id, MAX_ID_CHARACTERS)
        require_text("constraints.text", constraint.text, MAX_RULE_CHARACTERS)
        require(not constraint.deny_write, "`deny_write` needs a rollback.", "Keep the workspace read-only instead.")
