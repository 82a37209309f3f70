"""Starting the memory service."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from nightmesh.server.background import in_background
from nightmesh.server.backup import serve_backups
from nightmesh.server.downstream import open_channel
from nightmesh.server.server import Host
from nightmesh.storage import open_store
from nightmesh.v1.inference_pb2_grpc import InferenceServiceStub
from nightmesh.v1.memory_pb2_grpc import add_MemoryServiceServicer_to_server
from nightmesh_memory.api.servicer import MemoryServicer
from nightmesh_memory.models.bundle import Models
from nightmesh_memory.retrieval.cache import UserMemoryCache
from nightmesh_memory.router.refiner import Refiner
from nightmesh_memory.settings import MemorySettings
from nightmesh_memory.sweeper import sweep_for_ever


@asynccontextmanager
async def lifespan(host: Host[MemorySettings]) -> AsyncIterator[None]:
    settings = host.settings
    async with open_store(settings, "memory") as store, open_channel(settings.inference_address, settings) as channel:
        names = {"encoder": settings.encoder, "judge": settings.judge, "reviewer": settings.reviewer}
        structlog.get_logger().info("loading the models", **names)
        models = await asyncio.to_thread(Models, **names, threads=settings.router_threads)
        cache = UserMemoryCache(store, models.encoder)
        refiner = Refiner(cache, InferenceServiceStub(channel))
        add_MemoryServiceServicer_to_server(MemoryServicer(store, cache, models, refiner), host.server)
        serve_backups(host, store)
        async with in_background(sweep_for_ever(store, cache)), in_background(refiner.serve()):
            yield
