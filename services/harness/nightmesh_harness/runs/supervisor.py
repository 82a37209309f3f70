"""Spotting an attempt that is going nowhere: one nudge, and then it ends."""

from dataclasses import dataclass
from enum import Enum

from nightmesh.v1.harness_pb2 import ToolUse
from nightmesh_harness.agent.messages import signature

REPEATS = 3
ALTERNATIONS = 3
NUDGE_AT_CALLS = 35
MAX_CALLS = 40


class Stall(Enum):
    IDENTICAL = "made the same call again and again"
    ERRORS = "got the same error again and again"
    ALTERNATION = "went back and forth between two calls"
    ENDLESS = "made too many calls for one item"


@dataclass(frozen=True)
class Verdict:
    stall: Stall
    ends_attempt: bool

    @property
    def nudge(self) -> str:
        return f"You {self.stall.value}. Do something else, or reply with no tool call to have your work checked."


class Supervisor:
    """One for each attempt."""

    def __init__(self) -> None:
        self._calls: list[str] = []
        self._errors: list[str | None] = []
        self._has_nudged = False

    def judge(self, use: ToolUse) -> Verdict | None:
        self._calls.append(signature(use.call))
        self._errors.append(use.result.text if use.result.failed else None)
        if len(self._calls) >= MAX_CALLS:
            return Verdict(Stall.ENDLESS, ends_attempt=True)
        if not (stall := self._stall()):
            return None
        verdict = Verdict(stall, ends_attempt=self._has_nudged)
        self._has_nudged = True
        return verdict

    def _stall(self) -> Stall | None:
        calls = self._calls
        errors = self._errors
        if calls[-REPEATS:] == calls[-1:] * REPEATS:
            return Stall.IDENTICAL
        if errors[-1] is not None and errors[-REPEATS:] == errors[-1:] * REPEATS:
            return Stall.ERRORS
        if calls[-2 * ALTERNATIONS :] == calls[-2:] * ALTERNATIONS and len(calls) > 2:
            return Stall.ALTERNATION
        return Stall.ENDLESS if len(calls) == NUDGE_AT_CALLS else None
