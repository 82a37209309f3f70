"""Retrieval and refusal over long conversations: `python -m benchmarks.recall FILE.jsonl.gz [--turns 10]`.

A line has `turns`, each with an `id`, `text`, `speaker`, `session` and `said_at`, and `questions`, each with `ask` and
the ids of its `evidence`. A question with no evidence should be refused.
"""

import argparse
import gzip
import json
import uuid
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from statistics import mean
from typing import Any

from nightmesh.testing.local_mesh import local_mesh
from nightmesh.v1.memory_pb2 import RECORD_STATE_ACTIVE


def measure(memory: Any, path: Path, turns: int) -> None:
    def share_found(wanted: set[str], evidence: Any) -> float:
        sources = list(dict.fromkeys(item.source_id for item in evidence))
        return len(wanted.intersection(sources[:turns])) / len(wanted)

    figures = defaultdict(list)
    for conversation in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        user = uuid.uuid4().hex
        for turn in conversation["turns"]:
            origin = {"speaker": turn["speaker"], "session": turn["session"], "source_id": turn["id"]}
            memory.observe(user, turn["text"], said_at=datetime.fromisoformat(turn["said_at"]), **origin)
        states = [record.state for record in memory.export(user).records]
        figures["records out of search's reach"] += [state != RECORD_STATE_ACTIVE for state in states]
        for question in conversation["questions"]:
            wanted = set(question["evidence"])
            # A turn makes several records, so more are asked for.
            probed = memory.probe(user, question["ask"], 3 * turns).evidence
            figures["answerable, refused" if wanted else "unanswerable, refused"].append(not probed)
            if wanted:
                searched = memory.search(user, question["ask"], 5 * turns).evidence
                figures["recall by search"].append(share_found(wanted, searched))
                figures["recall by probe"].append(share_found(wanted, probed))
    for name, outcomes in sorted(figures.items()):
        print(f"{name}: {mean(outcomes):.4f} of {len(outcomes)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--turns", type=int, default=10)
    options = parser.parse_args()
    with local_mesh(ENGINE="none") as mesh:
        measure(mesh.client.memory, options.path, options.turns)
