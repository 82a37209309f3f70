"""`nightmesh sessions`."""

from pathlib import Path
from typing import Annotated

import typer

from nightmesh.cli.documents import load_message, save_message
from nightmesh.cli.output import AsJson, User, show
from nightmesh.core.plain import as_plain
from nightmesh.sdk.mesh import connect
from nightmesh.v1.harness_pb2 import Session

app = typer.Typer(help="List, save, load and delete chat sessions.")


@app.command("list")
def list_sessions(user: User, as_json: AsJson = False) -> None:
    """Show a user's sessions."""
    show({"sessions": list(map(as_plain, connect().harness.sessions(user)))}, as_json)


@app.command()
def save(user: User, name: str, file: Path, as_json: AsJson = False) -> None:
    """Write a session to a file, as JSON."""
    save_message(file, connect().harness.session(user, name))
    show({"saved": name, "file": str(file)}, as_json)


@app.command()
def load(
    user: User,
    file: Path,
    name: Annotated[str, typer.Option(help="Default: the name that it was saved with.")] = "",
    as_json: AsJson = False,
) -> None:
    """Store a saved session, less what has been forgotten since."""
    session = load_message(file, Session(), "nightmesh sessions save")
    session.name = name or session.name
    connect().harness.load_session(user, session)
    show({"loaded": session.name}, as_json)


@app.command()
def delete(user: User, name: str, as_json: AsJson = False) -> None:
    """Erase a session and its archive. Its facts stay in memory."""
    connect().harness.delete_session(user, name)
    show({"deleted": name}, as_json)


@app.command()
def budget(tokens: Annotated[int | None, typer.Argument(min=0, max=2**31)] = None, as_json: AsJson = False) -> None:
    """Show or change, for every user, the tokens of history past which older turns are archived."""
    show(connect().harness.configure_chat(tokens), as_json)
