"""Backups of live meshes, from SQLite to each back end and back."""

from contextlib import contextmanager

import pytest

from nightmesh.server import backup
from nightmesh.testing.git import make_repository
from nightmesh.testing.hosted import hosted
from nightmesh.testing.scripted_model import Upstream, once, says, shell
from nightmesh.v1 import harness_pb2 as pb
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow


@contextmanager
def stores(**settings):
    with hosted("memory", "harness", **settings) as mesh:
        yield mesh.client


def contents(client):
    memory = client.memory
    harness = client.harness
    return memory.export("ada"), harness.session("ada", "s"), harness.report("night"), memory.state().config["hops"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("laptop")
    with Upstream(once(shell("touch done"))) as upstream, pytest.MonkeyPatch.context() as patch:
        patch.setattr(backup, "PART_BYTES", 500)
        settings = {"engine": "openai", "upstream_url": upstream.url, "workspace_roots": [folder]}
        with hosted("inference", "memory", "tools", "harness", home=folder / "home", **settings) as mesh:
            client = mesh.client
            items = [{"id": "A", "description": "Go.", "check": "test -e done"}]
            client.harness.run(pb.Task(name="night", workspace=str(make_repository(folder / "repo", {})), items=items))
            upstream.script = lambda _: says("Noted.")
            client.memory.observe("ada", "My locker is K7.")
            client.memory.forget("ada", "my locker")
            client.memory.configure(hops=2)
            for text in ("我的工位是 D-9021", "My cat is Tom."):
                client.harness.chat(user="ada", session="s", text=text)
            assert client.back_up(folder / "backup.zip") == {"memory": 2, "harness": 3}
            return folder / "backup.zip", contents(client)


def test_it_arrives_whole_and_goes_on_working(saved, back_end, tmp_path):
    path, expected = saved
    with stores(**back_end) as client:
        assert client.restore(path) == client.restore(path)
        assert contents(client) == expected and not client.memory.audit("ada").findings
        client.back_up(tmp_path / "again.zip")
        client.memory.forget("ada", "my cat")
        client.restore(path)
        assert "Tom" not in str(contents(client))
    with stores(home=tmp_path) as client:
        client.restore(tmp_path / "again.zip")
        assert contents(client) == expected


def test_a_damaged_file_or_a_clash_writes_nothing(saved, tmp_path):
    path, _ = saved
    (tmp_path / "cut.zip").write_bytes(path.read_bytes()[:-40])
    with stores(home=tmp_path) as client:
        with fails_with("FILE_UNUSABLE", "damaged"):
            client.restore(tmp_path / "cut.zip")
        client.harness.update_session("ada", "s", history_tokens=64)
        with fails_with("STORE_NOT_EMPTY", "NIGHTMESH_REDIS_PREFIX"):
            client.restore(path)
        assert not client.memory.export("ada").records and not list(client.harness.runs())
    assert path.stat().st_mode & 0o777 == 0o600
