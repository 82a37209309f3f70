"""Channels from one service to another. A call carries the token, the trace and its caller's deadline."""

import time
from collections.abc import AsyncGenerator
from typing import Any, TypeVar

import grpc
from opentelemetry import propagate

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.wire import CHANNEL_OPTIONS
from nightmesh.server.calls import deadline
from nightmesh.server.settings import ServerSettings

Response = TypeVar("Response")


def open_channel(address: str, settings: ServerSettings) -> grpc.aio.Channel:
    """Each call goes to the next of the replicas that the address names."""
    if not (secret := settings.service_token or settings.token):
        raise MeshError(Reason.BAD_SETTING, "There is no token to send.", "Set NIGHTMESH_SERVICE_TOKEN.")
    options = [
        *CHANNEL_OPTIONS,
        ("grpc.lb_policy_name", "round_robin"),
        ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ]
    token = secret.get_secret_value()
    interceptors: list[Any] = [_Unary(token), _Streaming(token)]
    if credentials := settings.channel_credentials():
        return grpc.aio.secure_channel(address, credentials, options, interceptors=interceptors)
    return grpc.aio.insecure_channel(address, options, interceptors=interceptors)


async def responses_of(call: "grpc.aio.UnaryStreamCall[Any, Response]") -> AsyncGenerator[Response]:
    """A stream that fails with MeshError, as unary calls do, and is cancelled when it is closed."""
    try:
        async for response in call:
            yield response
    except grpc.aio.AioRpcError as error:
        raise MeshError.from_rpc(error) from None
    finally:
        call.cancel()


class _HeaderInjector:
    def __init__(self, token: str) -> None:
        self._token = token

    def _with_headers(self, details: Any) -> Any:
        headers = {"authorization": f"Bearer {self._token}"}
        propagate.inject(headers)
        timeouts = [] if details.timeout is None else [details.timeout]
        if (inherited := deadline.get()) is not None:
            timeouts.append(inherited - time.monotonic())
        return details._replace(metadata=grpc.aio.Metadata(*headers.items()), timeout=min(timeouts, default=None))


class _Unary(_HeaderInjector, grpc.aio.UnaryUnaryClientInterceptor):
    async def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        try:
            return await (await continuation(self._with_headers(client_call_details), request))
        except grpc.aio.AioRpcError as error:
            raise MeshError.from_rpc(error) from None


class _Streaming(_HeaderInjector, grpc.aio.UnaryStreamClientInterceptor):
    async def intercept_unary_stream(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        return await continuation(self._with_headers(client_call_details), request)
