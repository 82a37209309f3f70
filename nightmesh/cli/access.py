"""Commands for a deployment's secrets and tokens, and for reaching a remote mesh."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import ValidationError

from nightmesh.cli.output import AsJson, harmless, out, print_json, progress, show
from nightmesh.core.errors import MeshError, Reason, require, require_text
from nightmesh.core.files import save_atomically
from nightmesh.core.settings import SERVICES, ClientSettings, load_settings
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.sdk.mesh import Mesh, connect
from nightmesh.sdk.profile import FILE_NAME, Profile
from nightmesh.security.revocations import Revocations
from nightmesh.security.tokens import GRANTS, Caller
from nightmesh.security.vault import Vault

Folder = Annotated[Path | None, typer.Option(help="Where the secrets are. Default: $NIGHTMESH_HOME/secrets.")]
LOGIN_SECONDS = 10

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
    (vault := _vault(folder)).fill(rotate=rotate, hosts=host or ())
    files = {"kubernetes": "kubernetes.yaml", "compose": "compose.env", "operator_token": "operator-token"}
    show({name: str(vault.folder / file) for name, file in files.items()}, as_json)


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
    signed = _vault(folder).issue(user, workspace or (), grant or (), timedelta(days))
    if as_json:
        print_json({"token": signed})
    else:
        print(signed)


@tokens_app.command("list")
def list_tokens(folder: Folder = None, as_json: AsJson = False) -> None:
    """List the tokens that were issued from the folder of secrets, and whether the mesh still takes them."""
    with connect() as mesh:
        by_service = [Revocations(revocations) for revocations in mesh.tokens.revocations().values()]
    tokens = [_described(caller, by_service) for caller in _vault(folder).issued()]
    if as_json:
        print_json({"tokens": tokens})
        return
    for listed in tokens:
        reach = " ".join([*listed["grants"], *listed["workspaces"]])
        line = f"{listed['id']}  {listed['user']:<12} {listed['state']:<8} until {listed['expires'][:10]}  {reach}"
        out.print(harmless(line.rstrip()))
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
    known = [caller.id for caller in _vault(folder).issued() if user == caller.user or token_id == caller.id]
    if not known:
        progress(f"No token for {user or token_id!r} was issued from this folder. Check the spelling.", "yellow")
    show({"revoked": user or token_id, "tokens": known}, as_json)


def login(
    addresses: Annotated[list[str], typer.Argument(help=f"One host:port for all, or {', '.join(SERVICES)} in turn.")],
    token_file: Annotated[
        typer.FileText | None, typer.Option(encoding="utf-8-sig", help="Or - for standard input. Default: ask.")
    ] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Trust the public authorities.")] = False,
    ca: Annotated[Path | None, typer.Option(help="Use TLS, and trust this authority.")] = None,
    cert: Annotated[Path | None, typer.Option(help="For mutual TLS.")] = None,
    key: Annotated[Path | None, typer.Option(help="The certificate's key.")] = None,
    as_json: AsJson = False,
) -> None:
    """Use a remote mesh from now on, in the command line and the SDK."""
    require(len(addresses) in (1, 4), f"{len(addresses)} addresses are given.", "Give one, or one for each service.")
    secret = (token_file.read() if token_file else typer.prompt("Token", hide_input=True, err=True)).strip()
    by_service = dict(zip(SERVICES, addresses * (4 // len(addresses)), strict=True))
    mode: Literal["on", "off"] = "on" if tls or ca or cert else "off"
    try:
        profile = Profile(addresses=by_service, token=secret, tls=mode, tls_ca=ca, tls_cert=cert, tls_key=key)
    except ValidationError:
        raise MeshError(Reason.BAD_REQUEST, "--cert and --key go together.", "Give both.") from None
    with Mesh(profile.addresses, secret, LOGIN_SECONDS, profile) as mesh:
        mesh.memory.state()
    (home := load_settings(ClientSettings).home).mkdir(mode=0o700, parents=True, exist_ok=True)
    save_atomically(home / FILE_NAME, profile.model_dump_json(indent=2).encode())
    show({"profile": str(home / FILE_NAME)}, as_json)


def logout(as_json: AsJson = False) -> None:
    """Go back to the local mesh."""
    (home := load_settings(ClientSettings).home).joinpath(FILE_NAME).unlink(missing_ok=True)
    show({"mesh": str(home)}, as_json)


def _vault(folder: Path | None) -> Vault:
    return Vault(folder or load_settings(ClientSettings).home / "secrets")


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
