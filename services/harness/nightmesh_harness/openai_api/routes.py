"""The HTTP server, and its routes."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.wire import MAX_REQUEST_BYTES
from nightmesh.server.access import HARNESS, authorize
from nightmesh.server.calls import observed_call
from nightmesh.server.server import Host, cannot_listen
from nightmesh_harness.chat.chats import Chats
from nightmesh_harness.openai_api.body import Body
from nightmesh_harness.openai_api.chat_reply import ChatReply
from nightmesh_harness.openai_api.chat_request import ChatBody
from nightmesh_harness.openai_api.errors import error_body, status_of
from nightmesh_harness.openai_api.identity import user_of
from nightmesh_harness.openai_api.reply import Reply
from nightmesh_harness.openai_api.responses_reply import ResponsesReply
from nightmesh_harness.openai_api.responses_request import ResponsesBody
from nightmesh_harness.settings import HarnessSettings

MODEL = {"id": "nightmesh", "object": "model", "created": 0, "owned_by": "nightmesh"}
STREAM = web.RequestKey("stream", web.StreamResponse)
REPLY = web.RequestKey[Reply]("reply")


@asynccontextmanager
async def serving_openai(host: Host[HarnessSettings], chats: Chats) -> AsyncIterator[None]:
    routes = Routes(host, chats)
    settings = host.settings
    app = web.Application(middlewares=[_openai_errors], client_max_size=MAX_REQUEST_BYTES)
    app.router.add_get("/v1/models", routes.models)
    app.router.add_post("/v1/chat/completions", routes.complete)
    app.router.add_post("/v1/responses", routes.respond)
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=settings.drain_seconds)
    await runner.setup()
    address, _, port = settings.http_listen.rpartition(":")
    try:
        try:
            await web.TCPSite(runner, address.strip("[]"), int(port), ssl_context=settings.server_context()).start()
        except OSError:
            raise cannot_listen(settings.http_listen, "NIGHTMESH_HTTP_LISTEN") from None
        yield
    finally:
        await runner.cleanup()


class Routes:
    def __init__(self, host: Host[HarnessSettings], chats: Chats) -> None:
        self._host = host
        self._chats = chats

    async def models(self, request: web.Request) -> web.Response:
        with observed_call("openai/models", request.headers):
            self._host.authenticator.authenticate(request.headers)
            return web.json_response({"object": "list", "data": [MODEL]})

    async def complete(self, request: web.Request) -> web.StreamResponse:
        with observed_call("openai/completions", request.headers):
            self._host.authenticator.authenticate(request.headers)
            body = ChatBody.read(await _content(request))
            return await self._take_turn(request, body, ChatReply(body))

    async def respond(self, request: web.Request) -> web.StreamResponse:
        with observed_call("openai/responses", request.headers):
            self._host.authenticator.authenticate(request.headers)
            body = ResponsesBody.read(await _content(request))
            return await self._take_turn(request, body, ResponsesReply(body))

    async def _take_turn(self, request: web.Request, body: Body, reply: Reply) -> web.StreamResponse:
        request[REPLY] = reply
        user = user_of(request.headers, body.user or body.safety_identifier, self._host.settings.default_user)
        chat = body.chat_request(user)
        authorize(f"{HARNESS}/Chat", chat)
        async with aclosing(self._chats.take(chat)) as events:
            async for event in events:
                if body.stream and event.content:
                    await _send(request, reply.more(event.content))
        if not body.stream:
            return web.json_response(reply.whole(event.turn))
        await _send(request, reply.end(event.turn))
        return request[STREAM]


@web.middleware
async def _openai_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        message = f"{error.reason}. The routes are GET /v1/models, POST /v1/chat/completions and POST /v1/responses."
        return web.json_response(error_body(message, error.status, Reason.BAD_REQUEST), status=error.status)
    except MeshError as error:
        status = status_of(error)
        body = error_body(str(error), status, error.reason)
        if STREAM in request:
            await _send(request, [request[REPLY].error_event(body)])
            return request[STREAM]
        headers = {"Retry-After": str(math.ceil(error.retry_after.total_seconds()))} if error.retry_after else {}
        return web.json_response(body, status=status, headers=headers)


async def _content(request: web.Request) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise MeshError(Reason.TOO_LARGE, "The request is over 8 MiB.", "Send less of the history.") from None


async def _send(request: web.Request, events: list[str]) -> None:
    """The stream opens with its first event, so that an early failure still has a status of its own."""
    try:
        if STREAM not in request:
            request[STREAM] = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
            await request[STREAM].prepare(request)
        await request[STREAM].write("".join(events).encode())
    except ConnectionError:  # the client has gone, which is no fault of the server's
        raise asyncio.CancelledError from None
