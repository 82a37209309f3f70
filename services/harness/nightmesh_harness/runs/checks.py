"""The checks that the harness runs itself. The model's word never counts."""

import math
import re
import shlex
import time
from collections.abc import Mapping, Sequence

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.tools_pb2 import CommandResult
from nightmesh_harness.runs.diagnosis import how_it_failed, what_matters, why_it_cannot_run
from nightmesh_harness.runs.state import MAX_FAILURES, RunState
from nightmesh_harness.runs.workspace import RunWorkspace

# A command may have 100,000 bytes.
BATCH_BYTES = 60_000
SHORTEST_LIMIT_SECONDS = 30


class Checks:
    def __init__(self, workspace: RunWorkspace) -> None:
        self._workspace = workspace
        self._at_head: dict[str, CommandResult] = {}
        self._seconds_taken: dict[str, float] = {}

    async def before_work(self, command: str) -> CommandResult:
        """How a check does on the last green point. It may leave files in the workspace."""
        if command not in self._at_head:
            started = time.monotonic()
            self._at_head[command] = await self._workspace.check(command)
            self._seconds_taken[command] = time.monotonic() - started
        return self._at_head[command]

    def time_limit(self, command: str, failures: int) -> int:
        """Code that never ends must not cost `check_timeout` at every try. A slow check gets all of it in the end."""
        whole = self._workspace.check_seconds
        if failures >= MAX_FAILURES - 1 or command not in self._seconds_taken:
            return whole
        return min(whole, math.ceil(max(SHORTEST_LIMIT_SECONDS, 10 * self._seconds_taken[command]) * 4**failures))

    def note_green_point(self, passing: Sequence[str]) -> None:
        self._at_head = dict.fromkeys(passing, CommandResult())

    async def preflight(self, state: RunState) -> tuple[pb.RunEvent.Preflight, str]:
        """Tries the checks of the open items. It stops at one that cannot run, and says why."""
        task = state.task
        found = pb.RunEvent.Preflight(sandbox_limits=self._workspace.sandbox_limits)
        open_items = [item for item in task.items if not state.green_of(item)]
        wording = " ".join(part for item in open_items for part in (item.description, *item.files))
        to_be_made = set(re.findall(r"\w+", wording.lower(), re.ASCII))
        checks = [(item.id, state.checklist.check_of(item)) for item in open_items]
        tasks_own = [("", task.check)] if task.check else []
        for item_id, command in checks + tasks_own:
            result = await self.before_work(command)
            if item_id and result.exit_code == 0:
                found.already_passing.append(item_id)
            if cause := why_it_cannot_run(result, to_be_made):
                found.cannot_run.extend(other for other, same in checks if same == command)
                subject = f"The check of {item_id}" if item_id else "The task's check"
                printed = what_matters(result.output, 600)
                return found, f"{subject}, `{command[:200]}`, cannot run. {cause}\n{printed}".rstrip()
        return found, ""

    async def first_failure(self, subjects: Mapping[str, str], snapshot: str, seconds: int = 0) -> pb.Attempt | None:
        """`subjects` has, for each command, how a sentence about its failure starts."""
        for batch in _batches(list(subjects)):
            passed = await self._count_passing_together(batch, snapshot) if len(batch) > 2 else 0
            for command in batch[passed:]:
                result = await self._workspace.check(command, snapshot, seconds=seconds)
                if result.exit_code:
                    return pb.Attempt(failure=f"{subjects[command]} {how_it_failed(result)}.", output=result.output)
        return None

    async def _count_passing_together(self, commands: list[str], snapshot: str) -> int:
        """Most checks take less time than a sandbox takes to start, so they share one, up to the first that fails."""
        # Each that passes prints a dot. If together they reach the time limit, the rest are run alone.
        lines = [f"(eval {shlex.quote(command)}) >/dev/null 2>&1 || exit; printf ." for command in commands]
        result = await self._workspace.check("\n".join(lines), snapshot)
        # One that changed the files may have decided the verdict of those after it.
        after = await self._workspace.snapshot()
        is_untouched = after.snapshot == snapshot and not after.refused_paths
        return len(result.output) if is_untouched and set(result.output) == {"."} else 0


def standing_checks(state: RunState) -> dict[str, str]:
    """What every green point must pass: the checks of the finished items, and the task's own."""
    subjects: dict[str, str] = {}
    for item in state.finished_items():
        subjects.setdefault(state.checklist.check_of(item), f"It broke {item.id}, whose check")
    if state.task.check:
        subjects.setdefault(state.task.check, "The task's check")
    return subjects


def _batches(commands: list[str]) -> list[list[str]]:
    batches: list[list[str]] = [[]]
    size = 0
    for command in commands:
        length = len(shlex.quote(command).encode()) + 100
        if size + length > BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(command)
        size += length
    return batches
