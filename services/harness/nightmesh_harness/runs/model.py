"""A run's requests to the model: each is audited, charged to the ledger, and repeated through an outage."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.downstream import responses_of
from nightmesh.v1 import inference_pb2 as pb
from nightmesh.v1.harness_pb2 import RunEvent
from nightmesh_harness.agent.messages import user
from nightmesh_harness.agent.rules import pinned
from nightmesh_harness.agent.small_models import needs_guiding
from nightmesh_harness.agent.tokens import count_tokens, room_after
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs import breakers, constraints
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.outage import through_outages

Result = TypeVar("Result")


class RunModel:
    def __init__(self, peers: Peers, ledger: Ledger, reply_tokens: int) -> None:
        self._peers = peers
        self._ledger = ledger
        self._task = ledger.state.task
        self._reply_tokens = reply_tokens
        self._constraint_tokens: int | None = None

    async def is_small(self) -> bool:
        return needs_guiding(await self._waiting(lambda: self._peers.inference.GetModel(pb.GetModelRequest())))

    def sampling(self, temperature: float) -> pb.Sampling:
        """The seed follows the ledger, so that no two tries draw alike."""
        return pb.Sampling(temperature=temperature, top_p=0.95, seed=self._ledger.state.sequence)

    async def reply(self, request: pb.GenerateRequest) -> pb.Completion | None:
        """None if the messages leave no room for one."""
        if ending := breakers.out_of_tokens(self._ledger.state):
            raise breakers.Halt(ending)
        count = await self._waiting(lambda: count_tokens(self._peers, list(request.messages), list(request.tools)))
        room = room_after(count, min(self._reply_tokens, request.sampling.max_tokens or self._reply_tokens))
        if room is None:
            return None
        request.sampling.max_tokens = room
        request.priority = pb.PRIORITY_BACKGROUND
        replied = constraints.audit(self._task, request)
        replied.constraint_tokens = await self._waiting(self._count_constraints)
        completion = await self._waiting(lambda: self._generate(request))
        if completion:
            replied.usage.CopyFrom(completion.usage)
            replied.contention = completion.timing.contention
            replied.tool_names.extend(call.name for call in completion.message.tool_calls)
            await self._ledger.record(RunEvent(replied=replied))
        return completion

    async def _generate(self, request: pb.GenerateRequest) -> pb.Completion | None:
        try:
            async with aclosing(responses_of(self._peers.inference.Generate(request))) as stream:
                events = [event async for event in stream]
        except MeshError as error:
            if error.reason is Reason.CONTEXT_OVERFLOW:  # the count was an estimate, and too low
                return None
            raise
        return events[-1].completion

    async def _count_constraints(self) -> int:
        if self._constraint_tokens is None:
            with_rules = await count_tokens(self._peers, [user(pinned(self._task))], [])
            without = await count_tokens(self._peers, [user("")], [])
            self._constraint_tokens = with_rules.tokens - without.tokens
        return self._constraint_tokens

    async def _waiting(self, call: Callable[[], Awaitable[Result]]) -> Result:
        return await through_outages(self._ledger, call, attempt_dropped=False)
