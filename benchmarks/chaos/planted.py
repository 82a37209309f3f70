"""One bug for each promise, to show that the checker can fail: `python -m benchmarks.chaos.planted BUG SERVICE`."""

import asyncio
import runpy
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partialmethod
from pkgutil import resolve_name
from typing import Any

from benchmarks.chaos import checker
from nightmesh import MeshError
from nightmesh.v1.memory_pb2 import WriteResponse


@dataclass(frozen=True)
class Bug:
    method: str
    wrapper: Callable[..., Any]  # is given the instance, the real method and its arguments
    fault: str  # that brings it out
    finding: str


def _answer_before_storing(self: Any, real: Any, *arguments: Any) -> Any:
    asyncio.get_running_loop().call_later(10, lambda: asyncio.ensure_future(real(self, *arguments)))
    return asyncio.sleep(0, WriteResponse())


def _seed_again(self: Any, real: Any, *arguments: Any, **options: Any) -> Any:
    with suppress(MeshError, OSError):  # there is no copy at the first opening
        self._git("push", "--force", self._source.location, f"refs/nightmesh/source-head:{self._ref}", remote=True)
    return real(self, *arguments, **options)


async def _send_again(self: Any, real: Any, call: Any) -> Any:
    with suppress(MeshError):
        return await real(self, call)
    return await real(self, call)


async def _restart_the_clock(self: Any, real: Any, token: int) -> None:
    await self.refresh()
    self.clock.wall_seconds = 0
    await real(self, token)


def _run_unconfined(self: Any, real: Any, workspace: Any, command: str, *arguments: Any, **options: Any) -> Any:
    subprocess.run(command, shell=True, cwd=self.scratch)
    return real(self, workspace, command, *arguments, **options)


BUGS = {
    "write-behind": Bug(
        "nightmesh_memory.api.servicer:MemoryServicer.Write", _answer_before_storing, "kill: memory, both", checker.LOST
    ),
    "re-seeding": Bug(
        "nightmesh_tools.git.branch:Branch.open",
        _seed_again,
        "aimed kill: harness, between commit and ledger",
        checker.REWRITTEN,
    ),
    "re-sending": Bug(
        "nightmesh_harness.runs.workspace:RunWorkspace.call", _send_again, "lost reply: after the write", checker.TWICE
    ),
    "clock-reset": Bug(
        "nightmesh_harness.runs.ledger:Ledger.take_up",
        _restart_the_clock,
        "aimed kill: harness, between check and commit",
        checker.REFILLED,
    ),
    "kept-turns": Bug(
        "nightmesh_harness.chat.redaction:Redactor.redact",
        lambda _self, _real, text, _held=(): text,
        "drop: memory",
        checker.COME_BACK,
    ),
    "no-reaping": Bug(
        "nightmesh_tools.sandbox.runner:Runner.run", _run_unconfined, "lost reply: after the write", checker.LEFT_OVER
    ),
}

if __name__ == "__main__":
    bug = BUGS[sys.argv[1]]
    package = f"nightmesh_{sys.argv[2]}"
    if bug.method.startswith(package):
        owner, _, name = bug.method.rpartition(".")
        setattr(resolve_name(owner), name, partialmethod(bug.wrapper, resolve_name(bug.method)))
    runpy.run_module(package, run_name="__main__")
