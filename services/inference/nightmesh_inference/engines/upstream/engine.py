"""Sending a request to the upstream server, and turning its failures into ours."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any

import openai

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.server import Host
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.engines.upstream.servers import Server, identify
from nightmesh_inference.engines.upstream.stream import StreamedReply
from nightmesh_inference.engines.upstream.wire import conversation_body, estimate_tokens, options_body, response_format
from nightmesh_inference.engines.watchdog import Watchdog
from nightmesh_inference.request import Conversation, Request, context_overflow
from nightmesh_inference.schemas import Json
from nightmesh_inference.settings import InferenceSettings

CONNECT_SECONDS = 5
OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum model length", re.IGNORECASE)
MAX_CAUSE_CHARACTERS = 500
FAILED_FINISHES = ("error", "abort", "content_filter")
CHECK_SETTINGS = "Check that server, NIGHTMESH_UPSTREAM_URL, NIGHTMESH_UPSTREAM_KEY and NIGHTMESH_MODEL."
VLLM_FLAGS = (
    "Start `vllm serve` with `--enable-auto-tool-choice --tool-call-parser NAME`: "
    "hermes for SmolLM3 and Qwen3, qwen3_coder for Qwen3.5, llama3_json for Llama 3."
)


@asynccontextmanager
async def open_engine(host: Host[InferenceSettings]) -> AsyncIterator["UpstreamEngine"]:
    async with aclosing(UpstreamEngine(host.settings)) as engine:
        yield engine


class UpstreamEngine:
    def __init__(self, settings: InferenceSettings) -> None:
        self._settings = settings
        self._url = str(settings.upstream_url).rstrip("/")
        # A key is always given, or the client would send the user's OPENAI_API_KEY to this server.
        key = settings.upstream_key.get_secret_value() if settings.upstream_key else "unused"
        # The client retries only before a reply has begun, so nothing is ever streamed twice.
        timeout = openai.Timeout(None, connect=CONNECT_SECONDS)
        self._client = openai.AsyncOpenAI(base_url=self._url, api_key=key, max_retries=2, timeout=timeout)
        self._server: Server | None = None
        self._takes_thinking_options = True
        # The last reply began inside its reasoning, so the next one's text is held back until that ends.
        self._expects_reasoning = False

    async def describe(self) -> pb.GetModelResponse:
        server = await self._identified()
        return pb.GetModelResponse(
            engine="openai",
            model=server.model,
            context_length=self._context_length(server),
            parameter_count=server.parameter_count,
        )

    async def count(self, conversation: Conversation) -> pb.CountTokensResponse:
        server = await self._identified()
        shown = server.tool_format.adapt(conversation)
        with self._translated_errors():
            async with self._new_watchdog().waiting():
                tokens = await server.count(shown, self._thinking_options(server))
        return pb.CountTokensResponse(
            tokens=tokens or estimate_tokens(conversation_body(shown)),
            estimated=not tokens,
            context_length=self._context_length(server),
        )

    async def generate(self, request: Request) -> AsyncGenerator[pb.GenerateResponse]:
        server = await self._identified()
        shown = server.shown(request)
        body = {
            "model": server.model,
            **conversation_body(shown),
            **options_body(request, sends_tools=bool(shown.tools)),
        }
        if tool := server.tool_forced_by_schema(request):
            body["response_format"] = response_format(tool.closed_schema)
        prefix = ""
        # llama.cpp refuses to continue a reply while thinking is on.
        if request.reply_prefix and server.continuation is not None and not self._settings.thinking:
            prefix = request.reply_prefix
            body["messages"].append({"role": "assistant", "content": prefix})
            body |= server.continuation
        reply = StreamedReply(request, server, prefix, expects_reasoning=self._expects_reasoning)
        watchdog = self._new_watchdog()
        with self._translated_errors():
            async with watchdog.waiting():
                await server.require_fit(shown, self._context_length(server))
                stream = await self._open_stream(server, body)
            async with stream:
                for event in reply.begin():
                    yield event
                async for chunk in watchdog.watch(stream):
                    for event in reply.read(chunk):
                        yield event
        self._require_whole(reply, body, server)
        self._expects_reasoning = reply.had_unopened_reasoning
        for event in reply.flush():
            yield event
        completion = reply.complete()
        completion.usage.CopyFrom(_usage(reply.usage, body, completion))
        yield pb.GenerateResponse(completion=completion)

    async def aclose(self) -> None:
        await self._client.close()

    async def _identified(self) -> Server:
        if self._server is None:
            with self._translated_errors():
                async with self._new_watchdog().waiting():
                    self._server = await identify(self._client, self._settings.model)
        return self._server

    def _context_length(self, server: Server) -> int:
        return self._settings.context_length or server.context_length

    def _new_watchdog(self) -> Watchdog:
        """One for each request, since a server may answer others while it hangs on this one."""
        return Watchdog(self._settings.model_timeout_seconds)

    def _thinking_options(self, server: Server) -> Json:
        return server.thinking_options(self._settings.thinking) if self._takes_thinking_options else {}

    async def _open_stream(self, server: Server, body: Json) -> Any:
        options = self._thinking_options(server)
        try:
            # As `extra_body`, the messages are spared the client's slow walk over their types.
            return await self._client.chat.completions.create(
                model="", messages=[], stream=True, extra_body=body | options
            )
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            if not any(name in _cause_of(error) for name in options):
                raise
        # Hosted APIs refuse a field that they do not know.
        self._takes_thinking_options = False
        return await self._open_stream(server, body)

    def _require_whole(self, reply: StreamedReply, body: Json, server: Server) -> None:
        if reply.finish is None:
            raise MeshError(Reason.UNAVAILABLE, f"{self._url} broke off its reply.", "Send the request again.")
        if reply.finish in FAILED_FINISHES:
            reason = Reason.UPSTREAM_REFUSED if reply.finish == "content_filter" else Reason.UNAVAILABLE
            raise MeshError(reason, f"{self._url} ended its reply with `{reply.finish}`.", "See that server's log.")
        # No tokenizer makes so few tokens of a text, so the server has dropped some of it.
        sent = _estimate_prompt(body)
        read = reply.usage.prompt_tokens if reply.usage else 0
        if sent > self._context_length(server) and 0 < read < sent / 4:
            raise context_overflow(f"{self._url} read only {read:,} tokens of a prompt of about {sent:,}.")

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (openai.APIError, json.JSONDecodeError) as error:
            cause = _cause_of(error)
            if OVERFLOW.search(cause):
                raise context_overflow(f"{self._url} answered: {cause}") from error
            status = getattr(error, "status_code", 503)
            reason = Reason.UNAVAILABLE if status >= 500 or status in (408, 429) else Reason.UPSTREAM_REFUSED
            hint = VLLM_FLAGS if "--tool-call-parser" in cause else CHECK_SETTINGS
            raise MeshError(reason, f"{self._url} failed: {cause}", hint) from error


def _cause_of(error: Exception) -> str:
    """The client's message leaves out a body that is not in OpenAI's shape, such as Ollama's."""
    body = getattr(error, "body", None)
    is_included = body is None or (isinstance(body, dict) and "message" in body)
    return str(error) if is_included else f"{error}: {str(body)[:MAX_CAUSE_CHARACTERS]}"


def _estimate_prompt(body: Json) -> int:
    return estimate_tokens([body["messages"], body.get("tools")])


def _usage(reported: Any, body: Json, completion: pb.Completion) -> pb.Usage:
    if reported is None:
        reply = [completion.message.content, *(call.arguments_json for call in completion.message.tool_calls)]
        return pb.Usage(prompt_tokens=_estimate_prompt(body), completion_tokens=estimate_tokens(reply), estimated=True)
    return pb.Usage(
        prompt_tokens=reported.prompt_tokens,
        completion_tokens=reported.completion_tokens,
        cached_tokens=getattr(reported.prompt_tokens_details, "cached_tokens", 0),
    )
