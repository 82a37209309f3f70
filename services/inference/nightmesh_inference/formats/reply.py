"""Reading a reply as it streams: reasoning, content and tool calls are kept apart."""

import json
import uuid
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.formats import untagged
from nightmesh_inference.formats.base import OPEN, THINK_CLOSE, THINK_OPEN, Call, FormatError, ToolFormat
from nightmesh_inference.request import Request

Events = Iterator[pb.GenerateResponse]


class Part(Enum):
    START = auto()
    REASONING = auto()
    CONTENT = auto()
    CALLS = auto()
    UNTAGGED_CALLS = auto()
    STOPPED = auto()


class ReplyReader:
    def __init__(self, tool_format: ToolFormat, request: Request, *, is_thinking: bool = False) -> None:
        self._format = tool_format
        self._request = request
        self._tools = {tool.name: tool for tool in request.callable_tools}
        self._part = Part.REASONING if is_thinking else Part.START
        self._pending = ""
        self._content = ""
        self._reasoning = ""

    @property
    def stopped(self) -> bool:
        """A stop text has been seen, so nothing more needs generating."""
        return self._part is Part.STOPPED

    def begin_with(self, prefix: str) -> Events:
        """Takes the caller's own start of the reply, in which no marker counts."""
        if prefix:
            self._part = Part.CONTENT
            yield from self._add_content(prefix)

    def feed(self, text: str) -> Events:
        """Yields what is now certain. Text that may be the start of a marker is held back."""
        self._pending += text
        if self._part is Part.START:
            self._read_opening()
        if self._part is Part.REASONING:
            thought, marker = self._take_until([THINK_CLOSE])
            yield from self.add_reasoning(thought)
            if marker:
                self._part = Part.START
                self._pending = self._pending.removeprefix(marker)
                yield from self.feed("")
        elif self._part is Part.CONTENT:
            content, marker = self._take_until(self._content_ends())
            yield from self._add_content(content)
            if marker:
                self._part = Part.CALLS if marker == OPEN else Part.STOPPED

    def add_reasoning(self, text: str) -> Events:
        if text:
            self._reasoning += text
            yield pb.GenerateResponse(reasoning=text)

    def flush(self) -> Events:
        """Yields what was held back, once no more will come."""
        if self._part is Part.REASONING:
            yield from self.add_reasoning(self._pending)
        elif self._part in (Part.START, Part.CONTENT) and not self._ends_in_cut_tag():
            yield from self._add_content(self._pending)

    def complete(self, *, cut_off: bool, native_calls: Sequence[tuple[str, str]] = ()) -> pb.Completion:
        """`native_calls` are the names and JSON arguments of calls that an upstream server has parsed."""
        message = pb.Message(role=pb.ROLE_ASSISTANT, content=self._content)
        completion = pb.Completion(message=message, reasoning=self._reasoning)
        try:
            calls = [self._checked(call) for call in self._calls(cut_off, native_calls)]
            if not calls:
                self._check_answer(cut_off)
        except FormatError as error:
            completion.finish_reason = pb.FINISH_REASON_FORMAT_ERROR
            completion.format_error = str(error)
            return completion
        completion.message.tool_calls.extend(calls)
        if calls:
            completion.finish_reason = pb.FINISH_REASON_TOOL_CALLS
        else:
            completion.finish_reason = pb.FINISH_REASON_LENGTH if cut_off else pb.FINISH_REASON_STOP
        return completion

    def _read_opening(self) -> None:
        """Leaves START once the first characters say what the reply begins with."""
        opening = self._pending.lstrip()
        may_be_untagged = self._request.conversation.involves_tools and not self._request.response_schema
        if opening.startswith(THINK_OPEN):
            self._part = Part.REASONING
            self._pending = opening.removeprefix(THINK_OPEN)
        elif may_be_untagged and untagged.opens_call(opening):
            self._part = Part.UNTAGGED_CALLS
        elif not THINK_OPEN.startswith(opening) and not (may_be_untagged and untagged.could_open_call(opening)):
            self._part = Part.CONTENT
            if self._reasoning:
                self._pending = opening

    def _content_ends(self) -> list[str]:
        request = self._request
        # Inside JSON, and in a continued text where no tool is in play, the tag is only text.
        inside_json = request.response_schema and (self._content + self._pending).lstrip().startswith(("{", "[", '"'))
        if inside_json or (request.reply_prefix and not request.conversation.involves_tools):
            return list(request.sampling.stop)
        return [OPEN, *request.sampling.stop]

    def _calls(self, cut_off: bool, native_calls: Sequence[tuple[str, str]]) -> list[Call]:
        began_call = bool(native_calls) or self._part in (Part.CALLS, Part.UNTAGGED_CALLS)
        if self._ends_in_cut_tag() or (cut_off and began_call):
            raise FormatError("The tool call was cut off. Make a shorter one.")
        calls = [_read_native(name, arguments) for name, arguments in native_calls]
        if self._part is Part.CALLS:
            calls += self._format.parse(self._pending, self._tools)
        elif self._part is Part.UNTAGGED_CALLS:
            calls += untagged.parse(self._pending)
        return calls

    def _check_answer(self, cut_off: bool) -> None:
        if self._reasoning.strip() and not self._content.strip():
            raise FormatError("The reply held only reasoning. Write the answer, or the tool call, after it.")
        if self._request.names_tool:
            raise FormatError(f"The reply must be a call to {next(iter(self._tools))}.")
        schema = self._request.response_schema
        if schema is None or cut_off:
            return
        try:
            problem = schema.problem_with(json.loads(self._content), "the reply")
        except (ValueError, RecursionError):
            problem = "it is not JSON"
        if problem:
            raise FormatError(f"The reply does not have the format that was asked for: {problem}.")

    def _ends_in_cut_tag(self) -> bool:
        held = self._pending.strip()
        return self._part in (Part.START, Part.CONTENT) and held.startswith("<tool") and OPEN.startswith(held)

    def _checked(self, call: Call) -> pb.ToolCall:
        if call.name not in self._tools:
            instead = f"Use one of: {', '.join(self._tools)}." if self._tools else "Answer in plain text."
            raise FormatError(f"There is no tool called {call.name[:128]!r} now. {instead}")
        if problem := self._tools[call.name].parameters.problem_with(call.arguments, "arguments"):
            raise FormatError(f"The call to {call.name} is wrong: {problem}.")
        try:
            arguments = json.dumps(call.arguments, ensure_ascii=False, allow_nan=False)
            return pb.ToolCall(id=f"call_{uuid.uuid4().hex[:12]}", name=call.name, arguments_json=arguments)
        except ValueError:  # NaN, or half of a surrogate pair
            raise FormatError(f"The arguments of {call.name} are not valid JSON.") from None

    def _add_content(self, text: str) -> Events:
        if text:
            self._content += text
            yield pb.GenerateResponse(content=text)

    def _take_until(self, markers: Sequence[str]) -> tuple[str, str | None]:
        """Takes the pending text up to the first marker, or up to where one may be starting."""
        text = self._pending
        found = [(text.index(marker), marker) for marker in markers if marker in text]
        end, first_marker = min(found) if found else (_possible_start(text, markers), None)
        self._pending = text[end:]
        return text[:end], first_marker


def _possible_start(text: str, markers: Sequence[str]) -> int:
    """Where the text's end begins to look like a marker; its length if it does not."""
    longest = max(map(len, markers), default=0)
    for start in range(max(0, len(text) - longest), len(text)):
        if any(marker.startswith(text[start:]) for marker in markers):
            return start
    return len(text)


def _read_native(name: str, arguments_json: str) -> Call:
    try:
        return Call(name, json.loads(arguments_json or "{}", strict=False))
    except (ValueError, RecursionError):
        raise FormatError(f"The arguments of {name} are not one JSON object.") from None
