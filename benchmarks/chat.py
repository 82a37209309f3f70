"""What the mesh adds to a turn: its time at the client, less the model's and that of memory's networks.

Then what searching a large folder adds, the first time and after that.
"""

import random
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import httpx

from benchmarks.load.common import milliseconds, turn
from nightmesh.testing.local_mesh import LocalMesh, local_mesh
from nightmesh.testing.scripted_model import Upstream, in_turn, says

TURNS = 240
TURNS_IN_A_SESSION = 24
FILES = 10_000
WORDS_IN_A_FILE = 300


class TurnTimes(NamedTuple):
    """In milliseconds."""

    whole: float
    model: float
    networks: float

    @property
    def mesh(self) -> float:
        return self.whole - self.model - self.networks


def timed_turns(mesh: LocalMesh, model: Upstream) -> Iterator[TurnTimes]:
    metrics = mesh.services()["memory"]["metrics"]
    with httpx.Client(trust_env=False) as http:

        def network_seconds() -> float:
            return float(re.findall(r"^nightmesh_memory_network_seconds_sum (\S+)", http.get(metrics).text, re.M)[0])

        for number in range(TURNS):
            before = network_seconds()
            whole = turn(mesh, "ada", number, session=str(number // TURNS_IN_A_SESSION))
            alone = milliseconds(lambda: http.post(f"{model.url}/chat/completions", json=model.requests[-1]))
            yield TurnTimes(whole, alone, (network_seconds() - before) * 1e3)


def describe(times: Sequence[TurnTimes]) -> str:
    whole, model, networks = map(median, zip(*times, strict=True))
    added = [taken.mesh for taken in times]
    return (
        f"a turn {whole:.1f} ms, the scripted model {model:.1f}, the networks {networks:.1f}; "
        f"the mesh adds {median(added):.1f}, and under {quantiles(added, n=10)[-1]:.1f} in nine turns of ten"
    )


def main() -> None:
    with Upstream(in_turn(says("Noted."))) as model, local_mesh(ENGINE="openai", UPSTREAM_URL=model.url) as mesh:
        print(f"Medians of {TURNS} turns: {describe(list(timed_turns(mesh, model)))}")
        first, *later = folder_turns(mesh)
    print(f"In a folder of {FILES:,} files: {first:.0f} ms for the first turn, and then {median(later):.0f} ms")


def folder_turns(mesh: LocalMesh) -> list[float]:
    words = [f"word{number}" for number in range(5000)]
    chance = random.Random(0)
    waits = []
    with tempfile.TemporaryDirectory(dir=mesh.folder) as folder:
        Path(folder, ".gitignore").write_text("build/\n*.tmp\n")
        for number in range(FILES):
            path = Path(folder, str(number % 100), f"{number}.md")
            path.parent.mkdir(exist_ok=True)
            path.write_text(" ".join(chance.choices(words, k=WORDS_IN_A_FILE)))
        for word in words[:10]:
            started = time.perf_counter()
            answered = mesh.client.harness.chat(user="ada", text=f"What did I write about {word}?", workspace=folder)
            waits.append((time.perf_counter() - started) * 1e3)
            if answered.unread_files:
                print(f"{answered.unread_files:,} files were still unread")
    return waits


if __name__ == "__main__":
    main()
