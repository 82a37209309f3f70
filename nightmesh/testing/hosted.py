"""Real services on real ports, but in this process, where they start faster."""

import asyncio
import importlib
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

import grpc

from nightmesh.core.settings import SERVICES, ClientSettings, Service, settings_class
from nightmesh.sdk.mesh import Mesh
from nightmesh.server.server import Host, Lifespan, serving
from nightmesh.testing.waiting import free_port

Result = TypeVar("Result")

TOKEN = "test-token"

# grpc.aio has one poller for the process, so everything runs on one loop.
LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()


def on_loop(coroutine: Coroutine[Any, Any, Result]) -> Result:
    return asyncio.run_coroutine_threadsafe(coroutine, LOOP).result()


class Hosted:
    """`settings` are named as the variables are, in lower case and without `NIGHTMESH_`."""

    def __init__(self, **settings: Any) -> None:
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in SERVICES}
        peers = {f"{name}_address": self.addresses[name] for name in SERVICES if name != "harness"}
        self.settings: dict[str, Any] = {"token": TOKEN, "drain_seconds": 0, **peers, **settings}
        self.client = self.connect(self.settings["token"])
        self._running: dict[Service, tuple[Host[Any], Future[None]]] = {}

    def connect(self, token: str) -> Mesh:
        return Mesh(self.addresses, token, 900, ClientSettings(**self.settings))

    def start(self, name: Service, lifespan: Lifespan | None = None) -> None:
        chosen = lifespan or importlib.import_module(f"nightmesh_{name}.service").lifespan
        settings = settings_class(name)(**self.settings, listen=self.addresses[name])
        ready: Future[Host[Any]] = Future()

        async def serve() -> None:
            async with serving(name, settings, chosen) as (host, _):
                ready.set_result(host)
                await host.stopping.wait()

        def report_failed_start(finished: Future[None]) -> None:
            if not ready.done():
                ready.set_exception(finished.exception())

        finished = asyncio.run_coroutine_threadsafe(serve(), LOOP)
        finished.add_done_callback(report_failed_start)
        self._running[name] = ready.result(), finished
        grpc.channel_ready_future(self.client._transports[name].channel).result(60)

    def settings_of(self, name: Service) -> Any:
        return self._running[name][0].settings

    def stop(self, name: Service) -> None:
        host, finished = self._running.pop(name)
        LOOP.call_soon_threadsafe(host.stopping.set)
        finished.result()

    def close(self) -> None:
        for name in reversed(list(self._running)):
            self.stop(name)
        self.client.close()


@contextmanager
def hosted(*names: Service, **settings: Any) -> Iterator[Hosted]:
    mesh = Hosted(**settings)
    try:
        for name in names:
            mesh.start(name)
        yield mesh
    finally:
        mesh.close()
