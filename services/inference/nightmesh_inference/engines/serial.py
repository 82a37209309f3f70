"""A runtime for a decoder that serves one request at a time, on a thread of its own. Chat goes ahead of runs."""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from queue import PriorityQueue
from typing import Protocol

from nightmesh_inference.engines.local import Job, Step

# A longer context costs memory, and minutes to read on a CPU.
MAX_DEFAULT_CONTEXT = 8192
GREEDY_BELOW = 1e-3

Emit = Callable[[Step], None]


class Abandoned(Exception):
    """Nobody is waiting for the reply any more."""


class Decoder(Protocol):
    name: str
    context_length: int

    def run(self, job: Job, emit: Emit) -> None:
        """Blocks until the reply is whole. `emit` raises Abandoned to end it early."""


@dataclass(order=True)
class Ticket:
    is_background: bool
    arrival: int
    job: Job = field(compare=False)
    deliver: Callable[[Step | Exception | None], object] = field(compare=False)
    issued: float = field(compare=False, default_factory=time.monotonic)
    abandoned: bool = field(compare=False, default=False)


class SerialRuntime:
    def __init__(self, decoder: Decoder) -> None:
        self.name = decoder.name
        self.context_length = decoder.context_length
        self._decoder = decoder
        self._tickets: PriorityQueue[Ticket] = PriorityQueue()
        self._arrivals = itertools.count()
        self._thread = ThreadPoolExecutor(1, decoder.name)
        self._closed = False

    async def decode(self, job: Job) -> AsyncGenerator[Step]:
        loop = asyncio.get_running_loop()
        steps = asyncio.Queue[Step | Exception | None]()

        def deliver(step: Step | Exception | None) -> None:
            loop.call_soon_threadsafe(steps.put_nowait, step)

        ticket = Ticket(job.background, next(self._arrivals), job, deliver)
        self._tickets.put(ticket)
        self._thread.submit(self._serve_first_ticket)
        try:
            while step := await steps.get():
                if isinstance(step, Exception):
                    raise step
                yield step
        finally:
            ticket.abandoned = True

    async def aclose(self) -> None:
        """Returns once the decoder is idle, and so can be freed."""
        self._closed = True
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)

    def _serve_first_ticket(self) -> None:
        ticket = self._tickets.get()
        if ticket.abandoned:
            return
        waited = time.monotonic() - ticket.issued

        def emit(step: Step) -> None:
            if ticket.abandoned or self._closed:
                raise Abandoned
            ticket.deliver(replace(step, queue_seconds=waited))

        try:
            self._decoder.run(ticket.job, emit)
        except Abandoned:
            pass
        except Exception as error:
            ticket.deliver(error)
        else:
            ticket.deliver(None)


def reusable_length(cached: Sequence[int], prompt: Sequence[int]) -> int:
    """How many tokens of the prompt are in the cache. Its last one is always read again, for its logits."""
    longest = min(len(cached), len(prompt) - 1)
    return next((index for index in range(longest) if cached[index] != prompt[index]), longest)
