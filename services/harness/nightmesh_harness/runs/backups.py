"""The harness's BackupService, which also keeps the index of runs true."""

from collections.abc import AsyncIterator
from typing import Any

from nightmesh.server import Context
from nightmesh.server.backup import BackupServicer
from nightmesh.server.server import Host
from nightmesh.storage.store import Store
from nightmesh.v1 import backup_pb2 as pb
from nightmesh.v1.backup_pb2_grpc import add_BackupServiceServicer_to_server
from nightmesh_harness.runs.index import RunIndex


def serve_backups_with_runs(host: Host[Any], store: Store, index: RunIndex) -> None:
    add_BackupServiceServicer_to_server(_IndexingServicer(store, index), host.server)
    host.reflected.append(pb.DESCRIPTOR.services_by_name["BackupService"].full_name)


class _IndexingServicer(BackupServicer):
    def __init__(self, store: Store, index: RunIndex) -> None:
        super().__init__(store)
        self._index = index

    async def Restore(self, requests: AsyncIterator[pb.RestoreRequest], context: Context) -> pb.RestoreResponse:
        response = await super().Restore(requests, context)
        # A backup of format 1 has no index, and a later one's was saved a moment after its ledgers.
        await self._index.rebuild()
        return response
