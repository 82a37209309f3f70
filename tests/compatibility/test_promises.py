"""The two promises. The samples were written by earlier releases and are never edited. The names are in their docs."""

import base64
import json
import shutil
from pathlib import Path

import pytest

from nightmesh.cli.documents import load_message
from nightmesh.core.plain import as_plain
from nightmesh.testing.hosted import hosted
from nightmesh.testing.redis_server import RedisServer
from nightmesh.v1.harness_pb2 import Session
from nightmesh.v1.memory_pb2 import ExportResponse
from tests.compatibility.public_names import RELEASED, public_names
from tests.compatibility.record import SESSION, USER, contents


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def sample(request):
    return request.param


def known_to(released, now):
    """Less the fields that later releases have added."""
    if isinstance(released, dict):
        return {key: known_to(released[key], now[key]) for key in released if key in now}
    if isinstance(released, list) and len(released) == len(now):
        return list(map(known_to, released, now))
    return now


def assert_whole(sample, client):
    released = json.loads((sample / "contents.json").read_bytes())
    assert known_to(released, contents(client)) == released
    assert not client.memory.audit(USER).findings
    assert [evidence.text for evidence in client.memory.probe(USER, "Where is my desk?").evidence] == [
        "My desk is now B2."
    ]


def test_every_released_name_is_still_there():
    assert set(RELEASED.read_text().splitlines()) - public_names() == set()


@pytest.mark.slow
def test_a_sqlite_store_opens_whole(sample, tmp_path):
    shutil.copytree(sample, tmp_path / "state")
    with hosted("memory", "harness", home=tmp_path) as mesh:
        assert_whole(sample, mesh.client)


@pytest.mark.slow
def test_a_redis_store_opens_whole(sample, tmp_path):
    with RedisServer(tmp_path) as server:
        for command in json.loads((sample / "redis.json").read_bytes()):
            name, *arguments = map(base64.b64decode, command)
            server.client.execute_command(name.decode(), *arguments)
        with hosted("memory", "harness", redis_url=server.url) as mesh:
            assert_whole(sample, mesh.client)


@pytest.mark.slow
def test_a_backup_an_export_and_a_saved_session_open_whole(sample, tmp_path):
    released = json.loads((sample / "contents.json").read_bytes())
    with hosted("memory", "harness", home=tmp_path) as mesh:
        mesh.client.restore(sample / "backup.zip")
        assert_whole(sample, mesh.client)
        mesh.client.memory.import_("bo", load_message(sample / "export.json", ExportResponse(), ""))
        mesh.client.harness.load_session("bo", load_message(sample / "session.json", Session(), ""))
        records = as_plain(mesh.client.memory.export("bo"))
        session = mesh.client.harness.session("bo", SESSION)
        now = {"records": records["records"], "session": as_plain(session)}
        assert known_to(released, now) == {key: released[key] for key in now}
