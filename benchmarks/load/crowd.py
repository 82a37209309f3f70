"""Many users at once, and one user who sends too much."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import psutil

from benchmarks.load.common import checklist, spread, turn
from nightmesh import MeshError, Reason
from nightmesh.testing.local_mesh import LocalMesh

USERS = 100
RUNS = 8
ITEMS = 25
ROUNDS = 7
TURNS_IN_A_ROUND = 10
NUMBERS_FOR_A_USER = 100
BUSY_CALLERS = 200


def crowd(mesh: LocalMesh) -> None:
    list(rounds(mesh))


def rounds(mesh: LocalMesh) -> Iterator[float]:
    """Yields each round's turns a second. A user sends a turn as soon as the last is answered.

    The runs begin with the first round. No two users state the same fact, so none gains from what another has cached.
    """
    services = {name: psutil.Process(status["pid"]) for name, status in mesh.services().items()}
    for number in range(RUNS):
        mesh.client.harness.start_run(checklist(mesh, f"run-{number}", ITEMS))

    def talk(first: int, user: int) -> list[float]:
        start = user * NUMBERS_FOR_A_USER + first
        return [turn(mesh, f"user-{user}", start + number) for number in range(TURNS_IN_A_ROUND)]

    with ThreadPoolExecutor(USERS) as pool:
        for first in range(0, ROUNDS * TURNS_IN_A_ROUND, TURNS_IN_A_ROUND):
            started = time.perf_counter()
            before = {name: sum(service.cpu_times()[:2]) for name, service in services.items()}
            waits = [wait for users_waits in pool.map(partial(talk, first), range(USERS)) for wait in users_waits]
            rate = len(waits) / (time.perf_counter() - started)
            greens = [run.greens for run in mesh.client.harness.runs()]
            print(f"  {len(waits):,} turns: {rate:.1f} a second, {spread(waits)}; green points so far: {sum(greens)}")
            for name, service in services.items():
                spent = (sum(service.cpu_times()[:2]) - before[name]) * 1e3 / len(waits)
                print(f"    {name}: {service.memory_info().rss / 2**20:.0f} MiB, {spent:.1f} ms of processor a turn")
            yield rate


def fairness(mesh: LocalMesh) -> None:
    stop = threading.Event()
    refused_in = list[float]()

    def flood(caller: int) -> None:
        while not stop.is_set():
            started = time.perf_counter()
            try:
                turn(mesh, "busy", caller, session=str(caller))
            except MeshError as error:
                assert error.reason is Reason.QUEUE_FULL
                refused_in.append((time.perf_counter() - started) * 1e3)
                time.sleep(error.retry_after.total_seconds())

    alone = [turn(mesh, "quiet", number) for number in range(30)]
    with ThreadPoolExecutor(BUSY_CALLERS) as pool:
        flooding = pool.map(flood, range(BUSY_CALLERS))
        time.sleep(3)
        beside = [turn(mesh, "quiet", number) for number in range(30, 60)]
        stop.set()
        list(flooding)
    print(f"  a turn alone: {spread(alone)}")
    print(f"  beside a user with {BUSY_CALLERS} callers: {spread(beside)}: {median(beside) / median(alone):.1f} times")
    print(f"  {len(refused_in):,} of that user's turns were refused: {spread(refused_in)}")
