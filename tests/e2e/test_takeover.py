"""Two harness processes on one Redis."""

import os
import signal
import sys
from contextlib import contextmanager

import pytest

from nightmesh import connect
from nightmesh.local.process import is_serving
from nightmesh.testing.hosted import TOKEN, hosted
from nightmesh.testing.night import Night
from nightmesh.testing.scripted_model import Upstream
from nightmesh.testing.waiting import eventually, free_port
from nightmesh.v1 import harness_pb2 as pb
from tests.support.helpers import running
from tests.support.pausing_model import PausingModel

pytestmark = pytest.mark.slow


@contextmanager
def harness(mesh, address, log):
    settings = mesh.settings | {"listen": address}
    environment = os.environ | {f"NIGHTMESH_{name.upper()}": str(value) for name, value in settings.items()}
    with running([sys.executable, "-m", "nightmesh_harness"], log, env=environment) as process:
        eventually(lambda: is_serving(address))
        yield process


def test_another_replica_takes_over_and_the_paused_one_is_fenced(redis_url, tmp_path):
    model = PausingModel()
    settings = {"engine": "openai", "redis_url": redis_url, "redis_prefix": "takeover", "lease_seconds": 3}
    folders = {"home": tmp_path / "home", "workspace_roots": str(tmp_path)}
    with (
        Upstream(model) as upstream,
        hosted("inference", "tools", upstream_url=upstream.url, **settings, **folders) as mesh,
        harness(mesh, mesh.addresses["harness"], tmp_path / "first.log") as first,
    ):
        night = Night(mesh, tmp_path)
        night.harness.start_run(night.task(5))
        assert model.reached.wait(120)
        first.send_signal(signal.SIGSTOP)
        model.released.set()
        address = f"127.0.0.1:{free_port()}"
        with harness(mesh, address, tmp_path / "second.log"), connect(address, TOKEN) as other:
            eventually(lambda: other.harness.report(night.name).greens >= 3)
            first.send_signal(signal.SIGCONT)
            report = other.harness.run(night.task(5))
        eventually(lambda: "let go of a run" in (tmp_path / "first.log").read_text())
        assert (report.outcome, report.steps) == (pb.OUTCOME_COMPLETED, 6) and night.report() == report
        assert night.lines() == [f"line-{n}" for n in range(1, 6)]
