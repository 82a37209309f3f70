"""Reading a workspace's source files."""

from pathlib import Path

from nightmesh.core.errors import MeshError, Reason
from nightmesh_tools.files.boundary import explaining_errors, locate, open_file

MAX_SOURCE_BYTES = 2**20


def read_source(root: Path, path: str) -> str:
    place = locate(root, path)
    with explaining_errors(root, place), open_file(root, place) as file:
        content = file.read(MAX_SOURCE_BYTES + 1)
    if len(content) > MAX_SOURCE_BYTES:
        raise MeshError(Reason.FILE_UNUSABLE, f"{path} is over 1 MiB.", "Call edit_file.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise MeshError(Reason.FILE_UNUSABLE, f"{path} is not UTF-8 text.", "Change it with run_shell.") from None
