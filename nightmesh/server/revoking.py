"""TokenService. Revocations are kept in the service's store, and every replica follows them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import grpc

from nightmesh.core.errors import MeshError, require, require_text
from nightmesh.core.settings import Service, StoreSettings
from nightmesh.core.wire import MAX_NAME_CHARACTERS
from nightmesh.security.revocations import Revocations
from nightmesh.server import Context
from nightmesh.server.background import in_background
from nightmesh.server.paging import page_of
from nightmesh.storage import open_store
from nightmesh.storage.store import Store, opaque, put
from nightmesh.v1 import tokens_pb2 as pb
from nightmesh.v1.tokens_pb2_grpc import TokenServiceServicer, add_TokenServiceServicer_to_server

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["TokenService"].full_name
SPACE = "revocations"
POLL_SECONDS = 1


@asynccontextmanager
async def serving_revocations(
    server: grpc.aio.Server, service: Service, settings: StoreSettings, revocations: Revocations
) -> AsyncIterator[None]:
    """`revocations` is up to date on entry, so a replica that has just started lets no revoked token in."""
    async with open_store(settings, service) as store:
        servicer = TokenServicer(store, revocations)
        await servicer.catch_up()
        add_TokenServiceServicer_to_server(servicer, server)
        async with in_background(servicer.follow()):
            yield


class TokenServicer(TokenServiceServicer):
    def __init__(self, store: Store, revocations: Revocations) -> None:
        self._store = store
        self._revocations = revocations
        self._revision = 0

    async def RevokeTokens(self, request: pb.RevokeTokensRequest, context: Context) -> pb.RevokeTokensResponse:
        revocation = request.revocation
        target = revocation.WhichOneof("target")
        require(target, "Nothing is named to revoke.", "Set `token_id` or `user`.")
        require_text(str(target), revocation.token_id or revocation.user, MAX_NAME_CHARACTERS)
        if not revocation.HasField("time"):
            revocation.time.GetCurrentTime()
        # No entry is ever overwritten, so restoring a backup can only add to what is revoked.
        key = opaque(revocation.token_id, revocation.user, str(revocation.time.ToMicroseconds()))
        await put(self._store, SPACE, {key: revocation.SerializeToString()})
        await self.catch_up()
        return pb.RevokeTokensResponse()

    async def ListRevocations(self, request: pb.ListRevocationsRequest, context: Context) -> pb.ListRevocationsResponse:
        entries, token = page_of((await self._store.changes(SPACE)).entries, lambda entry: entry.key, request)
        revocations = [pb.Revocation.FromString(entry.value or b"") for entry in entries]
        return pb.ListRevocationsResponse(revocations=revocations, next_page_token=token)

    async def catch_up(self) -> None:
        changes = await self._store.changes(SPACE, self._revision)
        for entry in changes.entries:
            self._revocations.add(pb.Revocation.FromString(entry.value or b""))
        self._revision = changes.revision

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(MeshError):  # while the store is down, nothing can be revoked either
                await self.catch_up()
