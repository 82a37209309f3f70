"""Commands for unattended runs."""

from datetime import UTC
from pathlib import Path
from typing import Annotated, Literal

import typer

from nightmesh.cli.output import AsJson, out, print_json, progress, terminal_safe
from nightmesh.core.plain import as_plain
from nightmesh.reports import render
from nightmesh.reports.events import describe
from nightmesh.sdk.mesh import Mesh, connect
from nightmesh.tasks.file import load_task
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.tools_pb2 import DeleteWorkspaceRequest

EXIT_CODES = {
    pb.OUTCOME_COMPLETED: 0,
    pb.OUTCOME_STEPS: 10,
    pb.OUTCOME_WALL: 11,
    pb.OUTCOME_YIELD: 12,
    pb.OUTCOME_TOKENS: 13,
    pb.OUTCOME_STUCK: 14,
    pb.OUTCOME_STOPPED: 15,
    pb.OUTCOME_FAILED: 16,
    pb.OUTCOME_REVIEW: 17,
}

app = typer.Typer(help="List, watch, stop and report on runs.")


def run(
    task_file: Annotated[Path, typer.Argument(help="See docs/tasks.md, or write one with `nightmesh init`.")],
    detach: Annotated[bool, typer.Option("--detach", help="Return once the run has been accepted.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start the run that a task file names, or resume it, or attach to it. Then wait, and print its report."""
    task = load_task(task_file)
    with connect() as mesh:
        sequence = mesh.harness.start_run(task)
        if detach:
            _print_report(mesh.harness.report(task.name), as_json)
            return
        final = _follow(mesh, task.name, sequence, as_json)
    raise typer.Exit(EXIT_CODES.get(final.outcome, 1))


@app.command("list")
def list_runs(as_json: AsJson = False) -> None:
    """List the runs."""
    with connect() as mesh:
        runs = [as_plain(summary) for summary in mesh.harness.runs()]
    if as_json:
        print_json({"runs": runs})
        return
    for summary in runs:
        out.print(
            f"{summary['name']:<24} {summary['outcome']:<10} "
            f"{summary['greens']}/{summary['items']} committed, {summary['steps']} steps"
        )
    if not runs:
        out.print("There are no runs. Start one with `nightmesh run TASK.yaml`.")


@app.command()
def watch(name: str, as_json: AsJson = False) -> None:
    """Show a run's ledger as it grows, and then its report."""
    with connect() as mesh:
        mesh.harness.report(name)  # fails at once if the mesh is down, where watching would wait
        final = _follow(mesh, name, 0, as_json)
    raise typer.Exit(EXIT_CODES.get(final.outcome, 1))


@app.command()
def stop(name: str, as_json: AsJson = False) -> None:
    """Stop a run at its last green point. `nightmesh run` makes it go on."""
    with connect() as mesh:
        _follow(mesh, name, mesh.harness.stop_run(name), as_json)


@app.command()
def report(
    name: str,
    style: Annotated[Literal["text", "markdown", "html"], typer.Option("--format")] = "text",
    as_json: AsJson = False,
) -> None:
    """Print a run's report. The HTML is one self-contained page, with a timeline."""
    with connect() as mesh:
        latest = mesh.harness.report(name)
        if as_json or style == "text":
            _print_report(latest, as_json)
        elif style == "markdown":
            print(terminal_safe(render.markdown(latest)))
        else:
            print(terminal_safe(render.html(latest, mesh.harness.watch_run(name))))


@app.command()
def prune(as_json: AsJson = False) -> None:
    """Delete the workspaces of runs that have ended. Their branches and reports stay, and they can go on."""
    pruned = []
    with connect() as mesh:
        ended = {summary.name for summary in mesh.harness.runs() if summary.outcome != pb.OUTCOME_RUNNING}
        for workspace in mesh.tools.workspaces():
            name = "/".join(filter(None, (workspace.managed.owner, workspace.managed.name)))
            if name in ended and not mesh.harness.report(name).publish_error:
                mesh.tools.send(DeleteWorkspaceRequest(workspace=workspace.id, fencing_token=workspace.fencing_token))
                pruned.append(name)
    if as_json:
        print_json({"pruned": pruned})
    else:
        out.print(f"Pruned: {', '.join(pruned) or 'nothing'}")


def _follow(mesh: Mesh, name: str, sequence: int, as_json: bool) -> pb.Report:
    for event in mesh.harness.watch_run(name, sequence):
        if line := describe(event):
            progress(f"{event.time.ToDatetime(UTC).astimezone():%H:%M:%S} {line}")
    final = mesh.harness.report(name)
    _print_report(final, as_json)
    return final


def _print_report(shown: pb.Report, as_json: bool) -> None:
    if as_json:
        print_json(as_plain(shown))
    else:
        out.print(terminal_safe(render.text(shown)))
