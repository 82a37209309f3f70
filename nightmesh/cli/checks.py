"""`nightmesh selftest` and `nightmesh eval`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from nightmesh.cli.output import AsJson, err, out, print_json, progress, show, terminal_safe
from nightmesh.diagnostics.evaluation import everyday, recall
from nightmesh.diagnostics.selftest import run_checks
from nightmesh.sdk.mesh import connect

PARTS = ("en", "zh", "tasks", "session")


def selftest(as_json: AsJson = False) -> None:
    """Check a live mesh, as a throwaway user. Exits with 1 if a check fails."""
    outcomes = []
    with connect(timeout=600) as mesh:
        for outcome in run_checks(mesh):
            outcomes.append(outcome)
            line = f"{outcome.state:<8}{outcome.name}"
            if outcome.detail:
                line += f": {outcome.detail}"
            console = err if as_json else out
            console.print(terminal_safe(line), style="red" if outcome.state == "failed" else "none")
    passed = all(outcome.state != "failed" for outcome in outcomes)
    if as_json:
        print_json({"ok": passed, "checks": list(map(asdict, outcomes))})
    raise typer.Exit(0 if passed else 1)


def evaluate(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PARTS)}. Default: all.")] = None,
    folder: Annotated[Path | None, typer.Option(help="Under a workspace root, for the tasks' files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure the live model with memory on and off, on everyday tasks, and over a long session."""
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"{unknown.pop()} is not one of {', '.join(PARTS)}")
    with connect() as mesh:
        results: dict[str, Any] = {"model": mesh.inference.model().model}
        for part in parts or PARTS:
            if part == "tasks":
                results[part] = everyday.tasks(mesh, folder, progress)
            elif part == "session":
                results[part] = everyday.long_session(mesh, progress)
            else:
                results[part] = recall.compare(mesh, part, progress)
    show(results, as_json)
