"""Users who go on through the faults, repeat a call until it is answered, and note down what they were told."""

import re
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, TypeVar

from benchmarks.chaos.cluster import Cluster
from nightmesh import MeshError, Reason
from nightmesh.testing.scripted_model import says, shell
from nightmesh.v1 import harness_pb2 as pb

Result = TypeVar("Result")

ITEMS, STEPS = 4, 6
REST_SECONDS = 0.5


@dataclass
class Witness:
    records: list[str] = field(default_factory=list)  # a value from each acknowledged write
    turns: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    reports: defaultdict[str, list[pb.Report]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)  # those that no fault excuses


def model(request: dict[str, Any]) -> dict[str, Any]:
    """It appends without looking, so a patch applied twice shows. In chat it echoes all that it is told."""
    last = request["messages"][-1]
    if last["role"] != "tool" and (item := re.findall(r"^Item (\w+):", last["content"], re.MULTILINE)):
        return shell(f"setsid sleep 3600 & echo {item[-1]} >> lines.txt")
    return says("Done." if last["role"] == "tool" else f"You said: {last['content']}")


class Workload:
    def __init__(self, cluster: Cluster) -> None:
        self._mesh, self._repository, self.witness = cluster.client, cluster.repository, Witness()
        self._numbers, self._stopping, self._pool = count(100_001), threading.Event(), ThreadPoolExecutor(4)
        self._users = [
            self._pool.submit(self._keep_on, each) for each in (self._run, self._run, self._tell, self._forget)
        ]

    def finish(self) -> None:
        self._stopping.set()
        for user in self._users:
            user.result(timeout=300)

    def _keep_on(self, work: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                work()
            except MeshError as error:
                self.witness.errors.append(f"{error.reason}: {error}")
            time.sleep(REST_SECONDS)

    def _run(self) -> None:
        items = [
            {"id": f"F{n}", "description": "Append its id.", "check": f"grep -x F{n} lines.txt"} for n in range(ITEMS)
        ]
        task = pb.Task(name=f"run-{next(self._numbers)}", workspace=str(self._repository), budget={"steps": STEPS})
        task.MergeFrom(pb.Task(items=[*items, {"id": "Never", "description": "Try.", "check": "false"}]))
        reports = self._follow(task)
        while reports[-1].publish_error:  # as the report tells the user to
            self._follow(task)

    def _follow(self, task: pb.Task) -> list[pb.Report]:
        _answered(partial(self._mesh.harness.start_run, task, request_id=uuid.uuid4().hex))
        reports = self.witness.reports[task.name]
        while True:
            time.sleep(REST_SECONDS)
            reports.append(_answered(partial(self._mesh.harness.report, task.name)))
            if reports[-1].outcome != pb.OUTCOME_RUNNING:
                return reports

    def _tell(self) -> None:
        value = f"K{next(self._numbers)}"
        _answered(
            partial(self._mesh.memory.write, "keeper", attribute=f"key {value[1:]}", value=value, request_id=value)
        )
        self.witness.records.append(value)
        value = f"T{next(self._numbers)}"
        self._chat("keeper", f"My ticket is {value}.")
        self.witness.turns.append(value)

    def _forget(self) -> None:
        value, memory = f"S{next(self._numbers)}", self._mesh.memory
        self._chat("forgetter", f"My door code is {value}.")
        self._chat("forgetter", "What is my door code?")
        for record in _answered(lambda: list(memory.records("forgetter"))):
            if value in record.text:
                _answered(partial(memory.forget, "forgetter", id=record.id), also=Reason.RECORD_NOT_FOUND)
                self.witness.forgotten.append(value)

    def _chat(self, user: str, text: str) -> None:
        _answered(partial(self._mesh.harness.chat, user=user, text=text, session="s", request_id=uuid.uuid4().hex))


def _answered(call: Callable[[], Result], also: Reason | None = None) -> Result | None:
    while True:
        try:
            return call()
        except MeshError as error:
            if error.reason is also:
                return None
            if not error.passes:
                raise
        time.sleep(REST_SECONDS)
