"""Keeping a session's history within its budget, and finding archived turns again."""

import asyncio
import math
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate

from nightmesh.core.errors import require
from nightmesh.core.terms import terms_of
from nightmesh.storage.store import Receipt, Store, opaque, put
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import Message
from nightmesh_harness.conversation import assistant, count_tokens, user
from nightmesh_harness.peers import Peers

SPACE, BUDGET_KEY = "chat-config", "history_tokens"
USUAL_BUDGET, LEAST_BUDGET = 2048, 32
CHUNK_TURNS, KEPT_TURNS, RECALLED_TURNS = 4, 2, 2
# The most tokens that a template puts around a turn.
TURN_OVERHEAD = 16
RECALL_SHARE = 0.3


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


def sound(turns: Iterable[pb.Turn]) -> list[pb.Turn]:
    """A broken turn is left out, so that it cannot teach the next one."""
    answered = (turn for turn in turns if turn.stop == pb.TURN_STOP_ANSWERED)
    return [turn for turn in answered if not turn.unverified and pb.GUARD_GARBLED not in turn.guards]


def exchanges(turns: Iterable[pb.Turn]) -> list[list[Message]]:
    return [[user(turn.text), assistant(turn.answer)] for turn in turns]


async def plan(peers: Peers, turns: Sequence[pb.Turn], budget: int) -> pb.Compaction | None:
    """It goes down to half the budget, so that the prompt's prefix then holds for many turns."""
    sizes = [len((turn.text + turn.answer).encode()) + TURN_OVERHEAD if sound([turn]) else 0 for turn in turns]
    # A token is at least a byte, so a short history needs no counting.
    if len(turns) <= KEPT_TURNS or sum(sizes) <= budget or (before := await _tokens(peers, turns)) <= budget:
        return None
    excess = sum(sizes) * (1 - budget / 2 / before)
    count = min(1 + sum(total < excess for total in accumulate(sizes)), len(turns) - KEPT_TURNS)
    return pb.Compaction(archived_turns=count, tokens_before=before, tokens_after=await _tokens(peers, turns[count:]))


def chunk_of(turns: Sequence[pb.Turn]) -> pb.Session.Chunk:
    terms = sorted({term for turn in sound(turns) for term in _terms_in(turn)})
    return pb.Session.Chunk(turns=turns, terms=f" {' '.join(terms)} ")


def recall(chunks: Collection[pb.Session.Chunk], question: str) -> list[pb.Turn]:
    """The turns that hold most of a question's words, with the rare words counting for more."""
    texts = [chunk.terms for chunk in chunks]
    holders = {term: [f" {term} " in text for text in texts] for term in terms_of(question)[:32]} if texts else {}
    weights = {term: math.log(1 + len(texts) / max(sum(held), 1)) for term, held in holders.items()}
    bar = RECALL_SHARE * sum(weights.values())
    scores = [sum(weights[term] for term in holders if holders[term][place]) for place in range(len(texts))]
    best = sorted(zip(scores, range(len(texts)), chunks, strict=True), reverse=True)[:RECALLED_TURNS]
    turns = [turn for score, _, chunk in best if score > bar for turn in sound(chunk.turns)]
    scored = [(sum(weights.get(term, 0) for term in _terms_in(turn)), turn) for turn in turns]
    return [turn for score, turn in sorted(scored, key=lambda pair: -pair[0])[:RECALLED_TURNS] if score > bar]


def _terms_in(turn: pb.Turn) -> set[str]:
    return set(terms_of(f"{turn.text} {turn.answer}"))


async def _tokens(peers: Peers, turns: Sequence[pb.Turn]) -> int:
    """Less what the template adds to any prompt."""
    messages, last = [message for exchange in exchanges(sound(turns)) for message in exchange], [user(".")]
    whole, bare = await asyncio.gather(count_tokens(peers, messages + last, []), count_tokens(peers, last, []))
    return whole.tokens - bare.tokens
