"""The entry to a turn, for gRPC and HTTP alike."""

import uuid
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing

from nightmesh.core.errors import require, require_text
from nightmesh.core.wire import MAX_NAME_CHARACTERS, MAX_TEXT_CHARACTERS
from nightmesh.server.shares import Shares
from nightmesh.storage.store import Store, opaque
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat.history import History
from nightmesh_harness.chat.resent import ResentHistory
from nightmesh_harness.chat.sessions import Sessions
from nightmesh_harness.chat.turn import Turn
from nightmesh_harness.peers import Peers
from nightmesh_harness.settings import HarnessSettings

TURNS_AT_ONCE_FOR_A_USER = 16


class Chats:
    def __init__(self, store: Store, peers: Peers, settings: HarnessSettings, sessions: Sessions) -> None:
        self._store, self._peers, self._settings, self._sessions = store, peers, settings, sessions
        self._shares = Shares(TURNS_AT_ONCE_FOR_A_USER)

    async def take(self, request: pb.ChatRequest) -> AsyncGenerator[pb.ChatResponse]:
        require_text("user", request.user, MAX_NAME_CHARACTERS)
        async with self._shares.of(request.user), AsyncExitStack() as stack:
            history: History
            if request.HasField("conversation"):
                require(not request.text + request.session, "`conversation` is set.", "Leave out `text` and `session`.")
                history = resent = ResentHistory(self._store, self._peers, request.user, request.conversation)
                request.text, request.request_id = resent.text, resent.observation_id() or request.request_id
            else:
                # A new session is named after the request, so that a repeat finds it.
                request.session = request.session or opaque(request.request_id or uuid.uuid4().hex)[:12]
                opening = self._sessions.open(request.user, request.session, request.request_id)
                history = session = await stack.enter_async_context(opening)
                if finished := await session.finished_turn():
                    yield pb.ChatResponse(turn=finished)
                    return
            require_text("text", request.text, MAX_TEXT_CHARACTERS)
            turn = Turn(self._peers, self._settings, request, history)
            async for event in await stack.enter_async_context(aclosing(turn.take())):
                yield event
