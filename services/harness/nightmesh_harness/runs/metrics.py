"""The report's numbers in Prometheus. They are gauges, so they carry on from the ledger after a restart."""

from prometheus_client import Gauge

from nightmesh.core.plain import enum_word
from nightmesh.v1 import harness_pb2 as pb

COUNTS = {
    name: Gauge(f"nightmesh_run_{name}", meaning, ["run"])
    for name, meaning in {
        "steps": "Attempts spent.",
        "greens": "Items done.",
        "tokens": "Tokens spent.",
        "windows": "Windows opened.",
        "crashes": "Crashes survived.",
        "constraint_tokens": "Tokens spent on pinning constraints.",
    }.items()
}
OUTCOME = Gauge("nightmesh_run_outcome", "1 for the run's outcome, or for `running`.", ["run", "outcome"])
BUDGET_LEFT = Gauge("nightmesh_run_budget_left_ratio", "The unspent share of a budget.", ["run", "budget"])
SURVIVAL = Gauge("nightmesh_run_constraint_survival_ratio", "Windows that held a constraint.", ["run", "constraint"])
REFUSALS = Gauge("nightmesh_run_refusals", "Actions that a constraint refused.", ["run", "constraint"])


def export(run: str, report: pb.Report) -> None:
    """`run` is the ledger's key, which tells two users' runs of one name apart without naming either."""
    budget = report.budget
    for name, gauge in COUNTS.items():
        gauge.labels(run).set(getattr(report, name))
    for outcome in set(pb.Outcome.values()) - {pb.OUTCOME_UNSPECIFIED}:
        OUTCOME.labels(run, enum_word(pb.Outcome.DESCRIPTOR, outcome)).set(outcome == report.outcome)
    spending = {
        "steps": (report.steps, budget.steps),
        "tokens": (report.tokens, budget.tokens),
        "wall": (report.wall.ToMilliseconds(), budget.wall.ToMilliseconds()),
    }
    for name, (spent, limit) in spending.items():
        if limit:
            BUDGET_LEFT.labels(run, name).set(max(0, 1 - spent / limit))
    for constraint in report.constraints:
        REFUSALS.labels(run, constraint.id).set(constraint.refusals)
        if constraint.windows:
            SURVIVAL.labels(run, constraint.id).set(constraint.windows_survived / constraint.windows)
