"""Putting a reply together from the chunks of a server's stream."""

from dataclasses import dataclass
from typing import Any

from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.engines.upstream.servers import Server
from nightmesh_inference.formats.base import THINK_CLOSE, THINK_OPEN
from nightmesh_inference.formats.reply import Events, ReplyReader
from nightmesh_inference.request import Request


@dataclass
class NativeCall:
    name: str = ""
    arguments: str = ""


class StreamedReply:
    """Some templates open the reasoning in the prompt, so that only its closing tag shows what the text was."""

    def __init__(self, request: Request, server: Server, prefix: str, *, expects_reasoning: bool) -> None:
        self.finish: str | None = None
        self.usage: Any = None
        self.had_unopened_reasoning = False
        self._request = request
        self._format = server.tool_format
        self._reader = ReplyReader(self._format, request)
        self._calls: dict[int, NativeCall] = {}
        self._forced_tool = server.tool_forced_by_schema(request)
        self._forced_arguments = ""
        self._prefix = prefix
        self._echo = prefix if server.may_echo_prefix else ""
        self._text = ""
        self._passed_on = 0
        # In a conversation about the tag, the tag is only text.
        mentions_tag = any(THINK_CLOSE in message["content"] for message in request.conversation.messages)
        self._watches_for_tag = not prefix and not mentions_tag
        self._holds_text = expects_reasoning and self._watches_for_tag

    def begin(self) -> Events:
        yield from self._reader.begin_with(self._prefix)

    def read(self, chunk: Any) -> Events:
        self.usage = chunk.usage or self.usage
        for choice in chunk.choices or ():
            self.finish = choice.finish_reason or self.finish
            if (delta := choice.delta) is None:
                continue
            if reasoning := getattr(delta, "reasoning", "") or getattr(delta, "reasoning_content", ""):
                yield from self._reader.add_reasoning(reasoning)
            if delta.content and self._forced_tool:
                self._forced_arguments += delta.content
            elif delta.content:
                yield from self._add_text(delta.content)
            if delta.tool_calls:
                self._add_calls(delta.tool_calls)
            if delta.content or delta.tool_calls:
                yield pb.GenerateResponse()  # marks a token that may show nothing yet

    def flush(self) -> Events:
        yield from self._reader.feed(self._text[self._passed_on :])
        yield from self._reader.flush()

    def complete(self) -> pb.Completion:
        calls = [(call.name, call.arguments) for call in self._calls.values()]
        if self._forced_tool and self._forced_arguments and not calls:
            calls = [(self._forced_tool.name, self._forced_arguments)]
        return self._reader.complete(cut_off=self.finish == "length", native_calls=calls)

    def _add_text(self, text: str) -> Events:
        self._text += text
        if self._echo:
            if len(self._text) < len(self._echo) and self._echo.startswith(self._text):
                return
            self._text = self._text.removeprefix(self._echo)
            self._echo = ""
        if self._watches_for_tag and THINK_CLOSE in self._text[-len(text) - len(THINK_CLOSE) :]:
            self._watches_for_tag = False
            self._holds_text = False
            before = self._text.partition(THINK_CLOSE)[0]
            is_quoted = before.count("`") % 2 == 1
            if THINK_OPEN not in before and not is_quoted:
                self.had_unopened_reasoning = True
                self._reader = ReplyReader(self._format, self._request, is_thinking=True)
                self._passed_on = 0
        if not self._holds_text:
            yield from self._reader.feed(self._text[self._passed_on :])
            self._passed_on = len(self._text)

    def _add_calls(self, parts: list[Any]) -> None:
        seen = set()
        for part in parts:
            # Some servers give every whole call of a batch the same index.
            is_new = part.index is None or (part.index in seen and part.id)
            seen.add(part.index)
            call = self._calls.setdefault(len(self._calls) if is_new else part.index, NativeCall())
            if part.function:
                call.name = part.function.name or call.name
                call.arguments += part.function.arguments or ""
