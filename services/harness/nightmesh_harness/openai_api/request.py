"""A chat completion request, read into a ChatRequest. Fields that are not named here are ignored."""

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.wire import MAX_MESSAGES
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import inference_pb2

Mode = inference_pb2.ToolChoice
Entry = TypeVar("Entry")
Few = Annotated[list[Entry], Field(max_length=1000, fail_fast=True)]


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    arguments: str = ""


class Tool(BaseModel):
    """A tool, a call of one, or the choice of one."""

    type: Literal["function"] = "function"
    id: str = ""
    function: Function


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Few[TextPart] | str | None = None
    tool_calls: Few[Tool] | None = None
    tool_call_id: str | None = None


class Body(BaseModel):
    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    model: str = "nightmesh"
    user: str | None = None
    safety_identifier: str | None = None
    memory: Literal["on", "read_only", "off"] = "on"
    stream: bool | None = None
    stream_options: dict[str, bool] | None = None
    tools: Few[Tool] | None = None
    tool_choice: Literal["auto", "required", "none"] | Tool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    seed: int | None = None
    max_tokens: int | None = Field(None, ge=1, lt=2**32)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**32)
    stop: Few[str] | str | None = None
    n: Literal[1] | None = None
    response_format: dict[Literal["type"], Literal["text"]] | None = None

    def chat_request(self, default_user: str) -> pb.ChatRequest:
        sampling = inference_pb2.Sampling(
            temperature=self.temperature or 0,
            top_p=self.top_p,
            seed=None if self.seed is None else self.seed % 2**32,
            max_tokens=self.max_completion_tokens or self.max_tokens or 0,
            stop=[self.stop] if isinstance(self.stop, str) else self.stop,
        )
        conversation = pb.ClientConversation(
            messages=map(_message, self.messages), tools=map(_spec, self.tools or ()), tool_choice=self._choice()
        )
        return pb.ChatRequest(
            user=self.user or self.safety_identifier or default_user,
            memory=pb.MemoryMode.Value(f"MEMORY_MODE_{self.memory.upper()}"),
            sampling=sampling,
            conversation=conversation,
        )

    def _choice(self) -> inference_pb2.ToolChoice:
        if isinstance(self.tool_choice, Tool):
            return Mode(mode=Mode.MODE_REQUIRED, name=self.tool_choice.function.name)
        return Mode(mode=Mode.Mode.Value(f"MODE_{(self.tool_choice or 'auto').upper()}"))


def read_body(content: bytes) -> Body:
    try:
        return Body.model_validate_json(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(part) for part in problem["loc"] if "[" not in str(part)) or "The body"
        raise MeshError(Reason.BAD_REQUEST, f"{place}: {problem['msg']}.", "See docs/chat.md.") from None


def _message(message: Message) -> inference_pb2.Message:
    content = "\n".join(part.text for part in message.content) if isinstance(message.content, list) else message.content
    calls = [
        inference_pb2.ToolCall(id=each.id, name=each.function.name, arguments_json=each.function.arguments or "{}")
        for each in message.tool_calls or ()
    ]
    role = inference_pb2.Role.Value(f"ROLE_{message.role.replace('developer', 'system').upper()}")
    return inference_pb2.Message(
        role=role, content=content or "", tool_calls=calls, tool_call_id=message.tool_call_id or ""
    )


def _spec(tool: Tool) -> inference_pb2.ToolSpec:
    function = tool.function
    schema = json.dumps(function.parameters) if function.parameters else ""
    return inference_pb2.ToolSpec(name=function.name, description=function.description or "", parameters_json=schema)
