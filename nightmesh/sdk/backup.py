"""A backup is a zip file. It has a member for each store, which holds length-prefixed SpacePart messages."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from google.protobuf import proto

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.files import replacing
from nightmesh.sdk.transport import Transport
from nightmesh.v1 import backup_pb2 as pb
from nightmesh.v1.backup_pb2_grpc import BackupServiceStub

STORES = ("memory", "harness")


def back_up(transports: Mapping[str, Transport], path: str | os.PathLike[str]) -> dict[str, int]:
    counts = dict.fromkeys(STORES, 0)
    with replacing(Path(path)) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for store in reversed(STORES):
            transport = transports[store].with_header("nightmesh-store", store)
            with archive.open(store, "w", force_zip64=True) as member:
                for response in transport.stream(BackupServiceStub(transport.channel).BackUp, pb.BackUpRequest()):
                    proto.serialize_length_prefixed(response.part, member)  # type: ignore[arg-type]
                    counts[store] += response.part.is_last
    return counts


def restore(transports: Mapping[str, Transport], path: str | os.PathLike[str]) -> dict[str, int]:
    _check(path)
    counts = {}
    for validate_only in (True, False):
        for store in STORES:
            transport = transports[store].with_header("nightmesh-store", store)
            requests = (pb.RestoreRequest(part=part, validate_only=validate_only) for part in _parts(path, store))
            counts[store] = transport.call(BackupServiceStub(transport.channel).Restore, requests).spaces
    return counts


def _check(path: str | os.PathLike[str]) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            is_whole = set(STORES) <= set(archive.namelist()) and not archive.testzip()
    except (zipfile.BadZipFile, zlib.error):
        is_whole = False
    if not is_whole:
        message = f"{path} is damaged, or was not made by `nightmesh backup`."
        raise MeshError(Reason.FILE_UNUSABLE, message, "Nothing was restored.")


def _parts(path: str | os.PathLike[str], store: str) -> Iterator[pb.SpacePart]:
    with zipfile.ZipFile(path) as archive, archive.open(store) as member:
        while part := proto.parse_length_prefixed(pb.SpacePart, member):  # type: ignore[arg-type]
            yield part
