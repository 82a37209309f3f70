"""A model behind an OpenAI-compatible server, such as vLLM's, llama.cpp's or Ollama."""

import json
import math
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import Any

import openai

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.server import Host
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.formats.hermes import Hermes
from nightmesh_inference.reply import ReplyReader
from nightmesh_inference.request import Conversation, Request, context_overflow
from nightmesh_inference.schemas import Json
from nightmesh_inference.settings import InferenceSettings

ASSUMED_CONTEXT = 8192
OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum model length", re.IGNORECASE)


@asynccontextmanager
async def open_engine(host: Host[InferenceSettings]) -> AsyncIterator["OpenAiEngine"]:
    async with aclosing(OpenAiEngine(host.settings)) as engine:
        yield engine


class OpenAiEngine:
    def __init__(self, settings: InferenceSettings) -> None:
        self._settings = settings
        self._url = str(settings.upstream_url).rstrip("/")
        # A key is always given, or the client would send the user's OPENAI_API_KEY to this server.
        key = settings.upstream_key.get_secret_value() if settings.upstream_key else "unused"
        # The client retries only before a reply has begun, so nothing is ever streamed twice.
        self._client = openai.AsyncOpenAI(base_url=self._url, api_key=key, max_retries=2)
        self._description: pb.GetModelResponse | None = None
        self._can_tokenize = True

    async def describe(self) -> pb.GetModelResponse:
        if self._description is None:
            cards: dict[str, Any] = {}
            with self._translated_errors(), suppress(openai.NotFoundError):
                cards = {card.id: card async for card in self._client.models.list()}
            if not (model := self._settings.model or next(iter(cards), "")):
                raise MeshError(Reason.NO_MODEL, f"{self._url} lists no model.", "Set NIGHTMESH_MODEL.")
            length = self._settings.context_length or getattr(cards.get(model), "max_model_len", 0) or ASSUMED_CONTEXT
            self._description = pb.GetModelResponse(engine="openai", model=model, context_length=length)
        return self._description

    async def count(self, conversation: Conversation) -> pb.CountTokensResponse:
        description, body = await self.describe(), _body(conversation)
        if self._can_tokenize:
            with self._translated_errors():
                try:  # vLLM's server counts through the model's own template
                    url, body = self._url.removesuffix("/v1") + "/tokenize", {"model": description.model, **body}
                    counted: Any = await self._client.post(url, body=body, cast_to=object, options={"max_retries": 0})
                except openai.APIStatusError as error:
                    counted, self._can_tokenize = None, error.status_code not in (404, 405, 501)
            if isinstance(counted, dict) and counted.get("count"):
                return pb.CountTokensResponse(tokens=counted["count"], context_length=description.context_length)
        return pb.CountTokensResponse(tokens=_estimate(body), estimated=True, context_length=description.context_length)

    async def generate(self, request: Request) -> AsyncGenerator[pb.GenerateResponse]:
        body = {"model": (await self.describe()).model, **_body(request.conversation), **_options(request)}
        # A server with no parser for its model leaves calls in the text.
        reader = ReplyReader(Hermes(), request)
        calls: dict[int, list[str]] = defaultdict(lambda: ["", ""])
        finish, usage = None, None
        with self._translated_errors():
            # As `extra_body`, the messages are spared the client's slow walk over their types.
            stream: Any = await self._client.chat.completions.create(
                model="", messages=[], stream=True, extra_body=body
            )
            async with stream:
                async for chunk in stream:
                    usage = chunk.usage or usage
                    for choice in chunk.choices or ():
                        finish = choice.finish_reason or finish
                        for event in _read_delta(choice.delta, reader, calls):
                            yield event
        if finish is None:
            raise MeshError(Reason.UNAVAILABLE, f"{self._url} broke off its reply.", "Send the request again.")
        for event in reader.flush():
            yield event
        completion = reader.complete(cut_off=finish == "length", native_calls=[(a, b) for a, b in calls.values()])
        completion.usage.CopyFrom(_usage(usage, body, completion))
        yield pb.GenerateResponse(completion=completion)

    async def aclose(self) -> None:
        await self._client.close()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        hint = "Check that server, NIGHTMESH_UPSTREAM_URL, NIGHTMESH_UPSTREAM_KEY and NIGHTMESH_MODEL."
        try:
            yield
        except (openai.APIError, json.JSONDecodeError) as error:
            if OVERFLOW.search(str(error)):
                raise context_overflow(f"{self._url} answered: {error}") from error
            status = getattr(error, "status_code", 503)
            reason = Reason.UNAVAILABLE if status >= 500 or status in (408, 429) else Reason.UPSTREAM_REFUSED
            raise MeshError(reason, f"{self._url} failed: {error}", hint) from error


def _read_delta(delta: Any, reader: ReplyReader, calls: dict[int, list[str]]) -> Iterator[pb.GenerateResponse]:
    if delta is None:
        return
    yield from reader.add_reasoning(getattr(delta, "reasoning", "") or getattr(delta, "reasoning_content", ""))
    yield from reader.feed(delta.content or "")
    seen = set()
    for part in delta.tool_calls or ():
        # Some servers give every whole call of a batch the same index.
        index = len(calls) if part.index is None or (part.index in seen and part.id) else part.index
        seen.add(part.index)
        if part.function:
            calls[index][0] = part.function.name or calls[index][0]
            calls[index][1] += part.function.arguments or ""
        yield pb.GenerateResponse()  # marks a token that shows nothing yet


def _body(conversation: Conversation) -> Json:
    def encoded(call: Json) -> Json:
        arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
        return call | {"function": call["function"] | {"arguments": arguments}}

    messages = [
        message | {"tool_calls": list(map(encoded, message["tool_calls"]))} if "tool_calls" in message else message
        for message in conversation.messages
    ]
    tools = [tool.as_function() for tool in conversation.tools]
    return {"messages": messages, "tools": tools} if tools else {"messages": messages}


def _options(request: Request) -> Json:
    sampling, tools = request.sampling, request.callable_tools
    options: Json = {"stream": True, "stream_options": {"include_usage": True}, "temperature": sampling.temperature}
    options |= {name: getattr(sampling, name) for name in ("top_p", "seed") if sampling.HasField(name)}
    optional = {"max_tokens": sampling.max_tokens, "stop": list(sampling.stop), "top_k": sampling.top_k}
    options |= {name: value for name, value in optional.items() if value}
    if request.must_call and len(tools) < len(request.conversation.tools):
        options["tool_choice"] = {"type": "function", "function": {"name": tools[0].name}}
    elif request.conversation.tools:
        options["tool_choice"] = "required" if request.must_call else "auto" if tools else "none"
    return options


def _usage(reported: Any, body: Json, completion: pb.Completion) -> pb.Usage:
    if reported is None:
        reply = [completion.message.content, *(call.arguments_json for call in completion.message.tool_calls)]
        prompt = [body["messages"], body.get("tools")]
        return pb.Usage(prompt_tokens=_estimate(prompt), completion_tokens=_estimate(reply), estimated=True)
    return pb.Usage(
        prompt_tokens=reported.prompt_tokens,
        completion_tokens=reported.completion_tokens,
        cached_tokens=getattr(reported.prompt_tokens_details, "cached_tokens", 0),
    )


def _estimate(content: object) -> int:
    """Three bytes a token: a little high for English, and one token for each Chinese character."""
    return math.ceil(len(json.dumps(content, ensure_ascii=False).encode(errors="replace")) / 3)
