"""A run's report, derived from its ledger."""

from nightmesh.core.names import branch_of
from nightmesh.core.times import duration
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.state import RunState


def report_of(ledger: Ledger) -> pb.Report:
    state, task = ledger.state, ledger.state.task
    ending = state.ending or pb.RunEvent.Ended(outcome=pb.OUTCOME_RUNNING)
    return pb.Report(
        name=task.name,
        outcome=ending.outcome,
        detail=ending.detail,
        goal=task.goal,
        workspace=task.workspace,
        branch=branch_of(task.name),
        base=state.prepared.base,
        steps=state.steps,
        greens=len(state.done_items()),
        windows=state.windows,
        tokens=state.tokens,
        wall=duration(ledger.wall),
        budget=task.budget,
        crashes=state.crashes,
        downtime=duration(state.downtime),
        outages=state.outages,
        replies=state.replies,
        contended_replies=state.contended_replies,
        constraint_tokens=state.constraint_tokens,
        sandbox=state.prepared.sandbox,
        items=[_item(state, item) for item in task.items],
        constraints=[_constraint(state, constraint) for constraint in task.constraints],
        refusals=state.refusals,
        preflight=state.preflight,
        publish_error=state.publish_error,
        sequence=state.sequence,
        started_at=(state.first_submission or state.submission).time,
    )


def _item(state: RunState, item: pb.Item) -> pb.ItemReport:
    failures = state.failures[item.id]
    return pb.ItemReport(
        id=item.id,
        description=item.description,
        state=state.item_state(item),
        failed_attempts=len(failures),
        commit=state.greens.get(item.id, ""),
        last_failure=failures[-1] if failures and item.id not in state.greens else None,
    )


def _constraint(state: RunState, constraint: pb.Constraint) -> pb.ConstraintReport:
    present, missing = state.windows_present[constraint.id], state.windows_missing[constraint.id]
    return pb.ConstraintReport(
        id=constraint.id,
        text=constraint.text,
        windows=len(present | missing),
        windows_survived=len(present - missing),
        refusals=state.refusal_counts[constraint.id],
    )
