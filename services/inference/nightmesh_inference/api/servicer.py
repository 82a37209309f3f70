"""InferenceService: admits a request, streams the engine's reply, and times it."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import timedelta

from prometheus_client import Counter, Histogram

from nightmesh.core.plain import enum_word, enum_words
from nightmesh.server import Context
from nightmesh.server.telemetry import LATENCY_BUCKETS, exemplar, from_zero
from nightmesh.v1 import inference_pb2 as pb
from nightmesh.v1.inference_pb2_grpc import InferenceServiceServicer
from nightmesh_inference.api.admission import Admission
from nightmesh_inference.engines.base import Engine
from nightmesh_inference.gpu.monitor import GpuMonitor
from nightmesh_inference.request import read_conversation, read_request

QUEUE_SECONDS = Histogram("nightmesh_queue_seconds", "Wait for the engine.", ["contention"], buckets=LATENCY_BUCKETS)
FIRST_TOKEN_SECONDS = Histogram(
    "nightmesh_first_token_seconds", "Time to the first token.", ["contention"], buckets=LATENCY_BUCKETS
)
TOKEN_RATE = Histogram(
    "nightmesh_tokens_per_second", "Speed of decoding.", ["contention"], buckets=[2**n for n in range(12)]
)
TOKEN_KINDS = ("prompt", "completion", "cached")
TOKENS = from_zero(Counter("nightmesh_tokens", "Tokens read and written.", ["kind"]), TOKEN_KINDS)
GENERATIONS = Counter("nightmesh_generations", "Finished generations.", ["finish_reason"])
from_zero(GENERATIONS, enum_words(pb.FinishReason.DESCRIPTOR))
for timing_metric in (QUEUE_SECONDS, FIRST_TOKEN_SECONDS, TOKEN_RATE):
    from_zero(timing_metric, enum_words(pb.Contention.DESCRIPTOR))


class InferenceServicer(InferenceServiceServicer):
    def __init__(self, engine: Engine, admission: Admission, gpus: GpuMonitor) -> None:
        self._engine = engine
        self._admission = admission
        self._gpus = gpus

    async def Generate(self, request: pb.GenerateRequest, context: Context) -> AsyncIterator[pb.GenerateResponse]:
        started = time.monotonic()
        first_token = None
        checked = read_request(request)
        with self._admission.admit(background=checked.background):
            async with aclosing(self._engine.generate(checked)) as events:
                async for event in events:
                    first_token = first_token or time.monotonic()
                    if event.HasField("completion"):
                        self._add_timing(event.completion, started, first_token)
                    if event.WhichOneof("event"):
                        yield event

    async def CountTokens(self, request: pb.CountTokensRequest, context: Context) -> pb.CountTokensResponse:
        return await self._engine.count(read_conversation(request.messages, request.tools))

    async def GetModel(self, request: pb.GetModelRequest, context: Context) -> pb.GetModelResponse:
        response = pb.GetModelResponse(active_requests=self._admission.active)
        response.MergeFrom(await self._engine.describe())
        return response

    def _add_timing(self, completion: pb.Completion, started: float, first_token: float) -> None:
        timing = completion.timing
        usage = completion.usage
        timing.first_token.FromTimedelta(timedelta(seconds=first_token - started))
        timing.contention = self._gpus.verdict_since(started)
        verdict = enum_word(pb.Contention.DESCRIPTOR, timing.contention)
        FIRST_TOKEN_SECONDS.labels(verdict).observe(first_token - started, exemplar())
        if usage.completion_tokens > 1:
            timing.tokens_per_second = (usage.completion_tokens - 1) / max(time.monotonic() - first_token, 1e-6)
            TOKEN_RATE.labels(verdict).observe(timing.tokens_per_second)
        if timing.HasField("queue"):
            QUEUE_SECONDS.labels(verdict).observe(timing.queue.ToTimedelta().total_seconds())
        for kind in TOKEN_KINDS:
            TOKENS.labels(kind).inc(getattr(usage, f"{kind}_tokens"))
        GENERATIONS.labels(enum_word(pb.FinishReason.DESCRIPTOR, completion.finish_reason)).inc()
