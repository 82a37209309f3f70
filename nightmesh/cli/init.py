"""`nightmesh init`."""

from pathlib import Path
from typing import Annotated

import typer

from nightmesh.cli.output import AsJson, harmless, out, print_json
from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.tasks.checklists import Checklist, Entry, read_checklist
from nightmesh.tasks.draft import as_yaml, draft_task

USUAL_CHECKLISTS = ("feature_list.json", "prd.json", "TODO.md", "TASKS.md")
BLANK = Checklist(entries=[Entry("Say here what to do.")])


def init(
    repository: Annotated[Path, typer.Argument(help="The top folder of a git repository.")] = Path(),
    checklist: Annotated[
        Path | None, typer.Option("--from", help="A Markdown list, feature_list.json or prd.json.")
    ] = None,
    check: Annotated[str, typer.Option(help="The check of every item that has none.")] = "",
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("task.yaml"),
    as_json: AsJson = False,
) -> None:
    """Write a task file for a repository, from the checklist that it already has."""
    if not (repository / ".git").exists():
        message = f"{repository.resolve()} is not the top folder of a git repository."
        raise MeshError(Reason.BAD_TASK, message, "Name that folder, or run `git init` and commit.")
    require(not output.exists(), f"{output} exists already.", "Choose another file with --output.")
    checklist = checklist or next((path for name in USUAL_CHECKLISTS if (path := repository / name).exists()), None)
    found = read_checklist(checklist) if checklist else BLANK
    task = draft_task(repository, output, found, check)
    output.write_text(as_yaml(task), encoding="utf-8")
    unchecked = [] if check else [item["id"] for item in task["items"] if not item["check"]]
    ticked = [item["id"] for item, entry in zip(task["items"], found.entries, strict=True) if entry.ticked]
    if as_json:
        print_json({"task_file": str(output), "items": len(task["items"]), "unchecked": unchecked, "ticked": ticked})
        return
    lines = [
        f"Wrote {output} with {len(task['items'])} items" + (f" from {checklist}." if checklist else "."),
        ticked and f"Ticked already, and kept because only a check counts: {', '.join(ticked)}.",
        unchecked and f"A run refuses items with no `check`. Write one for: {', '.join(unchecked)}.",
        f"Then run: nightmesh run {output}",
    ]
    out.print(harmless("\n".join(line for line in lines if isinstance(line, str))))
