"""A request to /v1/responses. The harness keeps no responses, so each request carries its whole conversation."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Discriminator, Field, Tag

from nightmesh.core.errors import require
from nightmesh.core.wire import MAX_MESSAGES
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import inference_pb2
from nightmesh_harness.agent.messages import assistant, system, user
from nightmesh_harness.openai_api import body
from nightmesh_harness.openai_api.body import Body, BoundedList, ChoiceWord, FormatWord, Schema, TokenLimit

NOT_STORED = "Responses are not stored here.", "Send the whole conversation in `input`, and set `store` to false."


class TextPart(BaseModel):
    type: Literal["input_text", "output_text"]
    text: str


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: BoundedList[TextPart] | str


class Call(BaseModel):
    call_id: str
    name: str
    arguments: str = ""


class CallOutput(BaseModel):
    call_id: str
    output: BoundedList[TextPart] | str


class OtherItem(BaseModel):
    type: Literal["reasoning", "item_reference"]


def _type_of(item: Any) -> str:
    return str(item.get("type") or "message") if isinstance(item, dict) else "message"


Item = Annotated[
    Annotated[Message, Tag("message")]
    | Annotated[Call, Tag("function_call")]
    | Annotated[CallOutput, Tag("function_call_output")]
    | Annotated[OtherItem, Tag("reasoning")]
    | Annotated[OtherItem, Tag("item_reference")],
    Discriminator(_type_of),
]


class Tool(BaseModel):
    """A tool, or the choice of one."""

    type: Literal["function"]
    name: str
    description: str | None = None
    parameters: Schema | None = None


class Format(BaseModel):
    type: FormatWord = "text"
    definition: Schema | None = Field(default=None, alias="schema")


class TextOptions(BaseModel):
    format: Format | None = None


class ResponsesBody(Body):
    input: Annotated[list[Item], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)] | str
    instructions: str | None = None
    tools: BoundedList[Tool] | None = None
    tool_choice: ChoiceWord | Tool | None = None
    text: TextOptions | None = None
    max_output_tokens: TokenLimit | None = None
    previous_response_id: str | None = None
    stored_conversation: Any = Field(None, alias="conversation")

    def sampling(self) -> inference_pb2.Sampling:
        sampling = super().sampling()
        sampling.max_tokens = self.max_output_tokens or 0
        return sampling

    def conversation(self) -> pb.ClientConversation:
        require(not self.previous_response_id and not self.stored_conversation, *NOT_STORED)
        messages = [system(self.instructions)] if self.instructions else []
        if isinstance(self.input, str):
            messages.append(user(self.input))
        else:
            messages += _messages(self.input)
        if isinstance(self.tool_choice, Tool):
            choice = body.tool_choice("required", self.tool_choice.name)
        else:
            choice = body.tool_choice(self.tool_choice)
        wanted = self.text.format if self.text and self.text.format else Format()
        return pb.ClientConversation(
            messages=messages,
            tools=[body.tool_spec(tool.name, tool.description, tool.parameters) for tool in self.tools or ()],
            tool_choice=choice,
            response_format=body.response_format(wanted.type, wanted.definition),
        )


def _messages(items: list[Item]) -> list[inference_pb2.Message]:
    messages: list[inference_pb2.Message] = []
    for item in items:
        match item:
            case Message():
                messages.append(inference_pb2.Message(role=body.role(item.role), content=_text(item.content)))
            case Call():  # the calls of one reply are separate items
                if not messages or messages[-1].role != inference_pb2.ROLE_ASSISTANT:
                    messages.append(assistant(""))
                messages[-1].tool_calls.add(id=item.call_id, name=item.name, arguments_json=item.arguments or "{}")
            case CallOutput():
                role = inference_pb2.ROLE_TOOL
                messages.append(inference_pb2.Message(role=role, content=_text(item.output), tool_call_id=item.call_id))
            case OtherItem():
                require(item.type != "item_reference", *NOT_STORED)
    return messages


def _text(content: list[TextPart] | str) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content)
