"""Messages, and how many of them fit in the model's context."""

import json

from nightmesh.v1 import inference_pb2 as pb
from nightmesh_harness.peers import Peers


def system(text: str) -> pb.Message:
    return pb.Message(role=pb.ROLE_SYSTEM, content=text)


def user(text: str) -> pb.Message:
    return pb.Message(role=pb.ROLE_USER, content=text)


def assistant(text: str) -> pb.Message:
    return pb.Message(role=pb.ROLE_ASSISTANT, content=text)


def tool_result(call: pb.ToolCall, text: str) -> pb.Message:
    return pb.Message(role=pb.ROLE_TOOL, content=text, tool_call_id=call.id)


def signature(call: pb.ToolCall) -> str:
    """The same for two calls that ask for the same thing."""
    return call.name + json.dumps(json.loads(call.arguments_json), sort_keys=True, ensure_ascii=False)


async def count_tokens(peers: Peers, messages: list[pb.Message], tools: list[pb.ToolSpec]) -> pb.CountTokensResponse:
    return await peers.inference.CountTokens(pb.CountTokensRequest(messages=messages, tools=tools))


def room_after(count: pb.CountTokensResponse, most: int) -> int | None:
    """The tokens to allow for a reply, or None if the prompt leaves too few."""
    wanted = min(most, count.context_length // 4)
    return wanted if count.tokens + wanted <= count.context_length else None
