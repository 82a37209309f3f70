"""A run's requests to the model: each is audited, charged to the ledger, and repeated through an outage."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.downstream import responses_of
from nightmesh.v1 import inference_pb2 as pb
from nightmesh.v1.harness_pb2 import Item, RunEvent
from nightmesh_harness.conversation import reply_room, user
from nightmesh_harness.peers import Peers
from nightmesh_harness.runs import constraints
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.outage import Patience

Result = TypeVar("Result")

# A first try takes the likeliest tokens; a second that did so too would only repeat it.
RETRY_SAMPLING = pb.Sampling(temperature=0.7, top_p=0.95)


class RunModel:
    def __init__(self, peers: Peers, ledger: Ledger, tools: list[pb.ToolSpec], reply_tokens: int) -> None:
        self._peers, self._ledger, self._tools, self._reply_tokens = peers, ledger, tools, reply_tokens
        self._task, self._patience = ledger.state.task, Patience(ledger)
        self._constraint_tokens: int | None = None

    async def reply(self, messages: list[pb.Message], item: Item, *, must_call: bool) -> pb.Completion | None:
        """None if the messages leave no room for one."""
        tools = constraints.narrowed(self._tools, item)
        room = await self._patiently(lambda: reply_room(self._peers, messages, tools, self._reply_tokens))
        if room is None:
            return None
        request = pb.GenerateRequest(messages=messages, tools=tools, priority=pb.PRIORITY_BACKGROUND)
        request.tool_choice.mode = pb.ToolChoice.MODE_REQUIRED if must_call else pb.ToolChoice.MODE_AUTO
        request.sampling.max_tokens = room
        if self._ledger.state.failures[item.id]:
            request.sampling.MergeFrom(RETRY_SAMPLING)
            request.sampling.seed = self._ledger.state.sequence
        replied = constraints.audit(self._task, request)
        replied.constraint_tokens = await self._patiently(self._count_constraints)
        if completion := await self._patiently(lambda: self._generate(request)):
            replied.usage.CopyFrom(completion.usage)
            replied.contention = completion.timing.contention
            replied.tool_names.extend(call.name for call in completion.message.tool_calls)
            await self._ledger.record(RunEvent(replied=replied))
        return completion

    async def _generate(self, request: pb.GenerateRequest) -> pb.Completion | None:
        try:
            async with aclosing(responses_of(self._peers.inference.Generate(request))) as events:
                return [event.completion async for event in events if event.HasField("completion")][0]  # noqa: RUF015
        except MeshError as error:
            if error.reason is Reason.CONTEXT_OVERFLOW:  # the count was an estimate, and too low
                return None
            raise

    async def _count_constraints(self) -> int:
        async def count(text: str) -> int:
            return (await self._peers.inference.CountTokens(pb.CountTokensRequest(messages=[user(text)]))).tokens

        if self._constraint_tokens is None:
            self._constraint_tokens = await count(constraints.pinned(self._task)) - await count("")
        return self._constraint_tokens

    async def _patiently(self, call: Callable[[], Awaitable[Result]]) -> Result:
        while True:
            try:
                return await call()
            except MeshError as error:
                await self._patience.wait_out(error, attempt_dropped=False)
