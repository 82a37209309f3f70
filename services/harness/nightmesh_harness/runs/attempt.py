"""One attempt at one item: the policy that a run gives the agent loop.

The model works until it answers with no call. Its work is then judged, and after a failure it may try again.
"""

import json
import re
from collections.abc import AsyncGenerator

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import FINISH_REASON_LENGTH, Completion, GenerateResponse, Message, ToolCall
from nightmesh.v1.tools_pb2 import SnapshotResponse
from nightmesh_harness.agent import rules
from nightmesh_harness.agent.loop import ToolOutcome, UnreadableReplies, run_agent
from nightmesh_harness.runs import briefing, constraints
from nightmesh_harness.runs.briefing import Assignment
from nightmesh_harness.runs.code_replies import CodeBlock, code_blocks, new_test_path, replaceable_in
from nightmesh_harness.runs.guide import Guide, Try
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.proof import Prover
from nightmesh_harness.runs.supervisor import Supervisor
from nightmesh_harness.runs.window import Window
from nightmesh_harness.runs.workspace import RunWorkspace

MAX_REPAIRS = 3
NO_CHANGE = pb.Attempt(failure="It changed nothing.")
# The model's mistakes, as against an outage or a lost lease.
CODE_ERRORS = (Reason.EDIT_MISMATCH, Reason.FILE_UNUSABLE, Reason.TOO_LARGE, Reason.BAD_REQUEST)
REFUSALS = (Reason.WRITE_DENIED, Reason.PATH_OUTSIDE)


class CutShort(Exception):
    """The attempt is going nowhere. The message says how."""


class Attempt:
    def __init__(
        self,
        assignment: Assignment,
        conversation: Window | Guide,
        prover: Prover,
        workspace: RunWorkspace,
        ledger: Ledger,
    ) -> None:
        self._assignment = assignment
        self._item = assignment.item
        self._conversation = conversation
        self._prover = prover
        self._workspace = workspace
        self._ledger = ledger
        self._task = ledger.state.task
        self._supervisor = Supervisor()
        self._has_begun = False
        self._feedback = ""
        self._repairs = 0
        self._written: list[str] = []  # the definitions that its code replies put in place
        self._test_path = ""
        self._untouched = ""  # the snapshot of a guided attempt before its first try
        self._judged: dict[str, pb.Attempt] = {}  # by snapshot
        self._refused: set[str] = set()
        self._verdict = pb.Attempt(failure=NO_CHANGE.failure)
        self._green: tuple[pb.Attempt, str] | None = None

    async def run(self) -> tuple[pb.Attempt, str]:
        """How it ended and, if every check passed, the snapshot to commit."""
        cut_short = ""
        try:
            try:
                async for _ in run_agent(self, self._conversation.messages):
                    pass
            except (CutShort, UnreadableReplies) as stop:
                is_unreadable = isinstance(stop, UnreadableReplies)
                cut_short = f"The model's replies could not be read. {stop}" if is_unreadable else str(stop)
                await self._judge_if_new(await self._snapshot())
        except MeshError as error:
            if error.reason is not Reason.GIT_FAILED:
                raise
            self._verdict = pb.Attempt(failure="Its files could not be committed.", output=error.message)
        attempt, snapshot = self._green or (self._verdict, "")
        if attempt.failure and self._refused:
            attempt.failure += f" Changes to {', '.join(sorted(self._refused)[:5])} were undone."
        attempt.cut_short = cut_short
        return attempt, snapshot

    async def generate(self, messages: list[Message]) -> AsyncGenerator[GenerateResponse]:
        if isinstance(self._conversation, Guide):
            completion = await self._conversation.reply(has_feedback=bool(self._feedback))
        else:
            completion = await self._conversation.reply(
                self._assignment, has_begun=self._has_begun, feedback=self._feedback
            )
        if completion is None:
            raise CutShort("The goal, the constraints and this item do not fit in the model's context.")
        yield GenerateResponse(completion=completion)

    async def use_tool(self, call: ToolCall) -> ToolOutcome:
        self._has_begun = True
        constraint = rules.forbidding(self._task, call)
        result = rules.refusal(constraint) if constraint else await self._workspace.call(call)
        if result.refused:
            await self._ledger.record(constraints.refused_call(self._task, self._item, call))
        verdict = self._supervisor.judge(pb.ToolUse(call=call, result=result))
        if verdict and verdict.ends_attempt:
            raise CutShort(f"The model {verdict.stall.value}.")
        return ToolOutcome(result, verdict.nudge if verdict else "")

    async def review(self, answer: Completion) -> str | None:
        self._has_begun = True
        work = await self._snapshot()
        self._untouched = self._untouched or work.snapshot
        # After changes made with tools, code in the answer only describes them.
        blocks = [] if self._is_new(work) else code_blocks(answer.message.content, self._assignment.found)
        if blocks and constraints.takes_code_replies(self._task):
            is_cut_off = answer.finish_reason == FINISH_REASON_LENGTH
            problem = "The code was cut off. Write it more briefly." if is_cut_off else await self._write(blocks)
            if problem:
                if not self._judged:
                    self._verdict = pb.Attempt(failure="Its code could not be put in place.", output=problem)
                return await self._try_again(problem)
            work = await self._snapshot()

        if not await self._judge_if_new(work):
            if not self._sampling_guide():
                return None
            return await self._try_again(briefing.repair_request(self._judged.get(work.snapshot, NO_CHANGE)))
        if self._verdict.failure:
            await self._workspace.restore(work.snapshot)
            return await self._try_again(briefing.repair_request(self._verdict))
        if self._verdict.proof.kind == pb.Proof.KIND_NONE and self._written and not self._test_path:
            await self._workspace.restore(work.snapshot)
            return await self._ask_for_test()
        return None

    def _sampling_guide(self) -> Guide | None:
        """A guided model goes on after it has repeated itself, since its next try may be a fresh sample."""
        if isinstance(self._conversation, Guide) and not self._test_path:
            return self._conversation
        return None

    async def _try_again(self, feedback: str) -> str | None:
        self._feedback = feedback
        guide = self._sampling_guide()
        if guide is None:
            self._repairs += 1
            return feedback if self._repairs <= MAX_REPAIRS else None
        planned = guide.plan_next_try()
        if planned is Try.FRESH:
            await self._workspace.restore(self._untouched)
            self._written.clear()
        return feedback if planned else None

    async def _ask_for_test(self) -> str | None:
        """A model that answers in code has had no turn to add the test that would prove it."""
        found = self._assignment.found
        subject = re.sub(r"\W", "_", self._written[0].rpartition(".")[2])
        path = new_test_path(found, subject) if found.targets else ""
        if path and await self._workspace.read(path):
            path = new_test_path(found, f"{subject}_{self._ledger.state.sequence}")
        if not path:
            return None
        self._test_path = path
        self._feedback = ""
        if isinstance(self._conversation, Guide):
            self._conversation.ask_for_test(path)
        return f"{briefing.test_request(self._verdict.proof)} Call it {path}."

    async def _write(self, blocks: list[CodeBlock]) -> str:
        """What was wrong, if anything."""
        for block in blocks:
            call = ToolCall(name="write_definitions", arguments_json=json.dumps({"path": block.path}))
            if constraint := rules.forbidding(self._task, call):
                await self._ledger.record(constraints.refused_call(self._task, self._item, call))
                return rules.refusal(constraint).text
            if self._item.files and block.path not in self._item.files and not self._assignment.needs_new_test:
                return f"{block.path} is not among the files to work in: {', '.join(self._item.files)}."
            try:
                await self._write_block(block)
            except MeshError as error:
                if error.reason in REFUSALS:
                    await self._ledger.record(constraints.refused_call(self._task, self._item, call))
                elif error.reason not in CODE_ERRORS:
                    raise
                return str(error)
        return ""

    async def _write_block(self, block: CodeBlock) -> None:
        if block.path == self._test_path:
            await self._workspace.write(block.path, block.code)
            return
        shown = replaceable_in(block.path, self._assignment.found)
        placed = await self._workspace.write_definitions(block.path, block.code, shown and [*shown, *self._written])
        self._written += [*placed.replaced, *placed.added] or [block.path.rpartition("/")[2].partition(".")[0]]

    async def _snapshot(self) -> SnapshotResponse:
        work = await self._workspace.snapshot()
        if refused := [path for path in work.refused_paths if path not in self._refused]:
            self._refused.update(refused)
            events = [constraints.refused_write(self._task, self._item, path, "change") for path in refused]
            await self._ledger.record(*events)
        return work

    def _is_new(self, work: SnapshotResponse) -> bool:
        return bool(work.changed_paths) and work.snapshot not in self._judged

    async def _judge_if_new(self, work: SnapshotResponse) -> bool:
        """False if the model has changed nothing, or has come back to work that was judged before."""
        if not self._is_new(work):
            return False
        self._verdict = await self._prover.judge(work)
        self._judged[work.snapshot] = self._verdict
        self._verdict.diff = work.diff
        if not self._verdict.failure:
            self._green = self._verdict, work.snapshot
        return True
