"""The two servers that are compared. Each is started anew for a round, since one GPU holds only one."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import grpc

from nightmesh.v1 import inference_pb2 as pb
from nightmesh.v1.inference_pb2_grpc import InferenceServiceStub
from nightmesh_inference.settings import InferenceSettings, has_gpu

CONTEXT = 2048


@dataclass(frozen=True)
class Reply:
    first_token_seconds: float
    tokens: int
    contention: pb.Contention.ValueType = pb.CONTENTION_UNSPECIFIED


# Takes a prompt and the most tokens to write.
Ask = Callable[[str, int], Awaitable[Reply]]


class MeshUnderTest:
    def __init__(self, home: Path, model: str) -> None:
        self.home = home
        settings = {"HOME": home, "WORKSPACE_ROOTS": home.parent, "ENGINE": "vllm", "MODEL": model}
        settings |= {"CONTEXT_LENGTH": CONTEXT, "ENFORCE_EAGER": not has_gpu(), "ADDRESS": "", "REDIS_URL": ""}
        self._environment = os.environ | {f"NIGHTMESH_{name}": str(value) for name, value in settings.items()}
        self._stub: Any = None

    def command(self, *arguments: str) -> dict[str, Any]:
        argv = [str(Path(sys.executable).with_name("nightmesh")), *arguments, "--json"]
        result = subprocess.run(argv, env=self._environment, cwd=self.home.parent, stdout=subprocess.PIPE)
        return dict(json.loads(result.stdout or "{}"))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Ask]:
        try:
            services = self.command("up").get("services") or sys.exit("The mesh did not start.")
            async with grpc.aio.insecure_channel(services["inference"]["address"]) as channel:
                self._stub = InferenceServiceStub(channel)
                self._metadata = (("authorization", f"Bearer {(self.home / 'token').read_text().strip()}"),)
                yield self.ask
        finally:
            self.command("down")

    async def generate(self, request: pb.GenerateRequest) -> tuple[float, pb.Completion]:
        """Also returns the seconds until the first event."""
        started = time.perf_counter()
        first = 0.0
        async for event in self._stub.Generate(request, metadata=self._metadata):  # noqa: B007
            first = first or time.perf_counter()
        return first - started, event.completion

    async def ask(self, prompt: str, tokens: int) -> Reply:
        message = pb.Message(role=pb.ROLE_USER, content=prompt)
        request = pb.GenerateRequest(messages=[message], sampling=pb.Sampling(max_tokens=tokens))
        wait, completion = await self.generate(request)
        return Reply(wait, completion.usage.completion_tokens, completion.timing.contention)


@asynccontextmanager
async def vllm_serve(model: str, settings: InferenceSettings) -> AsyncIterator[Ask]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = {
        "model": model,
        "host": "127.0.0.1",
        "port": port,
        "max-model-len": CONTEXT,
        "gpu-memory-utilization": settings.gpu_memory_share,
        "tensor-parallel-size": settings.tensor_parallel,
        "dtype": settings.dtype,
        "quantization": settings.quantization,
        "max-num-seqs": settings.max_sequences,
    }
    # What `vllm serve` runs. That command itself needs a distribution named vllm, which the CPU build is not.
    argv = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--language-model-only"]
    argv += ["--enable-prefix-caching", *(f"--{name}={value}" for name, value in flags.items() if value)]
    if not has_gpu():
        argv.append("--enforce-eager")
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        server = await asyncio.create_subprocess_exec(*argv, stdout=log, stderr=log)
        try:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
                while not await _answers(client):
                    if server.returncode is not None:
                        log.seek(0)
                        sys.exit(f"{log.read()}\n`vllm serve` did not start.")
                    await asyncio.sleep(0.5)
                yield lambda prompt, tokens: _ask_vllm(client, prompt, tokens)
        finally:
            with suppress(ProcessLookupError):
                server.terminate()
            await server.wait()


async def _answers(client: aiohttp.ClientSession) -> bool:
    with suppress(aiohttp.ClientConnectionError):
        await _ask_vllm(client, "Hello.", 2)
        return True
    return False


async def _ask_vllm(client: aiohttp.ClientSession, prompt: str, tokens: int) -> Reply:
    body = {
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": tokens,
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
        "chat_template_kwargs": {"enable_thinking": False},
    }
    started = time.perf_counter()
    first = 0.0
    async with client.post("/v1/chat/completions", json=body, raise_for_status=True) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                chunk = json.loads(line.removeprefix(b"data: "))
                if not first and any(choice["delta"].get("content") for choice in chunk["choices"]):
                    first = time.perf_counter()
    return Reply(first - started, chunk["usage"]["completion_tokens"])
