"""Opening and warming the engine, and serving it."""

import asyncio
import importlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from nightmesh.server.background import in_background
from nightmesh.server.server import Host
from nightmesh.v1 import inference_pb2 as pb
from nightmesh.v1.inference_pb2_grpc import add_InferenceServiceServicer_to_server
from nightmesh_inference.api.admission import Admission
from nightmesh_inference.api.servicer import InferenceServicer
from nightmesh_inference.engines import ENGINES
from nightmesh_inference.engines.base import Engine, OpenEngine
from nightmesh_inference.engines.selection import prepare_engine
from nightmesh_inference.gpu.monitor import GpuMonitor
from nightmesh_inference.request import read_request
from nightmesh_inference.settings import InferenceSettings

log = structlog.get_logger()

# How long an OpenMP thread spins for its peers before it sleeps. The default, 300,000 turns, takes
# milliseconds from a peer that is waiting for the same core.
SPIN_COUNT = 5_000


@asynccontextmanager
async def lifespan(host: Host[InferenceSettings]) -> AsyncIterator[None]:
    settings = host.settings
    _configure_libraries()
    admission = Admission(settings.queue_depth)
    gpus = GpuMonitor(settings.tensor_parallel if settings.engine == "vllm" else 0)
    gpus.require_free_memory(settings.gpu_memory_share)
    name = await asyncio.to_thread(prepare_engine, settings)
    log.info("opening the engine", engine=name, model=settings.model)
    open_engine: OpenEngine = importlib.import_module(ENGINES[name].module).open_engine
    async with open_engine(host) as engine:
        if ENGINES[name].is_local:
            log.info("warming up")
            await _warm_up(engine)
        gpus.measure_footprint()
        async with in_background(gpus.watch(admission.idle_seconds)):
            add_InferenceServiceServicer_to_server(InferenceServicer(engine, admission, gpus), host.server)
            yield


def _configure_libraries() -> None:
    """They read these as they are imported."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))


async def _warm_up(engine: Engine) -> None:
    """With a JSON format, so that the grammar's first use is paid for too."""
    request = pb.GenerateRequest(
        messages=[pb.Message(role=pb.ROLE_USER, content="Hello.")],
        response_format=pb.ResponseFormat(type=pb.ResponseFormat.TYPE_JSON_OBJECT),
        sampling=pb.Sampling(max_tokens=2),
    )
    async for _ in engine.generate(read_request(request)):
        pass
