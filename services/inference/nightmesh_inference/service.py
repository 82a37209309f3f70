"""Choosing, loading and warming the engine. Heavy imports wait until their engine is chosen."""

import asyncio
import os
import warnings
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path

import structlog

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.hub import fetch_model
from nightmesh.server.background import in_background
from nightmesh.server.server import Host
from nightmesh.v1 import inference_pb2 as pb
from nightmesh.v1.inference_pb2_grpc import add_InferenceServiceServicer_to_server
from nightmesh_inference.admission import Admission
from nightmesh_inference.engines.base import Engine
from nightmesh_inference.engines.none import NoEngine
from nightmesh_inference.gpu import GpuMonitor
from nightmesh_inference.request import read_request
from nightmesh_inference.servicer import InferenceServicer
from nightmesh_inference.settings import InferenceSettings

log = structlog.get_logger()


@asynccontextmanager
async def lifespan(host: Host[InferenceSettings]) -> AsyncIterator[None]:
    settings, admission = host.settings, Admission(host.settings.queue_depth)
    gpus = GpuMonitor(settings.tensor_parallel if settings.engine == "vllm" else 0)
    gpus.require_free_memory(settings.gpu_memory_share)
    async with AsyncExitStack() as stack:
        engine = await _open_engine(host, stack)
        gpus.measure_footprint()
        await stack.enter_async_context(in_background(gpus.watch(admission.idle_seconds)))
        add_InferenceServiceServicer_to_server(InferenceServicer(engine, admission, gpus), host.server)
        yield


async def _open_engine(host: Host[InferenceSettings], stack: AsyncExitStack) -> Engine:
    settings = host.settings
    if settings.engine == "none":
        return NoEngine()
    if settings.engine == "openai":
        from nightmesh_inference.engines.openai import OpenAiEngine

        return await stack.enter_async_context(aclosing(OpenAiEngine(settings)))
    if settings.engine == "vllm" and not find_spec("vllm"):
        raise MeshError(Reason.START_FAILED, "vLLM is not installed.", "Run `pip install '.[vllm]'` in the clone.")
    log.info("loading the model", model=settings.model)
    engine = await _open_local_engine(host, fetch_model(settings.model), stack)
    log.info("warming up")
    await _warm_up(engine)
    return engine


async def _open_local_engine(host: Host[InferenceSettings], folder: Path, stack: AsyncExitStack) -> Engine:
    os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
    # vLLM's workers talk over unauthenticated sockets, and all run on this machine.
    for name, loopback in {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}.items():
        os.environ.setdefault(name, loopback)
    # A fork would copy gRPC's threads half-way.
    os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "spawn"
    # The new name is unknown to the transformers releases that vLLM needs.
    warnings.filterwarnings("ignore", "`past_key_values` is deprecated")
    import transformers

    from nightmesh_inference.engines.local import LocalEngine
    from nightmesh_inference.template import ChatTemplate

    transformers.logging.disable_progress_bar()
    settings, template = host.settings, ChatTemplate(folder, thinking=host.settings.thinking)
    if settings.engine == "torch":
        from nightmesh_inference.engines.torch_runtime import TorchRuntime

        return LocalEngine(
            settings, template, await asyncio.to_thread(TorchRuntime, folder, template.tokenizer, settings)
        )

    from nightmesh_inference.engines.vllm_runtime import VllmRuntime

    config = transformers.AutoConfig.from_pretrained(folder).get_text_config()
    runtime = VllmRuntime(folder, config.max_position_embeddings, settings)
    stack.callback(runtime.close)

    async def end_with_engine_core() -> None:
        host.fail(await runtime.death())

    await stack.enter_async_context(in_background(end_with_engine_core()))
    return LocalEngine(settings, template, runtime)


async def _warm_up(engine: Engine) -> None:
    """With a tool, so that the grammar's first use is paid for too."""
    request = pb.GenerateRequest(
        messages=[pb.Message(role=pb.ROLE_USER, content="Hello.")],
        tools=[pb.ToolSpec(name="wave", description="Wave.")],
        sampling=pb.Sampling(max_tokens=2),
    )
    async for _ in engine.generate(read_request(request)):
        pass
