"""The entry to a turn, for gRPC and HTTP alike: it finds the turn's history."""

import uuid
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing

from nightmesh.core.errors import require, require_text
from nightmesh.core.wire import MAX_NAME_CHARACTERS, MAX_TEXT_CHARACTERS
from nightmesh.server.limiter import PerUserLimiter
from nightmesh.storage.store import Store, opaque
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat.history import History
from nightmesh_harness.chat.mark_store import MarkStore
from nightmesh_harness.chat.resent import ResentHistory
from nightmesh_harness.chat.sessions import Sessions
from nightmesh_harness.chat.turn import take_turn
from nightmesh_harness.chat.typed_words import typed_words
from nightmesh_harness.peers import Peers
from nightmesh_harness.settings import HarnessSettings

TURNS_AT_ONCE_FOR_A_USER = 16


class Chats:
    def __init__(self, store: Store, peers: Peers, settings: HarnessSettings, sessions: Sessions) -> None:
        self._peers = peers
        self._settings = settings
        self._sessions = sessions
        self._limiter = PerUserLimiter(TURNS_AT_ONCE_FOR_A_USER)
        token = settings.service_token or settings.token
        self.marks = MarkStore(store, peers, token.get_secret_value() if token else "")

    async def take(self, request: pb.ChatRequest) -> AsyncGenerator[pb.ChatResponse]:
        is_resent = request.HasField("conversation")
        # Without memory or a session, nothing is kept under anyone's name.
        if request.user or not is_resent or request.memory != pb.MEMORY_MODE_OFF:
            require_text("user", request.user, MAX_NAME_CHARACTERS)
        async with self._limiter.slot(request.user), AsyncExitStack() as stack:
            history: History
            if is_resent:
                history = self._resent_history(request)
            else:
                require_text("text", request.text, MAX_TEXT_CHARACTERS)
                # A new session is named after the request, so that a repeat finds it.
                request.session = request.session or opaque(request.request_id or uuid.uuid4().hex)[:12]
                opening = self._sessions.taking_turns(request.user, request.session, request.request_id)
                history = session = await stack.enter_async_context(opening)
                if finished := await session.finished_turn():
                    yield pb.ChatResponse(turn=finished)
                    return
            events = take_turn(self._peers, self._settings, request, history)
            async for event in await stack.enter_async_context(aclosing(events)):
                yield event

    def _resent_history(self, request: pb.ChatRequest) -> ResentHistory:
        """Sets the request's `text` to what the user typed. With none, the turn goes without memory."""
        require(not request.text + request.session, "`conversation` is set.", "Leave out `text` and `session`.")
        history = ResentHistory(self.marks, self._peers, request.user, request.conversation)
        require_text("text", history.message, MAX_TEXT_CHARACTERS)
        request.text = typed_words(history.message)
        if not request.text:
            request.memory = pb.MEMORY_MODE_OFF
        return history
