"""Opening sessions, one caller at a time, and the calls that manage them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cachetools import TTLCache

from nightmesh.core.errors import MeshError, Reason, require, require_text
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.server.locks import Locks
from nightmesh.server.paging import page_of
from nightmesh.storage.store import Receipt, Store, check_format, opaque, put
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat.compaction import check_budget
from nightmesh_harness.chat.session import SPACE_PREFIX, Session, space_of
from nightmesh_harness.chat.undo import undo_latest
from nightmesh_harness.peers import Peers

MAX_CONSTRAINTS, MAX_ID_CHARACTERS, MAX_RULE_CHARACTERS = 100, 64, 2000
MAX_LOADED_TURNS = 50_000
CACHED_NAMES, CACHED_SECONDS = 100_000, 60


class Sessions:
    def __init__(self, store: Store, peers: Peers) -> None:
        self._store, self._peers, self._locks = store, peers, Locks()
        # A space's name never changes. Without it, each page of a listing would read every session.
        self._names: TTLCache[str, str] = TTLCache(CACHED_NAMES, CACHED_SECONDS)

    @asynccontextmanager
    async def open(self, user: str, name: str, request_id: str = "") -> AsyncIterator[Session]:
        require_text("user", user, MAX_NAME_CHARACTERS)
        require_text("session", name, MAX_NAME_CHARACTERS)
        async with self.open_space(space_of(user, name), request_id) as session:
            session.user, session.head.name = user, name
            yield session

    @asynccontextmanager
    async def open_space(self, space: str, request_id: str = "") -> AsyncIterator[Session]:
        async with self._locks[space]:
            await (session := Session(self._store, self._peers, space, request_id)).load()
            yield session

    async def page(self, request: pb.ListSessionsRequest) -> pb.ListSessionsResponse:
        require_text("user", request.user, MAX_NAME_CHARACTERS)
        spaces = {}
        for space in await self._store.spaces(f"{SPACE_PREFIX}{opaque(request.user)}/"):
            if name := self._names.get(space) or (await self._summary(space)).name:
                self._names[space], spaces[name] = name, space
        names, token = page_of(spaces, str, request)
        summaries = [await self._summary(spaces[name]) for name in names]
        return pb.ListSessionsResponse(sessions=[each for each in summaries if each.name], next_page_token=token)

    async def _summary(self, space: str) -> pb.ListSessionsResponse.Summary:
        """That of a deleted session is empty."""
        await (session := Session(self._store, self._peers, space, "")).load()  # no lock: a turn may be long
        whole = session.whole()
        archived = sum(len(chunk.turns) for chunk in whole.archive)
        return pb.ListSessionsResponse.Summary(name=whole.name, turns=len(whole.turns), archived_turns=archived)

    async def get(self, request: pb.GetSessionRequest) -> pb.Session:
        async with self.open(request.user, request.name) as session:
            if session.exists:
                await session.catch_up()
            if not session.exists:
                raise MeshError(
                    Reason.SESSION_NOT_FOUND, f"There is no session {request.name!r}.", "Call ListSessions."
                )
            return session.whole()

    async def load(self, request: pb.LoadSessionRequest) -> None:
        saved = request.session
        require(saved.format_version, "`format_version` is missing.", "Send a session as GetSession gave it.")
        check_format(saved.format_version, "The session")
        turns = len(saved.turns) + sum(len(chunk.turns) or 1 for chunk in saved.archive)
        require(turns <= MAX_LOADED_TURNS, f"The session has {turns:,} turns.", f"Send at most {MAX_LOADED_TURNS:,}.")
        _check_rules(saved.rules)
        async with self.open(request.user, saved.name, request.request_id) as session:
            if await session.is_repeat():
                return
            if session.exists:
                hint = "Give it another name, or call DeleteSession first."
                raise MeshError(Reason.SESSION_EXISTS, f"There is already a session {saved.name!r}.", hint)
            await session.fill(saved)

    async def update(self, request: pb.UpdateSessionRequest) -> None:
        _check_rules(request.rules)
        async with self.open(request.user, request.name, request.request_id) as session:
            if not await session.is_repeat():
                await session.set_rules(request.rules)

    async def delete(self, request: pb.DeleteSessionRequest) -> None:
        async with self.open(request.user, request.name, request.request_id) as session:
            if not await session.is_repeat():
                await session.delete()

    async def undo(self, request: pb.UndoTurnRequest) -> pb.UndoTurnResponse:
        space = space_of(request.user, request.session)
        async with self.open(request.user, request.session) as session:
            receipt_id = opaque("undo", request.request_id)
            if request.request_id and (first := await self._store.receipt(space, receipt_id)):
                return pb.UndoTurnResponse.FromString(first)
            whole = session.whole()
            turns = [*(turn for chunk in whole.archive for turn in chunk.turns), *whole.turns]
            undone = await undo_latest(self._peers, request.user, turns)
            if request.request_id and undone.ByteSize():
                await put(self._store, space, {}, Receipt(receipt_id, undone.SerializeToString()))
            return undone


def _check_rules(rules: pb.SessionRules) -> None:
    check_budget(rules)
    require(len(rules.constraints) <= MAX_CONSTRAINTS, "There are too many constraints.", f"Pin {MAX_CONSTRAINTS}.")
    for constraint in rules.constraints:
        require_text("constraints.id", constraint.id, MAX_ID_CHARACTERS)
        require_text("constraints.text", constraint.text, MAX_RULE_CHARACTERS)
        require(not constraint.deny_write, "`deny_write` needs a rollback.", "Keep the workspace read-only instead.")
