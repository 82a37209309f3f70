"""What ten times the records, turns, sessions or items does to the cost of one call."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from statistics import median

from benchmarks.load.common import checklist, milliseconds, turn
from benchmarks.memory import statement
from nightmesh.storage.store import FORMAT_VERSION
from nightmesh.testing.local_mesh import LocalMesh
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.memory_pb2 import RECORD_STATE_ACTIVE, ExportResponse, Origin, Record
from nightmesh_harness.chat.compaction import CHUNK_TURNS

SAMPLES = 30
STEPS = 15


def growth(mesh: LocalMesh) -> None:
    costs: dict[str, tuple[int, Callable[[LocalMesh, int], float]]] = {
        "a turn, by the user's records": (1000, _turn_among_records),
        "a turn, by the turns before it": (200, _turn_in_a_long_session),
        "listing sessions, by their number": (50, _listing_sessions),
        "a step, by the checklist's items": (100, _step),
    }
    for name, (usual, cost) in costs.items():
        small = cost(mesh, usual)
        large = cost(mesh, 10 * usual)
        print(f"  {name}: {small:.0f} ms at {usual:,}, {large:.0f} ms at {10 * usual:,}: {large / small:.2f} times")


def _turn_among_records(mesh: LocalMesh, count: int) -> float:
    origin = Origin(said_at=datetime.now(UTC))
    records = [
        Record(id=f"{n:022x}", chain=f"{n:022x}", state=RECORD_STATE_ACTIVE, text=statement(n), origin=origin)
        for n in range(count)
    ]
    user = f"records-{count}"
    mesh.client.memory.import_(user, ExportResponse(format_version=FORMAT_VERSION, records=records))
    return median(turn(mesh, user, number) for number in range(SAMPLES))


def _turn_in_a_long_session(mesh: LocalMesh, count: int) -> float:
    user = f"turns-{count}"
    mesh.client.harness.load_session(user, _session("s", count))
    return median(turn(mesh, user, number) for number in range(SAMPLES))


def _listing_sessions(mesh: LocalMesh, count: int) -> float:
    for number in range(count):
        user = f"sessions-{count}"
        mesh.client.harness.load_session(user, _session(str(number), 20))
    return median(milliseconds(partial(list, mesh.client.harness.sessions(user))) for _ in range(5))


def _step(mesh: LocalMesh, count: int) -> float:
    task = checklist(mesh, f"items-{count}", count, budget={"steps": STEPS})
    mesh.client.harness.start_run(task)
    times = [
        event.time.ToNanoseconds() for event in mesh.client.harness.watch_run(task.name) if event.attempt_ended.commit
    ]
    return (times[-1] - times[0]) / (len(times) - 1) / 1e6


def _session(name: str, count: int) -> pb.Session:
    turns = [
        pb.Turn(text=f"Tell me about {statement(n)}", answer=f"{statement(n)} " * 8, stop=pb.TURN_STOP_ANSWERED)
        for n in range(count)
    ]
    chunks = [pb.Session.Chunk(turns=turns[start : start + CHUNK_TURNS]) for start in range(0, count, CHUNK_TURNS)]
    return pb.Session(name=name, archive=chunks, format_version=FORMAT_VERSION)
