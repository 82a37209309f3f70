"""This tree's speed beside an earlier revision's: `python -m benchmarks.compare REVISION [chat] [crowd]`.

Both meshes are up at once and take turns, so a machine's changes of pace fall on both.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import harmonic_mean, median

from benchmarks import chat
from benchmarks.load import crowd
from benchmarks.load.common import model
from nightmesh.testing.local_mesh import LocalMesh, local_mesh
from nightmesh.testing.scripted_model import Upstream


@contextmanager
def old_and_new(revision: str, upstream: Upstream) -> Iterator[tuple[LocalMesh, LocalMesh]]:
    settings = {"ENGINE": "openai", "UPSTREAM_URL": upstream.url, "LEASE_SECONDS": 10}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        source = folder / "source"
        source.mkdir()
        archive = subprocess.run(["git", "archive", revision], check=True, stdout=subprocess.PIPE).stdout
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
        old = LocalMesh(folder, **settings)
        old.environment["PYTHONPATH"] = os.pathsep.join(map(str, [source, *source.glob("services/*")]))
        try:
            old.up()
            with local_mesh(**settings) as new:
                yield old, new
        finally:
            old.down()


def compare_chat(revision: str) -> None:
    with Upstream(model) as upstream, old_and_new(revision, upstream) as meshes:
        pairs = list(zip(*(chat.timed_turns(mesh, upstream) for mesh in meshes), strict=True))
    old, new = zip(*pairs, strict=True)
    print(f"{revision}: {chat.describe(old)}")
    print(f"This tree: {chat.describe(new)}")
    print(f"The mesh's share: {median(taken.mesh for taken in new) / median(taken.mesh for taken in old):.2f} times")


def compare_crowd(revision: str, rounds: int) -> None:
    print(f"Each round is first on {revision}, and then on this tree.")
    with Upstream(model) as upstream, old_and_new(revision, upstream) as meshes:
        pairs = list(islice(zip(*map(crowd.rounds, meshes), strict=True), rounds))
    old, new = map(harmonic_mean, zip(*pairs, strict=True))
    print(f"Turns a second: {new:.1f} beside {old:.1f}, {new / old:.2f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("parts", nargs="*", default=["chat", "crowd"])
    parser.add_argument("--rounds", type=int, default=crowd.ROUNDS)
    options = parser.parse_args()
    if "chat" in options.parts:
        compare_chat(options.revision)
    if "crowd" in options.parts:
        compare_crowd(options.revision, options.rounds)
