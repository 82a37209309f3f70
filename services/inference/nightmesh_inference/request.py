"""A caller's request, checked and made ready for any engine."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nightmesh.core.errors import MeshError, Reason, require, require_messages
from nightmesh.core.plain import enum_word
from nightmesh.core.wire import MAX_MESSAGES
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.schemas import Json, Schema, Tool, read_schema, read_tool

DEFAULT_REPLY_TOKENS = 1024
MAX_TOOLS = 128
MAX_TOOL_CHARACTERS = 250_000
MAX_STOPS = 4
MAX_STOP_CHARACTERS = 256
ANY_OBJECT = '{"type": "object"}'


@dataclass(frozen=True)
class Conversation:
    messages: list[Json]  # in the shape of chat templates: a call's arguments are an object
    tools: list[Tool]

    @property
    def characters(self) -> int:
        return sum(len(message["content"]) + len(str(message.get("tool_calls", ""))) for message in self.messages)

    @property
    def involves_tools(self) -> bool:
        """Whether a model that reads it might write a call."""
        return bool(self.tools) or any("tool_calls" in message for message in self.messages)


@dataclass(frozen=True)
class Request:
    conversation: Conversation
    callable_tools: list[Tool]
    must_call: bool
    sampling: pb.Sampling
    background: bool
    # The caller has named the one tool that must be called.
    names_tool: bool = False
    reply_prefix: str = ""
    # What a reply in text must be valid against; None leaves the text free.
    response_schema: Schema | None = None

    @property
    def shown(self) -> Conversation:
        """Without the tools if none may be called. A model that is shown a tool and kept from it writes nonsense."""
        return self.conversation if self.callable_tools else Conversation(self.conversation.messages, [])

    def reply_budget(self, prompt_tokens: int, context_length: int) -> int:
        room = context_length - prompt_tokens
        wanted = self.sampling.max_tokens or max(1, min(DEFAULT_REPLY_TOKENS, room))
        if wanted > room:
            raise context_overflow(
                f"A prompt of {prompt_tokens:,} tokens and {wanted:,} for the reply exceed {context_length:,}."
            )
        return wanted


def context_overflow(message: str) -> MeshError:
    hint = "Measure with CountTokens, then shorten the messages or lower `max_tokens`."
    return MeshError(Reason.CONTEXT_OVERFLOW, message, hint)


def read_conversation(messages: Sequence[pb.Message], specs: Sequence[pb.ToolSpec]) -> Conversation:
    require_messages(messages)
    calls = sum(len(message.tool_calls) for message in messages)
    require(calls <= MAX_MESSAGES, f"There are {calls:,} tool calls.", f"Send at most {MAX_MESSAGES:,}.")
    size = sum(len(spec.description) + len(spec.parameters_json) for spec in specs)
    require(size <= MAX_TOOL_CHARACTERS, f"The tools have {size:,} characters.", f"Send {MAX_TOOL_CHARACTERS:,}.")
    require(len(specs) <= MAX_TOOLS, f"There are {len(specs)} tools.", f"Offer at most {MAX_TOOLS}.")
    require(len({spec.name for spec in specs}) == len(specs), "Two tools share a name.", "Rename one.")
    return Conversation([_read_message(message) for message in messages], [read_tool(spec) for spec in specs])


def read_request(request: pb.GenerateRequest) -> Request:
    conversation = read_conversation(request.messages, request.tools)
    _check_sampling(request.sampling)
    must_call = request.tool_choice.mode == pb.ToolChoice.MODE_REQUIRED
    response_schema = _read_response_format(request.response_format)
    require(
        not request.reply_prefix or not (must_call or response_schema),
        "`reply_prefix` is set with MODE_REQUIRED or a JSON `response_format`.",
        "Leave one of them out.",
    )
    return Request(
        conversation=conversation,
        callable_tools=_callable_tools(conversation.tools, request.tool_choice),
        must_call=must_call,
        sampling=request.sampling,
        background=request.priority == pb.PRIORITY_BACKGROUND,
        names_tool=bool(request.tool_choice.name),
        reply_prefix=request.reply_prefix,
        response_schema=response_schema,
    )


def _check_sampling(sampling: pb.Sampling) -> None:
    require(0 <= sampling.temperature <= 2, "`temperature` is out of range.", "Use 0 to 2.")
    require(not sampling.HasField("top_p") or 0 < sampling.top_p <= 1, "`top_p` is out of range.", "Use above 0, to 1.")
    stops_fit = len(sampling.stop) <= MAX_STOPS and all(0 < len(stop) <= MAX_STOP_CHARACTERS for stop in sampling.stop)
    require(stops_fit, "`stop` is wrong.", f"Give up to {MAX_STOPS} texts of 1 to {MAX_STOP_CHARACTERS} characters.")


def _callable_tools(offered: list[Tool], choice: pb.ToolChoice) -> list[Tool]:
    must_call = choice.mode == pb.ToolChoice.MODE_REQUIRED
    require(must_call or not choice.name, "`tool_choice.name` is set.", "Set its mode to MODE_REQUIRED too.")
    if choice.mode == pb.ToolChoice.MODE_NONE:
        return []
    tools = [tool for tool in offered if choice.name in ("", tool.name)]
    require(tools or not must_call, "`tool_choice` requires a tool that is not offered.", "Add it to `tools`.")
    return tools


def _read_response_format(response_format: pb.ResponseFormat) -> Schema | None:
    text = response_format.schema_json
    if response_format.type == pb.ResponseFormat.TYPE_JSON_SCHEMA:
        hint = f"Send at most {MAX_TOOL_CHARACTERS:,}."
        require(len(text) <= MAX_TOOL_CHARACTERS, f"The response's schema has {len(text):,} characters.", hint)
        return read_schema(text, "The schema of the response")
    require(not text, "`response_format.schema_json` is set.", "Set its type to TYPE_JSON_SCHEMA too.")
    if response_format.type == pb.ResponseFormat.TYPE_JSON_OBJECT:
        return read_schema(ANY_OBJECT, "The schema of the response")
    return None


def _read_message(message: pb.Message) -> Json:
    roles = (pb.ROLE_SYSTEM, pb.ROLE_USER, pb.ROLE_ASSISTANT, pb.ROLE_TOOL)
    require(message.role in roles, "A message has no `role`.", "Set it, for example to ROLE_USER.")
    read: Json = {"role": enum_word(pb.Role.DESCRIPTOR, message.role), "content": message.content}
    if message.role == pb.ROLE_TOOL:
        read["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        require(message.role == pb.ROLE_ASSISTANT, "Only the assistant makes tool calls.", "Use ROLE_ASSISTANT.")
        read["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _read_arguments(call)}}
            for call in message.tool_calls
        ]
    return read


def _read_arguments(call: pb.ToolCall) -> Any:
    try:
        arguments = json.loads(call.arguments_json or "{}")
    except (ValueError, RecursionError):
        arguments = None
    require(isinstance(arguments, dict), f"The arguments of a call to {call.name} are wrong.", "Send a JSON object.")
    return arguments
