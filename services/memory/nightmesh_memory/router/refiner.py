"""An optional second look by the generative model, at statements whose structure the rules could not read.

It runs in the background, never on the read path. What it says counts only if the user's words hold it.
"""

import asyncio
import json
from contextlib import aclosing, suppress
from functools import partial

from nightmesh.core.errors import MeshError
from nightmesh.core.terms import mentions
from nightmesh.server.downstream import responses_of
from nightmesh.v1 import inference_pb2, inference_pb2_grpc
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.records import new_record
from nightmesh_memory.retrieval.cache import UserMemoryCache
from nightmesh_memory.store import versions
from nightmesh_memory.store.record_set import Draft

BACKLOG = 1000
REPLY_SECONDS = 300
_TEXT = {"type": "string", "minLength": 1, "maxLength": 200}
TOOL = inference_pb2.ToolSpec(
    name="fact",
    description="Record the fact that the user states about themself, in their own words.",
    parameters_json=json.dumps(
        {"type": "object", "properties": {"attribute": _TEXT, "value": _TEXT}, "required": ["attribute", "value"]}
    ),
)


class Refiner:
    def __init__(self, cache: UserMemoryCache, inference: "inference_pb2_grpc.InferenceServiceAsyncStub") -> None:
        self._cache = cache
        self._inference = inference
        self._backlog: asyncio.Queue[tuple[str, str]] = asyncio.Queue(BACKLOG)
        self.uses = 0
        self.failures = 0

    def offer(self, space: str, record_ids: list[str]) -> None:
        with suppress(asyncio.QueueFull):  # the statements are safe as they are
            for record_id in record_ids:
                self._backlog.put_nowait((space, record_id))

    async def serve(self) -> None:
        while True:
            space, record_id = await self._backlog.get()
            try:
                await self._refine(space, record_id)
            except MeshError:
                self.failures += 1

    async def _refine(self, space: str, record_id: str) -> None:
        async with self._cache.open(space) as memory:
            record = memory.records.get(record_id)
        if not record or not _is_unread(record):
            return
        message = inference_pb2.Message(role=inference_pb2.ROLE_USER, content=record.text)
        request = inference_pb2.GenerateRequest(
            messages=[message], tools=[TOOL], priority=inference_pb2.PRIORITY_BACKGROUND
        )
        request.sampling.max_tokens = 128
        async with aclosing(responses_of(self._inference.Generate(request, timeout=REPLY_SECONDS))) as events:
            *_, last = [event async for event in events]
        for call in last.completion.message.tool_calls[:1]:
            found = json.loads(call.arguments_json)
            fact = pb.Fact(attribute=found["attribute"], value=found["value"])
            await self._cache.change(space, "", partial(_attach, record_id, fact))
        self.uses += 1
        self.failures += bool(last.completion.format_error)


def _is_unread(record: pb.Record) -> bool:
    return record.state == pb.RECORD_STATE_ACTIVE and not record.HasField("fact")


def _attach(record_id: str, fact: pb.Fact, draft: Draft) -> None:
    if not (record := draft.get(record_id)) or not _is_unread(record):
        return
    found = new_record("", fact, record.origin)
    if mentions(record.text, fact.value) and mentions(record.text, fact.attribute):
        record.fact.CopyFrom(found.fact)
        versions.place(draft, record)
    else:
        found.state = pb.RECORD_STATE_QUARANTINED
        found.message = record.message
        found.follows = record.id
        versions.add(draft, found)
