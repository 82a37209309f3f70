"""No generative model: a mesh for memory and tools alone."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from nightmesh.core.errors import MeshError, Reason
from nightmesh.server.server import Host
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.request import Conversation, Request
from nightmesh_inference.settings import InferenceSettings


@asynccontextmanager
async def open_engine(host: Host[InferenceSettings]) -> AsyncIterator["NoEngine"]:
    yield NoEngine()


class NoEngine:
    async def describe(self) -> pb.GetModelResponse:
        return pb.GetModelResponse(engine="none")

    async def count(self, conversation: Conversation) -> pb.CountTokensResponse:
        raise _no_model()

    def generate(self, request: Request) -> AsyncGenerator[pb.GenerateResponse]:
        raise _no_model()


def _no_model() -> MeshError:
    hint = "Unset NIGHTMESH_ENGINE or name another engine, then run `nightmesh down` and `nightmesh up`."
    return MeshError(Reason.NO_MODEL, "This mesh has no generative model.", hint)
