"""Qwen3.5's XML: each parameter has a tag of its own, and a string is written bare."""

import re
from collections.abc import Mapping

from nightmesh_inference.formats.base import CLOSE, Call, FormatError, ToolFormat, literal
from nightmesh_inference.formats.values import UNDECLARED, parameters_of
from nightmesh_inference.schemas import Tool

FUNCTION = re.compile(r"\s*<function=([^>\n]+)>")
PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
END = re.compile(r"\s*</function>\s*" + CLOSE)
END_OF_VALUE = literal("\n</parameter>\n")
# A parametric rule remembers the parameters that have been written in the bits of one number.
MAX_TRACKED_PARAMETERS = 64


class Xml(ToolFormat):
    name = "xml"

    def rules(self, name: str, tool: Tool, close: str) -> list[str]:
        """Parameters come in any order, each at most once, and the call cannot end before the required ones."""
        rest = f"{name}_rest"
        choices = []
        required_bits = []
        for bit, (key, parameter) in enumerate(parameters_of(tool).items()):
            value = "bare_value" if parameter.takes_any_string else f"{parameter.closed_rule()} {END_OF_VALUE}"
            written = literal(f"<parameter={key}>\n") + " " + value
            if bit >= MAX_TRACKED_PARAMETERS:
                choices.append(f"{written} {rest}::_")
                continue
            choices.append(f"{written} {rest}::set_bit({bit}) %if bit_clear({bit})")
            if key in tool.required:
                required_bits.append(bit)
        opening = literal(f"\n<function={tool.name}>\n")
        closing = literal("</function>\n") + " " + close
        if not choices:
            return [f"{name}: {opening} {closing}"]
        choices.append(f"{closing} %if {_all_set(required_bits)}")
        return [f"{name}: {opening} {rest}::0x0", f"{rest}::_ : " + "\n  | ".join(choices)]

    def definitions(self) -> str:
        return f'bare_value[lazy]: (TEXT & ~(TEXT "</parameter>" TEXT)) {END_OF_VALUE}'

    def read_call(self, text: str, tools: Mapping[str, Tool]) -> tuple[Call, str]:
        if not (function := FUNCTION.match(text)):
            raise FormatError("A tool call starts with <function=NAME>.")
        name = function[1]
        position = function.end()
        declared = parameters_of(tools[name]) if name in tools else {}
        arguments = {}
        while parameter := PARAMETER.match(text, position):
            arguments[parameter[1]] = declared.get(parameter[1], UNDECLARED).read(parameter[2])
            position = parameter.end()
        if not (end := END.match(text, position)):
            raise FormatError("A tool call holds <parameter=NAME> blocks, and ends with </function></tool_call>.")
        return Call(name, arguments), text[end.end() :]


def _all_set(bits: list[int]) -> str:
    """A condition, nested as a balanced tree because llguidance limits its depth."""
    if len(bits) <= 1:
        return f"bit_set({bits[0]})" if bits else "true"
    middle = len(bits) // 2
    return f"and({_all_set(bits[:middle])}, {_all_set(bits[middle:])})"
