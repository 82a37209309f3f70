"""The default CPU engine beside a native llama-bench: `python -m benchmarks.laptop LLAMA_BENCH [--gguf FILE]`.

Both read a prompt of 512 tokens and write 128, on the same threads, in alternating rounds. Nightmesh is
measured from a gRPC client, so its figures include the template, the tokenizer and the transport.
"""

import argparse
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

from nightmesh import Mesh
from nightmesh.core.hub import fetch_model
from nightmesh.testing.hosted import hosted
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.settings import CPU_MODEL

PROMPT_TOKENS = 512
REPLY_TOKENS = 128
# As it was before the service tuned OpenMP, so that llama-bench runs on its own defaults.
ENVIRONMENT = dict(os.environ)


@dataclass(frozen=True)
class Speeds:
    prompt: float
    generation: float


def native_speeds(program: Path, gguf: Path, threads: int, depth: int) -> Speeds:
    """`depth` is how many tokens the context holds before the first one is written."""

    def rate(*test: object) -> float:
        argv = [program, "--model", gguf, "--threads", threads, "--repetitions", 1, "--output", "json", *test]
        [result] = json.loads(
            subprocess.run(list(map(str, argv)), env=ENVIRONMENT, capture_output=True, check=True).stdout
        )
        return result["avg_ts"]

    return Speeds(rate("-p", PROMPT_TOKENS, "-n", 0), rate("-p", 0, "-n", REPLY_TOKENS, "-d", depth))


def generate(mesh: Mesh, text: str, max_tokens: int) -> pb.Completion:
    message = pb.Message(role=pb.ROLE_USER, content=text)
    return mesh.inference.generate(pb.GenerateRequest(messages=[message], sampling={"max_tokens": max_tokens}))


def our_speeds(mesh: Mesh, round_number: int) -> tuple[Speeds, int]:
    """Also returns the length of the prompt that the reply followed."""
    read = generate(mesh, f"{round_number}" + " word" * (PROMPT_TOKENS - 10), 1)
    usage = read.usage
    prompt_rate = (usage.prompt_tokens - usage.cached_tokens) / read.timing.first_token.ToTimedelta().total_seconds()
    written = generate(mesh, "Write a very long story about a lighthouse.", REPLY_TOKENS)
    return Speeds(prompt_rate, written.timing.tokens_per_second), written.usage.prompt_tokens


def main(options: argparse.Namespace) -> None:
    rounds = []
    with hosted("inference", engine="llamacpp", model=options.model, threads=options.threads) as mesh:
        # Only now, since the service configures OpenMP before it loads llama.cpp.
        from nightmesh_inference.engines.llamacpp.conversion import converted
        from nightmesh_inference.engines.llamacpp.runtime import default_threads

        gguf = options.gguf or converted(fetch_model(options.model), None)
        threads = options.threads or default_threads()
        for number in range(options.rounds):
            ours, depth = our_speeds(mesh.client, number)
            rounds.append((ours, native_speeds(options.llama_bench, gguf, threads, depth)))
        resident = psutil.Process().memory_info().rss
    print(f"{options.model}, {threads} threads, {options.rounds} rounds; {resident / 1e9:.2f} GB resident")
    for name in ("prompt", "generation"):
        ours, theirs = ([getattr(pair[side], name) for pair in rounds] for side in (0, 1))
        ratios = [our_rate / their_rate for our_rate, their_rate in zip(ours, theirs, strict=True)]
        print(
            f"{name}: {median(ours):.1f} / {median(theirs):.1f} tokens a second = {median(ratios):.2f} "
            f"(from {min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", type=Path)
    parser.add_argument("--gguf", type=Path, help="Default: the file that the engine itself loads.")
    parser.add_argument("--model", default=CPU_MODEL)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    main(parser.parse_args())
