"""Decoding with vLLM's `AsyncLLM`, embedded: it batches continuously and caches prefixes."""

import asyncio
import os
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from typing import Any

from prometheus_client import Gauge
from vllm import AsyncEngineArgs, SamplingParams
from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.metrics.loggers import StatLoggerBase

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.hub import fetch_model
from nightmesh.server.background import in_background
from nightmesh.server.server import Host
from nightmesh_inference.engines.local import Job, LocalEngine, Step
from nightmesh_inference.model import Model
from nightmesh_inference.settings import InferenceSettings

# vLLM refuses to start when one sequence of a model's full length, often 262,144, outgrows its cache.
MAX_DEFAULT_CONTEXT = 32768

KV_CACHE_USE = Gauge("nightmesh_kv_cache_use_ratio", "The share of the KV cache in use.")
ENGINE_REQUESTS = Gauge("nightmesh_engine_requests", "Requests inside the engine.", ["state"])


@asynccontextmanager
async def open_engine(host: Host[InferenceSettings]) -> AsyncIterator[LocalEngine]:
    settings = host.settings
    # vLLM's workers talk over unauthenticated sockets, and all run on this machine.
    for name, loopback in {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}.items():
        os.environ.setdefault(name, loopback)
    # A fork would copy gRPC's threads half-way.
    os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
    model = Model(fetch_model(settings.model), thinking=settings.thinking)
    with closing(VllmRuntime(model, settings)) as runtime:

        async def end_with_engine_core() -> None:
            host.fail(await runtime.death())

        async with in_background(end_with_engine_core()):
            yield LocalEngine(settings, model, runtime)


class SchedulerGauges(StatLoggerBase):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, engine_index: int = 0) -> None:
        """vLLM passes what its own loggers need."""

    def record(self, scheduler_stats: Any, *_: Any, **__: Any) -> None:
        if scheduler_stats is not None:
            KV_CACHE_USE.set(scheduler_stats.kv_cache_usage)
            ENGINE_REQUESTS.labels("running").set(scheduler_stats.num_running_reqs)
            ENGINE_REQUESTS.labels("waiting").set(scheduler_stats.num_waiting_reqs)

    def log_engine_initialized(self) -> None:
        """The service logs its own start."""


class VllmRuntime:
    name = "vllm"

    def __init__(self, model: Model, settings: InferenceSettings) -> None:
        self._end_tokens = sorted(model.end_tokens)
        self.context_length = settings.context_length or min(model.max_length, MAX_DEFAULT_CONTEXT)
        arguments = AsyncEngineArgs(
            model=str(model.folder),
            dtype=settings.dtype,
            quantization=settings.quantization,
            max_model_len=self.context_length,
            gpu_memory_utilization=settings.gpu_memory_share,
            tensor_parallel_size=settings.tensor_parallel,
            enforce_eager=settings.enforce_eager,
            enable_prefix_caching=True,
            language_model_only=True,
            scheduling_policy="priority",
        )
        arguments.structured_outputs_config.backend = "guidance"
        self._engine = AsyncLLM.from_engine_args(arguments, stat_loggers=[SchedulerGauges])

    async def decode(self, job: Job) -> AsyncGenerator[Step]:
        sampling = job.sampling
        parameters = SamplingParams(
            temperature=sampling.temperature,
            top_p=sampling.top_p if sampling.HasField("top_p") else 1.0,
            top_k=min(sampling.top_k, 2**31 - 1),
            seed=sampling.seed if sampling.HasField("seed") else None,
            stop_token_ids=self._end_tokens,
            max_tokens=job.max_tokens,
            structured_outputs=StructuredOutputsParams(grammar=job.grammar) if job.grammar else None,
            output_kind=RequestOutputKind.DELTA,
            detokenize=False,
        )
        prompt = {"type": "token", "prompt_token_ids": job.prompt}
        # vLLM serves the lowest priority first, and aborts a request when its generator is closed.
        request = self._engine.generate(prompt, parameters, uuid.uuid4().hex, priority=int(job.background))
        try:
            async with aclosing(request) as outputs:
                async for output in outputs:
                    [choice], times = output.outputs, output.metrics
                    waited = max(0.0, times.scheduled_ts - times.queued_ts)
                    yield Step(
                        choice.token_ids, output.num_cached_tokens or 0, waited, choice.finish_reason == "length"
                    )
        except EngineDeadError:
            raise _engine_died() from None

    async def death(self) -> MeshError:
        """Returns once the engine core has died."""
        while not self._engine.errored:  # noqa: ASYNC110  vLLM has no event for it
            await asyncio.sleep(1)
        return _engine_died()

    def close(self) -> None:
        self._engine.shutdown()


def _engine_died() -> MeshError:
    return MeshError(Reason.UNAVAILABLE, "vLLM's engine core has died.", "Start the service again: `nightmesh up`.")
