"""How much room a folder takes, and how much is left."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.files.boundary import explaining_errors, locate, open_folder, status_of, walk

BLOCK_BYTES = 512


def dir_size(root: Path, request: pb.DirSizeRequest) -> pb.DirSizeResponse:
    path = locate(root, request.path)
    response = pb.DirSizeResponse()
    linked = set()
    with explaining_errors(root, path):
        for status in _statuses(root, path):
            is_file = stat.S_ISREG(status.st_mode)
            if is_file:
                response.files += 1
            if is_file and status.st_nlink > 1:
                if (status.st_dev, status.st_ino) in linked:
                    continue
                linked.add((status.st_dev, status.st_ino))
            if is_file:
                response.size_bytes += status.st_size
            response.disk_bytes += status.st_blocks * BLOCK_BYTES
    return response


def disk_space(root: Path, request: pb.DiskSpaceRequest) -> pb.DiskSpaceResponse:
    path = locate(root, request.path)
    with explaining_errors(root, path):
        is_folder = stat.S_ISDIR(status_of(root, path).st_mode)
        with open_folder(root, path if is_folder else path.parent) as folder:
            disk = os.fstatvfs(folder)
    return pb.DiskSpaceResponse(
        total_bytes=disk.f_blocks * disk.f_frsize,
        used_bytes=(disk.f_blocks - disk.f_bfree) * disk.f_frsize,
        free_bytes=disk.f_bavail * disk.f_frsize,
    )


def _statuses(root: Path, path: PurePosixPath) -> Iterator[os.stat_result]:
    top = status_of(root, path)
    yield top
    if stat.S_ISDIR(top.st_mode):
        for _, entry in walk(root, path, with_git=True):
            with suppress(FileNotFoundError):
                yield entry.stat(follow_symlinks=False)
