"""One service's channel: the token goes out with every call, and failures come back as MeshError."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, Self, TypeVar

import grpc

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.tls import Tls
from nightmesh.core.wire import CHANNEL_OPTIONS

Response = TypeVar("Response")


class Transport:
    def __init__(self, address: str, token: str, timeout: float | None = None, tls: Tls | None = None) -> None:
        if not (token.isascii() and token.isprintable()):
            raise MeshError(Reason.BAD_TOKEN, "The token has characters that no token has.", "Copy it again.")
        if tls and (credentials := tls.channel_credentials()):
            self.channel = grpc.secure_channel(address, credentials, CHANNEL_OPTIONS)
        else:
            self.channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self._options: dict[str, Any] = {"metadata": (("authorization", f"Bearer {token}"),), "timeout": timeout}

    def with_header(self, name: str, value: str) -> Self:
        other = copy(self)
        other._options = self._options | {"metadata": (*self._options["metadata"], (name, value))}
        return other

    def call(self, method: Callable[..., Response], request: Any) -> Response:
        with _translated_errors():
            return method(_with_request_id(request), **self._options)

    def stream(self, method: "grpc.UnaryStreamMultiCallable[Any, Response]", request: Any) -> Iterator[Response]:
        """Closing the iterator cancels the call."""
        call = method(_with_request_id(request), **self._options)
        try:
            with _translated_errors():
                yield from call
        finally:
            call.cancel()

    def pages(self, method: Any, request: Any, entries: Callable[[Any], Any]) -> Iterator[Any]:
        while True:
            page = self.call(method, request)
            yield from entries(page)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token


def _with_request_id(request: Any) -> Any:
    if getattr(request, "request_id", None) == "":
        request.request_id = uuid.uuid4().hex
    return request


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise MeshError.from_rpc(error) from None
