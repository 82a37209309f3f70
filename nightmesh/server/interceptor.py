"""What happens around every gRPC call."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, nullcontext
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server import Context
from nightmesh.server.access import Authenticator, authorize, caller
from nightmesh.server.calls import observed_call
from nightmesh.server.limiter import PerUserLimiter

# Kubernetes probes cannot send a token.
OPEN_PREFIX = "/grpc.health.v1.Health/"
CONCURRENT_CALLS_PER_USER = 4


class MeshInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator
        self._limiter = PerUserLimiter(CONCURRENT_CALLS_PER_USER)

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler = await continuation(handler_call_details)
        path = handler_call_details.method
        if handler is None or path.startswith(OPEN_PREFIX):
            return handler
        behaviour = handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream

        def parse(request: Any) -> Any:
            try:
                request = request if handler.request_streaming else handler.request_deserializer(request)
            except DecodeError:
                raise MeshError(Reason.BAD_REQUEST, "The request is not valid protobuf.", "Use the stubs.") from None
            authorize(path[1:], request)
            return request

        async def answer(request: Any, context: Context) -> Any:
            async with self._serving(path, context):
                request = parse(request)
                user = getattr(request, "user", "")
                async with self._limiter.slot(user) if user else nullcontext():
                    return await behaviour(request, context)

        async def stream(request: Any, context: Context) -> None:
            # Written, not yielded, so that a cancellation unwinds through here at once.
            async with self._serving(path, context), aclosing(behaviour(parse(request), context)) as responses:
                async for response in responses:
                    self._authenticator.refuse_revoked(caller.get())
                    await _write(context, response)

        if handler.request_streaming:
            return handler._replace(stream_stream=stream, stream_unary=answer)
        if inspect.isasyncgenfunction(behaviour):
            return handler._replace(unary_stream=stream, request_deserializer=None)
        return handler._replace(unary_unary=answer, request_deserializer=None)

    @asynccontextmanager
    async def _serving(self, path: str, context: Context) -> AsyncIterator[None]:
        metadata = {key: value for key, value in context.invocation_metadata() or () if isinstance(value, str)}
        try:
            with observed_call(path[1:], metadata, context.time_remaining()):
                self._authenticator.authenticate(metadata)
                yield
        except MeshError as error:
            status = error.to_status()
            await context.abort(status.code, status.details, status.trailing_metadata)


async def _write(context: Context, response: Any) -> None:
    try:
        await context.write(response)
    except grpc.aio.BaseError:  # the caller has gone, which is no fault of the server's
        raise asyncio.CancelledError from None
