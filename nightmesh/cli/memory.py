"""`nightmesh memory`."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from nightmesh.cli.documents import load_message, save_message
from nightmesh.cli.output import AsJson, User, harmless, out, print_json, record_lines, show
from nightmesh.core.errors import require
from nightmesh.core.plain import as_plain
from nightmesh.sdk.memory import STATES, MemoryClient
from nightmesh.sdk.mesh import connect
from nightmesh.v1 import memory_pb2 as pb

Id = Annotated[str, typer.Option("--id", help="A record's id.")]
Attribute = Annotated[str, typer.Option(help="Such as editor.")]
Entity = Annotated[str, typer.Option(help="Whose attribute. Default: the user's.")]
Time = Annotated[datetime | None, typer.Option(parser=datetime.fromisoformat, metavar="TIME", help="In ISO 8601.")]
Limit = Annotated[int, typer.Option(min=1, max=1000)]
Text = Annotated[str, typer.Argument()]
Yes = Annotated[bool, typer.Option("--yes", help="Confirm it: it cannot be undone.")]

app = typer.Typer(help="Read and change what is remembered about a user.")


@app.command()
def observe(user: User, text: str, said_at: Time = None, as_json: AsJson = False) -> None:
    """Take in a message as if it had been said in chat."""
    show(_memory().observe(user, text, said_at=said_at), as_json)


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
    show(_memory().write(user, text, attribute=attribute, value=value, entity=entity, many=many), as_json)


@app.command()
def correct(
    user: User, value: str, id: Id = "", attribute: Attribute = "", entity: Entity = "", as_json: AsJson = False
) -> None:
    """Give a fact a new value. With no --id or --attribute, it is the fact that was stored last."""
    show(_memory().correct(user, value, id=id, attribute=attribute, entity=entity), as_json)


@app.command()
def retract(user: User, id: Id = "", attribute: Attribute = "", entity: Entity = "", as_json: AsJson = False) -> None:
    """Withdraw a fact, and keep its history."""
    show(_memory().retract(user, id=id, attribute=attribute, entity=entity), as_json)


@app.command()
def approve(user: User, id: str, as_json: AsJson = False) -> None:
    """Make a quarantined record count, or undo a retraction or a hiding."""
    show(_memory().approve(user, id), as_json)


@app.command()
def forget(
    user: User,
    topic: Text = "",
    id: Id = "",
    hidden: Annotated[bool, typer.Option("--hidden", help="Erase now what chat was asked to forget.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a fact at once, with its history and the facts that depend on it."""
    show(_memory().forget(user, topic, id=id, hidden=hidden), as_json)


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
def probe(user: User, query: str, limit: Limit = 3, as_of: Time = None, as_json: AsJson = False) -> None:
    """Show the evidence that a question would get, or why it would get none."""
    show(_memory().probe(user, query, limit, as_of=as_of), as_json)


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
    every_state: Annotated[bool, typer.Option("--all", help="Not only the active ones.")] = False,
    as_of: Time = None,
    as_json: AsJson = False,
) -> None:
    """List the records."""
    _show_records(_memory().records(user, STATES if every_state else (), as_of=as_of), as_json)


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
    for shown in [{"changes": list(batches)}] if as_json else batches:
        show(shown, as_json)


@app.command()
def export(user: User, file: Path, as_json: AsJson = False) -> None:
    """Save all of a user's records as JSON."""
    save_message(file, exported := _memory().export(user))
    show({"file": str(file), "records": len(exported.records)}, as_json)


@app.command("import")
def import_records(user: User, file: Path, as_json: AsJson = False) -> None:
    """Add the records of an export."""
    effects = _memory().import_(user, load_message(file, pb.ExportResponse(), "nightmesh memory export"))
    show({"imported": len(effects.written), "already_there": len(effects.repeated)}, as_json)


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
    listed = list(map(as_plain, records))
    if as_json:
        print_json({"records": listed})
    else:
        out.print(harmless(record_lines(listed)))
