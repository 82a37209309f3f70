"""Work that goes on beside its caller, never outlives it, and never dies unseen."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, ParamSpec, TypeVar

import structlog

from nightmesh.core.errors import SEE_LOGS, MeshError, Reason

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_supervisors: dict[asyncio.Task[Any] | None, Callable[[MeshError], None]] = {}

log = structlog.get_logger()


@contextmanager
def supervising(on_death: Callable[[MeshError], None]) -> Iterator[None]:
    """Call `on_death` when work that the current task puts in the background fails."""
    task = asyncio.current_task()
    _supervisors[task] = on_death
    try:
        yield
    finally:
        del _supervisors[task]


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, Result]) -> AsyncIterator[asyncio.Task[Result]]:
    """A service's lifespan is supervised: if work that it starts fails, the service stops.

    Any other caller must look at the task's result itself.
    """
    on_death = _supervisors.get(asyncio.current_task())
    name = getattr(work, "__qualname__", "")

    def report(task: asyncio.Task[Result]) -> None:
        if on_death and (task.cancelled() or task.exception()):
            error = None if task.cancelled() else task.exception()
            log.error("a background task died", task=name, exc_info=error)
            on_death(MeshError(Reason.INTERNAL, f"The background task {name} died.", SEE_LOGS))

    task = asyncio.create_task(work)
    task.add_done_callback(report)
    try:
        yield task
    finally:
        task.remove_done_callback(report)
        task.cancel()
        await asyncio.wait([task])


async def to_completion(work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
    """Run blocking work in a thread. A cancellation waits for it, so that the caller's lock outlasts it."""
    thread = asyncio.ensure_future(asyncio.to_thread(work, *args, **kwargs))
    try:
        return await asyncio.shield(thread)
    finally:
        await asyncio.wait([thread])
