"""Generating with plain transformers. It is the slowest engine, and runs any model that transformers can."""

import asyncio
import warnings
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import llguidance
import numpy as np
import psutil
import torch
from transformers import AutoModelForCausalLM, DynamicCache, GenerationConfig
from transformers.cache_utils import DynamicLayer

from nightmesh.core.hub import fetch_model
from nightmesh.server.server import Host
from nightmesh.v1.inference_pb2 import Sampling
from nightmesh_inference.engines.local import Job, LocalEngine, Step
from nightmesh_inference.engines.serial import GREEDY_BELOW, MAX_DEFAULT_CONTEXT, Emit, SerialRuntime, reusable_length
from nightmesh_inference.models.model import Model
from nightmesh_inference.settings import InferenceSettings

# Between two chunks of a prompt, a cancelled request is noticed.
PROMPT_CHUNK = 256


@asynccontextmanager
async def open_engine(host: Host[InferenceSettings]) -> AsyncIterator[LocalEngine]:
    settings = host.settings
    model = await asyncio.to_thread(Model, fetch_model(settings.model), thinking=settings.thinking)
    async with aclosing(SerialRuntime(await asyncio.to_thread(TorchDecoder, model, settings))) as runtime:
        yield LocalEngine(settings, model, runtime)


class TorchDecoder:
    name = "torch"

    def __init__(self, model: Model, settings: InferenceSettings) -> None:
        self.context_length = settings.context_length or min(model.max_length, MAX_DEFAULT_CONTEXT)
        self._model = model
        # The new name is unknown to the transformers releases that vLLM needs.
        warnings.filterwarnings("ignore", "`past_key_values` is deprecated")
        if settings.threads:
            torch.set_num_threads(settings.threads)
        self._network: Any = AutoModelForCausalLM.from_pretrained(model.folder, dtype=_dtype(model, settings))
        self._network.to("cuda" if torch.cuda.is_available() else "cpu")
        # The request says how to sample, so none of the model's own defaults may apply here.
        ends = sorted(model.end_tokens)
        self._network.generation_config = GenerationConfig(eos_token_id=ends, pad_token_id=ends[0], use_cache=True)
        self._cache = DynamicCache(config=self._network.config)
        self._cached_ids: list[int] = []

    @torch.inference_mode()
    def run(self, job: Job, emit: Emit) -> None:
        cached = self._rewind_to(job.prompt)
        prompt = torch.tensor([job.prompt], device=self._network.device)
        for end in range(cached + PROMPT_CHUNK, len(job.prompt), PROMPT_CHUNK):
            chunk = prompt[:, end - PROMPT_CHUNK : end]
            self._network(chunk, past_key_values=self._cache, use_cache=True, logits_to_keep=1)
            self._cached_ids = job.prompt[:end]
            emit(Step([], cached))
        matcher = llguidance.LLMatcher(self._model.vocabulary, job.grammar, log_level=0) if job.grammar else None

        def on_token(sequence: torch.Tensor, *_: Any, **__: Any) -> bool:
            *self._cached_ids, token = sequence[0].tolist()
            if matcher:
                matcher.consume_token(token)
            is_last = sequence.shape[1] == len(job.prompt) + job.max_tokens
            emit(Step([token], cached, cut_off=is_last and token not in self._model.end_tokens))
            return False

        torch.manual_seed(job.sampling.seed if job.sampling.HasField("seed") else torch.seed())
        self._network.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            past_key_values=self._cache,
            max_new_tokens=job.max_tokens,
            logits_processor=[lambda _, logits: _masked(logits, matcher)] if matcher else [],
            stopping_criteria=[on_token],
            **_sampling_options(job.sampling),
        )

    def _rewind_to(self, prompt: list[int]) -> int:
        """Drops from the cache all but the prefix that it shares with `prompt`, and returns that prefix's length."""
        shared = reusable_length(self._cached_ids, prompt)
        surplus = self._cache.get_seq_length() - shared
        # Sliding windows and recurrent states have thrown away what going back would need.
        can_rewind = all(type(layer) is DynamicLayer for layer in self._cache.layers)
        if not shared or (surplus and not can_rewind):
            shared = 0
            self._cache = DynamicCache(config=self._network.config)
        elif surplus:
            self._cache.crop(-surplus)
        del self._cached_ids[shared:]
        return shared


def _dtype(model: Model, settings: InferenceSettings) -> str:
    """Most CPUs are many times faster in float32, so it is used where the weights fit in the free memory."""
    if settings.dtype != "auto" or torch.cuda.is_available():
        return settings.dtype
    fits = 0 < model.parameter_count * 4 < psutil.virtual_memory().available * 0.75
    return "float32" if fits else "auto"


def _masked(logits: torch.Tensor, matcher: llguidance.LLMatcher) -> torch.Tensor:
    allowed = np.frombuffer(matcher.compute_logit_bias(), dtype=np.uint8)[: logits.shape[-1]]
    return logits.masked_fill(torch.from_numpy(allowed == 0).to(logits.device), -torch.inf)


def _sampling_options(sampling: Sampling) -> dict[str, Any]:
    if sampling.temperature < GREEDY_BELOW:
        return {"do_sample": False}
    top_p = sampling.top_p if sampling.HasField("top_p") else 1.0
    return {"do_sample": True, "temperature": sampling.temperature, "top_k": sampling.top_k, "top_p": top_p}
