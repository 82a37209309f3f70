import gc
import os
from pathlib import Path

import pytest

from nightmesh.testing import redis_server
from tests.support.helpers import program

os.environ["PATH"] = f"{Path(__file__).parent.parent / '.tools/env/bin'}{os.pathsep}{os.environ['PATH']}"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for name in [name for name in os.environ if name.startswith("NIGHTMESH_")]:
    del os.environ[name]
# Beside other tests, a second thread costs more than it saves.
os.environ["NIGHTMESH_ROUTER_THREADS"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption("--engine", action="append", help="The engines for tests/inference/test_engines.py.")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports torch and the like, whose objects the garbage collector would then walk again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Short files go last, so that no worker is left alone with a long one."""
    items.sort(key=lambda item: item.path.parent.name in ("compatibility", "reports", "storage", "tasks"))


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    program("redis-server")
    with redis_server.RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture(scope="session")
def cluster_url(tmp_path_factory):
    program("redis-server")
    with redis_server.cluster(tmp_path_factory.mktemp("cluster")) as url:
        yield url


@pytest.fixture(scope="module", params=["sqlite", "redis", "cluster"])
def back_end(request, tmp_path_factory):
    """The settings of an empty store."""
    home = tmp_path_factory.mktemp("home")
    if request.param == "sqlite":
        return {"home": home}
    return {"home": home, "redis_url": request.getfixturevalue(f"{request.param}_url"), "redis_prefix": home.name}
