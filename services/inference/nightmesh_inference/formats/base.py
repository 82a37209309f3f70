"""What a tool format provides."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nightmesh_inference.request import Conversation
from nightmesh_inference.schemas import Json, Tool

OPEN = "<tool_call>"
CLOSE = "</tool_call>"
THINK_OPEN = "<think>"
THINK_CLOSE = "</think>"


class FormatError(Exception):
    """The message is written for the model, which is shown it and asked again."""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Any


class ToolFormat(ABC):
    name: str
    # Whether the grammar lets one reply make several calls.
    parallel = True

    def adapt(self, conversation: Conversation) -> Conversation:
        """The conversation as the model's template must receive it."""
        return conversation

    @abstractmethod
    def rules(self, name: str, tool: Tool, close: str) -> list[str]:
        """Lark rules, of which `name` matches all that follows OPEN in one call. `close` matches CLOSE."""

    def definitions(self) -> str:
        """Lark rules that the `rules` of every tool share."""
        return ""

    @abstractmethod
    def read_call(self, text: str, tools: Mapping[str, Tool]) -> tuple[Call, str]:
        """Read one call from the text after OPEN, and return the rest with it."""

    def parse(self, text: str, tools: Mapping[str, Tool]) -> list[Call]:
        """Read the calls in a text that starts with OPEN."""
        calls = []
        while text:
            call, rest = self.read_call(text.removeprefix(OPEN), tools)
            calls.append(call)
            text = rest[rest.index(OPEN) :] if OPEN in rest else ""
        return calls


def literal(text: str) -> str:
    return json.dumps(text)


def arguments_rule(tool: Tool) -> str:
    return json_rule(tool.closed_schema)


def json_rule(schema: Json) -> str:
    """Fixed spacing, so that a model cannot wander off into white space."""
    spacing = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
    # Keywords that a grammar cannot express are left to the validation that follows.
    return "%json " + json.dumps({**schema, "x-guidance": {**spacing, "lenient": True, "coerce_one_of": True}})
