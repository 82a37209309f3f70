"""From a conversation to token ids, through the model's own chat template."""

import re
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import jinja2

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1.inference_pb2 import ToolSpec
from nightmesh_inference.formats import format_for
from nightmesh_inference.formats.base import THINK_CLOSE, THINK_OPEN, ToolFormat
from nightmesh_inference.models.families import require_readable, unreadable
from nightmesh_inference.request import Conversation
from nightmesh_inference.schemas import Json, Schema, read_tool

# A Unicode noncharacter. The prompt is cut at each one and the pieces are tokenized apart, so a
# special token with one inside it becomes ordinary tokens that spell the same text.
SEAM = "\ufdd0"
# SmolLM3's template obeys and removes these wherever a system message has them, as in `src/thinking.py`.
SWITCHES = re.compile("/think|/no_think|/system_override")

# Sample messages, rendered once to learn what a template does.
PROBE = "probe-text"
USER = {"role": "user", "content": "Hello."}
ASSISTANT = {"role": "assistant", "content": PROBE}
SYSTEM = {"role": "system", "content": PROBE}
TOOL = read_tool(ToolSpec(name="wave", description="Wave."))
CALL = {"id": "call12345", "type": "function", "function": {"name": TOOL.name, "arguments": {"to": PROBE}}}
CALL_AND_RESULT: list[Json] = [
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "Done.", "tool_call_id": CALL["id"]},
]


@dataclass(frozen=True)
class Prompt:
    token_ids: list[int]
    is_thinking: bool  # the template has opened the reasoning already


class ChatTemplate:
    def __init__(self, tokenizer: Any, *, thinking: bool) -> None:
        if not tokenizer.chat_template:
            message = f"{tokenizer.name_or_path} has no chat template."
            raise MeshError(Reason.NO_MODEL, message, "Choose an instruction-tuned model.")
        self.tokenizer = tokenizer
        self._thinking = thinking
        source = tokenizer.get_chat_template(tools=[])
        require_readable(source, thinking=thinking)
        self._require_bare_answers()
        self.may_think = THINK_OPEN in source and (thinking or "enable_thinking" not in source)
        self.tool_format = self._find_tool_format()
        self.end_of_turn = self._find_end_of_turn()
        self._takes_system = PROBE in self._probe([SYSTEM, USER])
        self._has_switches = SWITCHES.search(source.replace(THINK_CLOSE, "")) is not None
        added = [token for token in tokenizer.get_added_vocab() if len(token.strip()) > 1]
        self._special = re.compile("|".join(map(re.escape, added)) or "$^")

    def render(self, conversation: Conversation, reply_prefix: str = "") -> Prompt:
        adapted = self._adapt(conversation)
        try:
            text = self._apply(adapted.messages, [tool.as_function() for tool in adapted.tools])
        except jinja2.TemplateError as error:
            hint = "Send a system message first, if any, and then the user's."
            raise MeshError(Reason.BAD_REQUEST, f"The model's template refused the messages: {error}", hint) from None
        is_thinking = text.rstrip().endswith(THINK_OPEN)
        if reply_prefix and is_thinking:
            text += f"\n{THINK_CLOSE}\n\n"
            is_thinking = False
        text += self._defused(reply_prefix)
        pieces = self.tokenizer.backend_tokenizer.encode_batch_fast(text.split(SEAM), add_special_tokens=False)
        return Prompt([token for piece in pieces for token in piece.ids], is_thinking)

    def _adapt(self, conversation: Conversation) -> Conversation:
        """The caller's text is defused first, so that the markers which a format adds stay special."""
        messages = _with_one_system_message(self._defused(conversation.messages))
        tools = [
            replace(
                tool,
                description=self._defused(tool.description),
                parameters=Schema(self._defused(tool.schema), tool.parameters.validator),
            )
            for tool in conversation.tools
        ]
        adapted = self.tool_format.adapt(Conversation(messages, tools))
        first, *rest = adapted.messages
        if first["role"] != "system":
            return adapted
        if not self._takes_system:
            return replace(adapted, messages=_merged([first | {"role": "user"}, *rest], "user"))
        if self._has_switches:
            first = first | {"content": SWITCHES.sub(_with_seam, first["content"])}
        return replace(adapted, messages=[first, *rest])

    def _defused(self, value: Any) -> Any:
        match value:
            case str():
                return self._special.sub(_with_seam, value)
            case list():
                return [self._defused(item) for item in value]
            case dict():
                return {self._defused(key): self._defused(item) for key, item in value.items()}
        return value

    def _apply(self, messages: list[Json], tools: list[Json], *, opens_reply: bool = True) -> str:
        text: str = self.tokenizer.apply_chat_template(
            messages,
            tools=tools or None,
            add_generation_prompt=opens_reply,
            enable_thinking=self._thinking,
            tokenize=False,
        )
        return text

    def _probe(self, messages: list[Json], *, with_tool: bool = False, opens_reply: bool = True) -> str:
        """Empty if the template refuses the messages, or fails on them."""
        try:
            return self._apply(messages, [TOOL.as_function()] if with_tool else [], opens_reply=opens_reply)
        except (jinja2.TemplateError, TypeError):
            return ""

    def _find_tool_format(self) -> ToolFormat:
        prompt = self._probe([USER, *CALL_AND_RESULT], with_tool=True)
        return format_for(prompt, template_shows_calls=PROBE in prompt)

    def _find_end_of_turn(self) -> int | None:
        """The special token that follows an answer, where the template writes one."""
        after_answer = self._probe([USER, ASSISTANT], opens_reply=False).partition(PROBE)[2].strip()
        tokens = self.tokenizer.encode(after_answer, add_special_tokens=False)
        return int(tokens[0]) if tokens and tokens[0] in self.tokenizer.added_tokens_decoder else None

    def _require_bare_answers(self) -> None:
        """Refuses a family that is not listed, if its answers begin with anything but reasoning."""
        name = self.tokenizer.name_or_path
        prompt = self._probe([USER])
        if USER["content"] not in prompt:
            raise unreadable(name, "its template does not take a user's message")
        before_answer = self._probe([USER, ASSISTANT], opens_reply=False).partition(PROBE)[0]
        if before_answer.startswith(prompt):
            opening = before_answer.removeprefix(prompt).replace(THINK_OPEN, "").replace(THINK_CLOSE, "").strip()
            if opening:
                raise unreadable(name, f"they begin with {opening[:80]}")


def _with_seam(match: re.Match[str]) -> str:
    return match[0][0] + SEAM + match[0][1:]


def _with_one_system_message(messages: list[Json]) -> list[Json]:
    """Templates drop or refuse any other, so leading ones are joined and later ones are said by the user."""
    first, *rest = _merged(messages, "system")
    return [first, *(message | {"role": "user"} if message["role"] == "system" else message for message in rest)]


def _merged(messages: list[Json], role: str) -> list[Json]:
    """With each run of messages in `role` joined into one."""
    merged: list[Json] = []
    for has_role, run in groupby(messages, lambda message: message["role"] == role):
        if has_role:
            merged.append({"role": role, "content": "\n\n".join(message["content"] for message in run)})
        else:
            merged.extend(run)
    return merged
