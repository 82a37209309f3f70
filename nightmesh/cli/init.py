"""`nightmesh init`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nightmesh.cli.output import AsJson, out, print_json, terminal_safe
from nightmesh.core.errors import MeshError, Reason
from nightmesh.tasks.checklists import find_checklists, read_checklist
from nightmesh.tasks.draft import EarlierTask, as_yaml, draft_task
from nightmesh.tasks.entries import Checklist, Entry
from nightmesh.tasks.projects.detect import detect

BLANK = Checklist(
    entries=[Entry("Say here what to do.")],
    notes=["No checklist was found. Write the items in the task file, or name a list with --from."],
)


def init(
    repository: Annotated[Path, typer.Argument(help="The top folder of a git repository.")] = Path(),
    source: Annotated[
        Path | None, typer.Option("--from", help="A Markdown list, feature_list.json or prd.json.")
    ] = None,
    check: Annotated[
        str, typer.Option(help="The check of every item that has none.", show_default="the project's test command")
    ] = "",
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("task.yaml"),
    as_json: AsJson = False,
) -> None:
    """Write a task file for a repository, from its checklist and from how the project is built and tested."""
    if not (repository / ".git").exists():
        message = f"{repository.resolve()} is not the top folder of a git repository."
        raise MeshError(Reason.BAD_TASK, message, "Name that folder, or run `git init` and commit.")
    earlier = EarlierTask(output, repository) if output.exists() else None
    sources = [source] if source else find_checklists(repository)
    checklist = read_checklist(sources[0]) if sources else BLANK
    checks = [check, *(entry.check for entry in checklist.entries), *(earlier.checks if earlier else [])]
    recipe = detect(repository, checks)
    draft = draft_task(repository, output, checklist, recipe)
    task = earlier.edits_applied_to(draft) if earlier else dict(draft)
    if check:
        task["default_check"] = check
        task["items"] = task.pop("items")  # the long list stays last
    notes = [*checklist.notes, *recipe.notes]
    notes += [f"{path} was not read. To use it, name it with --from." for path in sources[1:]]
    try:
        if earlier and earlier.is_edited:
            backup = output.replace(output.with_name(f"{output.name}.bak"))
            notes.append(f"Your settings are kept, and the items are replaced. The earlier file is {backup}.")
        output.write_text(as_yaml(task, draft), encoding="utf-8")
    except OSError as error:
        raise MeshError(Reason.BAD_TASK, f"{output}: {error.strerror}.", "Choose another file with --output.") from None
    summary = _summary(output, task, notes)
    if as_json:
        print_json(summary)
    else:
        out.print(terminal_safe(_in_words(summary, sources[0] if sources else None)))


def _summary(output: Path, task: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    items = task["items"]
    return {
        "task_file": str(output),
        "items": len(items),
        "unchecked": [item["id"] for item in items if not item.get("check") and not task.get("default_check")],
        "ticked": [item["id"] for item in items if item.get("ticked")],
        "default_check": task.get("default_check", ""),
        "setup": task.get("setup", ""),
        "toolchains": task.get("toolchains", []),
        "notes": notes,
    }


def _in_words(summary: dict[str, Any], source: Path | None) -> str:
    count = "1 item" if summary["items"] == 1 else f"{summary['items']} items"
    lines = [f"Wrote {summary['task_file']} with {count}" + (f" from {source}." if source else ".")]
    if summary["default_check"]:
        lines.append(f"Items with no check of their own use: {summary['default_check']}")
    if summary["setup"]:
        lines.append("Its `setup` installs the project's dependencies.")
    if summary["toolchains"]:
        lines.append(f"Commands may read: {', '.join(summary['toolchains'])}")
    if summary["ticked"]:
        lines.append(f"Ticked, so left alone if their checks pass: {', '.join(summary['ticked'])}.")
    lines += summary["notes"]
    if summary["unchecked"]:
        lines.append(f"A run refuses items with no `check`. Write one for: {', '.join(summary['unchecked'])}.")
    lines.append(f"Then run: nightmesh run {summary['task_file']}")
    return "\n".join(lines)
