"""A model in this process. The template, the grammar and the parser are the same on every runtime."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

import llguidance
from tokenizers.decoders import DecodeStream

from nightmesh.core.errors import require
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.engines.watchdog import Watchdog
from nightmesh_inference.formats.grammar import Markers, grammar_for
from nightmesh_inference.formats.reply import ReplyReader
from nightmesh_inference.models.model import Model
from nightmesh_inference.models.template import Prompt
from nightmesh_inference.request import Conversation, Request, context_overflow
from nightmesh_inference.settings import InferenceSettings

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
    """One with no tokens says that the prompt is still being read."""

    token_ids: list[int]
    cached_tokens: int
    queue_seconds: float = 0
    cut_off: bool = False


class Runtime(Protocol):
    """Turns token ids into more token ids."""

    name: str
    context_length: int

    def decode(self, job: Job) -> AsyncGenerator[Step]: ...


class LocalEngine:
    def __init__(self, settings: InferenceSettings, model: Model, runtime: Runtime) -> None:
        self._settings = settings
        self._model = model
        self._template = model.template
        self._runtime = runtime
        self._watchdog = Watchdog(settings.model_timeout_seconds)

    async def describe(self) -> pb.GetModelResponse:
        return pb.GetModelResponse(
            engine=self._runtime.name,
            model=self._settings.model,
            context_length=self._runtime.context_length,
            tool_format=self._template.tool_format.name,
            parameter_count=self._model.parameter_count,
        )

    async def count(self, conversation: Conversation) -> pb.CountTokensResponse:
        context_length = self._runtime.context_length
        fewest = conversation.characters // MOST_CHARACTERS_IN_A_TOKEN
        if fewest > context_length:
            return pb.CountTokensResponse(tokens=fewest, estimated=True, context_length=context_length)
        prompt = await asyncio.to_thread(self._template.render, conversation)
        return pb.CountTokensResponse(tokens=len(prompt.token_ids), context_length=context_length)

    async def generate(self, request: Request) -> AsyncGenerator[pb.GenerateResponse]:
        prompt, job = await asyncio.to_thread(self._prepare, request)
        reader = ReplyReader(self._template.tool_format, request, is_thinking=prompt.is_thinking)
        decoder = DecodeStream(skip_special_tokens=False)
        if request.reply_prefix:
            # Given the token before, a tokenizer keeps the space that the first word begins with.
            self._text_of(job.prompt[-1:], decoder)
        generated = 0
        step = Step([], 0)
        async with aclosing(self._runtime.decode(job)) as steps:
            async for step in self._watchdog.watch(steps):
                if step.token_ids and not generated:
                    yield pb.GenerateResponse()  # marks the first token, even one that shows nothing yet
                    for event in reader.begin_with(request.reply_prefix):
                        yield event
                generated += len(step.token_ids)
                for event in reader.feed(self._text_of(step.token_ids, decoder)):
                    yield event
                if reader.stopped:
                    break
        for event in reader.flush():
            yield event
        completion = reader.complete(cut_off=step.cut_off and not reader.stopped)
        usage = pb.Usage(prompt_tokens=len(job.prompt), completion_tokens=generated, cached_tokens=step.cached_tokens)
        completion.usage.CopyFrom(usage)
        completion.timing.queue.FromTimedelta(timedelta(seconds=step.queue_seconds))
        yield pb.GenerateResponse(completion=completion)

    def _text_of(self, token_ids: list[int], decoder: DecodeStream) -> str:
        tokenizer = self._template.tokenizer.backend_tokenizer
        spoken = [token for token in token_ids if token not in self._model.silent_tokens]
        return "".join(decoder.step(tokenizer, token) or "" for token in spoken)

    def _prepare(self, request: Request) -> tuple[Prompt, Job]:
        context_length = self._runtime.context_length
        size = request.conversation.characters + len(request.reply_prefix)
        if size // MOST_CHARACTERS_IN_A_TOKEN > context_length:
            raise context_overflow(f"{size:,} characters exceed {context_length:,} tokens.")
        prompt = self._template.render(request.shown, request.reply_prefix)
        job = Job(
            prompt=prompt.token_ids,
            max_tokens=request.reply_budget(len(prompt.token_ids), context_length),
            sampling=self._model.with_defaults(request.sampling),
            grammar=self._grammar(request, prompt),
            background=request.background,
        )
        return prompt, job

    def _grammar(self, request: Request, prompt: Prompt) -> str | None:
        constrains_calls = self._settings.grammar and request.conversation.involves_tools
        if not constrains_calls and not request.response_schema:
            return None
        markers = Markers(self._model.special_markers, self._model.turn_ends)
        may_think = self._template.may_think and not request.reply_prefix
        lark = grammar_for(
            request, self._template.tool_format, markers, may_think=may_think, is_thinking=prompt.is_thinking
        )
        grammar = llguidance.LLMatcher.grammar_from_lark(lark)
        problem = llguidance.LLMatcher.validate_grammar(grammar, self._model.vocabulary)
        require(not problem, f"No reply can satisfy the schemas: {problem[:300]}", "Simplify the schemas.")
        return grammar
