"""A summary of every run in one space of the store, so that listing and scheduling read no finished ledger.

The ledgers are the truth. An entry is written after each submission and each ending, and always from its
ledger, so a crash between the two is mended by whoever looks at the run next.
"""

import asyncio
import bisect
import time
from collections import defaultdict
from collections.abc import Sequence

import structlog
from pydantic import BaseModel
from tenacity import retry, retry_if_exception, wait_random

from nightmesh.core.errors import MeshError, Reason
from nightmesh.storage.store import Store
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.runs.ledger import SPACE_PREFIX, Ledger
from nightmesh_harness.runs.report import report_of

SPACE = "runs"
OPERATOR = ""
# An announced submission that has not come by then never will.
ANNOUNCEMENT_SECONDS = 300
LEDGERS_IN_A_COMMIT = 200

log = structlog.get_logger()
retry_on_conflict = retry(
    retry=retry_if_exception(lambda error: isinstance(error, MeshError) and error.reason is Reason.CONFLICT),
    wait=wait_random(0, 0.02),
)


class Announcement(BaseModel, frozen=True):
    """Made before a submission, so that the run is found even if its submitter dies straight after."""

    after_sequence: int
    time: float


class IndexEntry(BaseModel, frozen=True):
    name: str = ""  # empty until the first submission has landed
    owner: str = ""
    scope: str = ""
    outcome: int = pb.OUTCOME_UNSPECIFIED
    items: int = 0
    greens: int = 0
    steps: int = 0
    started_at_ns: int = 0
    announcement: Announcement | None = None

    @property
    def is_active(self) -> bool:
        return self.outcome == pb.OUTCOME_RUNNING or self.announcement is not None

    @property
    def operators_name(self) -> str:
        return f"{self.scope}/{self.name}" if self.scope else self.name


class RunIndex:
    """A replica's copy of the index, which catches up by revision. A viewer is a user, or OPERATOR."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._revision = 0
        self._entries: dict[str, IndexEntry] = {}  # by the ledger's key
        self._active: set[str] = set()
        self._keys: dict[tuple[str, str], str] = {}  # by viewer and name
        self._names: defaultdict[str, list[str]] = defaultdict(list)  # by viewer, sorted
        self._namesakes: defaultdict[str, set[str]] = defaultdict(set)  # keys by a run's own name
        self._has_every_ledger = False
        self._lock = asyncio.Lock()

    def active_keys(self) -> set[str]:
        return set(self._active)

    def names(self, viewer: str) -> Sequence[str]:
        return self._names.get(viewer, [])

    def find(self, viewer: str, name: str) -> tuple[str, IndexEntry]:
        key = self._keys[viewer, name]
        return key, self._entries[key]

    def keys_named(self, name: str) -> set[str]:
        return set(self._namesakes.get(name, ()))

    async def refresh(self) -> None:
        """Catch up. The first time, also take in the ledgers that were written before there was an index."""
        async with self._lock:
            await self._catch_up()
            if not self._has_every_ledger:
                await self._take_in([key for key in await self._ledger_keys() if key not in self._entries])
                self._has_every_ledger = True

    async def rebuild(self) -> None:
        async with self._lock:
            await self._take_in(await self._ledger_keys())

    async def announce(self, ledger: Ledger) -> None:
        async with self._lock:
            await self._write([ledger], Announcement(after_sequence=ledger.state.sequence, time=time.time()))

    async def update(self, ledger: Ledger) -> None:
        async with self._lock:
            await self._write([ledger])

    async def _ledger_keys(self) -> list[str]:
        return [space.removeprefix(SPACE_PREFIX) for space in await self._store.spaces(SPACE_PREFIX)]

    async def _take_in(self, keys: list[str]) -> None:
        for start in range(0, len(keys), LEDGERS_IN_A_COMMIT):
            ledgers = [Ledger(self._store, key) for key in keys[start : start + LEDGERS_IN_A_COMMIT]]
            await self._write([ledger for ledger in ledgers if await _is_readable(ledger)])

    @retry_on_conflict
    async def _write(self, ledgers: list[Ledger], announcement: Announcement | None = None) -> None:
        # The ledgers are read after the index, so an entry never replaces one that is newer.
        await self._catch_up()
        values = {}
        for ledger in ledgers:
            await ledger.refresh()
            before = self._entries.get(ledger.key, IndexEntry())
            entry = entry_of(ledger, announcement or _still_awaited(before.announcement, ledger))
            if entry != before:
                values[ledger.key] = entry.model_dump_json(exclude_defaults=True).encode()
        if values:
            await self._store.commit(SPACE, self._revision, values)
            await self._catch_up()

    async def _catch_up(self) -> None:
        changes = await self._store.changes(SPACE, self._revision)
        for change in changes.entries:
            self._put(change.key, IndexEntry.model_validate_json(change.value or b"{}"))
        self._revision = changes.revision

    def _put(self, key: str, entry: IndexEntry) -> None:
        self._entries[key] = entry
        if entry.is_active:
            self._active.add(key)
        else:
            self._active.discard(key)
        if not entry.name:
            return
        self._namesakes[entry.name].add(key)
        for viewer, name in ((OPERATOR, entry.operators_name), (entry.owner, entry.name)):
            if (viewer, name) not in self._keys:
                self._keys[viewer, name] = key
                bisect.insort(self._names[viewer], name)


def entry_of(ledger: Ledger, announcement: Announcement | None = None) -> IndexEntry:
    if not ledger.state.sequence:
        return IndexEntry(announcement=announcement)
    report = report_of(ledger)
    return IndexEntry(
        name=report.name,
        owner=ledger.state.task.owner,
        scope=ledger.scope,
        outcome=report.outcome,
        items=len(report.items),
        greens=report.greens,
        steps=report.steps,
        started_at_ns=report.started_at.ToNanoseconds(),
        announcement=announcement,
    )


def _still_awaited(announcement: Announcement | None, ledger: Ledger) -> Announcement | None:
    if announcement is None or ledger.state.submission.sequence > announcement.after_sequence:
        return None
    return announcement if time.time() - announcement.time < ANNOUNCEMENT_SECONDS else None


async def _is_readable(ledger: Ledger) -> bool:
    try:
        await ledger.refresh()
    except MeshError:
        raise
    except Exception:  # one damaged ledger must not hide every other run
        log.exception("cannot read a ledger")
        return False
    return True
