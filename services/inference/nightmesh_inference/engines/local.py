"""A model in this process. The template, the grammar and the parser are the same on vLLM and on torch."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

import llguidance
import llguidance.hf
from tokenizers.decoders import DecodeStream

from nightmesh.core.errors import require
from nightmesh.core.times import duration
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.formats.base import CLOSE, OPEN
from nightmesh_inference.grammar import grammar_for
from nightmesh_inference.reply import THINK_CLOSE, THINK_OPEN, ReplyReader
from nightmesh_inference.request import Conversation, Request, context_overflow
from nightmesh_inference.settings import InferenceSettings
from nightmesh_inference.template import ChatTemplate, Prompt

MARKERS = (OPEN, CLOSE, THINK_OPEN, THINK_CLOSE)
# No real text has so many. A prompt that would not fit even so is not tokenized: megabytes take seconds.
MOST_CHARACTERS_IN_A_TOKEN = 32


@dataclass(frozen=True)
class Job:
    prompt: list[int]
    max_tokens: int
    sampling: pb.Sampling
    grammar: str | None
    background: bool


@dataclass(frozen=True)
class Step:
    token_ids: list[int]
    cached_tokens: int
    queue_seconds: float
    cut_off: bool = False


class Runtime(Protocol):
    """Turns token ids into more token ids."""

    context_length: int

    def decode(self, job: Job) -> AsyncGenerator[Step]: ...


class LocalEngine:
    def __init__(self, settings: InferenceSettings, template: ChatTemplate, runtime: Runtime) -> None:
        self._settings, self._template, self._runtime = settings, template, runtime
        self._vocabulary = llguidance.hf.from_tokenizer(template.tokenizer)
        added = template.tokenizer.get_added_vocab()
        markers = {marker: added[marker] for marker in MARKERS if marker in added}
        self._special = {marker: token for marker, token in markers.items() if self._vocabulary.is_special_token(token)}
        tokens = template.tokenizer.added_tokens_decoder
        self._silent = {token for token in tokens if tokens[token].special} - set(markers.values())

    async def describe(self) -> pb.GetModelResponse:
        return pb.GetModelResponse(
            engine=self._settings.engine,
            model=self._settings.model,
            context_length=self._runtime.context_length,
            tool_format=self._template.tool_format.name,
        )

    async def count(self, conversation: Conversation) -> pb.CountTokensResponse:
        if (fewest := conversation.characters // MOST_CHARACTERS_IN_A_TOKEN) > self._runtime.context_length:
            return pb.CountTokensResponse(tokens=fewest, estimated=True, context_length=self._runtime.context_length)
        prompt = await asyncio.to_thread(self._template.render, conversation)
        return pb.CountTokensResponse(tokens=len(prompt.token_ids), context_length=self._runtime.context_length)

    async def generate(self, request: Request) -> AsyncGenerator[pb.GenerateResponse]:
        prompt, job = await asyncio.to_thread(self._prepare, request)
        reader = ReplyReader(
            self._template.tool_format, request.callable_tools, request.sampling.stop, is_thinking=prompt.is_thinking
        )
        tokenizer, decoder = self._template.tokenizer.backend_tokenizer, DecodeStream(skip_special_tokens=False)
        generated, step = 0, Step([], 0, 0)
        async with aclosing(self._runtime.decode(job)) as steps:
            async for step in steps:
                generated += len(step.token_ids)
                spoken = [token for token in step.token_ids if token not in self._silent]
                for event in reader.feed("".join(decoder.step(tokenizer, token) or "" for token in spoken)):
                    yield event
                if generated == len(step.token_ids):
                    yield pb.GenerateResponse()  # marks the first token, even one that shows nothing yet
                if reader.stopped:
                    break
        for event in reader.flush():
            yield event
        completion = reader.complete(cut_off=step.cut_off and not reader.stopped)
        usage = pb.Usage(prompt_tokens=len(job.prompt), completion_tokens=generated, cached_tokens=step.cached_tokens)
        completion.MergeFrom(
            pb.Completion(usage=usage, timing=pb.Timing(queue=duration(timedelta(seconds=step.queue_seconds))))
        )
        yield pb.GenerateResponse(completion=completion)

    def _prepare(self, request: Request) -> tuple[Prompt, Job]:
        if (size := request.conversation.characters) // MOST_CHARACTERS_IN_A_TOKEN > self._runtime.context_length:
            raise context_overflow(f"{size:,} characters exceed {self._runtime.context_length:,} tokens.")
        prompt = self._template.render(request.conversation)
        max_tokens = request.reply_budget(len(prompt.token_ids), self._runtime.context_length)
        grammar = self._grammar(request, prompt) if request.callable_tools and self._settings.grammar else None
        return prompt, Job(prompt.token_ids, max_tokens, request.sampling, grammar, request.background)

    def _grammar(self, request: Request, prompt: Prompt) -> str:
        template = self._template
        lark = grammar_for(
            request, template.tool_format, self._special, may_think=template.may_think, is_thinking=prompt.is_thinking
        )
        grammar = llguidance.LLMatcher.grammar_from_lark(lark)
        problem = llguidance.LLMatcher.validate_grammar(grammar, self._vocabulary)
        require(not problem, f"No call can satisfy the tools' schemas: {problem[:300]}", "Simplify the schemas.")
        return grammar
