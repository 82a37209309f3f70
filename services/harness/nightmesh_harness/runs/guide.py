"""A run's conversation with a small model. It gets no tools: the harness starts each reply, and the model goes on."""

import re
from enum import Enum, auto

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import FINISH_REASON_LENGTH, Completion, GenerateRequest, Message
from nightmesh.v1.tools_pb2 import Snippet
from nightmesh_harness.agent.messages import assistant, system, user
from nightmesh_harness.runs import briefing
from nightmesh_harness.runs.briefing import Assignment
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.model import RunModel
from nightmesh_harness.runs.state import MAX_FAILURES


class Try(Enum):
    FIRST = auto()
    REPAIR = auto()  # the model sees its last code, and why that failed
    FRESH = auto()  # it sees neither


# Shown its failed code, a small model mostly copies it. A fresh sample is also cheaper, since its prompt is cached.
LATER_TRIES = (Try.REPAIR, Try.FRESH, Try.FRESH, Try.FRESH, Try.REPAIR, Try.FRESH, Try.FRESH, Try.FRESH)
TEMPERATURES = {Try.FIRST: 0.7, Try.REPAIR: 0.7, Try.FRESH: 1.0}
THOUGHT_TOKENS = 100
CODE_TOKENS = 600
END_OF_BLOCK = "\n```"
# What follows these is a demonstration, which takes time to write and would be left out anyway.
END_OF_CODE = ("\nprint(", "\n# Example", "\n# Test")
DOCSTRING = re.compile(r"\s*[rRuU]?(\"\"\"|''').{0,1500}?\1\n", re.DOTALL)


def can_guide(assignment: Assignment, failures: int) -> bool:
    """An item may need more than new code, so unless its code is plainly unwritten, its last attempt gets tools."""
    targets = assignment.found.targets
    is_unwritten = any(target.stub_head or target.is_new for target in targets)
    return bool(targets) and (is_unwritten or failures < MAX_FAILURES - 1)


class Guide:
    """One for each attempt."""

    def __init__(self, ledger: Ledger, model: RunModel, assignment: Assignment) -> None:
        self.messages = [
            system(briefing.code_system_prompt(ledger.state.task)),
            user(briefing.code_request(assignment)),
        ]
        self._ledger = ledger
        self._model = model
        self._has_failed_before = bool(ledger.state.failures_of(assignment.item))
        targets = list(assignment.found.targets)
        self._code = [target for target in targets if target.stub_head or target.is_new] or targets[:1]
        self._test: Snippet | None = None
        self._next = self._code
        self._try = Try.FIRST
        self._later_tries = iter(LATER_TRIES)

    def plan_next_try(self) -> Try | None:
        """None once they are used up."""
        if planned := next(self._later_tries, None):
            self._try = planned
        return planned

    def ask_for_test(self, path: str) -> None:
        self._test = Snippet(path=path, language=self._code[0].language)
        self._next = [self._test]

    async def reply(self, *, has_feedback: bool) -> Completion | None:
        """None if the prompt does not fit."""
        if len(self.messages) == 2:
            await self._ledger.record(pb.RunEvent(window_opened=pb.RunEvent.WindowOpened()))
        if self._test:
            self._try = Try.REPAIR if has_feedback else Try.FIRST

        text = ""
        if lead := self._opening_words():
            thought = await self._continue(lead, ["\n\n", "```"], THOUGHT_TOKENS)
            if thought is None:
                return None
            text = f"{thought.message.content.strip()}\n\n"

        for target in self._next:
            head = f"{text}{target.path}\n```{target.language}\n{target.stub_head}"
            comment = _opening_comment(target) if self._try is Try.FRESH and self._has_failed_before else ""
            start = head + _docstring_of(target, in_full=self._try is not Try.REPAIR) + comment
            stop = [END_OF_BLOCK] if target is self._test else [END_OF_BLOCK, *END_OF_CODE]
            code = await self._continue(start, stop, CODE_TOKENS + len(target.text) // 3)
            if code is None or code.finish_reason == FINISH_REASON_LENGTH:
                return code
            written = code.message.content.removeprefix(start).rstrip().removesuffix("```").rstrip()
            text = f"{head}{comment}{_without_placeholder(written, target)}{END_OF_BLOCK}\n\n"
        if self._test:  # when a new test fails, either it or the code may be wrong
            self._next = [self._test] if self._next is self._code or not has_feedback else self._code
        return Completion(message=assistant(text.rstrip()))

    def _opening_words(self) -> str:
        """A sentence before the code leads the model away from what has failed."""
        if self._try is Try.REPAIR:
            return "The cause is that"
        return "The idea is to" if self._try is Try.FIRST and self._has_failed_before else ""

    async def _continue(self, start: str, stop: list[str], tokens: int) -> Completion | None:
        is_greedy = self._try is Try.FIRST and not self._has_failed_before
        sampling = self._model.sampling(0 if is_greedy else TEMPERATURES[self._try])
        sampling.stop.extend(stop)
        sampling.max_tokens = tokens
        return await self._model.reply(GenerateRequest(messages=self._shown(), reply_prefix=start, sampling=sampling))

    def _shown(self) -> list[Message]:
        """The request, and for a repair the last try with its result. Older tries would only be copied."""
        request = self.messages[:2]
        tries = self.messages[2:]
        if self._test:
            return request + tries[-4:]
        return request + tries[-2:] if self._try is Try.REPAIR else request


def _docstring_of(target: Snippet, *, in_full: bool) -> str:
    """The model writes better just after it, and reads it faster than it would copy it. The file keeps its own."""
    if not _is_python_stub(target):
        return ""
    docstring = DOCSTRING.match(target.text.partition(target.stub_head)[2])
    if docstring and in_full:
        return docstring[0]
    return f'{_body_indentation(target)}"""As documented above."""\n'


def _opening_comment(target: Snippet) -> str:
    """Left alone, the model writes the same wrong one-liner. After this it works in steps, and its samples differ."""
    return f"{_body_indentation(target)}# First," if _is_python_stub(target) else ""


def _without_placeholder(body: str, target: Snippet) -> str:
    """A model that has seen `raise NotImplementedError` may copy it to the end of its code."""
    if not _is_python_stub(target):
        return body
    return body.removesuffix("\n" + target.text.splitlines()[-1])


def _is_python_stub(target: Snippet) -> bool:
    return target.language == "python" and bool(target.stub_head)


def _body_indentation(target: Snippet) -> str:
    return target.stub_head.removesuffix(target.stub_head.lstrip()) + "    "
