"""What happens with no caller: erasing what has been hidden for long enough, and dropping idle indexes."""

import asyncio
from functools import partial

import structlog

from nightmesh.core.errors import MeshError
from nightmesh.storage.store import Store, put
from nightmesh_memory.retrieval.cache import ERASURES, UserMemoryCache
from nightmesh_memory.store.forgetting import erase_due
from nightmesh_memory.store.record import now

SWEEP_SECONDS = 1


async def sweep_for_ever(store: Store, cache: UserMemoryCache) -> None:
    due: set[str] = set()
    revision = 0
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        cache.loaded.expire()
        try:
            changes = await store.changes(ERASURES, revision)
            for entry in changes.entries:
                (due.discard if entry.value is None else due.add)(entry.key)
            revision = changes.revision
            for key in sorted(due):
                await _erase_if_due(store, cache, key)
        except MeshError as error:
            structlog.get_logger().warning("cannot erase yet", reason=error.reason)


async def _erase_if_due(store: Store, cache: UserMemoryCache, key: str) -> None:
    when, _, space = key.partition("/")
    if float(when) <= now().timestamp():
        await cache.change(space, "", partial(erase_due, now=now()))
        await store.scrub()
        await put(store, ERASURES, {key: None})
