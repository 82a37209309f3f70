"""A run's report, derived from its ledger."""

from nightmesh.core.names import branch_of
from nightmesh.core.times import duration
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.state import RunState

# A reply may have 8 MiB.
DIFF_BYTES = 2_000_000


def report_of(ledger: Ledger) -> pb.Report:
    state = ledger.state
    task = state.task
    ending = state.ending or pb.RunEvent.Ended(outcome=pb.OUTCOME_RUNNING)
    return pb.Report(
        name=task.name,
        outcome=ending.outcome,
        detail=ending.detail,
        goal=task.goal,
        workspace=task.workspace,
        branch=state.prepared.branch or branch_of(task.name),
        base=state.prepared.base,
        steps=state.totals.steps,
        greens=len(state.committed_items()),
        windows=state.totals.windows,
        tokens=state.totals.tokens,
        wall=duration(ledger.wall - state.totals.wall_before),
        budget=task.budget,
        crashes=state.totals.crashes,
        downtime=duration(state.totals.downtime),
        outages=state.totals.outages,
        replies=state.totals.replies,
        contended_replies=state.totals.contended_replies,
        constraint_tokens=state.totals.constraint_tokens,
        sandbox=state.prepared.sandbox,
        items=_items(state),
        constraints=[_constraint(state, constraint) for constraint in task.constraints],
        refusals=state.totals.refusals,
        preflight=state.preflight,
        publish_error=state.publish_error,
        sequence=state.sequence,
        started_at=(state.first_submission or state.submission).time,
    )


def _items(state: RunState) -> list[pb.ItemReport]:
    reports = []
    room = DIFF_BYTES
    for item in state.task.items:
        failures = state.failures_of(item)
        report = pb.ItemReport(
            id=item.id, description=item.description, state=state.item_state(item), failed_attempts=len(failures)
        )
        if green := state.green_of(item):
            room -= green.ByteSize()
            report.commit = green.commit
            report.proof.CopyFrom(green.proof)
            report.diff = green.diff if room > 0 else ""
        elif failures:
            report.last_failure.CopyFrom(failures[-1])
        reports.append(report)
    return reports


def _constraint(state: RunState, constraint: pb.Constraint) -> pb.ConstraintReport:
    present = state.totals.windows_present[constraint.id]
    missing = state.totals.windows_missing[constraint.id]
    return pb.ConstraintReport(
        id=constraint.id,
        text=constraint.text,
        windows=len(present | missing),
        windows_survived=len(present - missing),
        refusals=state.totals.refusal_counts[constraint.id],
    )
