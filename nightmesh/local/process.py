"""One service's process: starting it, asking after it, and ending it with all of its children."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.settings import Service
from nightmesh.core.wire import CHANNEL_OPTIONS
from nightmesh.sdk.home import ServiceProcess

LOOPBACK = "127.0.0.1"
# Below those that the system gives to outgoing connections, one of which could take a port before its service binds it.
PORTS = range(20_000, 30_000)
MAX_LOG_BYTES = 20 * 2**20


def free_address(preferred: str | None, taken: Collection[str]) -> str:
    """The address from last time if it is free, so that clients find the service again."""
    if preferred and preferred not in taken:
        with suppress(OSError), socket.create_server((LOOPBACK, int(preferred.rpartition(":")[2]))):
            return preferred
    for port in random.SystemRandom().sample(PORTS, 500):
        address = f"{LOOPBACK}:{port}"
        if address not in taken:
            with suppress(OSError):
                _reserve(port)
                return address
    raise MeshError(Reason.START_FAILED, f"No port from {PORTS[0]} to {PORTS[-1]} is free.", "Check the loopback.")


def _reserve(port: int) -> None:
    """A service binds its port seconds later, and another mesh that is starting must not choose it meanwhile.

    A closed connection leaves the port in TIME_WAIT. A plain bind then fails, and a server's, with SO_REUSEADDR, works.
    """
    with socket.socket() as plain:
        plain.bind((LOOPBACK, port))
    with socket.create_server((LOOPBACK, port)) as server, socket.create_connection((LOOPBACK, port)):
        server.accept()[0].close()


def rotate(log: Path) -> int:
    """Sets a large log aside, and returns where new lines will begin."""
    if log.exists() and log.stat().st_size > MAX_LOG_BYTES:
        log.replace(log.with_suffix(".log.1"))
    return log.stat().st_size if log.exists() else 0


def spawn(service: Service, environment: Mapping[str, str], log: Path) -> psutil.Process:
    with log.open("ab") as output:
        # -P keeps the current folder, which may be anyone's project, off the import path.
        argv = [sys.executable, "-P", "-m", f"nightmesh_{service}"]
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
        return psutil.Popen(argv, env=dict(environment), **options)  # type: ignore[arg-type]


def start_time(process: psutil.Process) -> float:
    """On Linux, in seconds since boot: the time of day that psutil reports moves when the clock is set."""
    return round(process.create_time() - psutil.boot_time(), 1) if sys.platform == "linux" else process.create_time()


def is_alive(record: ServiceProcess) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(record.pid)
        return abs(start_time(process) - record.started) < 0.5 and process.status() != psutil.STATUS_ZOMBIE
    return False


def is_serving(address: str) -> bool:
    # A pool of its own, or this channel would inherit the back-off of the last one.
    options = [*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(address, options) as channel, suppress(grpc.RpcError):
        stub: Any = health_pb2_grpc.HealthStub(channel)
        answer = stub.Check(health_pb2.HealthCheckRequest(), timeout=1)
        return bool(answer.status == health_pb2.HealthCheckResponse.SERVING)
    return False


def end(records: Collection[ServiceProcess], grace_seconds: float) -> None:
    """Sends SIGTERM, and after the grace period kills whatever is left of the services and their children."""
    living = [record for record in records if is_alive(record)]
    children = []
    for record in living:
        with suppress(psutil.Error, ProcessLookupError):
            children += psutil.Process(record.pid).children(recursive=True)
            os.kill(record.pid, signal.SIGTERM)
    deadline = time.monotonic() + grace_seconds
    while any(map(is_alive, living)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in [*children, *(member for record in records for member in _group_of(record))]:
        with suppress(psutil.Error):
            process.kill()
    while any(map(is_alive, living)):
        time.sleep(0.05)


def _group_of(record: ServiceProcess) -> list[psutil.Process]:
    """The service if it lives, and what it started, such as an engine core that outlived a SIGKILL."""
    alive = is_alive(record)
    members = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            # Once the service is gone, only the title tells its group from a later one with that number.
            if os.getpgid(process.pid) == record.pid and (alive or process.name().startswith("VLLM::")):
                members.append(process)
    return members
