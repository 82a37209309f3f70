"""A history that the client keeps and resends. Of each message, only a hash and its records' ids are stored."""

import asyncio

from nightmesh.core.errors import require, require_messages
from nightmesh.storage.store import Store, opaque, put
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import ROLE_SYSTEM, ROLE_TOOL, ROLE_USER, Message
from nightmesh_harness.chat import prompts
from nightmesh_harness.chat.forgetting import forgotten_since, records_in
from nightmesh_harness.chat.history import Past
from nightmesh_harness.peers import Peers

MAX_EXCHANGES = 200
# A message's entries map each record that it held, and this key, to memory's revision when it was first said.
SAID = "said"


class ResentHistory:
    def __init__(self, store: Store, peers: Peers, user: str, conversation: pb.ClientConversation) -> None:
        require_messages(conversation.messages)
        self._store, self._peers, self._user = store, peers, user
        self._instructions = [each.content for each in conversation.messages if each.role == ROLE_SYSTEM]
        exchanges: list[list[Message]] = [[]]  # what comes before the user's first words is only a greeting
        for message in (each for each in conversation.messages if each.role != ROLE_SYSTEM):
            exchanges += [[]] * (message.role == ROLE_USER)
            exchanges[-1].append(message)
        is_open = len(exchanges) > 1 and exchanges[-1][-1].role in (ROLE_USER, ROLE_TOOL)
        require(is_open, "There is nothing to answer.", "End `messages` with the user's words, or a tool's result.")
        *self._exchanges, (asked, *self.under_way) = exchanges[1:][-MAX_EXCHANGES:]
        self.text, self._revision = asked.content, 0

    def observation_id(self) -> str:
        """The same when a client sends a conversation again. A first message may be said anew, and so has none."""
        texts = [exchange[0].content for exchange in self._exchanges]
        return opaque(*texts, self.text) if texts else ""

    async def catch_up(self, turn: pb.Turn) -> None:
        held = await asyncio.gather(*(self._held_by(exchange[0].content) for exchange in self._exchanges))
        earliest = min((revision for each in held for key, revision in each.items() if key != SAID), default=None)
        if earliest is None:
            return
        forgotten = await forgotten_since(self._peers, self._user, earliest)
        kept, echoes_until, self._revision = [], 0, forgotten.revision
        for exchange, records in zip(self._exchanges, held, strict=True):
            gone = [forgotten.records[each] for each in records if each in forgotten.records]
            echoes_until = max([echoes_until, *gone])
            if not gone and records.get(SAID, 0) >= echoes_until:
                kept.append(exchange)
        self._exchanges = kept

    async def past(self, turn: pb.Turn) -> Past:
        sources = [each.content for exchange in (*self._exchanges, self.under_way) for each in exchange]
        return Past(
            prompts.instructions(pb.SessionRules(), self._instructions), exchanges=self._exchanges, sources=sources
        )

    async def append(self, turn: pb.Turn) -> None:
        known = await self._held_by(self.text)
        # The records may have changed in this very turn, so they are watched from before it.
        values = dict.fromkeys({*records_in(turn), *turn.observed.hidden}, turn.probe.revision)
        values[SAID] = max(turn.probe.revision, turn.observed.revision, self._revision)
        if new := {key: str(revision).encode() for key, revision in values.items() if key not in known}:
            await put(self._store, self._space(self.text), new)

    async def _held_by(self, text: str) -> dict[str, int]:
        return {entry.key: int(entry.value or 0) for entry in (await self._store.changes(self._space(text))).entries}

    def _space(self, text: str) -> str:
        return f"resent/{opaque(self._user, text)}"
