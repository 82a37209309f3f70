"""A file's exact bytes and mode, read and put back without leaving the workspace."""

import os
import stat
import uuid
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nightmesh_tools.files.boundary import open_file, open_folder

MAX_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Contents:
    data: bytes
    mode: int


def read_contents(root: Path, path: PurePosixPath) -> Contents:
    """At most one byte more than MAX_BYTES is read."""
    with open_file(root, path) as file:
        return Contents(file.read(MAX_BYTES + 1), stat.S_IMODE(os.fstat(file.fileno()).st_mode))


def put_contents(root: Path, path: PurePosixPath, contents: Contents) -> None:
    draft = f".nightmesh-{uuid.uuid4().hex}"
    with open_folder(root, path.parent, create=True) as folder:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(contents.data)
                file.flush()
                os.fchmod(descriptor, contents.mode)
                os.fsync(descriptor)
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise
