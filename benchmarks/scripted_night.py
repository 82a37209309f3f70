"""Crashes and decaying rules, with a scripted model: these figures are the harness's, and no model's."""

import queue
import shutil
import tempfile
import threading
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.decay import DECAYED, decaying_rules
from nightmesh.testing.git import git
from nightmesh.testing.hosted import hosted
from nightmesh.testing.local_mesh import local_mesh
from nightmesh.testing.night import APPEND, Night
from nightmesh.testing.scripted_model import Upstream, once, shell

STEPS = 24
KILLS = 3
STEPS_BETWEEN_KILLS = 5


class Appender:
    """Appends the next line, and holds the request that would begin a sixth step since the last kill."""

    def __init__(self) -> None:
        self.begun = 0
        self.held = queue.Queue[threading.Event]()

    def __call__(self, request: dict[str, Any]) -> Any:
        if request["messages"][-1]["role"] != "tool":
            self.begun += 1
            if self.begun % (STEPS_BETWEEN_KILLS + 1) == 0 and self.begun <= KILLS * (STEPS_BETWEEN_KILLS + 1):
                killed = threading.Event()
                self.held.put(killed)
                killed.wait()
        return once(shell(APPEND))(request)


def crashes() -> None:
    for arm in ("resuming", "starting over", "re-seeding under the old ledger"):
        with Upstream(Appender()) as upstream, local_mesh(ENGINE="openai", UPSTREAM_URL=upstream.url) as mesh:
            night = Night(mesh, mesh.folder)
            steps = STEPS
            early = []
            # A re-seeded run is stopped at its first restart, so it never reaches a second kill.
            for _ in range(1 if arm.startswith("re-seeding") else KILLS):
                mesh.client.harness.start_run(night.task(STEPS, budget={"steps": steps}))
                killed = upstream.script.held.get(timeout=120)
                mesh.kill()
                killed.set()
                early.append(git(night.repository, "rev-parse", night.branch))
                if arm != "resuming":
                    shutil.rmtree(mesh.home / "workspaces")
                    git(night.repository, "branch", "-D", night.branch)
                if arm == "starting over":
                    shutil.rmtree(mesh.home / "state")
                    steps -= STEPS_BETWEEN_KILLS
                mesh.up()
            report = mesh.client.harness.run(night.task(STEPS, budget={"steps": steps}))
            kept = len(set(early) & set(git(night.repository, "rev-list", night.branch).split()))
            print(f"{arm}: {report.greens} items; {kept} of {len(early)} early hashes kept. {report.detail[:60]}")


def step_cost() -> None:
    """Every step must show that it broke no finished item, which must not make a long list dearer by the item."""
    with tempfile.TemporaryDirectory() as folder, Upstream(once(shell(APPEND))) as upstream:
        settings = {"home": Path(folder, "home"), "engine": "openai", "upstream_url": upstream.url}
        with hosted("inference", "tools", "harness", **settings) as mesh:
            seconds: dict[int, list[float]] = {4: [], 40: []}
            for round_number in range(3):
                for count, times in seconds.items():
                    report = Night(mesh, Path(folder, f"{round_number}-{count}")).run(count)
                    assert report.greens == count, report.detail
                    times.append(report.wall.ToTimedelta().total_seconds())
    short, long = (median(times) for times in seconds.values())
    print(f"4 items: {short:.2f} s. 40 items: {long:.2f} s, {long / short:.1f} times as long.")


def constraints() -> None:
    rules = [
        {"id": f"C{n}", "text": text} for n, text in enumerate(["One item at a time.", "只追加。", "No new files."])
    ]
    with tempfile.TemporaryDirectory() as folder, Upstream(once(shell(APPEND))) as upstream, decaying_rules():
        settings = {"home": Path(folder, "home"), "engine": "openai", "upstream_url": upstream.url}
        with hosted("inference", "tools", "harness", **settings) as mesh:
            for name in ("pinned", DECAYED):
                Night(mesh, Path(folder, name)).run(4, name=name, constraints=rules)
                audited: list[int] = []
                for event in mesh.client.harness.watch_run(name):
                    if event.HasField("window_opened"):
                        audited.append(len(rules))
                    elif event.HasField("replied"):
                        audited[-1] = min(audited[-1], len(event.replied.constraints_present))
                print(f"constraints in each window, {name}: {audited}")
