"""What the mesh adds to a turn: its time at the client, less the model's and that of memory's two networks."""

import re
import time
from statistics import median, quantiles

import httpx

from nightmesh.testing.local_mesh import local_mesh
from nightmesh.testing.scripted_model import Upstream, in_turn, says

TURNS, TURNS_IN_A_SESSION = 240, 24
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
            text, session = TEXTS[number % len(TEXTS)].format(number), str(number // TURNS_IN_A_SESSION)
            before, started = network_seconds(), time.perf_counter()
            mesh.client.harness.chat(user="ada", text=text, session=session)
            ended = time.perf_counter()
            http.post(f"{model.url}/chat/completions", json=model.requests[-1])
            rows.append((ended - started, time.perf_counter() - ended, network_seconds() - before))
    turn, alone, networks = (median(column) * 1e3 for column in zip(*rows, strict=True))
    added = [(whole - model_alone - in_networks) * 1e3 for whole, model_alone, in_networks in rows]
    print(f"Medians of {TURNS} turns: {turn:.1f} ms, the scripted model {alone:.1f} ms, the networks {networks:.1f} ms")
    print(f"The mesh adds {median(added):.1f} ms; nine turns in ten, under {quantiles(added, n=10)[-1]:.1f} ms")


if __name__ == "__main__":
    main()
