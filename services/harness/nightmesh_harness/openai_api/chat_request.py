"""A request to /v1/chat/completions."""

from typing import Literal

from pydantic import BaseModel, Field

from nightmesh.core.wire import MAX_MESSAGES
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import inference_pb2
from nightmesh_harness.openai_api import body
from nightmesh_harness.openai_api.body import Body, BoundedList, ChoiceWord, FormatWord, Schema, TokenLimit


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Function(BaseModel):
    name: str
    description: str | None = None
    parameters: Schema | None = None
    arguments: str = ""


class Tool(BaseModel):
    """A tool, a call of one, or the choice of one."""

    type: Literal["function"] = "function"
    id: str = ""
    function: Function


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: BoundedList[TextPart] | str | None = None
    tool_calls: BoundedList[Tool] | None = None
    tool_call_id: str | None = None


class NamedSchema(BaseModel):
    definition: Schema | None = Field(None, alias="schema")


class Format(BaseModel):
    type: FormatWord = "text"
    json_schema: NamedSchema | None = None


class ChatBody(Body):
    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    stream_options: dict[str, bool] | None = None
    tools: BoundedList[Tool] | None = None
    tool_choice: ChoiceWord | Tool | None = None
    seed: int | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    stop: BoundedList[str] | str | None = None
    n: Literal[1] | None = None
    response_format: Format | None = None

    def sampling(self) -> inference_pb2.Sampling:
        sampling = super().sampling()
        if self.seed is not None:
            sampling.seed = self.seed % 2**32
        sampling.max_tokens = self.max_completion_tokens or self.max_tokens or 0
        sampling.stop.extend([self.stop] if isinstance(self.stop, str) else self.stop or [])
        return sampling

    def conversation(self) -> pb.ClientConversation:
        if isinstance(self.tool_choice, Tool):
            choice = body.tool_choice("required", self.tool_choice.function.name)
        else:
            choice = body.tool_choice(self.tool_choice)
        functions = [tool.function for tool in self.tools or ()]
        wanted = self.response_format or Format()
        return pb.ClientConversation(
            messages=map(_message, self.messages),
            tools=[body.tool_spec(function.name, function.description, function.parameters) for function in functions],
            tool_choice=choice,
            response_format=body.response_format(
                wanted.type, wanted.json_schema.definition if wanted.json_schema else None
            ),
        )


def _message(message: Message) -> inference_pb2.Message:
    content = "\n".join(part.text for part in message.content) if isinstance(message.content, list) else message.content
    calls = [
        inference_pb2.ToolCall(id=call.id, name=call.function.name, arguments_json=call.function.arguments or "{}")
        for call in message.tool_calls or ()
    ]
    return inference_pb2.Message(
        role=body.role(message.role), content=content or "", tool_calls=calls, tool_call_id=message.tool_call_id or ""
    )
