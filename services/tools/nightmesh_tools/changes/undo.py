"""Recording what a call changes in a folder that has no git behind it, and taking those changes back.

A change set is a folder in the workspace's state. For each changed file it holds the contents from before the
first change, and a hash of those after the last.
"""

import difflib
import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.files import save_atomically
from nightmesh.storage.store import opaque
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.changes.contents import MAX_BYTES, Contents, put_contents, read_contents
from nightmesh_tools.excerpt import printable
from nightmesh_tools.files.boundary import explaining_errors, locate, open_folder, status_of, walk
from nightmesh_tools.workspaces.workspace import Workspace

KEPT_CHANGE_SETS = 20
# A command may change any file, so before it runs this much of the folder is copied into memory, small files first.
COPIED_BYTES = 128 * 2**20
WATCHED_FILES = 100_000
REPORTED_CHANGES = 100
DIFF_LINES = 200
DIFF_WIDTH = 500
# Comparing takes quadratic time at worst.
COMPARED_LINES = 5000
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Baseline:
    """The files as they were before a call."""

    only: str | None  # the one path that is watched; None for all
    versions: dict[str, tuple[int, int]]
    copies: dict[str, Contents]


def take_baseline(workspace: Workspace, path: str | None) -> Baseline:
    only = None if path is None else str(locate(workspace.root, path))
    versions = _versions(workspace.root, only)
    if len(versions) > WATCHED_FILES:
        hint = "Open a smaller folder, or use the tools that change one file."
        raise MeshError(Reason.TOO_LARGE, "Changes cannot be followed in a folder of over 100,000 files.", hint)
    copies = {}
    room = COPIED_BYTES
    for name, (size, _) in sorted(versions.items(), key=lambda item: item[1]):
        room -= size
        if size > MAX_BYTES or room < 0:
            break
        if contents := _contents(workspace.root, name):
            copies[name] = contents
    return Baseline(only, versions, copies)


def record_changes(workspace: Workspace, change_set: str, baseline: Baseline) -> list[pb.FileChange]:
    folder = _folder(workspace, change_set)
    manifest = _manifest(folder)
    versions = _versions(workspace.root, baseline.only)
    changes = []
    for path in sorted(versions.keys() | baseline.versions.keys()):
        # A change within one tick of the clock can leave the version as it was, so a single file is always compared.
        if versions.get(path) == baseline.versions.get(path) and path != baseline.only:
            continue
        before = baseline.copies.get(path)
        after = _contents(workspace.root, path)
        if before is None and path in baseline.versions:
            if versions.get(path) != baseline.versions[path]:
                changes.append(pb.FileChange(path=printable(path), irreversible=True))
        elif before != after:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path not in manifest:
                manifest[path] = {"mode": before.mode if before else None, "copy": str(len(manifest))}
                if before:
                    (folder / manifest[path]["copy"]).write_bytes(before.data)
            manifest[path]["after"] = _digest(after)
            diff = _diff(printable(path), before, after) if len(changes) < REPORTED_CHANGES else ""
            changes.append(pb.FileChange(path=printable(path), diff=diff))
    if manifest:
        save_atomically(folder / MANIFEST, json.dumps(manifest).encode())
        oldest_first = sorted(folder.parent.iterdir(), key=lambda kept: kept.stat().st_mtime_ns)
        for old in oldest_first[:-KEPT_CHANGE_SETS]:
            shutil.rmtree(old)
    return sorted(changes, key=lambda change: not change.irreversible)[:REPORTED_CHANGES]


def undo_changes(workspace: Workspace, request: pb.UndoChangesRequest) -> pb.UndoChangesResponse:
    folder = _folder(workspace, request.change_set)
    manifest = _manifest(folder)
    wanted = {
        path: None if entry["mode"] is None else Contents((folder / entry["copy"]).read_bytes(), entry["mode"])
        for path, entry in manifest.items()
    }
    present = {path: _digest(_contents(workspace.root, path)) for path in manifest}
    pending = [path for path in manifest if present[path] != _digest(wanted[path])]
    for path in pending:
        if present[path] != manifest[path]["after"]:
            message = f"{printable(path)} has been changed since, so nothing was undone."
            raise MeshError(Reason.EDIT_MISMATCH, message, "Take that change back first, or edit the file yourself.")
    # New files go first: one of them may stand where an old file's folder was.
    for path in sorted(pending, key=lambda path: wanted[path] is not None):
        _restore(workspace.root, PurePosixPath(path), wanted[path])
    shutil.rmtree(folder, ignore_errors=True)
    return pb.UndoChangesResponse(paths=map(printable, pending))


def _restore(root: Path, path: PurePosixPath, contents: Contents | None) -> None:
    with explaining_errors(root, path):
        if contents:
            put_contents(root, path, contents)
        else:
            with open_folder(root, path.parent) as folder:
                os.unlink(path.name, dir_fd=folder)


def _versions(root: Path, only: str | None) -> dict[str, tuple[int, int]]:
    """The size of each regular file, and when it last changed."""
    statuses = {}
    with suppress(OSError):
        if only is not None:
            statuses[only] = status_of(root, PurePosixPath(only))
        else:
            files = (
                (path, entry) for path, entry in walk(root, PurePosixPath()) if entry.is_file(follow_symlinks=False)
            )
            for path, entry in islice(files, 2 * WATCHED_FILES):
                with suppress(FileNotFoundError):
                    statuses[path] = entry.stat(follow_symlinks=False)
    return {path: (status.st_size, status.st_ctime_ns) for path, status in statuses.items()}


def _contents(root: Path, path: str) -> Contents | None:
    try:
        return read_contents(root, PurePosixPath(path))
    except OSError:
        return None


def _digest(contents: Contents | None) -> str:
    return f"{contents.mode:o} {hashlib.sha256(contents.data).hexdigest()}" if contents else ""


def _diff(path: str, before: Contents | None, after: Contents | None) -> str:
    old = before.data if before else b""
    new = after.data if after else b""
    if b"\0" in old or b"\0" in new:
        return f"Binary file {path} changed."
    old_lines = old.decode(errors="replace").splitlines()
    new_lines = new.decode(errors="replace").splitlines()
    if len(set(old_lines) ^ set(new_lines)) > COMPARED_LINES:
        return f"{path} went from {len(old_lines):,} lines to {len(new_lines):,}, too many to show."
    old_name = f"a/{path}" if before else "/dev/null"
    new_name = f"b/{path}" if after else "/dev/null"
    lines = list(islice(difflib.unified_diff(old_lines, new_lines, old_name, new_name, lineterm=""), DIFF_LINES + 1))
    if len(lines) > DIFF_LINES:
        lines[-1] = "[the rest of the diff is left out]"
    return "\n".join(line[:DIFF_WIDTH] for line in lines) or f"{path} changed, with no change to its lines."


def _folder(workspace: Workspace, change_set: str) -> Path:
    return workspace.state / "changes" / opaque(change_set)


def _manifest(folder: Path) -> dict[str, dict[str, Any]]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except FileNotFoundError:
        return {}
