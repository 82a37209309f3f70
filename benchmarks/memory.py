"""A probe over gRPC against mem0's search in its own process, with one encoder and the same records.

`python -m benchmarks.memory import` instead compares a bulk import with observing each message.
"""

import asyncio
import itertools
import os
import random
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from nightmesh.sdk.memory import batch_message
from nightmesh.storage import open_store
from nightmesh.testing.local_mesh import local_mesh
from nightmesh.v1.memory_pb2 import Origin
from nightmesh_memory.language.records import new_record
from nightmesh_memory.language.structure import fact_in
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.retrieval.cache import space_of
from nightmesh_memory.retrieval.user_memory import RECORD, VECTOR, UserMemory
from nightmesh_memory.settings import MemorySettings
from nightmesh_memory.store.record import now
from training.cards import filled, read_cards

SMALL = 10_000
LARGE = 100_000
QUESTIONS = 100
IMPORTED_MESSAGES = 500
ATTRIBUTES = ["desk", "editor", "car", "dentist", "badge", "city", "laptop", "gym", "bank", "manager"]
VALUES = ["Lisbon", "Emacs", "Saab", "Okafor", "Ghent", "Lenovo", "Harrowgate", "Marmalade", "Kestrel"]
SYLLABLES = ["".join(pair) for pair in itertools.product("bdklmnrst", "aeiou")]
NAMES = ["".join(parts).title() for parts in itertools.product(SYLLABLES, repeat=3)]


def statement(number: int) -> str:
    return f"{NAMES[number // 10]}'s {ATTRIBUTES[number % 10]} is {VALUES[number % 9]}."


async def seed(home: Path) -> Any:
    """Straight into the store. The large user's vectors repeat the small one's: a scan costs the same."""
    encoder = Encoder(MemorySettings().encoder)
    vectors = await encoder.encode(list(map(statement, range(SMALL))))
    memory = UserMemory(encoder.digest, encoder.dimensions)
    async with open_store(MemorySettings(home=home), "memory") as store:
        for count in (SMALL, LARGE):
            values = {}
            for number in range(count):
                record = new_record(text := statement(number), fact_in(text), Origin(said_at=now()))
                values[RECORD + record.id] = record.SerializeToString()
                values[VECTOR + record.id] = memory.index_entry(record, vectors[number % SMALL])
            for batch in range(0, len(values), 2000):
                await store.commit(
                    space_of(str(count)), batch // 2000, dict(itertools.islice(values.items(), batch, batch + 2000))
                )
    return vectors


def mem0_search(folder: str, vectors: Any) -> Callable[[str], Any]:
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder)
    from mem0 import Memory

    config = {
        "embedder": {"provider": "huggingface", "config": {"model": MemorySettings().encoder}},
        "vector_store": {
            "provider": "qdrant",
            "config": {"path": f"{folder}/qdrant", "embedding_model_dims": len(vectors[0])},
        },
        "llm": {"provider": "openai", "config": {"api_key": "never used", "openai_base_url": "http://127.0.0.1:9"}},
    }
    memory = Memory.from_config(config)
    # One goes through `add`, and the rest are stored in its shape with the vectors already made.
    [first] = memory.add(statement(0), user_id="ada", infer=False)["results"]
    shape = memory.vector_store.get(first["id"]).payload
    payloads = [shape | {key: statement(n) for key in ("data", "text_lemmatized")} for n in range(1, SMALL)]
    memory.vector_store.insert(
        [vector.astype(float).tolist() for vector in vectors[1:]], payloads, [str(uuid.uuid4()) for _ in payloads]
    )
    return lambda question: memory.search(question, filters={"user_id": "ada"}, top_k=3)["results"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, local_mesh(ENGINE="none") as mesh:
        vectors = asyncio.run(seed(mesh.home))
        service = psutil.Process(mesh.services()["memory"]["pid"])
        probe = mesh.client.memory.probe
        probe(str(SMALL), "Warming up?")
        before = service.memory_info().rss
        started = time.perf_counter()
        probe(str(LARGE), "Warming up?")
        grown = service.memory_info().rss - before
        print(f"{LARGE:,} records: loaded in {time.perf_counter() - started:.1f} s, {grown / LARGE:.0f} bytes each")
        arms = {
            f"{count:,}": partial(lambda count, question: probe(str(count), question).evidence, count)
            for count in (SMALL, LARGE)
        }
        arms["mem0"] = mem0_search(folder, vectors)
        # Each arm has its own questions, since the service remembers a network's recent results.
        numbers = iter(random.Random(0).sample(range(SMALL), QUESTIONS * len(arms)))
        times = {}
        for name, ask in arms.items():
            waits = []
            for number in itertools.islice(numbers, QUESTIONS):
                started = time.perf_counter()
                assert ask(f"What is {NAMES[number // 10]}'s {ATTRIBUTES[number % 10]}?")
                waits.append((time.perf_counter() - started) * 1e3)
            times[name] = median(waits)
        small, large, theirs = times.values()
        print(f"{SMALL:,} records: probe {small:.1f} ms, mem0 {theirs:.1f} ms, ratio {small / theirs:.2f}")
        print(f"{LARGE:,} records: probe {large:.1f} ms, {large / small:.2f} times that at {SMALL:,}")


def compare_imports() -> None:
    """In the service's processor time. The arms get different messages, so that neither warms a cache."""
    cards = read_cards(validation=False)
    texts = [filled(line, card.values[0]).text for card in cards for line in card.lines["say"]]
    texts = random.Random(0).sample(texts, 2 * IMPORTED_MESSAGES)
    with local_mesh(ENGINE="none") as mesh:
        service = psutil.Process(mesh.services()["memory"]["pid"])
        started = sum(service.cpu_times()[:2])
        for text in texts[:IMPORTED_MESSAGES]:
            mesh.client.memory.observe("single", text)
        single = sum(service.cpu_times()[:2]) - started
        mesh.client.memory.observe_many("bulk", map(batch_message, texts[IMPORTED_MESSAGES:]))
        bulk = sum(service.cpu_times()[:2]) - started - single
    print(f"{IMPORTED_MESSAGES} messages: {single:.1f} s singly, {bulk:.1f} s in bulk, ratio {single / bulk:.1f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["import"]:
        compare_imports()
    else:
        main()
