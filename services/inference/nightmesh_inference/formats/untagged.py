"""A call that is bare JSON at the start of a reply. Llama 3 is trained to write these, and SmolLM3 often does."""

import json
from collections.abc import Sequence

import regex

from nightmesh_inference.formats.base import CLOSE, OPEN, Call, FormatError, arguments_rule, literal
from nightmesh_inference.schemas import Tool

# Read by both Python and llguidance.
UP_TO_NAME = r'\s{0,8}(```(json)?\s{0,8})?(\[\s{0,8})?\{\s{0,8}("type": ?"function",\s{0,8})?"name": ?'
AFTER_NAME = r',\s{0,8}"(arguments|parameters)": ?'
OPENING = regex.compile(rf'{UP_TO_NAME}"[\w.-]{{1,128}}"{AFTER_NAME}')
BETWEEN_CALLS = regex.compile(rf"([\s,;\[\]]|```(json)?|{OPEN}|{CLOSE})*")
SHAPE = 'A tool call is one JSON object, {"name": ..., "arguments": {...}}, with nothing after it.'


def could_open_call(text: str) -> bool:
    return OPENING.match(text, partial=True) is not None


def opens_call(text: str) -> bool:
    return OPENING.match(text) is not None


def opening_terminal(tools: Sequence[Tool]) -> str:
    """A Lark terminal for the start of a call to one of `tools`, up to the end of its name."""
    names = " | ".join(literal(json.dumps(tool.name)) for tool in tools)
    return f"/{UP_TO_NAME}/ ({names})"


def rules(name: str, tool: Tool) -> list[str]:
    opening = f"{name.upper()}_OPENING"
    return [
        f"{name}: {opening} {arguments_rule(tool)} UNTAGGED_CLOSING",
        f"{opening}: {opening_terminal([tool])} /{AFTER_NAME}/",
    ]


def definitions() -> str:
    return r"UNTAGGED_CLOSING: /\s{0,8}\}(\s{0,8}\])?(\n(```)?)?/"


def parse(text: str) -> list[Call]:
    calls = []
    while text := BETWEEN_CALLS.sub("", text, count=1):
        try:
            call, end = json.JSONDecoder(strict=False).raw_decode(text)
        except (ValueError, RecursionError):
            raise FormatError(SHAPE) from None
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            raise FormatError(SHAPE)
        calls.append(Call(call["name"], call.get("arguments", call.get("parameters", {}))))
        text = text[end:]
    return calls
