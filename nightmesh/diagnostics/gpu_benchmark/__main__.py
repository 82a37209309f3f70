"""Measures the vllm engine beside `vllm serve`, in alternating rounds, and prints tables for a bug report."""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

from nightmesh.core.hub import fetch_model
from nightmesh.core.plain import enum_word
from nightmesh.core.settings import load_settings
from nightmesh.core.usage import worst_contention
from nightmesh.diagnostics.gpu_benchmark.checks import check
from nightmesh.diagnostics.gpu_benchmark.servers import Ask, MeshUnderTest, vllm_serve
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.engines.vllm.environment import configure_environment
from nightmesh_inference.settings import GPU_MODEL, InferenceSettings, has_gpu

CPU_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Figures:
    tokens_per_second: float
    first_token_seconds: float
    contention: pb.Contention.ValueType


# By the number of requests at once.
Round = dict[int, Figures]


async def measure(ask: Ask, levels: list[int], tokens: int) -> Round:
    """Each level runs twice, and the first time only warms it up."""
    figures = {}
    for level in levels:
        for repeat in range(2):
            prompts = [f"Story {level}.{repeat}.{n}: write a very long story about a lighthouse." for n in range(level)]
            started = time.perf_counter()
            replies = await asyncio.gather(*(ask(prompt, tokens) for prompt in prompts))
            figures[level] = Figures(
                sum(reply.tokens for reply in replies) / (time.perf_counter() - started),
                median(reply.first_token_seconds for reply in replies),
                worst_contention([reply.contention for reply in replies]),
            )
    return figures


def compare(ours: list[float], theirs: list[float]) -> str:
    """The range of n rounds' ratios holds the true median with a probability of 1 - 2 / 2**n."""
    ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return f"{median(ours):.1f} / {median(theirs):.1f} = {median(ratios):.2f} ({spread})"


def print_tables(facts: dict[str, str], ours: list[Round], theirs: list[Round]) -> None:
    print("| | |\n|---|---|")
    for name, value in facts.items():
        print(f"| {name} | {value} |")
    print(f"\nNightmesh / `vllm serve` = the median ratio (a {1 - 2 / 2 ** len(ours):.0%} interval)\n")
    print("| Requests | Tokens a second | First token, ms | Verdict |\n|---|---|---|---|")
    for level in ours[0]:
        rates = [[figures[level].tokens_per_second for figures in side] for side in (ours, theirs)]
        waits = [[figures[level].first_token_seconds * 1e3 for figures in side] for side in (ours, theirs)]
        verdict = enum_word(pb.Contention.DESCRIPTOR, worst_contention([figures[level].contention for figures in ours]))
        print(f"| {level} | {compare(*rates)} | {compare(*waits)} | {verdict} |")


def describe_machine() -> str:
    if not has_gpu():
        return f"no GPU; {os.cpu_count()} CPUs"
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    return "; ".join(subprocess.run(query, capture_output=True, text=True).stdout.splitlines())


async def main(options: argparse.Namespace, mesh: MeshUnderTest, settings: InferenceSettings) -> None:
    folder = str(fetch_model(options.model))
    facts = {"Machine": describe_machine(), "Model": options.model, "Nightmesh": version("nightmesh")}
    rounds: dict[str, list[Round]] = {"Nightmesh": [], "vllm serve": []}
    for number in range(options.rounds):
        # Who goes first alternates, so that a card that warms up favours neither.
        sides = reversed(rounds) if number % 2 else rounds
        for side in sides:
            print(f"Round {number + 1} of {options.rounds}: {side}", file=sys.stderr)
            started = time.perf_counter()
            async with mesh.running() if side == "Nightmesh" else vllm_serve(folder, settings) as ask:
                facts[f"Start-up of {side}, last round"] = f"{time.perf_counter() - started:.0f} s"
                rounds[side].append(await measure(ask, options.levels, options.tokens))
                if side == "Nightmesh" and number == 0:
                    facts |= await check(mesh, options.tokens)
    print_tables(facts, *rounds.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=GPU_MODEL if has_gpu() else CPU_MODEL)
    parser.add_argument("--tokens", type=int, default=256 if has_gpu() else 16)
    parser.add_argument("--levels", type=int, nargs="+", default=[1, 16, 64], help="How many requests at once.")
    parser.add_argument("--rounds", type=int, default=5 if has_gpu() else 2)
    arguments = parser.parse_args()
    configure_environment()
    os.environ.setdefault("VLLM_CPU_KVCACHE_SPACE", "2")
    with tempfile.TemporaryDirectory() as scratch:
        under_test = MeshUnderTest(Path(scratch, "home").resolve(), arguments.model)
        asyncio.run(main(arguments, under_test, load_settings(InferenceSettings)))
