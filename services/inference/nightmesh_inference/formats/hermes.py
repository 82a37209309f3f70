"""Hermes: one JSON object between the tags."""

import json
from collections.abc import Mapping

from nightmesh_inference.formats.base import CLOSE, OPEN, Call, FormatError, ToolFormat, arguments_rule, literal
from nightmesh_inference.request import Conversation
from nightmesh_inference.schemas import Json, Tool

SHAPE = 'A tool call is one JSON object, {"name": ..., "arguments": {...}}, and then </tool_call>.'


class Hermes(ToolFormat):
    name = "hermes"

    def __init__(self, *, template_shows_calls: bool = True) -> None:
        self._template_shows_calls = template_shows_calls

    def adapt(self, conversation: Conversation) -> Conversation:
        """SmolLM3's template drops earlier calls and leaves their results unmarked, so they are written as text."""
        if self._template_shows_calls:
            return conversation
        return Conversation([_as_text(message) for message in conversation.messages], conversation.tools)

    def rules(self, name: str, tool: Tool, close: str) -> list[str]:
        opening = literal(f'\n{{"name": {json.dumps(tool.name)}, "arguments": ')
        closing = literal("}\n")
        return [f"{name}: {opening} {arguments_rule(tool)} {closing} {close}"]

    def read_call(self, text: str, tools: Mapping[str, Tool]) -> tuple[Call, str]:
        text = text.lstrip()
        try:
            call, end = json.JSONDecoder(strict=False).raw_decode(text)
        except (ValueError, RecursionError):
            raise FormatError(SHAPE) from None
        rest = text[end:].lstrip()
        if not isinstance(call, dict) or not isinstance(call.get("name"), str) or not rest.startswith(CLOSE):
            raise FormatError(SHAPE)
        return Call(call["name"], call.get("arguments", {})), rest.removeprefix(CLOSE)


def _as_text(message: Json) -> Json:
    if message["role"] == "tool":
        return message | {"content": f"<tool_response>\n{message['content']}\n</tool_response>"}
    parts = [message["content"].rstrip("\n")] if "tool_calls" in message else [message["content"]]
    for call in message.get("tool_calls", []):
        parts.append(f"{OPEN}\n{json.dumps(call['function'], ensure_ascii=False)}\n{CLOSE}")
    return {"role": message["role"], "content": "\n".join(filter(None, parts))}
