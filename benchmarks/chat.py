"""What the mesh adds to a turn: its time at the client, less the model's and that of memory's networks.

Then what searching a large folder adds, the first time and after that.
"""

import random
import re
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import httpx

from nightmesh.testing.local_mesh import LocalMesh, local_mesh
from nightmesh.testing.scripted_model import Upstream, in_turn, says

TURNS = 240
TURNS_IN_A_SESSION = 24
FILES = 10_000
WORDS_IN_A_FILE = 300
TEXTS = ("My desk is A{}.", "Where is my desk?", "Name river number {}.")


def main() -> None:
    with (
        Upstream(in_turn(says("Noted."))) as model,
        local_mesh(ENGINE="openai", UPSTREAM_URL=model.url) as mesh,
        httpx.Client(trust_env=False) as http,
    ):
        metrics = mesh.services()["memory"]["metrics"]

        def network_seconds() -> float:
            return float(re.findall(r"^nightmesh_memory_network_seconds_sum (\S+)", http.get(metrics).text, re.M)[0])

        rows = []
        for number in range(TURNS):
            text = TEXTS[number % len(TEXTS)].format(number)
            session = str(number // TURNS_IN_A_SESSION)
            before = network_seconds()
            started = time.perf_counter()
            mesh.client.harness.chat(user="ada", text=text, session=session)
            ended = time.perf_counter()
            http.post(f"{model.url}/chat/completions", json=model.requests[-1])
            rows.append((ended - started, time.perf_counter() - ended, network_seconds() - before))
        first, *later = folder_turns(mesh)
    turn, alone, networks = (median(column) * 1e3 for column in zip(*rows, strict=True))
    added = [(whole - model_alone - in_networks) * 1e3 for whole, model_alone, in_networks in rows]
    print(f"Medians of {TURNS} turns: {turn:.1f} ms, the scripted model {alone:.1f} ms, the networks {networks:.1f} ms")
    print(f"The mesh adds {median(added):.1f} ms; nine turns in ten, under {quantiles(added, n=10)[-1]:.1f} ms")
    print(f"In a folder of {FILES:,} files: {first:.0f} ms for the first turn, and then {median(later):.0f} ms")


def folder_turns(mesh: LocalMesh) -> list[float]:
    words = [f"word{number}" for number in range(5000)]
    chance = random.Random(0)
    milliseconds = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".gitignore").write_text("build/\n*.tmp\n")
        for number in range(FILES):
            path = Path(folder, str(number % 100), f"{number}.md")
            path.parent.mkdir(exist_ok=True)
            path.write_text(" ".join(chance.choices(words, k=WORDS_IN_A_FILE)))
        for word in words[:10]:
            started = time.perf_counter()
            turn = mesh.client.harness.chat(user="ada", text=f"What did I write about {word}?", workspace=folder)
            milliseconds.append((time.perf_counter() - started) * 1e3)
            if turn.unread_files:
                print(f"{turn.unread_files:,} files were still unread")
    return milliseconds


if __name__ == "__main__":
    main()
