"""Changing a file atomically, so that it stays the kind of file it was."""

import codecs
import os
import stat
import uuid
from contextlib import suppress
from difflib import get_close_matches
from pathlib import PurePosixPath

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable
from nightmesh_tools.files.boundary import explained, locate, open_folder, open_in
from nightmesh_tools.files.reading import open_text, shortened
from nightmesh_tools.workspaces.workspace import Workspace

MAX_EDIT_BYTES = 4 * 2**20


def write_file(workspace: Workspace, request: pb.WriteFileRequest) -> pb.WriteFileResponse:
    path = locate(workspace.root, request.path)
    workspace.check_writable(path, request.content.encode())
    with explained(workspace.root, path), open_folder(workspace.root, path.parent, create=True) as folder:
        start = b""
        with suppress(FileNotFoundError), open_in(folder, path.name) as existing:
            start = existing.readline(2**16)
        text = request.content
        if start.endswith(b"\r\n"):
            text = _with_crlf(text)
        if start.startswith(codecs.BOM_UTF8):
            text = "\ufeff" + text.removeprefix("\ufeff")
        _replace(folder, path.name, content := text.encode())
    return pb.WriteFileResponse(path=printable(str(path)), size_bytes=len(content))


def edit_file(workspace: Workspace, request: pb.EditFileRequest) -> pb.EditFileResponse:
    require(request.old_text, "`old_text` is empty.", "Give the text to replace, or call write_file.")
    path = _writable_path(workspace, request.path)
    with open_text(workspace.root, request.path) as file:
        content = file.read(MAX_EDIT_BYTES + 1)
    if len(content) > MAX_EDIT_BYTES:
        raise MeshError(Reason.TOO_LARGE, f"{request.path} is over 4 MiB.", "Change it with run_shell.")
    # Bytes that are not UTF-8 pass through untouched.
    text, old, new = content.decode(errors="surrogateescape"), request.old_text, request.new_text
    if "\r\n" in text and _with_crlf(old) in text:
        old, new = _with_crlf(old), _with_crlf(new)
    if (count := text.count(old)) != 1:
        raise _mismatch(request.path, text, old, count)
    edited = text.replace(old, new).encode(errors="surrogateescape")
    workspace.check_writable(path, edited)
    with explained(workspace.root, path), open_folder(workspace.root, path.parent) as folder:
        _replace(folder, path.name, edited)
    return pb.EditFileResponse(path=printable(str(path)), line=text.count("\n", 0, text.index(old)) + 1)


def _writable_path(workspace: Workspace, path: str) -> PurePosixPath:
    place = locate(workspace.root, path)
    workspace.check_writable(place)
    return place


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _replace(folder: int, name: str, content: bytes) -> None:
    draft = f".nightmesh-{uuid.uuid4().hex}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            with suppress(FileNotFoundError):
                if stat.S_ISREG(mode := os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                    os.fchmod(descriptor, stat.S_IMODE(mode))
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(draft, dir_fd=folder)
        raise


def _mismatch(path: str, text: str, old: str, count: int) -> MeshError:
    if count:
        return MeshError(Reason.EDIT_MISMATCH, f"That text is in {path} {count} times.", "Add the lines around it.")
    lines, wanted = [shortened(line, 200) for line in text.splitlines()], old.splitlines()
    anchor = max(wanted, key=lambda line: len(line.strip()))
    hint = "Call read_file, and copy the text from it."
    for closest in get_close_matches(anchor[:200], set(lines), n=1, cutoff=0.5):
        start = max(0, lines.index(closest) - wanted.index(anchor))
        hint = f"The nearest text, at line {start + 1}, is:\n" + "\n".join(lines[start : start + len(wanted)])
    return MeshError(Reason.EDIT_MISMATCH, f"That text is not in {path}.", printable(hint))
