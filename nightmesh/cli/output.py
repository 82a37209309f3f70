"""Results go to standard output, and progress to standard error. Text from users and models stays text."""

import json
import re
from typing import Annotated, Any

import typer
import yaml
from google.protobuf.message import Message
from rich.console import Console

from nightmesh.core.plain import as_plain
from nightmesh.sdk.profile import default_user

AsJson = Annotated[bool, typer.Option("--json", help="Print exactly one JSON object.")]
User = Annotated[
    str, typer.Option(default_factory=default_user, show_default="your token's user or login", help="Whose memory.")
]

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def terminal_safe(text: str) -> str:
    """The text without control characters, which a terminal would act on."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def progress(text: str, style: str = "dim") -> None:
    err.print(terminal_safe(text), style=style)


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, ensure_ascii=False))


def show(result: Message | dict[str, Any], as_json: bool) -> None:
    plain = result if isinstance(result, dict) else as_plain(result)
    if as_json:
        print_json(plain)
        return
    filled = {name: value for name, value in plain.items() if value not in ([], "") and value is not False}
    text = yaml.safe_dump(filled, allow_unicode=True, sort_keys=False) if filled else "Nothing."
    out.print(terminal_safe(text).rstrip())


def record_lines(records: list[dict[str, Any]]) -> str:
    def line(record: dict[str, Any]) -> str:
        words = record["text"] or "{entity}: {attribute} = {value}".format(**record["fact"])
        return f"{record['id']}  {'hidden' if 'erase_at' in record else record['state']:<11}  {words}"

    return "\n".join(map(line, records)) or "There are no records."
