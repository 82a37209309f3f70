"""`nightmesh chat`."""

import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from nightmesh.cli.output import AsJson, User, out, print_json, progress, terminal_safe
from nightmesh.cli.slash import COMMANDS, Conversation, is_command
from nightmesh.cli.transcript import show_hidden, show_turn
from nightmesh.core.errors import MeshError, require
from nightmesh.core.plain import as_plain
from nightmesh.sdk.harness import MemoryMode
from nightmesh.sdk.mesh import connect


def chat(
    user: User,
    say: Annotated[list[str] | None, typer.Option(help="Say this, or run a /command, and exit. Repeatable.")] = None,
    workspace: Annotated[Path | None, typer.Option(help="A folder for the model's tools.")] = None,
    write: Annotated[bool, typer.Option("--write", help="Let the model change that folder.")] = False,
    memory: Annotated[MemoryMode, typer.Option(help="Whether to read and write memory.")] = "on",
    session: Annotated[str, typer.Option(help="Go on with this session, or start it.")] = "",
    as_json: AsJson = False,
) -> None:
    """Talk to the agent. With --json, the last turn or command's result is printed."""
    require(say or not as_json, "--json needs something to say.", "Add --say TEXT.")
    require(workspace or not write, "--write needs a folder.", "Add --workspace DIR.")
    is_interactive = not say and sys.stdin.isatty()
    with connect() as mesh:
        conversation = Conversation(mesh, user, session or uuid.uuid4().hex[:12], workspace, write, memory)
        lines = _typed_lines(conversation) if is_interactive else say or _piped_lines()
        for text in lines:
            try:
                result = _respond(conversation, text, quietly=as_json)
            except (KeyboardInterrupt, MeshError) as error:
                if not is_interactive:
                    raise
                progress(str(error) or "\nThe turn is cancelled.", "red")
    if as_json:
        print_json(result)


def _respond(conversation: Conversation, text: str, *, quietly: bool) -> dict[str, Any]:
    if not is_command(text):
        turn = show_turn(conversation.say(text), quietly=quietly)
        show_hidden(conversation.hidden_words(turn))
        return as_plain(turn)
    output = conversation.run_command(text)
    if not quietly:
        out.print(terminal_safe(output))
    return {"command": text, "output": output}


def _piped_lines() -> Iterator[str]:
    return (line.strip() for line in sys.stdin if line.strip())


def _typed_lines(conversation: Conversation) -> Iterator[str]:
    from prompt_toolkit import PromptSession  # slow to import, and only a terminal needs it
    from prompt_toolkit.completion import WordCompleter

    progress(f"Session {conversation.session}. /help lists the commands, Ctrl-C cancels a turn, and Ctrl-D leaves.")
    # The history stays in this process: a file of it would keep what memory forgets.
    prompt = PromptSession[str]("> ", completer=WordCompleter(list(COMMANDS), sentence=True))
    while True:
        try:
            if line := prompt.prompt().strip():
                yield line
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
