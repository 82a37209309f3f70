"""The storage interface.

A space is the state of one user or one run: a map of keys, with a revision that each commit raises
by one. Keys and the names of spaces outlive their values, so they never hold a user's text.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nightmesh.core.errors import MeshError, Reason

FORMAT_VERSION = 2
RECEIPT_SECONDS = 24 * 3600
# Later than any revision: asking for the changes after it gives a space's revision and no entries.
NO_ENTRIES = 2**53


class Entry(NamedTuple):
    key: str
    value: bytes | None  # None once deleted
    revision: int


@dataclass(frozen=True)
class Changes:
    revision: int
    entries: list[Entry]


@dataclass(frozen=True)
class Receipt:
    """The result of a request, saved with its changes so that a repeat can be answered from it."""

    request_id: str
    result: bytes


class Store(Protocol):
    kind: str

    async def commit(
        self,
        space: str,
        expected_revision: int,
        values: Mapping[str, bytes | None],
        *,
        receipt: Receipt | None = None,
        fencing_token: int | None = None,
    ) -> int:
        """Write all of it durably, or none; None deletes a key. Returns the new revision.

        Fails with CONFLICT at any other revision, and with FENCED once a later lease has been given.
        """

    async def changes(self, space: str, after_revision: int = 0) -> Changes:
        """The latest entry of each key that changed, by revision and key, as of one instant."""

    async def receipt(self, space: str, request_id: str) -> bytes | None:
        """The result saved for a request in the last 24 hours."""

    async def spaces(self, prefix: str) -> list[str]:
        """The names that start with `prefix`, in order."""

    async def acquire(self, space: str, seconds: float) -> int | None:
        """Lease a space, unless it is leased. Returns a fencing token higher than every earlier one."""

    async def renew(self, space: str, fencing_token: int, seconds: float) -> bool:
        """Make the lease end `seconds` from now; 0 releases it. False once a later lease has been given."""

    async def fencing_token(self, space: str) -> int:
        """The token of the latest lease, or 0 if there has been none."""

    async def restore(self, space: str, saved: Changes, fencing_token: int) -> None:
        """Give a space another store's state, revisions and all. Fails with CONFLICT unless it is empty."""

    async def drop(self, space: str) -> None:
        """Remove a space and its name, with its entries, receipts and lease. Nothing may be writing to it."""

    async def scrub(self) -> None:
        """Take deleted values out of the store's own files: at once on SQLite, and in the background on Redis."""

    async def aclose(self) -> None: ...


async def put(store: Store, space: str, values: Mapping[str, bytes | None], receipt: Receipt | None = None) -> None:
    """Write values that do not depend on what is there, at whatever revision the space has."""
    while True:
        try:
            await store.commit(space, (await store.changes(space, NO_ENTRIES)).revision, values, receipt=receipt)
        except MeshError as error:
            if error.reason is not Reason.CONFLICT:
                raise
        else:
            return


def opaque(*names: str) -> str:
    """A hash of text that comes from a user, for use as a key. It is valid in any back end, and hides the text."""
    return hashlib.sha256(b"\xff".join(name.encode() for name in names)).hexdigest()[:32]


def check_format(found: int, where: object) -> None:
    if found > FORMAT_VERSION:
        message = f"{where} holds format {found}, and this release reads up to {FORMAT_VERSION}."
        raise MeshError(Reason.NEWER_FORMAT, message, "Upgrade Nightmesh. Nothing was changed.")


def conflict() -> MeshError:
    return MeshError(Reason.CONFLICT, "Another writer came first.", "Send the same request again.")


def fenced() -> MeshError:
    return MeshError(Reason.FENCED, "A later lease holder has taken over.", "Stop, and leave the work to it.")
