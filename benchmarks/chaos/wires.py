"""What stands between services, so that a connection can be cut or slowed, and a fault aimed at one call."""

import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import grpc

from nightmesh.core.wire import CHANNEL_OPTIONS


class Wire:
    """A TCP relay to a loopback port."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._ends: set[socket.socket] = set()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.delay_seconds = 0.0
        # Each caller's own port, by the port that the relay uses for it.
        self.caller_ports: dict[int, int] = {}
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        for end in list(self._ends):
            _hang_up(end)

    def _accept(self) -> None:
        while True:
            near, (_, caller_port) = self._listener.accept()
            try:
                far = socket.create_connection(("127.0.0.1", self._port))
            except OSError:
                near.close()
                continue
            self.caller_ports[far.getsockname()[1]] = caller_port
            for source, sink in ((near, far), (far, near)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._relay, args=(source, sink), daemon=True).start()

    def _relay(self, source: socket.socket, sink: socket.socket) -> None:
        self._ends.add(source)
        with source, suppress(OSError):
            while data := source.recv(2**16):
                time.sleep(self.delay_seconds)
                sink.sendall(data)
        self._ends.discard(source)
        _hang_up(sink)


class Tripwire(grpc.GenericRpcHandler):
    """Relays the harness's calls to tools. Once armed, it strikes at one of them, whose reply is then lost."""

    def __init__(self, tools_port: int) -> None:
        self._channel = grpc.insecure_channel(f"127.0.0.1:{tools_port}", CHANNEL_OPTIONS)
        self._server = grpc.server(ThreadPoolExecutor(32), [self])
        self._armed: dict[tuple[str, str], Callable[[int], None]] = {}
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self.calls = 0
        self._server.start()

    def arm(self, side: str, method: str, strike: Callable[[int], None]) -> None:
        """`strike` is given the port that the call came from."""
        self._armed[side, method] = strike

    def service(self, handler_call_details: Any) -> Any:
        return grpc.unary_unary_rpc_method_handler(partial(self._relay, handler_call_details.method))

    def _relay(self, path: str, request: bytes, context: grpc.ServicerContext) -> bytes:
        self._trip("before", path, context)
        call = self._channel.unary_unary(path).future(request, metadata=context.invocation_metadata())
        context.add_callback(call.cancel)
        if call.code() is not grpc.StatusCode.OK:
            context.set_trailing_metadata(call.trailing_metadata() or ())
            context.abort(call.code(), call.details())
        self.calls += 1
        self._trip("after", path, context)
        return call.result()

    def _trip(self, side: str, path: str, context: grpc.ServicerContext) -> None:
        if strike := self._armed.pop((side, path.rpartition("/")[2]), None):
            strike(int(context.peer().rpartition(":")[2]))
            context.abort(grpc.StatusCode.UNAVAILABLE, "The connection dropped")


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
