"""The four services as processes, with everything that they write on one small disk."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.chaos.wires import Tripwire, Wire
from nightmesh import Mesh
from nightmesh.core.settings import SERVICES
from nightmesh.local.process import is_serving
from nightmesh.testing.git import make_repository
from nightmesh.testing.redis_server import RedisServer
from nightmesh.testing.waiting import eventually, free_port

TOKEN = "chaos"
LEASE_SECONDS = 2
STAND_IN = "stand-in"  # a second harness


class Cluster:
    def __init__(self, disk: Path, back_end: str, model_url: str, bug: str) -> None:
        self.disk, self._bug = disk, bug
        self.repository = make_repository(disk / "repo", {"lines.txt": ""})
        self._ports = {name: free_port() for name in (*SERVICES, STAND_IN)}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.unprovoked_deaths: list[str] = []
        self.tripwire = Tripwire(self._ports["tools"])
        self.wires = {name: Wire(self._ports[name]) for name in ("inference", "memory")}
        self.wires["tools"] = Wire(self.tripwire.port)
        self._settings = {f"{name}_address": wire.address for name, wire in self.wires.items()}
        self._settings |= {"home": disk / "home", "workspace_roots": disk, "token": TOKEN, "drain_seconds": 0}
        self._settings |= {"engine": "openai", "upstream_url": model_url}
        self._settings |= {"lease_seconds": LEASE_SECONDS, "sweep_seconds": 1}
        self.redis = RedisServer(disk / "redis", "--appendfsync", "always") if back_end == "redis" else None
        if self.redis:
            self.wires["redis"] = Wire(self.redis.port)
            self._settings["redis_url"] = f"redis://{self.wires['redis'].address}"
        self.client = Mesh({name: f"127.0.0.1:{self._ports[name]}" for name in SERVICES}, TOKEN, timeout=60)

    def heal(self) -> None:
        """Start whatever is down, as Kubernetes would."""
        if self.redis and not self.redis.is_alive():
            self.redis.start()
        for name in [name for name, process in self.processes.items() if process.poll() is not None]:
            self.unprovoked_deaths.append(name)
            del self.processes[name]
        self.start(*(name for name in SERVICES if name not in self.processes))

    def start(self, *names: str) -> None:
        for name in names:
            service = "harness" if name == STAND_IN else name
            settings = self._settings | {"listen": f"127.0.0.1:{self._ports[name]}"}
            environment = os.environ | {f"NIGHTMESH_{key.upper()}": str(value) for key, value in settings.items()}
            module = ["benchmarks.chaos.planted", self._bug, service] if self._bug else [f"nightmesh_{service}"]
            with (self.disk / f"{name}.log").open("ab") as log:
                self.processes[name] = subprocess.Popen(
                    [sys.executable, "-m", *module], env=environment, stdout=log, stderr=log
                )
        for name in names:
            eventually(lambda name=name: is_serving(f"127.0.0.1:{self._ports[name]}"), 600)

    def kill(self, name: str) -> None:
        if name == "redis":
            self.redis.kill()
        else:
            (process := self.processes.pop(name)).kill()
            process.wait()

    def stop(self) -> None:
        """With SIGKILL, so that the checker reads only what was really stored."""
        for name in list(self.processes):
            self.kill(name)
        if self.redis:
            self.redis.kill()
