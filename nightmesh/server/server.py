"""A service's life: bind, load, serve, drain."""

import asyncio
import gc
import signal
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import grpc
import structlog
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.settings import Service, StoreSettings, load_settings
from nightmesh.core.wire import SERVER_OPTIONS, grpc_name
from nightmesh.server import revoking, telemetry
from nightmesh.server.access import Authenticator
from nightmesh.server.background import supervising
from nightmesh.server.interceptor import MeshInterceptor
from nightmesh.server.settings import ServerSettings

# They mostly wait, and only calls that are waiting at once can share a batch in memory's networks.
THREADS = 32

log = structlog.get_logger()


SettingsT = TypeVar("SettingsT", bound=ServerSettings)


@dataclass
class Host(Generic[SettingsT]):
    """What a service is given in order to add itself to the server."""

    settings: SettingsT
    server: grpc.aio.Server
    authenticator: Authenticator
    reflected: list[str]
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    failure: MeshError | None = None

    def fail(self, error: MeshError) -> None:
        """Turn health off and end the process, so that its supervisor starts a new one."""
        self.failure = error
        self.stopping.set()


Lifespan = Callable[[Host[Any]], AbstractAsyncContextManager[None]]


def main(service: Service, kind: type[ServerSettings], lifespan: Lifespan) -> None:
    telemetry.configure_logs(service, "info")
    try:
        settings = load_settings(kind)
        telemetry.configure_logs(service, settings.log_level)
        telemetry.configure_traces(service, settings.otlp_endpoint)
        # uvloop would give the tools' child processes sockets in place of pipes.
        run = asyncio.run if service == "tools" else uvloop.run
        run(_serve_until_stopped(service, settings, lifespan))
    except MeshError as error:
        log.error("cannot serve", reason=error.reason, cause=str(error))
        sys.exit(1)
    except Exception as error:
        log.exception("cannot serve", cause=f"{type(error).__name__}: {error}")
        sys.exit(1)


@asynccontextmanager
async def serving(
    service: Service, settings: ServerSettings, lifespan: Lifespan
) -> AsyncIterator[tuple[Host[Any], int]]:
    """Serve on the port that is yielded. Health is SERVING only once the lifespan has been entered."""
    authenticator = Authenticator(settings)
    checker = health.aio.HealthServicer()
    server = grpc.aio.server(interceptors=[MeshInterceptor(authenticator)], options=SERVER_OPTIONS)
    port = _bind(server, settings.listen, "NIGHTMESH_LISTEN", settings.server_credentials())
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    host = Host(settings, server, authenticator, [grpc_name(service), health.SERVICE_NAME, reflection.SERVICE_NAME])
    async with AsyncExitStack() as stack:
        stack.enter_context(supervising(host.fail))
        # The services with a store hold users' data. This comes first, since a lifespan may open ports of its own.
        if isinstance(settings, StoreSettings):
            await stack.enter_async_context(
                revoking.serving_revocations(server, service, settings, authenticator.revocations)
            )
            host.reflected.append(revoking.SERVICE_NAME)
        await stack.enter_async_context(lifespan(host))
        reflection.enable_server_reflection(host.reflected, server)
        await checker.set(grpc_name(service), health_pb2.HealthCheckResponse.SERVING)
        await server.start()
        try:
            if settings.health_listen:
                await stack.enter_async_context(_serving_probes(settings.health_listen, checker))
            yield host, port
        finally:
            host.stopping.set()
            await checker.enter_graceful_shutdown()
            await server.stop(settings.drain_seconds)


@asynccontextmanager
async def _serving_probes(address: str, checker: health_pb2_grpc.HealthServicer) -> AsyncIterator[None]:
    """Kubernetes' gRPC probes speak no TLS."""
    server = grpc.aio.server(options=SERVER_OPTIONS)
    _bind(server, address, "NIGHTMESH_HEALTH_LISTEN", None)
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    await server.start()
    try:
        yield
    finally:
        await server.stop(0)


def _bind(server: grpc.aio.Server, address: str, setting: str, credentials: grpc.ServerCredentials | None) -> int:
    try:
        return server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    except RuntimeError:
        raise cannot_listen(address, setting) from None


async def _serve_until_stopped(service: Service, settings: ServerSettings, lifespan: Lifespan) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    try:
        telemetry.serve_metrics(settings.metrics_listen)
    except OSError:
        raise cannot_listen(settings.metrics_listen, "NIGHTMESH_METRICS_LISTEN") from None
    async with serving(service, settings, lifespan) as (host, port):
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, host.stopping.set)
        gc.freeze()  # or each full collection would walk every module that was imported
        log.info("serving", port=port)
        await host.stopping.wait()
        log.info("draining")
    if host.failure:
        raise host.failure


def cannot_listen(address: str, setting: str) -> MeshError:
    return MeshError(Reason.START_FAILED, f"Cannot listen on {address}.", f"Free that port, or change {setting}.")
