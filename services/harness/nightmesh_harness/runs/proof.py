"""Judging an attempt's work: does every check pass, and did anything of this item's alone start to pass?"""

from collections.abc import Sequence
from pathlib import PurePosixPath

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.tools_pb2 import CommandResult, SnapshotResponse
from nightmesh_harness.runs.checks import Checks, standing_checks
from nightmesh_harness.runs.diagnosis import how_it_failed, ran_no_tests
from nightmesh_harness.runs.state import RunState
from nightmesh_harness.runs.workspace import RunWorkspace


class Prover:
    """One for each attempt. `before` has the results of its checks on the last green point, the item's own first."""

    def __init__(
        self, item: pb.Item, before: dict[str, CommandResult], state: RunState, workspace: RunWorkspace, checks: Checks
    ) -> None:
        self._before = before
        self._state = state
        self._workspace = workspace
        self._checks = checks
        self.check = next(iter(before))
        self._seconds = checks.time_limit(self.check, len(state.failures_of(item)))
        self.output_before = before[self.check].output
        self.needs_new_test = not (state.checklist.has_own_check(item) and before[self.check].exit_code)

    async def judge(self, work: SnapshotResponse) -> pb.Attempt:
        """An attempt with a failure, or else with a proof."""
        standing = standing_checks(self._state)
        standing.pop(self.check, None)
        failure = (
            await self._checks.first_failure({self.check: "Its check"}, work.snapshot, self._seconds)
            or await self._checks.first_failure(standing, work.snapshot)
            or await self._failure_hidden_by_new_tests(work, list(standing))
        )
        return failure or pb.Attempt(proof=await self._prove(work))

    async def _failure_hidden_by_new_tests(self, work: SnapshotResponse, standing: list[str]) -> pb.Attempt | None:
        """A new test can patch the code or skip other tests, so the old tests must pass with no new one there."""
        new = list(work.added_tests)
        earlier = [path for green in self._state.greens.values() for path in green.proof.tests]
        trials = [(command, new) for command in [self.check, *standing]] if new else []
        if earlier:
            trials += [(command, earlier + new) for command in self._before if not self._before[command].exit_code]
        for command, tests in trials:
            if _names_any(command, tests):
                continue
            result = await self._workspace.check(command, work.snapshot, omit=tests)
            if result.exit_code and not ran_no_tests(result):
                failure = f"Without the added tests, `{command[:200]}` {how_it_failed(result)}."
                return pb.Attempt(failure=failure, output=result.output)
        return None

    async def _prove(self, work: SnapshotResponse) -> pb.Proof:
        tests = list(work.added_tests)
        if not self.needs_new_test:
            return pb.Proof(kind=pb.Proof.KIND_CHECK, check=self.check, tests=tests)
        # Where a check failed already, its failing with the new tests says nothing about them.
        telling = [command for command, result in self._before.items() if not result.exit_code or ran_no_tests(result)]
        for command in telling:
            if tests and await self._fails_on_old_code(command, work):
                return pb.Proof(kind=pb.Proof.KIND_TESTS, check=command, tests=tests)
        if not telling:
            doubt = "Its check is shared with other items, so it cannot speak for this one."
        elif tests:
            doubt = "The check passes with the added tests on the old code too."
        else:
            doubt = "Its check passed before the work, and no test was added."
        return pb.Proof(kind=pb.Proof.KIND_NONE, check=self.check, tests=tests, doubt=doubt)

    async def _fails_on_old_code(self, command: str, work: SnapshotResponse) -> bool:
        """With only the added tests laid over the last green point."""
        result = await self._workspace.check(command, work.snapshot, only=work.added_tests)
        return result.exit_code != 0 and not ran_no_tests(result)


def _names_any(command: str, paths: Sequence[str]) -> bool:
    """A check that names a test file, by its path or as a module, cannot run without it."""
    as_path = command.replace(".", "/")
    return any(
        path in command or f"{PurePosixPath(path).with_suffix('')}/" in f"{as_path}/".replace(" ", "/")
        for path in paths
    )
