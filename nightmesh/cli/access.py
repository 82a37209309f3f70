"""Commands for a deployment's secrets and its users' tokens."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from nightmesh.cli.output import AsJson, out, print_json, progress, show, terminal_safe
from nightmesh.core.errors import require, require_text
from nightmesh.core.settings import ClientSettings, load_settings
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.sdk.mesh import connect
from nightmesh.security.revocations import Revocations
from nightmesh.security.secrets_folder import SecretsFolder
from nightmesh.security.tokens import GRANTS, Caller

Folder = Annotated[Path | None, typer.Option(help="Where the secrets are. Default: $NIGHTMESH_HOME/secrets.")]

tokens_app = typer.Typer(help="List and revoke users' tokens.")


def secrets(
    folder: Folder = None,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Sign with a new key. A token outlives one rotation.")
    ] = False,
    host: Annotated[list[str] | None, typer.Option(help="One more name for the TLS certificate.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a deployment's keys, tokens, passwords and certificates. What exists is kept."""
    secrets_folder = _secrets_folder(folder)
    secrets_folder.fill(rotate=rotate, hosts=host or ())
    files = {"kubernetes": "kubernetes.yaml", "compose": "compose.env", "operator_token": "operator-token"}
    show({name: str(secrets_folder.folder / file) for name, file in files.items()}, as_json)


def token(
    user: Annotated[str, typer.Argument(help="It reaches this user's memory, sessions and runs, and no more.")],
    workspace: Annotated[list[str] | None, typer.Option(help="A folder or git URL that they may work in.")] = None,
    grant: Annotated[list[str] | None, typer.Option(help=f"What their tasks may set: {', '.join(GRANTS)}.")] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="Until it expires.")] = 90,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Print a token for one user."""
    require_text("user", user, MAX_NAME_CHARACTERS)
    for name in grant or ():
        require(name in GRANTS, f"There is no grant called {name!r}.", f"Choose from {', '.join(GRANTS)}.")
    signed = _secrets_folder(folder).issue(user, workspace or (), grant or (), timedelta(days))
    if as_json:
        print_json({"token": signed})
    else:
        print(signed)


@tokens_app.command("list")
def list_tokens(folder: Folder = None, as_json: AsJson = False) -> None:
    """List the tokens that were issued from the folder of secrets, and whether the mesh still takes them."""
    with connect() as mesh:
        by_service = [Revocations(revocations) for revocations in mesh.tokens.revocations().values()]
    tokens = [_described(caller, by_service) for caller in _secrets_folder(folder).issued()]
    if as_json:
        print_json({"tokens": tokens})
        return
    for listed in tokens:
        reach = " ".join([*listed["grants"], *listed["workspaces"]])
        line = f"{listed['id']}  {listed['user']:<12} {listed['state']:<8} until {listed['expires'][:10]}  {reach}"
        out.print(terminal_safe(line.rstrip()))
    if not tokens:
        out.print("No tokens have been issued. Make one with `nightmesh token USER`.")


@tokens_app.command()
def revoke(
    user: Annotated[str, typer.Option(help="Every token that this user has been issued so far.")] = "",
    token_id: Annotated[str, typer.Option("--id", help="One token, as `nightmesh tokens list` names it.")] = "",
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Revoke tokens on every replica, within two seconds. Runs that they started go on."""
    with connect() as mesh:
        mesh.tokens.revoke(user=user, token_id=token_id)
    known = [caller.id for caller in _secrets_folder(folder).issued() if user == caller.user or token_id == caller.id]
    if not known:
        progress(f"No token for {user or token_id!r} was issued from this folder. Check the spelling.", "yellow")
    show({"revoked": user or token_id, "tokens": known}, as_json)


def _secrets_folder(folder: Path | None) -> SecretsFolder:
    return SecretsFolder(folder or load_settings(ClientSettings).home / "secrets")


def _described(caller: Caller, by_service: list[Revocations]) -> dict[str, Any]:
    state = "expired" if caller.has_expired else "active"
    if all(revocations.covers(caller) for revocations in by_service):
        state = "revoked"
    return {
        "id": caller.id,
        "user": caller.user,
        "state": state,
        "issued": datetime.fromtimestamp(caller.issued, UTC).isoformat(timespec="seconds"),
        "expires": datetime.fromtimestamp(caller.expires or 0, UTC).isoformat(timespec="seconds"),
        "grants": list(caller.grants),
        "workspaces": list(caller.workspaces),
    }
