"""A throwaway Redis, or a cluster of three, on loopback. `redis-server` must be on the PATH."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from nightmesh.testing.waiting import eventually, free_port


class RedisServer:
    def __init__(self, folder: Path, *options: str) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self._options = options
        self.url = f"redis://127.0.0.1:{self.port}"
        self._process: subprocess.Popen[bytes] | None = None
        self.client = redis.Redis(port=self.port, host="127.0.0.1", retry=Retry(NoBackoff(), 0))

    def start(self) -> None:
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--appendonly", "yes", "--save", "", *self._options]
        self._process = subprocess.Popen(["redis-server", *options], cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _answers(self) -> bool:
        with suppress(redis.RedisError):
            return bool(self.client.ping())
        return False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


@contextmanager
def cluster(folder: Path) -> Iterator[str]:
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(
                RedisServer(folder / name, "--cluster-enabled", "yes", "--cluster-port", str(free_port()))
            )
            for name in "abc"
        ]
        addresses = [f"127.0.0.1:{node.port}" for node in nodes]
        subprocess.run(
            ["redis-cli", "--cluster", "create", *addresses, "--cluster-yes"], check=True, capture_output=True
        )
        eventually(lambda: all(node.client.cluster("info")["cluster_state"] == "ok" for node in nodes))
        yield nodes[0].url
