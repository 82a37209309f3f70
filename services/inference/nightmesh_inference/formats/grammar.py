"""A grammar, in llguidance's Lark, under which a call can only be valid, and text is free or the JSON asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nightmesh_inference.formats import untagged
from nightmesh_inference.formats.base import CLOSE, OPEN, THINK_CLOSE, THINK_OPEN, ToolFormat, json_rule, literal
from nightmesh_inference.request import Request


@dataclass(frozen=True)
class Markers:
    # The ids of the markers that are special tokens; the others are ordinary text.
    special: Mapping[str, int]
    # Tokens that end a reply, besides the tokenizer's end of sequence, which a grammar always allows.
    turn_ends: Sequence[int] = ()

    def expression(self, marker: str) -> str:
        return f"<[{self.special[marker]}]>" if marker in self.special else literal(marker)

    def text_until(self, rule: str, text: str, marker: str) -> str:
        # Text cannot hold a special token, so only an ordinary marker needs a lazy match.
        return f"{rule}{'' if marker in self.special else '[lazy]'}: {text} {self.expression(marker)}"


def grammar_for(
    request: Request, tool_format: ToolFormat, markers: Markers, *, may_think: bool, is_thinking: bool
) -> str:
    reasoning = ""
    if is_thinking:
        reasoning = "thought "
    elif may_think:
        reasoning = f"({markers.expression(THINK_OPEN)} thought)? "
    gap = r"/\n{0,2}/ " if reasoning else ""
    ends = " | ".join(f"<[{token}]>" for token in markers.turn_ends)
    rules = [
        f"start: {reasoning}({' | '.join(_replies(request, markers, gap))})" + (f" ({ends})?" if ends else ""),
        markers.text_until("thought", "TEXT", THINK_CLOSE),
        r"TEXT: /(.|\n)*/",
        *_text_rules(request, markers),
        *_call_rules(request, tool_format, markers),
    ]
    return "\n".join(rules)


def _replies(request: Request, markers: Markers, gap: str) -> list[str]:
    """The forms that a reply may take. `gap` is the white space that follows reasoning."""
    calls_alone = f"{gap}{markers.expression(OPEN)} calls"
    if request.must_call:
        return [calls_alone]
    if request.response_schema:
        answer = gap + json_rule(request.response_schema.document)
        return [answer, calls_alone] if request.callable_tools else [answer]
    if not request.callable_tools:
        return ["answer"]
    return ["answer", "preamble calls"] + ([] if request.reply_prefix else ["untagged_call"])


def _text_rules(request: Request, markers: Markers) -> list[str]:
    """Text cannot begin as an untagged call, nor spell out the tag of a call."""
    offered = request.conversation.tools
    speech = f"TEXT & ~({untagged.opening_terminal(offered)} TEXT)" if offered and not request.reply_prefix else "TEXT"
    return [
        f"SPEECH: {speech}",
        f"ANSWER: SPEECH & ~(TEXT {literal(OPEN)} TEXT)",
        "answer: ANSWER",
        markers.text_until("preamble", "ANSWER", OPEN),
    ]


def _call_rules(request: Request, tool_format: ToolFormat, markers: Markers) -> list[str]:
    tools = request.callable_tools
    if not tools:
        return []
    allows_several = tool_format.parallel and not request.names_tool
    more_calls = f'("\\n" {markers.expression(OPEN)} call)*' if allows_several else ""
    rules = [
        f"calls: call {more_calls}",
        "call: " + " | ".join(f"call_{number}" for number in range(len(tools))),
        "untagged_call: " + " | ".join(f"untagged_{number}" for number in range(len(tools))),
        tool_format.definitions(),
        untagged.definitions(),
    ]
    for number, tool in enumerate(tools):
        rules += tool_format.rules(f"call_{number}", tool, markers.expression(CLOSE))
        rules += untagged.rules(f"untagged_{number}", tool)
    return rules
