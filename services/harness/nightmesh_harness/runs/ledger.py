"""A run's ledger in the store: events that never change, and a clock."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel
from tenacity import retry, retry_if_result

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.times import timestamp
from nightmesh.storage.store import Receipt, Store, opaque
from nightmesh.v1.harness_pb2 import RunEvent
from nightmesh_harness.runs.state import RunState

SPACE_PREFIX = "run/"
CLOCK_KEY = "clock"


def key_of(name: str, scope: str) -> str:
    """Where a user's run is kept. No name holds an `@`, so this is never one of the operator's."""
    return f"{name}@{opaque(scope)[:16]}"


class Clock(BaseModel):
    """Saved with every write of the lease holder, so a crash loses at most one heartbeat of wall time."""

    wall_seconds: float = 0
    last_seen: float = 0
    left_cleanly: bool = False


class Ledger:
    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self.key = key
        self.space = SPACE_PREFIX + key
        self.state = RunState()
        self.clock = Clock()
        self.revision = 0
        self._fencing_token: int | None = None
        self._clock_zero: float | None = None
        self._lock = asyncio.Lock()

    @property
    def scope(self) -> str:
        """The user in whose names the run is. Empty for the operator's runs, and for those of format 1."""
        return self.state.task.owner if "@" in self.key else ""

    @property
    def wall(self) -> timedelta:
        if self._clock_zero is None:
            return timedelta(seconds=self.clock.wall_seconds)
        return timedelta(seconds=time.monotonic() - self._clock_zero)

    async def refresh(self) -> list[RunEvent]:
        """Catch up, and return the events that were new."""
        async with self._lock:
            return await self._catch_up()

    async def take_up(self, fencing_token: int) -> None:
        """From here on the clock runs, and writes are fenced."""
        await self.refresh()
        started = RunEvent.Started()
        if self.state.is_taken_up:
            started.after_crash = not self.clock.left_cleanly
            started.downtime.FromTimedelta(timedelta(seconds=max(0, time.time() - self.clock.last_seen)))
        self._fencing_token = fencing_token
        self._clock_zero = time.monotonic() - self.clock.wall_seconds
        await self.record(RunEvent(started=started))

    async def record(self, *events: RunEvent, leaving: bool = False) -> None:
        await self.decide(lambda _: list(events), leaving=leaving)

    async def decide(
        self, choose: Callable[[RunState], list[RunEvent]], *, request_id: str = "", leaving: bool = False
    ) -> int:
        """Append what `choose` makes of the latest state, and return the sequence that came before it."""
        async with self._lock:
            before = await self._append(choose, request_id, leaving=leaving)
        assert before is not None
        return before

    @retry(retry=retry_if_result(lambda before: before is None))
    async def _append(
        self, choose: Callable[[RunState], list[RunEvent]], request_id: str, *, leaving: bool
    ) -> int | None:
        """None if another writer came first, and the choice must be made again."""
        if request_id and (first := await self._store.receipt(self.space, request_id)):
            return int(first)
        before = self.state.sequence
        events = choose(self.state)
        receipt = Receipt(request_id, str(before).encode()) if request_id else None
        values = self._values(events, leaving=leaving)
        try:
            await self._store.commit(
                self.space, self.revision, values, receipt=receipt, fencing_token=self._fencing_token
            )
        except MeshError as error:
            if error.reason is not Reason.CONFLICT:
                raise
            # The other writer may have been this one, on a connection that dropped.
            found = await self._catch_up()
            return before if events and found[: len(events)] == events else None
        await self._catch_up()
        return before

    def _values(self, events: list[RunEvent], *, leaving: bool) -> dict[str, bytes]:
        values = {}
        for sequence, event in enumerate(events, self.state.sequence + 1):
            event.MergeFrom(RunEvent(sequence=sequence, time=timestamp(datetime.now(UTC))))
            values[f"event/{sequence:012}"] = event.SerializeToString()
        if self._fencing_token is not None:
            clock = Clock(wall_seconds=self.wall.total_seconds(), last_seen=time.time(), left_cleanly=leaving)
            values[CLOCK_KEY] = clock.model_dump_json().encode()
        return values

    async def _catch_up(self) -> list[RunEvent]:
        changes = await self._store.changes(self.space, self.revision)
        events = []
        for entry in changes.entries:
            if entry.key == CLOCK_KEY:
                self.clock = Clock.model_validate_json(entry.value or b"")
            else:
                events.append(RunEvent.FromString(entry.value or b""))
                self.state.apply(events[-1])
        self.revision = changes.revision
        return events
