"""What finished runs cost a harness: `python -m benchmarks.load.history [--runs 10000]`."""

import argparse
import tempfile
import time
from contextlib import aclosing
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.load.common import milliseconds
from nightmesh.sdk.transport import Transport
from nightmesh.storage.sqlite import SqliteStore
from nightmesh.testing.hosted import TOKEN, hosted, on_loop
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.harness_pb2_grpc import HarnessServiceStub
from nightmesh_harness.runs.ledger import Ledger

FEW_RUNS = 100
ITEMS = 12
SAMPLES = 20
IDLE_SECONDS = 5


async def write_finished_runs(home: Path, count: int) -> None:
    """With no index, as an earlier release left them."""
    items = [pb.Item(id=f"F{number}", description="Append a line.", check="true") for number in range(ITEMS)]
    async with aclosing(await SqliteStore.open(home / "state/harness.db")) as store:
        for number in range(count):
            task = pb.Task(name=f"run-{number:06}", workspace="/repo", items=items)
            events = [pb.RunEvent(submitted=task)]
            for item in items:
                events.append(pb.RunEvent(attempt_started={"item": item.id}))
                events.append(pb.RunEvent(replied={}))
                events.append(pb.RunEvent(attempt_ended={"item": item.id, "commit": "0" * 40}))
            await Ledger(store, task.name).record(*events, pb.RunEvent(ended={"outcome": pb.OUTCOME_COMPLETED}))


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        on_loop(write_finished_runs(Path(folder), count))
        for start in ("the first start, which builds the index", "a later start"):
            started = time.perf_counter()
            with hosted("harness", home=Path(folder)) as mesh:
                transport = Transport(mesh.addresses["harness"], TOKEN)
                list_runs = HarnessServiceStub(transport.channel).ListRuns

                def first_page(transport: Transport = transport, method: Any = list_runs) -> None:
                    assert len(transport.call(method, pb.ListRunsRequest()).runs) == min(count, FEW_RUNS)

                first_page()
                ready = time.perf_counter() - started
                page = median(milliseconds(first_page) for _ in range(SAMPLES))
                busy = time.process_time()
                time.sleep(IDLE_SECONDS)
                idle = (time.process_time() - busy) / IDLE_SECONDS
                transport.channel.close()
            print(f"{count:,} runs, {start}: ready in {ready:.2f} s, a page in {page:.1f} ms, idle at {idle:.1%} CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    for runs in (FEW_RUNS, parser.parse_args().runs):
        measure(runs)
