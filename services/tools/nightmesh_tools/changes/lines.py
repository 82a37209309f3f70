"""Adding or removing one line. Every other byte of the file stays as it was."""

import re
from pathlib import PurePosixPath

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.changes.contents import MAX_BYTES, Contents, put_contents, read_contents
from nightmesh_tools.excerpt import printable
from nightmesh_tools.files.boundary import explaining_errors, locate
from nightmesh_tools.files.endings import BYTE_ORDER_MARK, with_endings_of
from nightmesh_tools.workspaces.workspace import Workspace

LINE = re.compile(r"[^\n]*\n|[^\n]+")


def add_line(workspace: Workspace, request: pb.AddLineRequest) -> pb.AddLineResponse:
    require(request.text.strip(), "`text` is empty.", "Give the line to add.")
    path, text, mode = _open(workspace, request.path)
    finished = text
    if text.removeprefix(BYTE_ORDER_MARK) and not text.endswith("\n"):
        finished += "\n"
    number = finished.count("\n") + 1
    added = "".join(f"{line}\n" for line in request.text.splitlines())
    _save(workspace, path, with_endings_of(text, finished + added), mode)
    return pb.AddLineResponse(path=printable(str(path)), line=number)


def remove_line(workspace: Workspace, request: pb.RemoveLineRequest) -> pb.RemoveLineResponse:
    wanted = request.text.strip().casefold()
    require(wanted, "`text` is empty.", "Give the line to remove.")
    path, text, mode = _open(workspace, request.path)
    mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
    lines = LINE.findall(text.removeprefix(mark))
    places = [place for place, line in enumerate(lines) if line.strip().casefold() == wanted]
    if not places:
        whole_words = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9])")
        places = [place for place, line in enumerate(lines) if whole_words.search(line.casefold())]
    if len({lines[place].strip() for place in places}) != 1:
        message = f"{len(places)} lines of {request.path} hold that text."
        raise MeshError(Reason.EDIT_MISMATCH, message, "Call read_file, and give one whole line.")
    removed = lines.pop(places[0])
    _save(workspace, path, mark + "".join(lines), mode)
    return pb.RemoveLineResponse(path=printable(str(path)), line=places[0] + 1, text=removed.strip()[:200])


def _open(workspace: Workspace, name: str) -> tuple[PurePosixPath, str, int]:
    path = locate(workspace.root, name)
    workspace.check_writable(path)
    with explaining_errors(workspace.root, path):
        contents = read_contents(workspace.root, path)
    if len(contents.data) > MAX_BYTES or b"\0" in contents.data:
        raise MeshError(Reason.FILE_UNUSABLE, f"{name} is binary, or over 4 MiB.", "Change it with run_shell.")
    try:
        return path, contents.data.decode(), contents.mode
    except UnicodeDecodeError:
        raise MeshError(Reason.FILE_UNUSABLE, f"{name} is not UTF-8.", "Convert it first, with iconv.") from None


def _save(workspace: Workspace, path: PurePosixPath, text: str, mode: int) -> None:
    with explaining_errors(workspace.root, path):
        put_contents(workspace.root, path, Contents(text.encode(), mode))
