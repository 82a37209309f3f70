"""The model, the work and the arithmetic that the parts share."""

import time
from collections.abc import Callable
from statistics import median, quantiles
from typing import Any

from nightmesh.testing.local_mesh import LocalMesh
from nightmesh.testing.night import APPEND, Night
from nightmesh.testing.scripted_model import once, says, shell
from nightmesh.v1 import harness_pb2 as pb

TEXTS = ("My desk is A{}.", "Where is my desk?", "Name river number {}.")


def model(request: dict[str, Any]) -> dict[str, Any]:
    is_run = any(tool["function"]["name"] == "run_shell" for tool in request.get("tools", []))
    return once(shell(APPEND))(request) if is_run else says("Done.")


def turn(mesh: LocalMesh, user: str, number: int, session: str = "s") -> float:
    text = TEXTS[number % len(TEXTS)].format(number)

    def take() -> None:
        assert not mesh.client.harness.chat(user=user, text=text, session=session).memory_error

    return milliseconds(take)


def checklist(mesh: LocalMesh, name: str, count: int, **fields: Any) -> pb.Task:
    return Night(mesh, mesh.folder / name).task(count, name=name, **fields)


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1e3


def spread(waits: list[float]) -> str:
    return f"median {median(waits):,.0f} ms, p99 {quantiles(waits, n=100, method='inclusive')[-1]:,.0f} ms"
