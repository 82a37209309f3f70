"""What a client's request says about the program behind it."""

from nightmesh.v1.harness_pb2 import ChatRequest
from nightmesh.v1.inference_pb2 import ResponseFormat


def wants_json(request: ChatRequest) -> bool:
    return request.conversation.response_format.type > ResponseFormat.TYPE_TEXT


def drives_the_model(request: ChatRequest) -> bool:
    """A program that brings its own tools, or wants JSON, expects no guide and no calls to memory."""
    return bool(request.conversation.tools) or wants_json(request)
