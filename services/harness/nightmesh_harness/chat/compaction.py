"""Keeping a session's history within its budget."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from nightmesh.core.errors import require
from nightmesh.storage.store import Receipt, Store, opaque, put
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import Message
from nightmesh_harness.agent.messages import assistant, user
from nightmesh_harness.agent.tokens import tokens_of
from nightmesh_harness.chat.archive import sound
from nightmesh_harness.peers import Peers

SPACE = "chat-config"
BUDGET_KEY = "history_tokens"
USUAL_BUDGET = 2048
LEAST_BUDGET = 32
CHUNK_TURNS = 4
KEPT_TURNS = 2
# Broken turns take no tokens, and would otherwise never be archived.
MAX_RECENT_TURNS = 500
# The most tokens that a template puts around a turn.
TURN_OVERHEAD = 16


async def live_budget(store: Store) -> int:
    return next((int(entry.value) for entry in (await store.changes(SPACE)).entries if entry.value), USUAL_BUDGET)


async def configure(store: Store, request: pb.ConfigureChatRequest) -> int:
    check_budget(request)
    receipt = Receipt(opaque(request.request_id), b"done") if request.request_id else None
    if request.history_tokens and not (receipt and await store.receipt(SPACE, receipt.request_id)):
        await put(store, SPACE, {BUDGET_KEY: str(request.history_tokens).encode()}, receipt)
    return await live_budget(store)


def check_budget(given: pb.ConfigureChatRequest | pb.SessionRules) -> None:
    is_enough = not given.HasField("history_tokens") or given.history_tokens >= LEAST_BUDGET
    require(is_enough, f"`history_tokens` is {given.history_tokens}.", f"Give at least {LEAST_BUDGET}.")


def exchanges(turns: Iterable[pb.Turn]) -> list[list[Message]]:
    return [[user(turn.text), assistant(turn.answer)] for turn in turns]


async def plan(peers: Peers, turns: Sequence[pb.Turn], budget: int) -> pb.Compaction | None:
    """It goes down to half the budget, so that the prompt's prefix then holds for many turns."""
    sizes = [len((turn.text + turn.answer).encode()) + TURN_OVERHEAD if sound([turn]) else 0 for turn in turns]
    too_many = len(turns) > MAX_RECENT_TURNS
    # A token is at least a byte, so a short history needs no counting.
    if len(turns) <= KEPT_TURNS or (sum(sizes) <= budget and not too_many):
        return None
    before = await _tokens(peers, turns)
    if before <= budget and not too_many:
        return None
    excess = sum(sizes) * (1 - budget / 2 / max(before, 1))
    count = max(1 + sum(total < excess for total in accumulate(sizes)), len(turns) - MAX_RECENT_TURNS // 2)
    count = min(count, len(turns) - KEPT_TURNS)
    return pb.Compaction(archived_turns=count, tokens_before=before, tokens_after=await _tokens(peers, turns[count:]))


async def _tokens(peers: Peers, turns: Sequence[pb.Turn]) -> int:
    messages = [message for exchange in exchanges(sound(turns)) for message in exchange]
    return await tokens_of(peers, ".", messages)
