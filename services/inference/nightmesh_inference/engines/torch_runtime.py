"""Decoding with transformers, one request at a time, for a machine with no vLLM."""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from queue import PriorityQueue
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, TopKLogitsWarper, TopPLogitsWarper

from nightmesh.v1.inference_pb2 import Sampling
from nightmesh_inference.engines.local import Job, Step
from nightmesh_inference.engines.lookahead import guess_after
from nightmesh_inference.engines.packed_linear import fit_to_processor
from nightmesh_inference.engines.prefix_cache import PrefixCache
from nightmesh_inference.settings import InferenceSettings

MAX_DEFAULT_CONTEXT = 8192
# Between two chunks a cancelled request is noticed.
PREFILL_CHUNK = 256


@dataclass(order=True)
class Ticket:
    place: tuple[bool, int]
    job: Job = field(compare=False)
    deliver: Callable[[Step | Exception | None], object] = field(compare=False)
    issued: float = field(compare=False, default_factory=time.monotonic)
    abandoned: bool = field(compare=False, default=False)


class TorchRuntime:
    def __init__(self, folder: Path, tokenizer: Any, settings: InferenceSettings) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        is_fitted = settings.dtype == "auto" and self._device == "cpu"
        self._model: Any = AutoModelForCausalLM.from_pretrained(
            folder, dtype="bfloat16" if is_fitted else settings.dtype
        )
        self._model.to(self._device).eval()
        if is_fitted:
            fit_to_processor(self._model)
        config = self._model.config.get_text_config()
        self.context_length: int = settings.context_length or min(config.max_position_embeddings, MAX_DEFAULT_CONTEXT)
        ends = self._model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self._vocabulary = llguidance.hf.from_tokenizer(tokenizer, n_vocab=config.vocab_size)
        self._prefix = PrefixCache(self._model.config)
        self._tickets: PriorityQueue[Ticket] = PriorityQueue()
        self._arrivals = itertools.count()
        self._thread = ThreadPoolExecutor(1, "torch")

    async def decode(self, job: Job) -> AsyncGenerator[Step]:
        loop, steps = asyncio.get_running_loop(), asyncio.Queue[Step | Exception | None]()
        place = (job.background, next(self._arrivals))
        ticket = Ticket(place, job, lambda step: loop.call_soon_threadsafe(steps.put_nowait, step))
        self._tickets.put(ticket)
        self._thread.submit(self._serve_first_ticket)
        try:
            while step := await steps.get():
                if isinstance(step, Exception):
                    raise step
                yield step
        finally:
            ticket.abandoned = True

    @torch.inference_mode()
    def _serve_first_ticket(self) -> None:
        ticket, ending = self._tickets.get(), None
        try:
            for step in self._steps(ticket):
                ticket.deliver(step)
        except Exception as error:
            self._prefix.clear()
            ending = error
        if not ticket.abandoned:
            ticket.deliver(ending)

    def _steps(self, ticket: Ticket) -> Iterator[Step]:
        if ticket.abandoned:
            return
        job, waited = ticket.job, time.monotonic() - ticket.issued
        cached = self._prefix.rewind_to(job.prompt)
        matcher = llguidance.LLMatcher(self._vocabulary, job.grammar, log_level=0) if job.grammar else None
        generator = torch.Generator()
        generator.manual_seed(job.sampling.seed if job.sampling.HasField("seed") else generator.seed())
        sequence, longest = list(job.prompt), len(job.prompt) + job.max_tokens
        while not ticket.abandoned:
            if len(unread := sequence[self._prefix.rewind_to(sequence) :]) > PREFILL_CHUNK:
                self._read(unread[:PREFILL_CHUNK], 1)
                continue
            guess = guess_after(sequence) if self._prefix.can_rewind else []
            logits, made = self._read(unread + guess, 1 + len(guess)), list[int]()
            # Each row of logits holds for as long as the guess has been right.
            while made == guess[: len(made)]:
                tokens = _next_tokens(logits[len(made)], job.sampling, generator, matcher)[: longest - len(sequence)]
                made += tokens
                sequence += tokens
                ended, is_full = tokens[-1] in self._ends, len(sequence) == longest
                yield Step(tokens, cached, waited, cut_off=is_full and not ended)
                if ended or is_full:
                    return

    def _read(self, tokens: list[int], rows: int) -> torch.Tensor:
        """Run tokens through the model, and return the logits that follow each of the last `rows`."""
        inputs = torch.tensor([tokens], device=self._device)
        output = self._model(inputs, past_key_values=self._prefix.cache, use_cache=True, logits_to_keep=rows)
        self._prefix.token_ids += tokens
        logits: torch.Tensor = output.logits[0].float().cpu()
        return logits


def _next_tokens(
    logits: torch.Tensor, sampling: Sampling, generator: torch.Generator, matcher: llguidance.LLMatcher | None
) -> list[int]:
    """One sampled token, and then those that the grammar leaves no choice about: they are read in one pass."""
    if matcher is None:
        return [_sample(logits, sampling, generator)]
    forbidden = np.frombuffer(matcher.compute_logit_bias(), dtype=np.uint8)[: len(logits)] == 0
    token = _sample(logits.masked_fill(torch.from_numpy(forbidden), -torch.inf), sampling, generator)
    matcher.consume_token(token)
    forced = matcher.compute_ff_tokens()
    matcher.consume_tokens(forced)
    return [token, *forced]


def _sample(logits: torch.Tensor, sampling: Sampling, generator: torch.Generator) -> int:
    if sampling.temperature < 1e-3:
        return int(logits.argmax())
    scores: Any = logits[None] / sampling.temperature
    if sampling.top_k:
        scores = TopKLogitsWarper(sampling.top_k)(scores, scores)
    if sampling.HasField("top_p"):
        scores = TopPLogitsWarper(sampling.top_p)(scores, scores)
    return int(torch.multinomial(scores.softmax(-1), 1, generator=generator))
