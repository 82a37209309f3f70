"""Which tokens have been revoked."""

from collections.abc import Iterable

from nightmesh.security.tokens import Caller
from nightmesh.v1.tokens_pb2 import Revocation


class Revocations:
    def __init__(self, revocations: Iterable[Revocation] = ()) -> None:
        self._token_ids: set[str] = set()
        self._revoked_until: dict[str, float] = {}  # by user
        for revocation in revocations:
            self.add(revocation)

    def add(self, revocation: Revocation) -> None:
        if revocation.token_id:
            self._token_ids.add(revocation.token_id)
        else:
            until = revocation.time.ToMicroseconds() / 1e6
            self._revoked_until[revocation.user] = max(until, self._revoked_until.get(revocation.user, 0))

    def covers(self, caller: Caller) -> bool:
        if caller.role != "user":
            return False
        until = self._revoked_until.get(caller.user)
        return caller.id in self._token_ids or (until is not None and caller.issued <= until)
