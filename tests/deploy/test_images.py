"""With no container engine: the light images' copies, pip commands and entry command, in a new environment.

`cluster.py` says how to run the selftest from images that were really built.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

from nightmesh.core.settings import SERVICES
from nightmesh.local.process import is_serving
from nightmesh.testing.waiting import eventually, free_port
from tests.deploy.manifests import DEPLOY, ROOT
from tests.support.helpers import running


@pytest.mark.parametrize("service", ["tools", "harness"])
def test_the_image_installs_and_serves(tmp_path, service):
    last_stage = (DEPLOY / "docker/Dockerfile").read_text().rpartition("\nFROM ")[2]
    lines = last_stage.replace("\\\n", "").splitlines()
    steps = [line.split(" ", 1) for line in lines if line[:1].isupper()]
    source = tmp_path / "source"
    (source / "wheels").mkdir(parents=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    environment = os.environ | {"PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}", "SERVICE": service}
    for verb, rest in steps:
        if verb == "COPY" and not rest.startswith("--from"):
            for name in rest.split()[:-1]:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / name)
        elif verb == "RUN" and "pip install" in rest:
            subprocess.run(rest, shell=True, cwd=source, env=environment, check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(source)
    address = f"127.0.0.1:{free_port()}"
    settings = {"HOME": tmp_path / "home", "TOKEN": "test", "LISTEN": address}
    settings |= {f"{name.upper()}_ADDRESS": address for name in SERVICES[:-1]}
    environment |= {f"NIGHTMESH_{name}": str(value) for name, value in settings.items()}
    with running(json.loads(dict(steps)["CMD"]), tmp_path / "log", env=environment, cwd=tmp_path) as process:
        eventually(lambda: process.poll() is not None or is_serving(address), 900)
        assert process.poll() is None, (tmp_path / "log").read_text()
        process.terminate()
        assert process.wait(60) == 0
    assert not any(tmp_path.glob("venv/lib/*/site-packages/torch"))
    shutil.rmtree(tmp_path / "venv")
