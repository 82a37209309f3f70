"""Running a changing call once for each request id."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from cachetools import TTLCache

from nightmesh.core.errors import MeshError, Reason

Result = TypeVar("Result")

REMEMBERED_SECONDS = 600
REMEMBERED_REQUESTS = 20_000


class Repeatable(Protocol):
    request_id: str


class IdempotentCalls:
    def __init__(self) -> None:
        self._running: dict[tuple[str, ...], asyncio.Future[Any]] = {}
        self._finished: TTLCache[tuple[str, ...], asyncio.Future[Any]] = TTLCache(
            REMEMBERED_REQUESTS, REMEMBERED_SECONDS
        )

    async def once(self, scope: str, request: Repeatable, change: Callable[[], Awaitable[Result]]) -> Result:
        if not request.request_id:
            return await change()
        key = (scope, type(request).__name__, request.request_id)
        if first := self._running.get(key) or self._finished.get(key):
            await asyncio.wait([first])
            if first.cancelled():
                hint = "Look at the workspace or call Rollback, then use a new `request_id`."
                raise MeshError(Reason.CONFLICT, "The first call with this id was cancelled part-way.", hint)
            repeated: Result = first.result()
            return repeated
        call = asyncio.ensure_future(change())
        self._running[key] = call
        try:
            return await call
        finally:
            del self._running[key]
            if call.cancelled() or not call.exception():  # a refused call changed nothing, and may be tried again
                self._finished[key] = call
