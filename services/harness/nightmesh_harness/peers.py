"""The three services that the harness calls."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import grpc
from cachetools import TTLCache

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.settings import variable
from nightmesh.server.downstream import open_channel
from nightmesh.storage.store import opaque
from nightmesh.v1 import inference_pb2, inference_pb2_grpc, memory_pb2_grpc, tools_pb2_grpc
from nightmesh_harness.settings import HarnessSettings

# The model changes only when inference starts again, which takes longer than this.
MODEL_SECONDS = 2
LEAST_PROMPT = inference_pb2.Message(role=inference_pb2.ROLE_USER, content=".")


@dataclass(frozen=True)
class ServedModel:
    described: inference_pb2.GetModelResponse
    least_tokens: int  # those of LEAST_PROMPT, which are nearly all the template's


@dataclass(frozen=True)
class Peers:
    inference: inference_pb2_grpc.InferenceServiceAsyncStub
    memory: memory_pb2_grpc.MemoryServiceAsyncStub
    # By address. Each has workspaces of its own, so calls are never balanced across them.
    tools_replicas: dict[str, tools_pb2_grpc.ToolsServiceAsyncStub]
    _served: TTLCache[None, ServedModel] = field(default_factory=lambda: TTLCache(1, MODEL_SECONDS))

    async def model(self) -> ServedModel:
        """Every turn needs this before its first token, so it is remembered for a moment."""
        model = self._served.get(None)
        if model is None:
            described = await self.inference.GetModel(inference_pb2.GetModelRequest())
            least = await self.inference.CountTokens(inference_pb2.CountTokensRequest(messages=[LEAST_PROMPT]))
            model = ServedModel(described, least.tokens)
            self._served[None] = model
        return model

    @property
    def tools(self) -> tools_pb2_grpc.ToolsServiceAsyncStub:
        """The replica that chat uses."""
        return next(iter(self.tools_replicas.values()))

    def tools_address_of(self, run: str, recorded: str) -> str:
        """A run stays where it was first opened, while that replica is listed."""
        if recorded in self.tools_replicas:
            return recorded
        return max(self.tools_replicas, key=lambda address: opaque(run, address))


@asynccontextmanager
async def connect_peers(settings: HarnessSettings) -> AsyncIterator[Peers]:
    for setting in ("inference_address", "memory_address", "tools_address"):
        if not getattr(settings, setting):
            raise MeshError(Reason.BAD_SETTING, f"{variable(setting)} is not set.", "Set it to host:port.")
    async with AsyncExitStack() as stack:

        async def channel(address: str) -> grpc.aio.Channel:
            return await stack.enter_async_context(open_channel(address, settings))

        yield Peers(
            inference_pb2_grpc.InferenceServiceStub(await channel(settings.inference_address)),
            memory_pb2_grpc.MemoryServiceStub(await channel(settings.memory_address)),
            {address: tools_pb2_grpc.ToolsServiceStub(await channel(address)) for address in settings.tools_address},
        )
