"""Damage, outages, another encoder, idle users and the refining model."""

import sqlite3
import time

import pytest

from nightmesh.core.hub import fetch_model
from nightmesh.storage import open_store
from nightmesh.testing.hosted import hosted, on_loop
from nightmesh.testing.redis_server import RedisServer
from nightmesh.testing.scripted_model import Upstream, calls, in_turn
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.retrieval.cache import UserMemoryCache
from nightmesh_memory.settings import MemorySettings
from tests.memory.conftest import User
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    settings = {"home": tmp_path_factory.mktemp("home"), "engine": "openai"}
    with Upstream() as upstream, hosted("inference", "memory", upstream_url=upstream.url, **settings) as started:
        started.upstream = upstream
        yield started


def damage(mesh, key, value):
    with sqlite3.connect(mesh.settings["home"] / "state/memory.db") as database:
        [(space,)] = database.execute("SELECT space FROM entries WHERE key = ?", (key,))
        [(revision,)] = database.execute(
            "UPDATE spaces SET revision = revision + 1 WHERE space = ? RETURNING revision", (space,)
        )
        content_id = value and database.execute("INSERT INTO contents (value) VALUES (?)", (value,)).lastrowid
        database.execute("UPDATE entries SET content_id = ?, revision = ? WHERE key = ?", (content_id, revision, key))


@pytest.mark.parametrize(
    ("changes", "kinds"),
    [
        ({"state": pb.RECORD_STATE_ACTIVE}, {"chain", "key"}),
        ({"superseded_by": "nobody"}, {"chain"}),
        ({"state": pb.RECORD_STATE_ACTIVE, "chain": "apart", "superseded_by": ""}, {"key"}),
        (b"\xff\xff", {"record"}),
        (None, {"index"}),
    ],
)
def test_audit_finds_damage_and_the_user_can_still_be_served_and_erased(mesh, memory, changes, kinds):
    ada = User(memory)
    ada.says("My desk is A1.", "My desk is B2.")
    old, _ = ada.history(attribute="desk")
    for name, value in changes.items() if isinstance(changes, dict) else ():
        setattr(old, name, value)
    key, value = (
        ("vector/", None)
        if changes is None
        else ("record/", changes if isinstance(changes, bytes) else old.SerializeToString())
    )
    damage(mesh, key + old.id, value)
    assert {each.kind for each in ada.audit().findings} == kinds and "My desk is B2." in ada.known()
    ada.erase_user()
    assert not ada.audit().findings


def refined(mesh, ada, text, reply):
    def progress():
        return next(each for each in ada.state().components if each.name == "refiner")

    mesh.upstream.script, before = in_turn(reply), progress()
    ada.memory.configure(refine=True)
    ada.says(text)
    eventually(lambda: progress().uses > before.uses)
    return progress().failures - before.failures


def test_what_the_refining_model_invents_never_becomes_active(mesh, ada):
    pilot = calls(("fact", {"attribute": "job", "value": "pilot"}))
    assert not ada.says("Thanks!").written
    refined(mesh, ada, "Thanks a million for yesterday's help", pilot)
    assert [each.fact.value for each in ada.records(["quarantined"])] == ["pilot"] and "pilot" not in str(ada.known())


def test_what_the_users_words_hold_gives_a_statement_its_structure(mesh, ada):
    ada.write(attribute="job", value="baker")
    refined(mesh, ada, "Got a job as a pilot", calls(("fact", {"attribute": "job", "value": "pilot"})))
    assert ada.known() == ["Got a job as a pilot"]


def test_a_cut_off_refinement_keeps_the_statement_and_is_counted(mesh, ada):
    assert refined(mesh, ada, "Got a job as a pilot", calls(("fact", '{"attribute": "job", "val'))) == 1
    assert ada.known() == ["Got a job as a pilot"]


def test_redis_down_fails_fast_and_another_encoder_reindexes(tmp_path):
    with (
        RedisServer(tmp_path / "redis", "--appendfsync", "always") as server,
        hosted("memory", redis_url=server.url) as mesh,
    ):
        ada = User(mesh.client.memory)
        ada.says("I play the clarinet.", "My sofa is yellow.")
        server.kill()
        with fails_with("UNAVAILABLE", "Redis"):
            ada.says("My desk is A1.")
        server.start()
        expected = ada.search("musical instrument").evidence
        mesh.stop("memory")
        mesh.settings["encoder"] = str(fetch_model(MemorySettings().encoder))  # the same weights, under another name
        mesh.start("memory")
        found = ada.search("musical instrument").evidence
        assert [each.score for each in found] == pytest.approx([each.score for each in expected], abs=0.01)
        assert ada.state().components[0].uses == len(["warm-up", "query", "clarinet", "sofa"])


def test_an_idle_users_index_is_dropped(tmp_path):
    async def loaded_before_and_after():
        async with open_store(MemorySettings(home=tmp_path), "memory") as store:
            cache = UserMemoryCache(store, Encoder(MemorySettings().encoder))
            async with cache.open("user/a"):
                before = len(cache.loaded)
            cache.loaded.expire(time.monotonic() + 601)
            return before, len(cache.loaded)

    assert on_loop(loaded_before_and_after()) == (1, 0)
