"""A request as the body of a chat completion."""

import json
import math

from nightmesh.v1.inference_pb2 import Sampling
from nightmesh_inference.request import Conversation, Request
from nightmesh_inference.schemas import Json


def conversation_body(conversation: Conversation) -> Json:
    body: Json = {"messages": [_encoded(message) for message in conversation.messages]}
    if conversation.tools:
        body["tools"] = [tool.as_function() for tool in conversation.tools]
    return body


def options_body(request: Request, *, sends_tools: bool) -> Json:
    options: Json = {"stream": True, "stream_options": {"include_usage": True}, **_sampling(request.sampling)}
    if sends_tools:
        options["tool_choice"] = _tool_choice(request)
    if sends_tools and request.names_tool:
        options["parallel_tool_calls"] = False
    if request.response_schema:
        options["response_format"] = response_format(request.response_schema.document)
    return options


def estimate_tokens(content: object) -> int:
    """Three bytes a token: a little high for English, and one token for each Chinese character."""
    return math.ceil(len(json.dumps(content, ensure_ascii=False).encode(errors="replace")) / 3)


def _encoded(message: Json) -> Json:
    """On the wire, a call's arguments are a string."""
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
        calls.append(call | {"function": call["function"] | {"arguments": arguments}})
    return message | {"tool_calls": calls}


def _sampling(sampling: Sampling) -> Json:
    options: Json = {name: getattr(sampling, name) for name in ("top_p", "seed") if sampling.HasField(name)}
    if sampling.temperature or not sampling.model_defaults:
        options["temperature"] = sampling.temperature
    optional = {"max_tokens": sampling.max_tokens, "stop": list(sampling.stop), "top_k": sampling.top_k}
    return options | {name: value for name, value in optional.items() if value}


def _tool_choice(request: Request) -> str:
    """A named tool is sent as the only one, and required: llama.cpp and Ollama ignore a choice by name."""
    if request.must_call:
        return "required"
    return "auto" if request.callable_tools else "none"


def response_format(schema: Json) -> Json:
    if schema == {"type": "object"}:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
