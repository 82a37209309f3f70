"""The change feed. It reads the store alone, so watching a user loads nothing."""

import asyncio
from collections.abc import AsyncIterator
from itertools import groupby

from nightmesh.storage.store import Store
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.retrieval.user_memory import ERASED_MARK, RECORD, read_record

POLL_SECONDS = 0.25


async def watch(store: Store, space: str, request: pb.WatchChangesRequest) -> AsyncIterator[pb.WatchChangesResponse]:
    after = request.after_revision
    while True:
        changes = await store.changes(space, after)
        for revision, entries in groupby(changes.entries, lambda entry: entry.revision):
            batch = pb.WatchChangesResponse(revision=revision)
            for entry in entries:
                if entry.key == ERASED_MARK:
                    batch.user_erased = True
                elif entry.key.startswith(RECORD):
                    record_id = entry.key.removeprefix(RECORD)
                    record = read_record(record_id, entry.value)
                    batch.changes.add(record_id=record_id, state=record.state if record else pb.RECORD_STATE_ERASED)
            if batch.changes or batch.user_erased:
                yield batch
        if not request.follow:
            return
        after = max(after, changes.revision)
        await asyncio.sleep(POLL_SECONDS)
