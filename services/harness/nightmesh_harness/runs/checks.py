"""The checks that the harness runs itself. The model's word never counts."""

from nightmesh.core.plain import enum_word
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.tools_pb2 import CommandResult
from nightmesh_harness.runs.state import RunState, check_of
from nightmesh_harness.runs.workspace import RunWorkspace

# The shell's codes for a command that is not executable, or not found.
CANNOT_RUN = (126, 127)


async def first_failure(workspace: RunWorkspace, state: RunState, item: pb.Item, snapshot: str) -> pb.Attempt | None:
    """Runs the item's check, those of the items already done, and the task's own."""
    checks = {check_of(item, state.task): "Its check"}
    for done in state.done_items():
        checks.setdefault(check_of(done, state.task), f"It broke {done.id}, whose check")
    if state.task.check:
        checks.setdefault(state.task.check, "The task's check")
    for command, subject in checks.items():
        result = await workspace.check(command, snapshot)
        if result.exit_code:
            return pb.Attempt(item=item.id, failure=f"{subject} {how_it_failed(result)}.", output=result.output)
    return None


async def preflight(workspace: RunWorkspace, state: RunState) -> pb.RunEvent.Preflight:
    found, results = pb.RunEvent.Preflight(), dict[str, CommandResult]()
    for item in state.task.items:
        if (command := check_of(item, state.task)) not in results:
            results[command] = await workspace.check(command)
        if results[command].exit_code == 0:
            found.already_passing.append(item.id)
        elif results[command].exit_code in CANNOT_RUN or results[command].limit:
            found.cannot_run.append(item.id)
    return found


def how_it_failed(result: CommandResult) -> str:
    if result.limit:
        return f"was stopped at its {enum_word(CommandResult.Limit.DESCRIPTOR, result.limit)} limit"
    return f"exited with {result.exit_code}"
