"""Changing a file atomically, so that it stays the kind of file it was."""

import os
from contextlib import suppress
from difflib import get_close_matches
from pathlib import PurePosixPath

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable
from nightmesh_tools.files.boundary import explaining_errors, locate, open_file, replace_file
from nightmesh_tools.files.endings import BYTE_ORDER_MARK, with_endings_of, with_plain_newlines
from nightmesh_tools.files.reading import CUT_MARK, open_text, require_not_binary, require_utf8, shortened
from nightmesh_tools.workspaces.workspace import Workspace

MAX_EDIT_BYTES = 4 * 2**20


def write_file(workspace: Workspace, request: pb.WriteFileRequest) -> pb.WriteFileResponse:
    path = locate(workspace.root, request.path)
    workspace.check_writable(path, request.content.encode())
    before = ""
    with explaining_errors(workspace.root, path), suppress(FileNotFoundError), open_file(workspace.root, path) as file:
        require_not_binary(file, request.path)
        require_utf8(file, request.path)
        # Only the form is taken from it, so a character that is cut in two here is no loss.
        before = file.read(MAX_EDIT_BYTES).decode(errors="ignore")
    size = _save(workspace, path, before, request.content)
    return pb.WriteFileResponse(path=printable(str(path)), size_bytes=size)


def edit_file(workspace: Workspace, request: pb.EditFileRequest) -> pb.EditFileResponse:
    require(request.old_text, "`old_text` is empty.", "Give the text to replace, or call write_file.")
    path = locate(workspace.root, request.path)
    workspace.check_writable(path)
    with open_text(workspace.root, request.path) as file:
        if os.fstat(file.fileno()).st_size > MAX_EDIT_BYTES:
            raise MeshError(Reason.TOO_LARGE, f"{request.path} is over 4 MiB.", "Change it with run_shell.")
        require_utf8(file, request.path)
        before = file.read().decode()
    text = with_plain_newlines(before)
    old = with_plain_newlines(request.old_text)
    count = text.count(old)
    if count != 1:
        raise _mismatch(request.path, text, old, count)
    edited = text.replace(old, with_plain_newlines(request.new_text))
    workspace.check_writable(path, edited.encode())
    _save(workspace, path, before, edited)
    return pb.EditFileResponse(path=printable(str(path)), line=text.count("\n", 0, text.index(old)) + 1)


def _save(workspace: Workspace, path: PurePosixPath, before: str, text: str) -> int:
    """Write `text` with the line endings and byte-order mark of what was there, and return its size."""
    if before and CUT_MARK in text and CUT_MARK not in before:
        message = printable(f"That text holds a line that was shown cut short, so {path} would lose the rest of it.")
        raise MeshError(Reason.BAD_REQUEST, message, "Call edit_file, and leave that line out.")
    text = with_endings_of(before, text)
    if before.startswith(BYTE_ORDER_MARK):
        text = BYTE_ORDER_MARK + text.removeprefix(BYTE_ORDER_MARK)
    content = text.encode()
    with explaining_errors(workspace.root, path):
        replace_file(workspace.root, path, content)
    return len(content)


def _mismatch(path: str, text: str, old: str, count: int) -> MeshError:
    if count:
        return MeshError(Reason.EDIT_MISMATCH, f"That text is in {path} {count} times.", "Add the lines around it.")
    lines = [shortened(line, 200) for line in text.splitlines()]
    wanted = old.splitlines()
    anchor = max(wanted, key=lambda line: len(line.strip()))
    hint = "Call read_file, and copy the text from it."
    for closest in get_close_matches(anchor[:200], set(lines), n=1, cutoff=0.5):
        start = max(0, lines.index(closest) - wanted.index(anchor))
        hint = f"The nearest text, at line {start + 1}, is:\n" + "\n".join(lines[start : start + len(wanted)])
    return MeshError(Reason.EDIT_MISMATCH, f"That text is not in {path}.", printable(hint))
