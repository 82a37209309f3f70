"""A file's exact bytes and mode, read and put back without leaving the workspace."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nightmesh_tools.files.boundary import open_file, replace_file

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
    replace_file(root, path, contents.data, contents.mode)
