"""When a run must stop. Each breaker stands alone and gives its own numbers."""

from collections import Counter
from datetime import timedelta

from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.runs.state import MAX_FAILURES, RunState

GRACE_STEPS = 10
STEPS_PER_GREEN = 5

Ended = pb.RunEvent.Ended


class Halt(Exception):
    """Ends a run from inside a step."""

    def __init__(self, ending: Ended) -> None:
        self.ending = ending


def failed(detail: str) -> Ended:
    return Ended(outcome=pb.OUTCOME_FAILED, detail=detail)


def next_item_or_ending(state: RunState) -> pb.Item | Ended:
    item = state.next_item()
    if item is None:
        return nothing_left(state)
    return out_of_steps(state) or out_of_tokens(state) or low_yield(state) or item


def nothing_left(state: RunState) -> Ended:
    counts = Counter(state.item_state(item) for item in state.task.items)
    unproven = counts[pb.ITEM_STATE_UNPROVEN]
    skipped = counts[pb.ITEM_STATE_SKIPPED]
    if state.publish_error and state.committed_items():
        return failed(f"The work is committed, but could not be published. {state.publish_error} Then run it again.")
    if unproven:
        detail = f"Nothing is left to try. Committed with no proof: {unproven}. Skipped: {skipped}."
        return Ended(outcome=pb.OUTCOME_REVIEW, detail=detail)
    if skipped:
        detail = f"Only skipped items are left: {skipped} failed {MAX_FAILURES} times each."
        return Ended(outcome=pb.OUTCOME_STUCK, detail=detail)
    return Ended(outcome=pb.OUTCOME_COMPLETED, detail="Every item is done.")


def out_of_steps(state: RunState) -> Ended | None:
    budget = state.task.budget
    steps = state.totals.steps
    if budget.HasField("steps") and steps >= budget.steps:
        return Ended(outcome=pb.OUTCOME_STEPS, detail=f"{steps:,} of {budget.steps:,} steps are spent.")
    return None


def out_of_tokens(state: RunState) -> Ended | None:
    budget = state.task.budget
    tokens = state.totals.tokens
    if budget.HasField("tokens") and tokens >= budget.tokens:
        return Ended(outcome=pb.OUTCOME_TOKENS, detail=f"{tokens:,} of {budget.tokens:,} tokens are spent.")
    return None


def low_yield(state: RunState) -> Ended | None:
    budget = state.task.budget
    grace = budget.grace_steps if budget.HasField("grace_steps") else GRACE_STEPS
    steps_per_green = budget.steps_per_green or STEPS_PER_GREEN
    steps = state.totals.steps
    greens = state.totals.green_points
    if steps >= grace and greens < steps // steps_per_green:
        detail = f"{greens} green points in {steps} steps is under one in {steps_per_green}."
        return Ended(outcome=pb.OUTCOME_YIELD, detail=detail)
    return None


def wall_left(task: pb.Task, spent: timedelta) -> float | None:
    return (task.budget.wall.ToTimedelta() - spent).total_seconds() if task.budget.HasField("wall") else None


def out_of_wall(task: pb.Task) -> Ended:
    return Ended(outcome=pb.OUTCOME_WALL, detail=f"The wall budget of {task.budget.wall.ToTimedelta()} is spent.")
