"""The command's entry point, and the one place where an error becomes a message and an exit status."""

import io
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from nightmesh.cli import access, backup, chat, checks, init, local, login, mcp, memory, runs, sessions
from nightmesh.cli.output import print_json, progress
from nightmesh.core.errors import MeshError, Reason

ERROR = 1
USAGE = 2
INTERRUPTED = 130

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
COMMANDS: list[Callable[..., None]] = [
    local.up,
    local.down,
    local.status,
    local.logs,
    local.doctor,
    chat.chat,
    init.init,
    runs.run,
    mcp.mcp,
    checks.selftest,
    access.secrets,
    access.token,
    login.login,
    login.logout,
    backup.backup,
    backup.restore,
]
for command in COMMANDS:
    app.command()(command)
app.command("eval")(checks.evaluate)
app.add_typer(sessions.app, name="sessions")
app.add_typer(runs.app, name="runs")
app.add_typer(access.tokens_app, name="tokens")
app.add_typer(memory.app, name="memory")


@app.callback(invoke_without_command=True)
def nightmesh(context: typer.Context, show_version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """A mesh that makes an agent on a small local model dependable. Start with `nightmesh up`."""
    if context.invoked_subcommand is None:
        print(version("nightmesh") if show_version else context.get_help())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        status = app(standalone_mode=False)
    except MeshError as error:
        _fail(error.reason, error.message, error.hint, ERROR)
    except typer.TyperException as error:
        _fail(Reason.BAD_REQUEST, error.format_message(), "See `nightmesh --help`.", USAGE)
    except OSError as error:
        _fail(Reason.FILE_UNUSABLE, f"{error}.", "", ERROR)
    except UnicodeError as error:
        _fail(Reason.BAD_REQUEST, f"{error}.", "", ERROR)
    if status == INTERRUPTED:
        hint = "A run goes on without its client; `nightmesh runs stop` ends it."
        _fail("INTERRUPTED", "Interrupted.", hint if sys.argv[1] in ("run", "runs") else "", status)
    sys.exit(status)


def _fail(reason: str, message: str, hint: str, status: int) -> NoReturn:
    progress(f"error: {message}", "red")
    if hint:
        progress(hint, "none")
    if "--json" in sys.argv:
        print_json({"error": {"reason": reason, "message": message, "hint": hint}})
    sys.exit(status)
