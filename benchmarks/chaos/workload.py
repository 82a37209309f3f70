"""Users who go on through the faults, repeat a call until it is answered, and note down what they were told."""

import random
import re
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

from benchmarks.chaos.cluster import Cluster
from nightmesh import Mesh, MeshError, Reason
from nightmesh.testing.scripted_model import says, shell
from nightmesh.v1 import harness_pb2 as pb

Result = TypeVar("Result")

ITEMS = 4
STEPS = 6
REST_SECONDS = 0.5


@dataclass
class Witness:
    records: list[str] = field(default_factory=list)  # a value from each acknowledged write
    turns: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    lost_rules: list[str] = field(default_factory=list)
    reports: defaultdict[str, list[pb.Report]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)  # those that no fault excuses


def model(request: dict[str, Any]) -> dict[str, Any]:
    """It appends without looking, so a patch applied twice shows. In chat it echoes all that it is told."""
    last = request["messages"][-1]
    if last["role"] != "tool" and (item := re.findall(r"^Item (\w+):", last["content"], re.MULTILINE)):
        return shell(f"setsid sleep 3600 & echo {item[-1]} >> lines.txt")
    return says("Done." if last["role"] == "tool" else f"You said: {last['content']}")


class Workload:
    """Each call, and each repeat of one, goes to either replica."""

    def __init__(self, cluster: Cluster) -> None:
        self.witness = Witness()
        self._clients = cluster.clients
        self._repository = cluster.repository
        self._numbers = count(100_001)
        self._stopping = threading.Event()
        habits = (self._run, self._run, self._tell, self._forget, self._set_a_rule)
        pool = ThreadPoolExecutor(len(habits))
        self._users = [pool.submit(self._keep_on, habit) for habit in habits]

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
        request_id = uuid.uuid4().hex
        self._answered(lambda mesh: mesh.harness.start_run(task, request_id=request_id))
        reports = self.witness.reports[task.name]
        while True:
            time.sleep(REST_SECONDS)
            reports.append(self._answered(lambda mesh: mesh.harness.report(task.name)))
            if reports[-1].outcome != pb.OUTCOME_RUNNING:
                return reports

    def _tell(self) -> None:
        key = f"K{next(self._numbers)}"
        self._answered(lambda mesh: mesh.memory.write("keeper", attribute=f"key {key[1:]}", value=key, request_id=key))
        self.witness.records.append(key)
        ticket = f"T{next(self._numbers)}"
        self._chat("keeper", f"My ticket is {ticket}.")
        self.witness.turns.append(ticket)

    def _set_a_rule(self) -> None:
        """In the session that `_tell` is talking in, where a turn on the other replica could undo it."""
        if not self.witness.turns:
            return
        rule = pb.Constraint(id=f"C{next(self._numbers)}", text="Be brief.")
        self._answered(lambda mesh: mesh.harness.update_session("keeper", "s", constraints=[rule]))
        time.sleep(4 * REST_SECONDS)
        session = self._answered(lambda mesh: mesh.harness.session("keeper", "s"))
        if rule not in session.rules.constraints:
            self.witness.lost_rules.append(rule.id)

    def _forget(self) -> None:
        code = f"S{next(self._numbers)}"
        self._chat("forgetter", f"My door code is {code}.")
        self._chat("forgetter", "What is my door code?")
        for record in self._answered(lambda mesh: list(mesh.memory.records("forgetter"))):
            if code in record.text:
                self._erase(record.id)
                self.witness.forgotten.append(code)

    def _erase(self, record_id: str) -> None:
        self._answered(lambda mesh: mesh.memory.forget("forgetter", id=record_id), also=Reason.RECORD_NOT_FOUND)

    def _chat(self, user: str, text: str) -> None:
        request_id = uuid.uuid4().hex
        self._answered(lambda mesh: mesh.harness.chat(user=user, text=text, session="s", request_id=request_id))

    def _answered(self, call: Callable[[Mesh], Result], also: Reason | None = None) -> Result | None:
        while True:
            try:
                return call(random.choice(self._clients))
            except MeshError as error:
                if error.reason is also:
                    return None
                if not error.is_transient:
                    raise
            time.sleep(REST_SECONDS)
