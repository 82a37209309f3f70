"""From a conversation to token ids, through the model's own chat template."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from transformers import AutoTokenizer

from nightmesh.core.errors import MeshError, Reason
from nightmesh_inference.formats import format_for
from nightmesh_inference.reply import THINK_OPEN
from nightmesh_inference.request import Conversation

# A Unicode noncharacter. The prompt is cut at each one and the pieces are tokenized apart, so a
# special token with one inside it becomes ordinary tokens that spell the same text.
SEAM = "\ufdd0"


@dataclass(frozen=True)
class Prompt:
    token_ids: list[int]
    is_thinking: bool  # the template has opened the reasoning already


class ChatTemplate:
    def __init__(self, folder: Path, *, thinking: bool) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        if not self.tokenizer.chat_template:
            raise MeshError(Reason.NO_MODEL, f"{folder} has no chat template.", "Choose an instruction-tuned model.")
        source = self.tokenizer.get_chat_template(tools=[])
        self.tool_format = format_for(source)
        self.may_think = THINK_OPEN in source and (thinking or "enable_thinking" not in source)
        self._thinking = thinking
        added = [token for token in self.tokenizer.get_added_vocab() if len(token.strip()) > 1]
        self._special = re.compile("|".join(map(re.escape, added)) or "$^")

    def render(self, conversation: Conversation) -> Prompt:
        adapted = self.tool_format.adapt(conversation)
        try:
            text: str = self.tokenizer.apply_chat_template(
                self._defused(adapted.messages),
                tools=self._defused([tool.as_function() for tool in adapted.tools]) or None,
                add_generation_prompt=True,
                enable_thinking=self._thinking,
                tokenize=False,
            )
        except jinja2.TemplateError as error:
            hint = "Send a system message first, if any, and then the user's."
            raise MeshError(Reason.BAD_REQUEST, f"The model's template refused the messages: {error}", hint) from None
        pieces = self.tokenizer.backend_tokenizer.encode_batch_fast(text.split(SEAM), add_special_tokens=False)
        return Prompt([token for piece in pieces for token in piece.ids], text.rstrip().endswith(THINK_OPEN))

    def _defused(self, value: Any) -> Any:
        match value:
            case str():
                return self._special.sub(lambda token: token[0][0] + SEAM + token[0][1:], value)
            case list():
                return [self._defused(each) for each in value]
            case dict():
                return {self._defused(key): self._defused(each) for key, each in value.items()}
        return value
