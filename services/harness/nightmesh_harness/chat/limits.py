"""What stops a turn's tool calls, and what marks an answer as garbled. None of it does I/O."""

import re
from collections import Counter

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import ToolCall
from nightmesh_harness.agent.messages import signature

STRAY = re.compile(
    r"</?(?:tool_call|tool_response|function|parameter|think)\b|<\|\w{1,40}\|>"
    r"|^[ \t]*(?:user|assistant|system|human|用户|助手)[ \t]*[:：]",
    re.IGNORECASE | re.MULTILINE,
)
LOOP = re.compile(r"([^\W\d].{1,120}?)(?:\W{0,3}\1){5}", re.DOTALL)
# A loop runs to the end of a reply, and looking for one is slow.
LOOP_CHARACTERS = 1000


class CallLimits:
    """Judges each call before it runs, so a batch cannot slip past."""

    def __init__(self, budget: int, repeats: int) -> None:
        self._budget = budget
        self._repeats = repeats
        self._made = Counter[str]()

    def reason_to_stop(self, call: ToolCall) -> pb.TurnStop.ValueType | None:
        if self._made[signature(call)] >= self._repeats:
            return pb.TURN_STOP_REPEATED_CALL
        if self._made.total() >= self._budget:
            return pb.TURN_STOP_TOOL_BUDGET
        return None

    def count(self, call: ToolCall) -> None:
        self._made[signature(call)] += 1

    def is_repeat(self, call: ToolCall) -> bool:
        return self._made[signature(call)] > 1


def is_garbled(question: str, answer: str) -> bool:
    """Unless the user wrote that way first."""
    return _looks_garbled(answer) and not _looks_garbled(question)


def _looks_garbled(text: str) -> bool:
    return bool(STRAY.search(text) or LOOP.search(text[-LOOP_CHARACTERS:]))
