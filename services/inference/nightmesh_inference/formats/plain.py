"""For a model with no format of its own: a line for each argument, and long text in a fenced block.

    <tool_call>write_file
    path: add.py
    content:
    ```python
    def add(a, b): ...
    ```
    </tool_call>

A small model writes code well in a fence, and badly inside a JSON string. Every value ends where
such a model would end it unprompted, at a line break or the end of the reply: when a grammar
forbids the ending that it wants, it rambles on.
"""

import json
import re
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from nightmesh.core.fences import fenced
from nightmesh_inference.formats.base import CLOSE, OPEN, Call, FormatError, ToolFormat, literal
from nightmesh_inference.formats.hermes import Hermes
from nightmesh_inference.formats.values import UNDECLARED, Parameter, parameters_of
from nightmesh_inference.request import Conversation
from nightmesh_inference.schemas import Json, Tool

FENCES = ("```", "````")
NAME = re.compile(r"\s*([\w.-]+)[ \t]*(?=\n|$|</)")
ARGUMENT = re.compile(
    rf"\n(?P<name>[^\n:<]+):(?:[ ]*\n(?P<fence>`{{3,}})[^\n`]*\n(?P<block>.*?)^(?P=fence)$"
    rf"|[ ]*(?P<line>[^\n]+?)(?=\n|\Z|{CLOSE}))",
    re.DOTALL | re.MULTILINE,
)
# Only a file's text ends in a line break; a command or a fragment ends where its last line does.
WHOLE_FILE = "application/octet-stream"
STRING_LIMITS = {"pattern", "format", "minLength", "maxLength", "const"}

HOW_TO_CALL = f"To use one, write:\n{OPEN}tool_name\nargument: value\n{CLOSE}"


class Plain(ToolFormat):
    name = "plain"
    parallel = False  # a model that was never taught calls does not know when to stop making them

    def adapt(self, conversation: Conversation) -> Conversation:
        tools = {tool.name: tool for tool in conversation.tools}
        messages = [_as_text(message, tools) for message in conversation.messages]
        if tools:
            leading = 1 if messages[0]["role"] == "system" else 0
            messages.insert(leading, {"role": "system", "content": _manual(conversation.tools)})
        merged = [
            {"role": role, "content": "\n\n".join(message["content"] for message in run)}
            for role, run in groupby(messages, lambda message: message["role"])
        ]
        return Conversation(merged, [])

    def rules(self, name: str, tool: Tool, close: str) -> list[str]:
        parts = [literal(tool.name)]
        owed = set(tool.required)
        for key, parameter in parameters_of(tool).items():
            owed.discard(key)
            line = "LINE" if owed else "LAST_LINE"
            value = "BLOCK" if key in tool.long_parameters else f'" " {_short_value_rule(parameter, line)}'
            parts.append(f'("\\n" {literal(key + ":")} {value}){"" if key in tool.required else "?"}')
        parts.append(f'("\\n" {close})?')
        return [f"{name}: {' '.join(parts)}"]

    def definitions(self) -> str:
        blocks = [rf'"\n{mark}" /[a-z0-9+#-]{{0,16}}\n/ ((/[^\n]*/ & ~"{mark}") "\n")* "{mark}"' for mark in FENCES]
        line = r"LINE: /\S[^\n]*/ & ~(TEXT /<\/?tool_call>/ TEXT)"
        # A model that closes the call on a value's line would otherwise leave all but the ">" in the value.
        return "\n".join([f"BLOCK: {' | '.join(blocks)}", line, f"LAST_LINE: LINE {literal(CLOSE)}?"])

    def read_call(self, text: str, tools: Mapping[str, Tool]) -> tuple[Call, str]:
        if text.lstrip().startswith("{"):  # with no grammar, a model may fall back on what it has seen most
            return Hermes().read_call(text, tools)
        if not (header := NAME.match(text)):
            raise FormatError(HOW_TO_CALL)
        name = header[1]
        position = header.end()
        parameters = parameters_of(tools[name]) if name in tools else {}
        arguments = {}
        while argument := ARGUMENT.match(text, position):
            arguments[argument["name"]] = _read_argument(argument, parameters.get(argument["name"], UNDECLARED))
            position = argument.end()
        if (rest := text[position:].strip()) and not rest.startswith(CLOSE):
            raise FormatError(HOW_TO_CALL)
        return Call(name, arguments), rest


def _short_value_rule(parameter: Parameter, line: str) -> str:
    is_limited = any(STRING_LIMITS & variant.keys() for variant in parameter.variants)
    return line if parameter.takes_any_string and not is_limited else parameter.closed_rule()


def _read_argument(argument: re.Match[str], parameter: Parameter) -> Any:
    if (block := argument["block"]) is not None:
        return block if parameter.schema.get("contentMediaType") == WHOLE_FILE else block.removesuffix("\n")
    line = argument["line"].rstrip()
    quoted = UNDECLARED.read(line) if line.startswith('"') else None
    return quoted if isinstance(quoted, str) else parameter.read(line)


def _manual(tools: list[Tool]) -> str:
    lines = ["You have these tools:", *map(_signature, tools), "", HOW_TO_CALL]
    if any(tool.long_parameters for tool in tools):
        lines.append("Put the value of a (fenced) argument on the next lines, in a ``` block.")
    return "\n".join([*lines, "If no tool is needed, answer in plain text."])


def _signature(tool: Tool) -> str:
    def parameter(name: str, schema: Json) -> str:
        kind = "|".join(map(str, schema.get("enum", []))) or schema.get("type", "any")
        mark = " (fenced)" if name in tool.long_parameters else f"{'' if name in tool.required else '?'}: {kind}"
        return name + mark

    properties = tool.properties.items()
    signature = (
        f"- {tool.name}({', '.join(parameter(name, schema) for name, schema in properties)}): {tool.description}"
    )
    notes = [f"  {name}: {schema['description']}" for name, schema in properties if "description" in schema]
    return "\n".join([signature, *notes])


def _as_text(message: Json, tools: Mapping[str, Tool]) -> Json:
    if message["role"] == "tool":
        return {"role": "user", "content": f"Tool result:\n{message['content']}"}
    calls = [_write_call(call["function"], tools) for call in message.get("tool_calls", [])]
    return {"role": message["role"], "content": "\n".join(filter(None, [message["content"], *calls]))}


def _write_call(function: Json, tools: Mapping[str, Tool]) -> str:
    name = function["name"]
    long = tools[name].long_parameters if name in tools else []
    lines = [OPEN + name]
    for parameter, value in function["arguments"].items():
        if parameter in long:
            lines.append(f"{parameter}:\n{fenced(str(value))}")
        else:
            bare = isinstance(value, str) and re.fullmatch(r'[^\s"]([^\n]*\S)?', value)
            lines.append(f"{parameter}: {value if bare else json.dumps(value, ensure_ascii=False)}")
    return "\n".join([*lines, CLOSE])
