"""A mesh of four real processes in a temporary folder, driven through the command line and the SDK."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nightmesh.local.status import describe_services
from nightmesh.sdk.home import Home
from nightmesh.sdk.mesh import Mesh, connect

COMMAND = str(Path(sys.executable).with_name("nightmesh"))
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class LocalMesh:
    def __init__(self, folder: Path, **settings: object) -> None:
        self.folder = folder
        self.home = folder / "home"
        self.client: Mesh | None = None
        settings = {"HOME": self.home, "WORKSPACE_ROOTS": folder, "LEASE_SECONDS": 3, **settings}
        self.environment = os.environ | {f"NIGHTMESH_{name}": str(value) for name, value in settings.items()}

    def command(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        options = {"env": self.environment, "cwd": self.folder, "capture_output": True, "text": True, **options}
        return subprocess.run([COMMAND, *map(str, arguments)], timeout=900, **options)

    def json(self, *arguments: object) -> Any:
        return json.loads(self.command(*arguments, "--json").stdout)

    def up(self) -> None:
        result = self.command("up")
        if result.returncode:
            raise RuntimeError(f"The mesh did not start: {result.stderr}")
        if self.client:
            self.client.close()
        self.client = connect(home=self.home)

    def down(self) -> None:
        if self.client:
            self.client.close()
        self.command("down")

    def services(self) -> Any:
        return describe_services(Home(self.home))

    def kill(self, *names: str) -> None:
        """All are frozen first, so that none sees another die."""
        pids = [service["pid"] for name, service in self.services().items() if name in names or not names]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                os.kill(pid, number)


@contextmanager
def local_mesh(**settings: object) -> Iterator[LocalMesh]:
    with tempfile.TemporaryDirectory() as folder:
        mesh = LocalMesh(Path(folder).resolve(), **settings)
        try:
            mesh.up()
            yield mesh
        finally:
            mesh.down()
