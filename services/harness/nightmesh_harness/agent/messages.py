"""Building the messages of a prompt."""

import json

from nightmesh.v1 import inference_pb2 as pb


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
