"""A run's conversation with a model that uses tools. A window opens alike after a boundary and after a restart."""

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import Completion, GenerateRequest, Message, Sampling, ToolChoice, ToolSpec
from nightmesh_harness.agent.messages import system, user
from nightmesh_harness.runs import briefing, constraints
from nightmesh_harness.runs.briefing import Assignment, Detail
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.model import RunModel
from nightmesh_harness.runs.workspace import RunWorkspace

RETRY_TEMPERATURE = 0.7


class Window:
    def __init__(self, ledger: Ledger, workspace: RunWorkspace, model: RunModel, tools: list[ToolSpec]) -> None:
        self.messages: list[Message] = []
        self._ledger = ledger
        self._task = ledger.state.task
        self._workspace = workspace
        self._model = model
        self._tools = tools
        self._attempts = 0
        self._last_outcome = ""

    def begin(self, assignment: Assignment) -> None:
        if self.messages:
            instructions = briefing.instructions(self._ledger.state, assignment, Detail.FULL)
            self.messages.append(user(f"{self._last_outcome}\n\n{instructions}"))

    def end(self, attempt: pb.Attempt) -> None:
        self._attempts += 1
        self._last_outcome = briefing.outcome_of(attempt)
        # A loop left in the prompt would teach the next attempt to loop.
        if attempt.cut_short or self._attempts >= (self._task.window.steps or 1):
            self.messages.clear()

    async def reply(self, assignment: Assignment, *, has_begun: bool, feedback: str) -> Completion | None:
        """The model's next reply, in a new window if this one is full. None if not even a bare opening fits."""
        if self.messages and (completion := await self._ask(assignment, has_begun=has_begun)):
            return completion
        await self._ledger.record(pb.RunEvent(window_opened=pb.RunEvent.WindowOpened()))
        self._attempts = 0
        around = await self._surroundings(has_begun=has_begun)
        for detail in sorted(Detail, reverse=True):
            opening = briefing.opening(self._ledger.state, assignment, around, detail)
            messages = [system(briefing.system_prompt(self._task)), user(f"{opening}\n\n{feedback}".rstrip())]
            if messages == self.messages:  # this very prompt has just been refused
                continue
            self.messages[:] = messages
            if completion := await self._ask(assignment, has_begun=has_begun):
                return completion
        return None

    async def _ask(self, assignment: Assignment, *, has_begun: bool) -> Completion | None:
        tools = self._tools if assignment.needs_new_test else constraints.narrowed(self._tools, assignment.item)
        request = GenerateRequest(messages=self.messages, tools=tools, sampling=Sampling(model_defaults=True))
        # With no file for plain code to go in, an attempt that starts without a call can change nothing.
        if not has_begun and not assignment.found.targets:
            request.tool_choice.mode = ToolChoice.MODE_REQUIRED
        if self._ledger.state.failures_of(assignment.item):
            request.sampling.CopyFrom(self._model.sampling(RETRY_TEMPERATURE))
        return await self._model.reply(request)

    async def _surroundings(self, *, has_begun: bool) -> briefing.Surroundings:
        try:
            uncommitted = (await self._workspace.snapshot()).diff if has_begun else ""
        except MeshError as error:
            if error.reason is not Reason.GIT_FAILED:  # that one fails the attempt when it is checked
                raise
            uncommitted = ""
        return briefing.Surroundings(
            commits=await self._workspace.recent_commits(briefing.SHOWN_COMMITS),
            listing=await self._workspace.top_files(briefing.SHOWN_FILES),
            notes=await self._workspace.notes(),
            uncommitted=uncommitted,
        )
