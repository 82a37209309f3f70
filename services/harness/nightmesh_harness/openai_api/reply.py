"""What the two kinds of reply share."""

import json
from abc import ABC, abstractmethod
from typing import Any

from nightmesh.v1.harness_pb2 import Turn

Json = dict[str, Any]


class Reply(ABC):
    """A turn in one of OpenAI's shapes: whole, or as server-sent events."""

    def __init__(self) -> None:
        self.streamed = ""

    @abstractmethod
    def whole(self, turn: Turn) -> Json: ...

    @abstractmethod
    def text_events(self, text: str) -> list[str]: ...

    @abstractmethod
    def closing_events(self, turn: Turn) -> list[str]: ...

    @abstractmethod
    def error_event(self, body: Json) -> str: ...

    def more(self, text: str) -> list[str]:
        events = self.text_events(text)
        self.streamed += text
        return events

    def end(self, turn: Turn) -> list[str]:
        """What was streamed cannot be taken back, so an answer that differs from it follows it."""
        events = []
        if not self.streamed.rstrip().endswith(turn.answer.rstrip()):
            events = self.more(f"\n\n{turn.answer}" if self.streamed else turn.answer)
        return [*events, *self.closing_events(turn)]


def data_event(data: Json) -> str:
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n"
