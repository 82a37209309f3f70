import os
import signal
import subprocess
import sys
import threading

import pytest

from nightmesh import connect
from nightmesh.local.process import is_serving
from nightmesh.testing.git import git
from nightmesh.testing.local_mesh import local_mesh
from nightmesh.testing.night import APPEND
from nightmesh.testing.scripted_model import Upstream, says, shell
from nightmesh.testing.waiting import eventually, free_port
from nightmesh.v1 import harness_pb2 as pb
from tests.harness.conftest import Night

pytestmark = pytest.mark.slow


class PausingModel:
    """Appends a line for each item, and holds its answer once the third has been written."""

    def __init__(self):
        self.appended = 0
        self.reached = threading.Event()
        self.released = threading.Event()

    def __call__(self, request):
        if request["messages"][-1]["role"] != "tool":
            return shell(APPEND)
        self.appended += 1
        if self.appended == 3:
            self.reached.set()
            self.released.wait(120)
        return says("Done.")


def test_a_run_resumes_by_itself_after_a_power_cut():
    model = PausingModel()
    with Upstream(model) as upstream, local_mesh(ENGINE="openai", UPSTREAM_URL=upstream.url) as mesh:
        night = Night(mesh, mesh.folder)
        night.harness.start_run(night.task(5))
        assert model.reached.wait(120)
        mesh.kill()
        model.released.set()
        early = git(night.repository, "rev-parse", night.branch)
        mesh.up()
        night.harness = mesh.client.harness
        report = eventually(lambda: (latest := night.report()).outcome != pb.OUTCOME_RUNNING and latest)
        assert (report.outcome, report.steps, report.crashes) == (
            pb.OUTCOME_COMPLETED,
            6,
            1,
        ) and report.downtime.ToMilliseconds()
        assert night.lines() == [f"line-{n}" for n in range(1, 6)] and report.items[1].commit == early


def test_another_replica_takes_over_and_the_paused_one_is_fenced(redis_url):
    model = PausingModel()
    settings = {"ENGINE": "openai", "REDIS_URL": redis_url, "REDIS_PREFIX": "takeover"}
    with Upstream(model) as upstream, local_mesh(UPSTREAM_URL=upstream.url, **settings) as mesh:
        night = Night(mesh, mesh.folder)
        services = mesh.services()
        token = (mesh.home / "token").read_text()
        night.harness.start_run(night.task(5))
        assert model.reached.wait(120)
        os.kill(services["harness"]["pid"], signal.SIGSTOP)
        model.released.set()
        address = f"127.0.0.1:{free_port()}"
        own = {
            f"NIGHTMESH_{name.upper()}_ADDRESS": service["address"]
            for name, service in services.items()
            if name != "harness"
        }
        own |= {"NIGHTMESH_LISTEN": address, "NIGHTMESH_TOKEN": token}
        with subprocess.Popen([sys.executable, "-m", "nightmesh_harness"], env=mesh.environment | own) as second:
            try:
                eventually(lambda: is_serving(address))
                with connect(address, token) as other:
                    eventually(lambda: other.harness.report(night.name).greens >= 3)
                    os.kill(services["harness"]["pid"], signal.SIGCONT)
                    report = other.harness.run(night.task(5))
            finally:
                os.kill(services["harness"]["pid"], signal.SIGCONT)
                second.terminate()
        eventually(lambda: "let go of a run" in mesh.command("logs", "harness").stdout)
        assert (report.outcome, report.steps) == (pb.OUTCOME_COMPLETED, 6) and night.report() == report
        assert night.lines() == [f"line-{n}" for n in range(1, 6)]
