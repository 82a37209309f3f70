"""What happens with no caller: erasing what has been hidden for long enough, and dropping idle indexes."""

import asyncio
from functools import partial

import structlog

from nightmesh.core.errors import MeshError
from nightmesh.storage.store import Store, put
from nightmesh_memory.library import ERASURES, Library
from nightmesh_memory.records.forgetting import erase_hidden
from nightmesh_memory.records.record import now

SWEEP_SECONDS = 1


async def sweep_for_ever(store: Store, library: Library) -> None:
    due: set[str] = set()
    revision = 0
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        library.shelves.expire()
        try:
            changes = await store.changes(ERASURES, revision)
            for entry in changes.entries:
                (due.discard if entry.value is None else due.add)(entry.key)
            revision = changes.revision
            for key in sorted(due):
                await _erase_if_due(store, library, key)
        except MeshError as error:
            structlog.get_logger().warning("cannot erase yet", reason=error.reason)


async def _erase_if_due(store: Store, library: Library, key: str) -> None:
    when, _, space = key.partition("/")
    if float(when) <= now().timestamp():
        await library.change(space, "", partial(erase_hidden, due_by=now()))
        await store.scrub()
        await put(store, ERASURES, {key: None})
