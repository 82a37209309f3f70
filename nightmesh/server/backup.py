"""BackupService, over any store."""

from collections.abc import AsyncIterator
from typing import Any

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.server import Context
from nightmesh.server.server import Host
from nightmesh.storage.store import FORMAT_VERSION, Changes, Entry, Store, check_format, put
from nightmesh.v1 import backup_pb2 as pb
from nightmesh.v1.backup_pb2_grpc import BackupServiceServicer, add_BackupServiceServicer_to_server

PART_BYTES = 2**20


def serve_backups(host: Host[Any], store: Store) -> None:
    add_BackupServiceServicer_to_server(BackupServicer(store), host.server)
    host.reflected.append(pb.DESCRIPTOR.services_by_name["BackupService"].full_name)


class BackupServicer(BackupServiceServicer):
    def __init__(self, store: Store) -> None:
        self._store = store

    async def BackUp(self, request: pb.BackUpRequest, context: Context) -> AsyncIterator[pb.BackUpResponse]:
        # Shared spaces go last: they list work that is due in the others.
        for space in sorted(await self._store.spaces(""), key=_is_shared):
            changes = await self._store.changes(space)
            part = _part_of(space)
            size = 0
            for entry in changes.entries:
                if size > PART_BYTES:
                    yield pb.BackUpResponse(part=part)
                    part = _part_of(space)
                    size = 0
                size += part.entries.add(key=entry.key, value=entry.value, revision=entry.revision).ByteSize()
            part.is_last = True
            part.revision = changes.revision
            part.fencing_token = await self._store.fencing_token(space)
            if changes.revision:
                yield pb.BackUpResponse(part=part)

    async def Restore(self, requests: AsyncIterator[pb.RestoreRequest], context: Context) -> pb.RestoreResponse:
        entries: list[Entry] = []
        response = pb.RestoreResponse()
        async for request in requests:
            part = request.part
            check_format(part.format_version, "The backup")
            require(part.space and part.format_version, "A part is empty.", "Send the parts that BackUp gave.")
            for entry in part.entries:
                entries.append(Entry(entry.key, entry.value if entry.HasField("value") else None, entry.revision))
            if part.is_last:
                await self._restore(part, Changes(part.revision, entries), write=not request.validate_only)
                entries = []
                response.spaces += 1
        require(not entries, "The last space is cut short.", "Send every part that BackUp gave.")
        return response

    async def _restore(self, last: pb.SpacePart, saved: Changes, *, write: bool) -> None:
        present = await self._store.changes(last.space)
        if _is_shared(last.space):
            taken = {entry.key for entry in present.entries}
            missing = {entry.key: entry.value for entry in saved.entries if entry.key not in taken}
            if write and missing:
                await put(self._store, last.space, missing)
        elif not present.revision:
            if write:
                await self._store.restore(last.space, saved, last.fencing_token)
        elif not _has_grown_from(present, saved):
            hint = "Restore into an empty store: a new NIGHTMESH_HOME or NIGHTMESH_REDIS_PREFIX."
            raise MeshError(Reason.STORE_NOT_EMPTY, f"This mesh holds other state in {last.space}.", hint)


def _part_of(space: str) -> pb.SpacePart:
    return pb.SpacePart(space=space, format_version=FORMAT_VERSION)


def _is_shared(space: str) -> bool:
    """Whether it belongs to the whole mesh, as the live settings do, and not to one user, session or run."""
    return "/" not in space


def _has_grown_from(present: Changes, saved: Changes) -> bool:
    """Whether the space is the saved one, perhaps with later changes. Restoring it again then has nothing to do."""
    saved_entries = set(saved.entries)
    present_keys = {entry.key for entry in present.entries}
    unchanged = [entry for entry in present.entries if entry.revision <= saved.revision]
    shares_history = bool(unchanged) == bool(saved_entries) and saved_entries.issuperset(unchanged)
    has_every_key = all(entry.key in present_keys for entry in saved_entries)
    return shares_history and has_every_key and present.revision >= saved.revision
