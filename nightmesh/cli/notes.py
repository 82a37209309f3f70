"""Reading what people bring to `nightmesh memory import`: an export, ours or mem0's, chat messages, or notes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from google.protobuf.json_format import ParseDict, ParseError
from markdown_it import MarkdownIt

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.escape_codes import without_escape_codes
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.sdk.memory import batch_message
from nightmesh.v1 import memory_pb2 as pb

Message = pb.ObserveBatchRequest.Message


@dataclass(frozen=True)
class Messages:
    items: list[Message]
    as_facts: bool


def read_import(content: bytes, name: str) -> pb.ExportResponse | Messages:
    """A `.json` file is JSON, and so is any other that starts with `{` or `[{`. The rest is Markdown."""
    try:
        text = content.decode("utf-8-sig")
        if name.lower().endswith(".json") or "".join(text[:200].split()).startswith(("{", "[{")):
            return _from_json(json.loads(text))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, ParseError) as error:
        hint = "Give Markdown in UTF-8, a JSON list of chat messages, or an export of Nightmesh or mem0."
        cause = f"an item has no {error}" if isinstance(error, KeyError) else error
        raise MeshError(Reason.BAD_REQUEST, f"{name}: {cause}", hint) from None
    return Messages(list(_from_markdown(_as_typed(text))), as_facts=True)


def _as_typed(text: str) -> str:
    """Without what pasting brings: a terminal's colours, and a web page's no-break spaces."""
    return without_escape_codes(text).replace("\N{NO-BREAK SPACE}", " ")


def _from_json(document: Any) -> pb.ExportResponse | Messages:
    if isinstance(document, dict) and "results" not in document:
        return ParseDict(document, pb.ExportResponse())
    items = document["results"] if isinstance(document, dict) else document
    if all("memory" in item for item in items):
        memories = [_message(item["memory"], item) for item in items if item["memory"].strip()]
        return Messages(sorted(memories, key=lambda message: message.origin.said_at.ToNanoseconds()), as_facts=True)
    said = [item for item in items if item["role"] == "user" and item["content"].strip()]
    return Messages([_message(item["content"], item) for item in said], as_facts=False)


def _message(text: str, item: dict[str, Any]) -> Message:
    time = item.get("updated_at") or item.get("created_at")
    said_at = datetime.fromisoformat(time) if time else None
    return batch_message(text, source_id=str(item.get("id") or ""), said_at=said_at)


def _from_markdown(text: str) -> Iterator[Message]:
    """Each paragraph, bullet and code block, with the headings and bullets that it stands under."""
    headings: dict[str, str] = {}  # by tag, such as h2
    parents: list[str] = []  # the first words of each open bullet
    heading_tag = ""
    for token in MarkdownIt().parse(text):
        if token.type == "heading_open":
            heading_tag = token.tag
        elif token.type == "list_item_open":
            parents.append("")
        elif token.type == "list_item_close":
            parents.pop()
        elif heading_tag and token.type == "inline":
            headings = {tag: title for tag, title in headings.items() if tag < heading_tag}
            headings[heading_tag] = token.content
            heading_tag = ""
        elif token.content.strip():
            about = " > ".join(filter(None, [*headings.values(), *parents]))
            yield batch_message(token.content, about=about[-MAX_NAME_CHARACTERS:])
            if parents and not parents[-1]:
                parents[-1] = token.content
