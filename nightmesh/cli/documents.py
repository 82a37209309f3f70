"""Messages in JSON files: exports and saved sessions."""

import json
from pathlib import Path
from typing import TypeVar

from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import Message

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.files import save_atomically

Document = TypeVar("Document", bound=Message)


def save_message(file: Path, message: Message) -> None:
    document = MessageToDict(message, preserving_proto_field_name=True)
    save_atomically(file, json.dumps(document, ensure_ascii=False, indent=1).encode())


def load_message(file: Path, empty: Document, writer: str) -> Document:
    try:
        return ParseDict(json.loads(file.read_bytes()), empty)
    except (ValueError, TypeError, RecursionError, ParseError) as error:
        hint = f"Give a file that `{writer}` wrote, with this release or an earlier one."
        raise MeshError(Reason.BAD_REQUEST, f"{file}: {error}", hint) from None
