"""What the service asks of an engine."""

from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from nightmesh.server.server import Host
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.request import Conversation, Request
from nightmesh_inference.settings import InferenceSettings


class Engine(Protocol):
    async def describe(self) -> pb.GetModelResponse: ...

    async def count(self, conversation: Conversation) -> pb.CountTokensResponse: ...

    def generate(self, request: Request) -> AsyncGenerator[pb.GenerateResponse]:
        """Ends with a completion. Closing the generator early frees the work."""


# The type of each engine module's `open_engine`.
OpenEngine = Callable[[Host[InferenceSettings]], AbstractAsyncContextManager[Engine]]
