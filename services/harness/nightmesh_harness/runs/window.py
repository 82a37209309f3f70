"""A run's conversation. A window opens by the same code after a boundary and after a restart."""

from nightmesh.core.errors import MeshError, Reason
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import Completion, Message
from nightmesh_harness.conversation import system, user
from nightmesh_harness.runs import briefing
from nightmesh_harness.runs.briefing import Detail
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.model import RunModel
from nightmesh_harness.runs.workspace import RunWorkspace


class Window:
    def __init__(self, ledger: Ledger, workspace: RunWorkspace, model: RunModel) -> None:
        self._ledger, self._workspace, self._model = ledger, workspace, model
        self._task = ledger.state.task
        self._messages: list[Message] = []
        self._attempts = 0
        self._last_outcome = ""

    async def begin(self, item: pb.Item) -> None:
        if self._messages:
            self.add(user(f"{self._last_outcome}\n\n{await self._assignment(item, Detail.FULL)}"))

    def add(self, *messages: Message) -> None:
        self._messages += messages

    def end(self, attempt: pb.Attempt) -> None:
        self._attempts += 1
        self._last_outcome = briefing.outcome_of(attempt)
        # A loop left in the prompt would teach the next attempt to loop.
        if attempt.cut_short or self._attempts >= (self._task.window.steps or 1):
            self._messages = []

    async def reply(self, item: pb.Item, *, has_begun: bool) -> Completion | None:
        """The model's next reply, in a new window if this one is full. None if not even a bare opening fits."""
        if self._messages and (completion := await self._model.reply(self._messages, item, must_call=not has_begun)):
            return completion
        await self._ledger.record(pb.RunEvent(window_opened=pb.RunEvent.WindowOpened()))
        around, self._attempts = await self._surroundings(has_begun=has_begun), 0
        for detail in sorted(Detail, reverse=True):
            opening = (
                f"{briefing.progress(self._ledger.state, around, detail)}\n\n{await self._assignment(item, detail)}"
            )
            messages, refused = [system(briefing.system_prompt(self._task)), user(opening)], self._messages
            self._messages = messages
            if messages != refused and (completion := await self._model.reply(messages, item, must_call=not has_begun)):
                return completion
        return None

    async def _assignment(self, item: pb.Item, detail: Detail) -> str:
        files = {path: file for path in item.files if (file := await self._workspace.read(path))}
        return briefing.assignment(self._ledger.state, item, files, detail)

    async def _surroundings(self, *, has_begun: bool) -> briefing.Surroundings:
        workspace, uncommitted = self._workspace, ""
        try:
            uncommitted = (await workspace.snapshot()).diff if has_begun else ""
        except MeshError as error:
            if error.reason is not Reason.GIT_FAILED:  # that one fails the attempt when it is checked
                raise
        commits = await workspace.recent_commits(briefing.SHOWN_COMMITS)
        return briefing.Surroundings(
            commits, await workspace.top_files(briefing.SHOWN_FILES), await workspace.notes(), uncommitted
        )
