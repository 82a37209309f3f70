import asyncio
import sqlite3
import uuid

import pytest

from nightmesh.core.settings import StoreSettings
from nightmesh.storage import open_store
from nightmesh.storage.store import FORMAT_VERSION, Entry, Receipt
from nightmesh.testing.redis_server import RedisServer
from tests.support.helpers import fails_with


@pytest.fixture(scope="module")
async def store(back_end):
    async with open_store(StoreSettings(**back_end), "memory") as opened:
        yield opened


@pytest.fixture
def space():
    return f"test/{uuid.uuid4().hex}"


async def test_changes_hold_the_latest_entry_of_each_key_in_order(store, space):
    assert await store.commit(space, 0, {"b": b"1", "a": b"", "c": b"\0\xff"}) == 1
    assert await store.commit(space, 1, {"b": None}) == 2
    changes = await store.changes(space)
    assert (changes.revision, changes.entries) == (
        2,
        [Entry("a", b"", 1), Entry("c", b"\0\xff", 1), Entry("b", None, 2)],
    )
    assert (await store.changes(space, 1)).entries == [Entry("b", None, 2)]
    assert (await store.changes(space, 2**64 - 1)).entries == []


async def test_a_stale_commit_writes_nothing(store, space):
    await store.commit(space, 0, {"a": b"1"})
    with fails_with("CONFLICT"):
        await store.commit(space, 0, {"a": b"2"}, receipt=Receipt("r", b"x"))
    assert (await store.changes(space)).entries == [Entry("a", b"1", 1)]
    assert await store.receipt(space, "r") is None


async def test_one_of_many_racing_commits_wins(store, space):
    results = await asyncio.gather(*(store.commit(space, 0, {str(n): b""}) for n in range(20)), return_exceptions=True)
    assert results.count(1) == len((await store.changes(space)).entries) == 1


async def test_a_large_commit_is_whole(store, space):
    await store.commit(space, 0, {str(n): b"x" for n in range(20_000)})
    assert len((await store.changes(space)).entries) == 20_000


async def test_a_receipt_belongs_to_its_space(store, space):
    await store.commit(space, 0, {}, receipt=Receipt("r", b"result"))
    assert (await store.receipt(space, "r"), await store.receipt(space + "x", "r")) == (b"result", None)


async def test_spaces_are_listed_by_prefix(store, space):
    for name in ("b", "夜", "a"):
        await store.commit(f"{space}/{name}", 0, {})
    await store.commit(f"{space}x", 0, {})
    assert await store.spaces(f"{space}/") == [f"{space}/{name}" for name in ("a", "b", "夜")]


async def test_a_dropped_space_leaves_nothing(store, space):
    await store.commit(space, 0, {"a": b"1"}, receipt=Receipt("r", b"x"))
    await store.commit(f"{space}x", 0, {"a": b"2"})
    await store.acquire(space, 600)
    await store.drop(space)
    assert await store.spaces(space) == [f"{space}x"]
    assert (await store.changes(space)).entries == []
    assert (await store.receipt(space, "r"), await store.fencing_token(space)) == (None, 0)


async def test_a_lease_fences_its_earlier_holder(store, space):
    first = await store.acquire(space, 600)
    assert await store.acquire(space, 600) is None
    await store.commit(space, 0, {}, fencing_token=first)
    assert await store.renew(space, first, 0.01)
    await asyncio.sleep(0.02)
    assert await store.acquire(space, 600) > first
    assert not await store.renew(space, first, 600)
    with fails_with("FENCED"):
        await store.commit(space, 1, {}, fencing_token=first)


async def test_a_newer_sqlite_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "state").mkdir()
    database = sqlite3.connect(tmp_path / "state/memory.db")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with fails_with("NEWER_FORMAT", "Upgrade"):
        async with open_store(StoreSettings(home=tmp_path), "memory"):
            pass
    assert database.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION + 1,)


async def test_redis_refuses_a_newer_format_and_recovers_from_an_outage(tmp_path):
    with RedisServer(tmp_path, "--appendfsync", "always") as server:
        server.client.set("nightmesh:harness:format", FORMAT_VERSION + 1)
        with fails_with("NEWER_FORMAT"):
            async with open_store(StoreSettings(redis_url=server.url), "harness"):
                pass
        async with open_store(StoreSettings(redis_url=server.url), "memory") as store:
            await store.commit("s", 0, {"a": b"1"})
            server.kill()
            with fails_with("UNAVAILABLE"):
                await store.changes("s")
            server.start()
            assert (await store.changes("s")).entries == [Entry("a", b"1", 1)]
