"""A run's conversation with a small model. It gets no tools: the harness starts each reply, and the model goes on."""

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import FINISH_REASON_LENGTH, Completion, GenerateRequest, Message
from nightmesh.v1.tools_pb2 import Snippet
from nightmesh_harness.agent.messages import assistant, system, user
from nightmesh_harness.runs import briefing
from nightmesh_harness.runs.briefing import Assignment
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.model import RunModel
from nightmesh_harness.runs.state import MAX_FAILURES

# By how many attempts have failed. A first try takes the likeliest tokens; later ones stray further.
TEMPERATURES = (0.0, 0.7, 0.9)
REPAIR_TEMPERATURE = 0.7
THOUGHT_TOKENS = 100
CODE_TOKENS = 600
END_OF_BLOCK = "\n```"
# What follows these is a demonstration, which takes time to write and would be left out anyway.
END_OF_CODE = ("\nprint(", "\n# Example", "\n# Test")


def can_guide(assignment: Assignment, failures: int) -> bool:
    """An item may need more than new code, so unless its code is plainly unwritten, its last attempt gets tools."""
    targets = assignment.found.targets
    is_unwritten = any(target.stub_head or target.is_new for target in targets)
    return bool(targets) and (is_unwritten or failures < MAX_FAILURES - 1)


def _stand_in_docstring(target: Snippet) -> str:
    """Given only a signature, the model would first copy out the docstring, which the file keeps anyway."""
    if target.language != "python" or not target.stub_head:
        return ""
    indentation = target.stub_head.removesuffix(target.stub_head.lstrip())
    return f'{indentation}    """As documented above."""\n'


class Guide:
    """One for each attempt."""

    def __init__(self, ledger: Ledger, model: RunModel, assignment: Assignment) -> None:
        self.messages = [
            system(briefing.code_system_prompt(ledger.state.task)),
            user(briefing.code_request(assignment)),
        ]
        self._ledger = ledger
        self._model = model
        self._failures = len(ledger.state.failures_of(assignment.item))
        targets = list(assignment.found.targets)
        self._code = [target for target in targets if target.stub_head or target.is_new] or targets[:1]
        self._test: Snippet | None = None
        self._next = self._code
        self._replies = 0

    def ask_for_test(self, path: str) -> None:
        self._test = Snippet(path=path, language=self._code[0].language)
        self._next = [self._test]

    async def reply(self, *, is_repair: bool) -> Completion | None:
        """None if the prompt does not fit."""
        if not self._replies:
            await self._ledger.record(pb.RunEvent(window_opened=pb.RunEvent.WindowOpened()))
        self._replies += 1
        temperature = REPAIR_TEMPERATURE if is_repair else TEMPERATURES[min(self._failures, len(TEMPERATURES) - 1)]

        # Sent straight back to the code, a small model copies what failed. A sentence on the cause breaks the habit.
        text = ""
        if lead := "The cause is that" if is_repair else "The idea is to" if self._failures else "":
            thought = await self._continue(lead, ["\n\n", "```"], THOUGHT_TOKENS, temperature)
            if thought is None:
                return None
            text = f"{thought.message.content.strip()}\n\n"

        for target in self._next:
            docstring = _stand_in_docstring(target)
            start = f"{text}{target.path}\n```{target.language}\n{target.stub_head}{docstring}"
            stop = [END_OF_BLOCK] if target is self._test else [END_OF_BLOCK, *END_OF_CODE]
            code = await self._continue(start, stop, CODE_TOKENS + len(target.text) // 3, temperature)
            if code is None or code.finish_reason == FINISH_REASON_LENGTH:
                return code
            written = code.message.content.removeprefix(start).rstrip().removesuffix("```").rstrip()
            text = f"{start.removesuffix(docstring)}{written}{END_OF_BLOCK}\n\n"
        if self._test:  # when a new test fails, either it or the code may be wrong
            self._next = [self._test] if self._next is self._code or not is_repair else self._code
        return Completion(message=assistant(text.rstrip()))

    async def _continue(self, start: str, stop: list[str], tokens: int, temperature: float) -> Completion | None:
        request = GenerateRequest(
            messages=self._recent(), reply_prefix=start, sampling=self._model.sampling(temperature)
        )
        request.sampling.stop.extend(stop)
        request.sampling.max_tokens = tokens
        return await self._model.reply(request)

    def _recent(self) -> list[Message]:
        """The request, and the last try with its result. Older tries would only be copied."""
        return self.messages[:2] + self.messages[2:][-2:] if not self._test else self.messages
