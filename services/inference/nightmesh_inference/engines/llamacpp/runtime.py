"""Generating with llama.cpp: the prompt is read from where the cache ends, and the grammar masks each token."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from typing import Any

import llama_cpp
import llguidance
import numpy as np
import psutil

from nightmesh.core.hub import fetch_model
from nightmesh.server.server import Host
from nightmesh.v1.inference_pb2 import Sampling
from nightmesh_inference.engines.llamacpp.context import BATCH_TOKENS, Context
from nightmesh_inference.engines.llamacpp.conversion import converted
from nightmesh_inference.engines.llamacpp.prefix_cache import PrefixCache
from nightmesh_inference.engines.local import Job, LocalEngine, Step
from nightmesh_inference.engines.serial import GREEDY_BELOW, MAX_DEFAULT_CONTEXT, Emit, SerialRuntime
from nightmesh_inference.models.model import Model
from nightmesh_inference.settings import InferenceSettings

# Writing is bound by the memory's speed. More threads than this mostly wait for the slowest core.
MAX_DEFAULT_THREADS = 16


@asynccontextmanager
async def open_engine(host: Host[InferenceSettings]) -> AsyncIterator[LocalEngine]:
    settings = host.settings
    model = await asyncio.to_thread(Model, fetch_model(settings.model), thinking=settings.thinking)
    with closing(await asyncio.to_thread(LlamaDecoder, model, settings)) as decoder:
        async with aclosing(SerialRuntime(decoder)) as runtime:
            yield LocalEngine(settings, model, runtime)


def default_threads() -> int:
    """One for each physical core that this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else MAX_DEFAULT_THREADS
    return min(psutil.cpu_count(logical=False) or usable, usable, MAX_DEFAULT_THREADS)


class LlamaDecoder:
    name = "llamacpp"

    def __init__(self, model: Model, settings: InferenceSettings) -> None:
        self.context_length = settings.context_length or min(model.max_length, MAX_DEFAULT_CONTEXT)
        self._model = model
        path = converted(model.folder, settings.quantization)
        self._context = Context(path, self.context_length, settings.threads or default_threads())
        self._cache = PrefixCache(self._context)

    def run(self, job: Job, emit: Emit) -> None:
        cached = self._cache.load_prefix(job.prompt)
        matcher = llguidance.LLMatcher(self._model.vocabulary, job.grammar, log_level=0) if job.grammar else None
        # llama.cpp rounds a batch and a single token differently. The last token is read alone, as it
        # is when the rest comes from the cache, so that a request which is sent again gets the same reply.
        *leading, last = job.prompt[cached:]
        for start in range(0, len(leading), BATCH_TOKENS):
            self._context.read(leading[start : start + BATCH_TOKENS])
            emit(Step([], cached))
        unread = [last]
        room = job.max_tokens
        with _sampler(job.sampling) as sampler:
            while True:
                self._context.read(unread)
                unread = self._next_tokens(sampler, matcher)[:room]
                room -= len(unread)
                ended = unread[-1] in self._model.end_tokens
                emit(Step(unread, cached, cut_off=not room and not ended))
                if ended or not room:
                    return

    def close(self) -> None:
        self._context.close()

    def _next_tokens(self, sampler: Any, matcher: llguidance.LLMatcher | None) -> list[int]:
        """One sampled token, and then those that the grammar leaves no choice about: they are read in one pass."""
        if matcher is None:
            return [self._choose(sampler)]
        logits = self._context.logits()
        allowed = np.frombuffer(matcher.compute_logit_bias(), dtype=np.uint8)[: len(logits)]
        logits[allowed == 0] = -np.inf
        token = self._choose(sampler)
        matcher.consume_token(token)
        forced = matcher.compute_ff_tokens()[: BATCH_TOKENS - 1]
        matcher.consume_tokens(forced)
        return [token, *forced]

    def _choose(self, sampler: Any) -> int:
        return int(self._context.logits().argmax()) if sampler is None else self._context.sample(sampler)


@contextmanager
def _sampler(sampling: Sampling) -> Iterator[Any]:
    """llama.cpp's chain of samplers, in the order that vLLM and transformers apply them. None means greedy."""
    if sampling.temperature < GREEDY_BELOW:
        yield None
        return
    # The largest seed asks llama.cpp for a random one.
    seed = sampling.seed % llama_cpp.LLAMA_DEFAULT_SEED if sampling.HasField("seed") else llama_cpp.LLAMA_DEFAULT_SEED
    stages = [
        llama_cpp.llama_sampler_init_temp(sampling.temperature),
        llama_cpp.llama_sampler_init_top_k(min(sampling.top_k, 2**31 - 1)),
        llama_cpp.llama_sampler_init_top_p(sampling.top_p if sampling.HasField("top_p") else 1, 1),
        llama_cpp.llama_sampler_init_dist(seed),
    ]
    chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
    for stage in stages:
        llama_cpp.llama_sampler_chain_add(chain, stage)
    try:
        yield chain
    finally:
        llama_cpp.llama_sampler_free(chain)
