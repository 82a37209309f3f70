"""The services as processes, two each of memory and the harness, with all that they write on one small disk."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil

from benchmarks.chaos.wires import Tripwire, Wire
from nightmesh import Mesh
from nightmesh.local.process import is_serving
from nightmesh.testing.git import make_repository
from nightmesh.testing.redis_server import RedisServer
from nightmesh.testing.waiting import eventually, free_port

TOKEN = "chaos"
LEASE_SECONDS = 2
MEMORIES = ("memory-1", "memory-2")
HARNESSES = ("harness-1", "harness-2")
PROCESSES = ("inference", "tools", *MEMORIES, *HARNESSES)


class Cluster:
    def __init__(self, disk: Path, back_end: str, model_url: str, bug: str) -> None:
        self.disk = disk
        self.repository = make_repository(disk / "repo", {"lines.txt": ""})
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.unprovoked_deaths: list[str] = []
        self._bug = bug
        self._ports = {name: free_port() for name in PROCESSES}
        self.tripwire = Tripwire(self._ports["tools"])
        self.wires = {name: Wire(self._ports[name]) for name in ("inference", *MEMORIES)}
        self.wires["tools"] = Wire(self.tripwire.port)
        self._settings = {
            "inference_address": self.wires["inference"].address,
            "memory_address": "ipv4:" + ",".join(self.wires[name].address for name in MEMORIES),
            "tools_address": self.wires["tools"].address,
            "home": disk / "home",
            "workspace_roots": disk,
            "token": TOKEN,
            "drain_seconds": 0,
            "engine": "openai",
            "upstream_url": model_url,
            "lease_seconds": LEASE_SECONDS,
            "sweep_seconds": 1,
        }
        self.redis = None
        if back_end == "redis":
            self.redis = RedisServer(disk / "redis", "--appendfsync", "always")
            self.wires["redis"] = Wire(self.redis.port)
            self._settings["redis_url"] = f"redis://{self.wires['redis'].address}"
        self.clients = [self._client(memory, harness) for memory, harness in zip(MEMORIES, HARNESSES, strict=True)]

    def heal(self) -> None:
        """Start whatever is down, as Kubernetes would."""
        if self.redis and not self.redis.is_alive():
            self.redis.start()
        for name, process in list(self.processes.items()):
            if process.poll() is not None:
                self.unprovoked_deaths.append(name)
                del self.processes[name]
        down = [name for name in PROCESSES if name not in self.processes]
        for name in down:
            self._start(name)
        for name in down:
            eventually(partial(self._has_started, name), 600)

    def harness_behind(self, relay_port: int) -> str:
        """The harness whose call reached the tripwire from this port."""
        own_port = self.wires["tools"].caller_ports[relay_port]
        for name in HARNESSES:
            connections = psutil.Process(self.processes[name].pid).net_connections()
            if any(connection.laddr.port == own_port for connection in connections):
                return name
        return HARNESSES[0]  # It has hung up meanwhile.

    def kill(self, *names: str) -> None:
        for name in names:
            if name == "redis":
                self.redis.kill()
            else:
                process = self.processes.pop(name)
                process.kill()
                process.wait()

    def stop(self) -> None:
        """With SIGKILL, so that the checker reads only what was really stored."""
        self.kill(*self.processes)
        if self.redis:
            self.redis.kill()

    def _address(self, name: str) -> str:
        return f"127.0.0.1:{self._ports[name]}"

    def _client(self, memory: str, harness: str) -> Mesh:
        names = {"inference": "inference", "tools": "tools", "memory": memory, "harness": harness}
        return Mesh({service: self._address(name) for service, name in names.items()}, TOKEN, timeout=60)

    def _start(self, name: str) -> None:
        service = name.partition("-")[0]
        settings = self._settings | {"listen": self._address(name)}
        environment = os.environ | {f"NIGHTMESH_{key.upper()}": str(value) for key, value in settings.items()}
        module = ["benchmarks.chaos.planted", self._bug, service] if self._bug else [f"nightmesh_{service}"]
        with (self.disk / f"{name}.log").open("ab") as log:
            argv = [sys.executable, "-m", *module]
            self.processes[name] = subprocess.Popen(argv, env=environment, stdout=log, stderr=log)

    def _has_started(self, name: str) -> bool:
        if self.processes[name].poll() is not None:
            raise RuntimeError(f"{name} did not start:\n{(self.disk / f'{name}.log').read_text()[-2000:]}")
        return is_serving(self._address(name))
