"""Commands for the mesh on this machine."""

import time
from collections import deque
from contextlib import ExitStack
from dataclasses import asdict
from typing import Annotated, Any

import typer

from nightmesh.cli.output import AsJson, out, print_json, progress, terminal_safe
from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.settings import SERVICES, Service, load_settings
from nightmesh.diagnostics.doctor import examine
from nightmesh.local.launcher import Launcher
from nightmesh.local.settings import LocalSettings
from nightmesh.local.status import describe_services
from nightmesh.sdk.home import Home
from nightmesh.sdk.profile import read_profile


def up(as_json: AsJson = False) -> None:
    """Start the four services in the background, and return when they are healthy."""
    settings = load_settings(LocalSettings)
    Launcher(settings, progress).up()
    if read_profile(settings.home):
        progress("You are logged in to a remote mesh. To use this one, run `nightmesh logout`.")
    if as_json:
        print_json({"services": _services()})
    else:
        out.print("The mesh is up. Try: nightmesh chat")


def down(as_json: AsJson = False) -> None:
    """Stop the services and all of their children. Runs resume at the next `up`."""
    Launcher(load_settings(LocalSettings), progress).down()
    if as_json:
        print_json({"services": _services()})
    else:
        out.print("The mesh is down.")


def status(as_json: AsJson = False) -> None:
    """Show each service's state and addresses. Exits with 1 unless all four are serving."""
    services = _services()
    if as_json:
        print_json({"services": services})
    else:
        for name, service in services.items():
            where = f"pid {service['pid']}  {service['address']}  {service['metrics']}" if service["pid"] else ""
            out.print(f"{name:<10} {service['state']:<9} {where}  {service.get('openai', '')}".rstrip())
    is_up = all(service["state"] == "serving" for service in services.values())
    raise typer.Exit(0 if is_up else 1)


def logs(
    service: Annotated[Service | None, typer.Argument(help="Default: all four.")] = None,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many of each log's last lines.")] = 30,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new lines.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the services' logs."""
    home = Home(load_settings(LocalSettings).home)
    with ExitStack() as stack:
        paths = {name: home.log(name) for name in SERVICES if service in (None, name) and home.log(name).exists()}
        files = {name: stack.enter_context(path.open(errors="replace")) for name, path in paths.items()}
        if not files:
            raise MeshError(Reason.FILE_NOT_FOUND, f"There are no logs in {home.folder}.", "Run `nightmesh up`.")
        if as_json:
            print_json({name: [line.rstrip() for line in deque(file, lines)] for name, file in files.items()})
            return
        for file in files.values():
            print(terminal_safe("".join(deque(file, lines))), end="", flush=True)
        while follow:
            time.sleep(0.2)
            for file in files.values():
                print(terminal_safe(file.read()), end="", flush=True)


def doctor(as_json: AsJson = False) -> None:
    """Say what is missing on this machine, with the command that fixes it."""
    findings = list(examine(load_settings(LocalSettings)))
    ok = all(finding.ok for finding in findings)
    if as_json:
        print_json({"ok": ok, "findings": list(map(asdict, findings))})
    else:
        for finding in findings:
            if finding.ok:
                out.print(f"ok      {finding.name}: {finding.detail}")
            else:
                out.print(f"missing {finding.name}: {finding.detail}", style="red")
                out.print(f"        fix: {finding.fix}")
    raise typer.Exit(0 if ok else 1)


def _services() -> dict[str, dict[str, Any]]:
    return describe_services(Home(load_settings(LocalSettings).home))
