"""The faults. Each returns once it has struck and passed."""

import errno
import random
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import partial

from benchmarks.chaos.cluster import HARNESSES, LEASE_SECONDS, MEMORIES, PROCESSES, Cluster

Fault = Callable[[random.Random], None]

# Each gap of a step, as the side of a call to tools at which it lies.
GAPS = {
    "before the write": ("before", "CallTool"),
    "after the write": ("after", "CallTool"),
    "before the check": ("after", "Snapshot"),
    "between check and commit": ("before", "Commit"),
    "between commit and ledger": ("after", "Commit"),
    "after the ledger": ("before", "ListCommits"),
}


def faults_of(cluster: Cluster) -> dict[str, Fault]:
    """By name. The part of a name before its colon is the kind."""
    redis = ["redis"] if cluster.redis else []
    faults: dict[str, Fault] = {"pause: harness": partial(_pause, cluster), "full disk: all": partial(_fill, cluster)}
    for name in (*PROCESSES, *redis):
        faults[f"kill: {name}"] = lambda _, name=name: cluster.kill(name)
    faults["kill: memory, both"] = lambda _: cluster.kill(*MEMORIES)
    faults["kill: harness, both"] = lambda _: cluster.kill(*HARNESSES)
    for gap in GAPS:
        faults[f"lost reply: {gap}"] = partial(_aim, cluster, gap, None)
        for name in ("harness", "tools", *redis):
            faults[f"aimed kill: {name}, {gap}"] = partial(_aim, cluster, gap, name)
    for name in cluster.wires:
        faults[f"drop: {name}"] = partial(_drop, cluster, name)
        faults[f"delay: {name}"] = partial(_delay, cluster, name)
    return faults


def dealt(names: list[str], chance: random.Random) -> Iterator[str]:
    """Every fault comes once before any comes again."""
    while True:
        yield from chance.sample(names, len(names))


def _strike_at(cluster: Cluster, gap: str, action: Callable[[str], None]) -> str:
    """Calls `action` with the name of the next harness to reach the gap, and returns that name."""
    struck = Future[str]()

    def strike(port: int) -> None:
        harness = cluster.harness_behind(port)
        action(harness)
        struck.set_result(harness)

    cluster.tripwire.arm(*GAPS[gap], strike)
    assert wait([struck], 180).done, f"no run came to the gap {gap}"
    return struck.result()


def _aim(cluster: Cluster, gap: str, victim: str | None, _: random.Random) -> None:
    def kill(harness: str) -> None:
        if victim:
            cluster.kill(harness if victim == "harness" else victim)

    _strike_at(cluster, gap, kill)


def _pause(cluster: Cluster, chance: random.Random) -> None:
    """A harness in the middle of a step wakes to find that the other has its leases."""
    gap = chance.choice(list(GAPS))
    harness = _strike_at(cluster, gap, lambda name: cluster.processes[name].send_signal(signal.SIGSTOP))
    time.sleep(LEASE_SECONDS + chance.uniform(1.5, 3))
    cluster.processes[harness].send_signal(signal.SIGCONT)
    time.sleep(2)


def _drop(cluster: Cluster, name: str, chance: random.Random) -> None:
    """Slowed first, so that the cut finds something on the wire."""
    wire = cluster.wires[name]
    wire.delay_seconds = 0.1
    time.sleep(chance.uniform(0.3, 0.8))
    wire.cut()
    wire.delay_seconds = 0


def _delay(cluster: Cluster, name: str, chance: random.Random) -> None:
    """Sometimes for longer than a lease, or than Redis is waited for."""
    seconds = chance.uniform(0.5, 4)
    cluster.wires[name].delay_seconds = seconds
    time.sleep(seconds)
    cluster.wires[name].delay_seconds = 0


def _fill(cluster: Cluster, chance: random.Random) -> None:
    ballast = cluster.disk / "ballast"
    until = time.monotonic() + chance.uniform(3, 5)
    with ballast.open("wb", buffering=0) as file:
        while time.monotonic() < until:
            try:
                file.write(bytes(2**20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
                time.sleep(0.01)
    ballast.unlink()
