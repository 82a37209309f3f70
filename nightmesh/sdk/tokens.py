"""Revoking users' tokens."""

from collections.abc import Mapping

from nightmesh.core.errors import require
from nightmesh.sdk.backup import STORES
from nightmesh.sdk.transport import Transport
from nightmesh.v1 import tokens_pb2 as pb
from nightmesh.v1.tokens_pb2_grpc import TokenServiceStub


class TokensClient:
    def __init__(self, transports: Mapping[str, Transport]) -> None:
        self._transports = {store: transports[store].with_header("nightmesh-store", store) for store in STORES}

    def revoke(self, *, user: str = "", token_id: str = "") -> None:
        """Revoke one token, or all that a user has been issued so far. If it fails, call it again."""
        require(bool(user) != bool(token_id), "Name either a user or a token.", "`nightmesh tokens list` has both.")
        revocation = pb.Revocation(user=user) if user else pb.Revocation(token_id=token_id)
        revocation.time.GetCurrentTime()
        request = pb.RevokeTokensRequest(revocation=revocation)
        for transport in self._transports.values():
            transport.call(TokenServiceStub(transport.channel).RevokeTokens, request)

    def revocations(self) -> dict[str, list[pb.Revocation]]:
        """By service. They differ only after a call to `revoke` that failed half-way."""
        found = {}
        for store, transport in self._transports.items():
            method = TokenServiceStub(transport.channel).ListRevocations
            found[store] = list(transport.pages(method, pb.ListRevocationsRequest(), lambda page: page.revocations))
        return found
