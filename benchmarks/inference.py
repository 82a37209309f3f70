"""The same model and prompts through Nightmesh and through `vllm serve`, one after the other."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from statistics import median

import aiohttp
import grpc

from nightmesh.core.plain import enum_word
from nightmesh.core.usage import worst_contention
from nightmesh.server.background import in_background
from nightmesh.testing.local_mesh import SMALL_MODEL, local_mesh
from nightmesh.testing.waiting import free_port
from nightmesh.v1 import inference_pb2 as pb
from nightmesh.v1.inference_pb2_grpc import InferenceServiceStub
from nightmesh_inference.gpu.monitor import GpuMonitor
from nightmesh_inference.settings import GPU_MODEL, has_gpu

CONCURRENCIES = (1, 16, 64)
CONTEXT = 1024
# Returns the time to the first token, and the tokens generated.
Ask = Callable[[str], Awaitable[tuple[float, int]]]
Figures = dict[int, tuple[float, float]]


async def load(ask: Ask, rounds: int) -> Figures:
    figures = {}
    for concurrency in CONCURRENCIES:
        rates, waits = [], []
        for round_ in range(1 + rounds * (3 if concurrency == 1 else 1)):
            prompts = [
                f"Story {concurrency}.{round_}.{n}: write a very long story about a lighthouse."
                for n in range(concurrency)
            ]
            started = time.perf_counter()
            results = await asyncio.gather(*map(ask, prompts))
            rates.append(sum(tokens for _, tokens in results) / (time.perf_counter() - started))
            waits.append(median(wait for wait, _ in results))
        figures[concurrency] = median(rates[1:]), median(waits[1:])  # the first round warms up
    return figures


async def through_nightmesh(options: argparse.Namespace, verdicts: list[pb.Contention.ValueType]) -> Figures:
    with local_mesh(ENGINE="vllm", MODEL=options.model, CONTEXT_LENGTH=CONTEXT, ENFORCE_EAGER=not has_gpu()) as mesh:
        metadata = (("authorization", f"Bearer {(mesh.home / 'token').read_text()}"),)
        async with grpc.aio.insecure_channel(mesh.services()["inference"]["address"]) as channel:
            stub = InferenceServiceStub(channel)

            async def ask(prompt: str) -> tuple[float, int]:
                message, started, first = pb.Message(role=pb.ROLE_USER, content=prompt), time.perf_counter(), None
                request = pb.GenerateRequest(messages=[message], sampling={"max_tokens": options.tokens})
                async for event in stub.Generate(request, metadata=metadata):  # noqa: B007
                    first = first or time.perf_counter()
                verdicts.append(event.completion.timing.contention)
                return first - started, event.completion.usage.completion_tokens

            return await load(ask, options.rounds)


async def through_vllm_serve(options: argparse.Namespace, verdicts: list[pb.Contention.ValueType]) -> Figures:
    port, gpus = free_port(), GpuMonitor(1)
    arguments = f"--model {options.model} --host 127.0.0.1 --port {port} --max-model-len {CONTEXT}"
    arguments += " --language-model-only --gpu-memory-utilization 0.85 --enable-prefix-caching"
    arguments += " --enforce-eager" * (not has_gpu())
    # What `vllm serve` runs. That command itself needs a distribution named vllm, which the CPU build is not.
    argv = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", *arguments.split()]
    server = await asyncio.create_subprocess_exec(*argv, stdout=subprocess.DEVNULL)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:

        async def ask(prompt: str) -> tuple[float, int]:
            body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": options.tokens, "temperature": 0}
            body |= {
                "stream": True,
                "stream_options": {"include_usage": True},
                "chat_template_kwargs": {"enable_thinking": False},
            }
            started, first = time.perf_counter(), None
            async with client.post("/v1/chat/completions", json=body, raise_for_status=True) as response:
                async for line in response.content:
                    if line.startswith(b"data: {"):
                        chunk = json.loads(line[6:])
                        if not first and any(choice["delta"].get("content") for choice in chunk["choices"]):
                            first = time.perf_counter()
            return first - started, chunk["usage"]["completion_tokens"]

        try:
            while server.returncode is None:
                with suppress(aiohttp.ClientConnectionError):
                    await ask("Hello.")
                    break
                await asyncio.sleep(1)
            else:
                sys.exit("vLLM's server did not start. Its error is above.")
            gpus.measure_footprint()
            async with in_background(gpus.watch(lambda: 0)):
                figures = await load(ask, options.rounds)
            verdicts.append(gpus.verdict_since(0))
            return figures
        finally:
            with suppress(ProcessLookupError):
                server.terminate()
            await server.wait()


async def main(options: argparse.Namespace) -> None:
    os.environ.update(
        VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", VLLM_CPU_KVCACHE_SPACE="2"
    )
    verdicts: list[pb.Contention.ValueType] = []
    theirs, ours = await through_vllm_serve(options, verdicts), await through_nightmesh(options, verdicts)
    print(f"{options.model}; GPU verdict: {enum_word(pb.Contention.DESCRIPTOR, verdict := worst_contention(verdicts))}")
    if verdict == pb.CONTENTION_CONTENDED:
        sys.exit("Another program used the GPU, so no figure is given.")
    for concurrency in CONCURRENCIES:
        (rate, wait), (their_rate, their_wait) = ours[concurrency], theirs[concurrency]
        print(
            f"{concurrency:>3} at once: {rate:.1f} / {their_rate:.1f} tokens a second = {rate / their_rate:.2f}; "
            f"first token {wait * 1e3:.0f} / {their_wait * 1e3:.0f} ms = {wait / their_wait:.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=GPU_MODEL if has_gpu() else SMALL_MODEL)
    parser.add_argument("--tokens", type=int, default=256 if has_gpu() else 24)
    parser.add_argument("--rounds", type=int, default=3)
    asyncio.run(main(parser.parse_args()))
