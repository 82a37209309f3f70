"""Counting a prompt's tokens, and whether it fits in the model's context."""

from collections.abc import Sequence

from nightmesh.v1 import inference_pb2 as pb
from nightmesh_harness.agent.messages import user
from nightmesh_harness.peers import Peers

# The most tokens that a template puts around one message or tool.
PART_OVERHEAD = 16


async def count_tokens(peers: Peers, messages: list[pb.Message], tools: list[pb.ToolSpec]) -> pb.CountTokensResponse:
    return await peers.inference.CountTokens(pb.CountTokensRequest(messages=messages, tools=tools))


async def tokens_of(peers: Peers, text: str, history: Sequence[pb.Message] = ()) -> int:
    """Those of a message and the exchanges before it, less what the template adds to any prompt."""
    whole = await count_tokens(peers, [*history, user(text)], [])
    return max(whole.tokens - (await peers.model()).least_tokens, 0)


async def room_for_reply(peers: Peers, messages: list[pb.Message], tools: list[pb.ToolSpec], most: int) -> int | None:
    """As `room_after`, with no call for a short prompt."""
    model = await peers.model()
    # A token is at least a byte. Half of the context is left for the reply, and for what a template says of tools.
    bound = model.least_tokens + sum(part.ByteSize() + PART_OVERHEAD for part in (*messages, *tools))
    if bound <= model.described.context_length // 2:
        return room_after(pb.CountTokensResponse(tokens=bound, context_length=model.described.context_length), most)
    return room_after(await count_tokens(peers, messages, tools), most)


def room_after(count: pb.CountTokensResponse, most: int) -> int | None:
    """The tokens to allow for a reply, or None if the prompt leaves too few."""
    wanted = min(most, count.context_length // 4)
    return wanted if count.tokens + wanted <= count.context_length else None
