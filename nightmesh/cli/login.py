"""`nightmesh login` and `nightmesh logout`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from pydantic import ValidationError

from nightmesh.cli.output import AsJson, show
from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.core.files import save_atomically
from nightmesh.core.settings import SERVICES, ClientSettings, load_settings
from nightmesh.sdk.mesh import Mesh
from nightmesh.sdk.profile import FILE_NAME, Profile

LOGIN_SECONDS = 10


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
    if len(addresses) == 1:
        by_service = dict.fromkeys(SERVICES, addresses[0])
    else:
        by_service = dict(zip(SERVICES, addresses, strict=True))
    mode: Literal["on", "off"] = "on" if tls or ca or cert else "off"
    try:
        profile = Profile(addresses=by_service, token=secret, tls=mode, tls_ca=ca, tls_cert=cert, tls_key=key)
    except ValidationError:
        raise MeshError(Reason.BAD_REQUEST, "--cert and --key go together.", "Give both.") from None
    with Mesh(profile.addresses, secret, LOGIN_SECONDS, profile) as mesh:
        mesh.memory.state()
    home = load_settings(ClientSettings).home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    save_atomically(home / FILE_NAME, profile.model_dump_json(indent=2).encode())
    show({"profile": str(home / FILE_NAME)}, as_json)


def logout(as_json: AsJson = False) -> None:
    """Go back to the local mesh."""
    home = load_settings(ClientSettings).home
    (home / FILE_NAME).unlink(missing_ok=True)
    show({"mesh": str(home)}, as_json)
