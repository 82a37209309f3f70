"""Decoding with vLLM's `AsyncLLM`, embedded: it batches continuously and caches prefixes."""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from prometheus_client import Gauge
from vllm import AsyncEngineArgs, SamplingParams
from vllm.platforms import current_platform
from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams
from vllm.usage.usage_lib import UsageContext
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError
from vllm.v1.metrics.loggers import StatLoggerBase

from nightmesh.core.errors import MeshError, Reason
from nightmesh_inference.engines.local import Job, Step
from nightmesh_inference.engines.vllm.memory import has_recurrent_state, sequences_that_fit
from nightmesh_inference.models.model import Model
from nightmesh_inference.settings import InferenceSettings

MAX_DEFAULT_CONTEXT = 32768
# As `max_model_len`: the model's own length, or else the longest that fits in memory.
LONGEST_THAT_FITS = -1
# A recurrent model's cache has blocks of hundreds of tokens. With this, a shorter prompt can hit it too.
PREFIX_MATCH_TOKENS = 16

KV_CACHE_USE = Gauge("nightmesh_kv_cache_use_ratio", "The share of the KV cache in use.")
ENGINE_REQUESTS = Gauge("nightmesh_engine_requests", "Requests inside the engine.", ["state"])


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
        arguments = AsyncEngineArgs(
            model=str(model.folder),
            dtype=settings.dtype,
            quantization=settings.quantization,
            max_model_len=settings.context_length or LONGEST_THAT_FITS,
            max_num_seqs=settings.max_sequences or _default_sequences(model, settings),
            prefix_match_unit=PREFIX_MATCH_TOKENS if has_recurrent_state(model.config) else None,
            gpu_memory_utilization=settings.gpu_memory_share,
            tensor_parallel_size=settings.tensor_parallel,
            enforce_eager=settings.enforce_eager,
            enable_prefix_caching=True,
            language_model_only=True,
            scheduling_policy="priority",
        )
        arguments.structured_outputs_config.backend = "guidance"
        self._engine = AsyncLLM.from_engine_args(
            arguments, usage_context=UsageContext.OPENAI_API_SERVER, stat_loggers=[SchedulerGauges]
        )
        fitted: int = self._engine.model_config.max_model_len
        self.context_length = settings.context_length or min(fitted, MAX_DEFAULT_CONTEXT)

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
                    [choice] = output.outputs
                    times = output.metrics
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


def _default_sequences(model: Model, settings: InferenceSettings) -> int | None:
    """None takes the default of `vllm serve` for this card, which costs no memory unless each sequence has a state."""
    if not has_recurrent_state(model.config) or current_platform.is_cpu():
        return None
    share = current_platform.get_device_total_memory() * settings.gpu_memory_share * settings.tensor_parallel
    weights = sum(path.stat().st_size for path in model.folder.glob("*.safetensors"))
    return sequences_that_fit(model.config, share - weights)


def _engine_died() -> MeshError:
    return MeshError(Reason.UNAVAILABLE, "vLLM's engine core has died.", "Start the service again: `nightmesh up`.")
