"""Short notes that outlast a window and a rollback."""

import json

from nightmesh.core.errors import require_text
from nightmesh.core.files import save_atomically
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.workspaces.workspace import Workspace

KEPT_NOTES = 20
MAX_NOTE_CHARACTERS = 500


def read_notes(workspace: Workspace) -> list[str]:
    path = workspace.state / "notes.json"
    return list(json.loads(path.read_bytes())) if path.exists() else []


def add_note(workspace: Workspace, request: pb.AddNoteRequest) -> pb.AddNoteResponse:
    require_text("text", request.text, MAX_NOTE_CHARACTERS)
    notes = [*(note for note in read_notes(workspace) if note != request.text), request.text]
    save_atomically(workspace.state / "notes.json", json.dumps(notes[-KEPT_NOTES:]).encode())
    return pb.AddNoteResponse()
