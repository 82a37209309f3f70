"""What the two kinds of request share. Fields that are not named here or there are ignored."""

import json
from abc import abstractmethod
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1 import inference_pb2

Entry = TypeVar("Entry")
BoundedList = Annotated[list[Entry], Field(max_length=1000, fail_fast=True)]
TokenLimit = Annotated[int, Field(ge=1, lt=2**32)]
ChoiceWord = Literal["auto", "required", "none"]
FormatWord = Literal["text", "json_object", "json_schema"]
Schema = dict[str, Any]


class Body(BaseModel):
    model: str = "nightmesh"
    user: str | None = None
    safety_identifier: str | None = None
    memory: Literal["on", "read_only", "off"] = "on"
    stream: bool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)

    @classmethod
    def read(cls, content: bytes) -> Self:
        try:
            # A client that cuts a text in UTF-16 can leave half an emoji, which is no character. It becomes "?".
            whole_characters = json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace")
            return cls.model_validate_json(whole_characters)
        except ValidationError as error:
            # Of a union's errors, the deepest is about the form that was meant.
            problem = max(error.errors()[:5], key=lambda found: len(found["loc"]))
            place = ".".join(str(part) for part in problem["loc"] if "[" not in str(part)) or "The body"
            raise MeshError(Reason.BAD_REQUEST, f"{place}: {problem['msg']}.", "See docs/chat.md.") from None
        except (ValueError, RecursionError) as error:
            raise MeshError(Reason.BAD_REQUEST, f"The body is not JSON: {error}.", "See docs/chat.md.") from None

    @abstractmethod
    def conversation(self) -> pb.ClientConversation: ...

    def sampling(self) -> inference_pb2.Sampling:
        return inference_pb2.Sampling(
            temperature=self.temperature or 0, top_p=self.top_p, model_defaults=self.temperature is None
        )

    def chat_request(self, user: str) -> pb.ChatRequest:
        """A request that names nobody goes without memory, or it would share one with all the others."""
        memory = pb.MemoryMode.Value(f"MEMORY_MODE_{self.memory.upper()}") if user else pb.MEMORY_MODE_OFF
        return pb.ChatRequest(user=user, memory=memory, sampling=self.sampling(), conversation=self.conversation())


def role(name: str) -> inference_pb2.Role.ValueType:
    return inference_pb2.Role.Value(f"ROLE_{name.replace('developer', 'system').upper()}")


def tool_spec(name: str, description: str | None, parameters: Schema | None) -> inference_pb2.ToolSpec:
    schema = json.dumps(parameters) if parameters else ""
    return inference_pb2.ToolSpec(name=name, description=description or "", parameters_json=schema)


def tool_choice(word: ChoiceWord | None, name: str = "") -> inference_pb2.ToolChoice:
    mode = inference_pb2.ToolChoice.Mode.Value(f"MODE_{(word or 'auto').upper()}")
    return inference_pb2.ToolChoice(mode=mode, name=name)


def response_format(word: FormatWord, schema: Schema | None) -> inference_pb2.ResponseFormat:
    kind = inference_pb2.ResponseFormat.Type.Value(f"TYPE_{word.upper()}")
    has_schema = word == "json_schema" and schema is not None
    return inference_pb2.ResponseFormat(type=kind, schema_json=json.dumps(schema) if has_schema else "")
