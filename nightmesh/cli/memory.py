"""`nightmesh memory`."""

import sys
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from nightmesh.cli.documents import save_message
from nightmesh.cli.notes import read_import
from nightmesh.cli.output import AsJson, User, err, out, print_json, show, terminal_safe
from nightmesh.cli.records import change_lines, record_line, records_to_forget
from nightmesh.core.errors import require
from nightmesh.core.plain import as_plain, enum_word
from nightmesh.sdk.memory import KINDS, STATES, MemoryClient
from nightmesh.sdk.mesh import connect
from nightmesh.v1 import memory_pb2 as pb

Id = Annotated[str, typer.Option("--id", help="A record's id.")]
Attribute = Annotated[str, typer.Option(help="Such as editor.")]
Entity = Annotated[str, typer.Option(help="Whose attribute. Default: the user's.")]
Time = Annotated[datetime | None, typer.Option(parser=datetime.fromisoformat, metavar="TIME", help="In ISO 8601.")]
Limit = Annotated[int, typer.Option(min=1, max=1000)]
Text = Annotated[str, typer.Argument()]
Yes = Annotated[bool, typer.Option("--yes", help="Confirm it: it cannot be undone.")]

REFUSALS = {
    "below_threshold": "no record is near the question.",
    "not_covered": "some records are near the question, and none answers it.",
    "not_needed": "the question needs nothing known about the user.",
    "memory_disabled": "memory is off.",
}
TOPIC_RECORDS = 50
# A record is on a topic if it scores at least this share of what the nearest one does.
NEAR_SHARE = 0.6

app = typer.Typer(help="Read and change what is remembered about a user.")


@app.command()
def observe(user: User, text: str, said_at: Time = None, as_json: AsJson = False) -> None:
    """Take in a message as if it had been said in chat."""
    _show_change(user, _memory().observe(user, text, said_at=said_at), as_json)


@app.command()
def write(
    user: User,
    text: Text = "",
    attribute: Attribute = "",
    value: str = "",
    entity: Entity = "",
    many: Annotated[bool, typer.Option("--many", help="Add a value, and replace none.")] = False,
    as_json: AsJson = False,
) -> None:
    """Store one fact, from text, fields or both."""
    _show_change(user, _memory().write(user, text, attribute=attribute, value=value, entity=entity, many=many), as_json)


@app.command()
def correct(
    user: User, value: str, id: Id = "", attribute: Attribute = "", entity: Entity = "", as_json: AsJson = False
) -> None:
    """Give a fact a new value. With no --id or --attribute, it is the fact that was stored last."""
    _show_change(user, _memory().correct(user, value, id=id, attribute=attribute, entity=entity), as_json)


@app.command()
def retract(user: User, id: Id = "", attribute: Attribute = "", entity: Entity = "", as_json: AsJson = False) -> None:
    """Withdraw a fact, and keep its history."""
    _show_change(user, _memory().retract(user, id=id, attribute=attribute, entity=entity), as_json)


@app.command()
def approve(user: User, id: str, as_json: AsJson = False) -> None:
    """Make a quarantined record count, or undo a retraction or a hiding."""
    _show_change(user, _memory().approve(user, id), as_json)


@app.command()
def forget(
    user: User,
    topic: Text = "",
    id: Id = "",
    hidden: Annotated[bool, typer.Option("--hidden", help="Erase now what chat was asked to forget.")] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Show what would go, and change nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a fact at once, with its history and the facts that depend on it."""
    memory = _memory()
    if not preview:
        known = [] if as_json else records_to_forget(memory, user, topic, id, hidden)
        _show_change(user, memory.forget(user, topic, id=id, hidden=hidden), as_json, known)
        return
    plan = memory.preview_forget(user, topic, id=id, hidden=hidden)
    if as_json:
        print_json(as_plain(plan))
    else:
        _print_lines([*change_lines(memory, user, plan.effects, plan.records), "This is a preview. Nothing changed."])


@app.command()
def reset(user: User, yes: Yes = False, as_json: AsJson = False) -> None:
    """Erase all of a user's records."""
    require(yes, f"This erases every record of {user}.", "Add --yes.")
    show({"erased_records": _memory().reset(user)}, as_json)


@app.command()
def erase_user(user: User, yes: Yes = False, as_json: AsJson = False) -> None:
    """Erase a user's records and sessions, in any mode."""
    require(yes, f"This erases every record and session of {user}.", "Add --yes.")
    show({"erased_records": _memory().erase_user(user)}, as_json)


@app.command()
def probe(
    user: User,
    query: str,
    limit: Annotated[int | None, typer.Option(min=1, max=1000, show_default="3, or 20 for a list")] = None,
    as_of: Time = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every score behind the decision.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the evidence that a question would get, or why it would get none."""
    decision = _memory().probe(user, query, limit or 0, as_of=as_of)
    if as_json or verbose:
        show(decision, as_json)
    elif decision.evidence:
        _print_lines(f"{item.record_id}  {item.score:.2f}  {item.text}" for item in decision.evidence)
    else:
        reason = enum_word(pb.StopReason.DESCRIPTOR, decision.stop_reason)
        _print_lines([f"No evidence ({reason}): {REFUSALS[reason]}", "Add --verbose for the scores."])


@app.command()
def search(user: User, query: str, limit: Limit = 10, as_of: Time = None, as_json: AsJson = False) -> None:
    """Rank the records against a query."""
    show(_memory().search(user, query, limit, as_of=as_of), as_json)


@app.command()
def get(user: User, id: Id = "", attribute: Attribute = "", entity: Entity = "", as_json: AsJson = False) -> None:
    """Show one record."""
    show(_memory().get(user, id=id, attribute=attribute, entity=entity), as_json)


@app.command("list")
def list_records(
    user: User,
    topic: Annotated[str, typer.Option(help=f"Only the active records nearest to it, up to {TOPIC_RECORDS}.")] = "",
    preferences: Annotated[bool, typer.Option("--preferences", help="Only preferences and instructions.")] = False,
    every_state: Annotated[bool, typer.Option("--all", help="In every state, with remarks and pasted text.")] = False,
    as_of: Time = None,
    as_json: AsJson = False,
) -> None:
    """List the records, each with the day on which it was said."""
    memory = _memory()
    kinds: tuple[str, ...] = KINDS if every_state else ()
    if preferences:
        kinds = ("preference", "instruction")
    records = memory.records(user, STATES if every_state else (), kinds=kinds, as_of=as_of)
    if topic:
        nearest = memory.search(user, topic, TOPIC_RECORDS, as_of=as_of).evidence
        near_ids = {item.record_id for item in nearest if item.score >= nearest[0].score * NEAR_SHARE}
        records = (record for record in records if record.id in near_ids)
    _show_records(records, as_json)


@app.command()
def history(user: User, id: Id = "", attribute: Attribute = "", entity: Entity = "", as_json: AsJson = False) -> None:
    """List the versions of a fact, oldest first."""
    _show_records(_memory().history(user, id=id, attribute=attribute, entity=entity), as_json)


@app.command()
def trace(user: User, as_json: AsJson = False) -> None:
    """Show the latest probes and what each decided."""
    show(_memory().trace(user), as_json)


@app.command()
def changes(
    user: User,
    after: Annotated[int, typer.Option(min=0, help="The last revision seen.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the change feed."""
    require(not (follow and as_json), "--json prints one object, and --follow never ends.", "Leave one out.")
    batches = map(as_plain, _memory().changes(user, after, follow=follow))
    if as_json:
        show({"changes": list(batches)}, as_json)
        return
    for batch in batches:
        show(batch, as_json)


@app.command()
def export(user: User, file: Path, as_json: AsJson = False) -> None:
    """Save all of a user's records as JSON."""
    save_message(file, exported := _memory().export(user))
    show({"file": str(file), "records": len(exported.records)}, as_json)


@app.command("import")
def import_records(user: User, file: Path, as_json: AsJson = False) -> None:
    """Add Markdown notes, chat messages in JSON, or an export of Nightmesh or mem0. `-` is standard input."""
    from_stdin = str(file) == "-"
    found = read_import(sys.stdin.buffer.read() if from_stdin else file.read_bytes(), str(file))
    if isinstance(found, pb.ExportResponse):
        effects = _memory().import_(user, found)
    else:
        with Progress(console=err, transient=True) as bar:
            task = bar.add_task("Importing", total=len(found.items))
            advance = partial(bar.advance, task)
            effects = _memory().observe_many(user, found.items, as_facts=found.as_facts, on_progress=advance)
    imported = len(effects.written) + len(effects.quarantined)
    show({"imported": imported, "already_there": len(effects.repeated)}, as_json)


@app.command()
def audit(user: User, as_json: AsJson = False) -> None:
    """Check the version chains, keys and index. Exits with 1 if it finds a fault."""
    show(result := _memory().audit(user), as_json)
    raise typer.Exit(bool(result.findings))


@app.command()
def state(user: User, as_json: AsJson = False) -> None:
    """Show the settings, the models and gates in use, and the user's record counts."""
    show(_memory().state(user), as_json)


@app.command()
def config(
    settings: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE")] = None, as_json: AsJson = False
) -> None:
    """Show the live settings, or change them for every user."""
    values = dict(setting.partition("=")[::2] for setting in settings or ())
    show(_memory().configure(**values) if values else dict(_memory().state().config), as_json)


def _memory() -> MemoryClient:
    return connect().memory


def _show_records(records: Iterable[pb.Record], as_json: bool) -> None:
    if as_json:
        print_json({"records": list(map(as_plain, records))})
    else:
        _print_lines(list(map(record_line, records)) or ["There are no records."])


def _show_change(user: str, effects: pb.Effects, as_json: bool, known: Iterable[pb.Record] = ()) -> None:
    if as_json:
        print_json(as_plain(effects))
        return
    lines = change_lines(_memory(), user, effects, known) or ["Nothing changed."]
    if effects.became_write:
        lines.append("There was no earlier value, so it is kept as a new fact.")
    if effects.hidden:
        lines.append("`nightmesh memory approve ID` brings what is hidden back, and `forget --hidden` erases it.")
    _print_lines(lines)


def _print_lines(lines: Iterable[str]) -> None:
    out.print(terminal_safe("\n".join(lines)))
