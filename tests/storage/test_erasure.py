"""Deleted values leave the back ends' own files."""

import asyncio
import random
import re
import shutil
from pathlib import Path

import pytest

from nightmesh.core.settings import StoreSettings
from nightmesh.storage import open_store, sqlite
from nightmesh.storage.store import put
from nightmesh.testing import redis_server
from nightmesh.testing.waiting import eventually


def bytes_under(folder):
    found = b""
    for path in folder.rglob("*"):
        try:
            found += path.read_bytes() if path.is_file() else b""
        except FileNotFoundError:  # Redis renames its files as it rewrites them
            return bytes_under(folder)
    return found


@pytest.mark.parametrize("min_zeroed_bytes", [sqlite.MIN_ZEROED_BYTES, 20_000])
async def test_sqlite_holds_exactly_the_live_values_after_any_history(tmp_path, monkeypatch, min_zeroed_bytes):
    monkeypatch.setattr(sqlite, "MIN_ZEROED_BYTES", min_zeroed_bytes)
    chance = random.Random(0)
    live = {}
    async with open_store(StoreSettings(home=tmp_path), "memory") as store:
        for step in range(60):
            values = {}
            for key in chance.sample(range(300), 50):
                value = b"<%d-%d>" % (step, key) * chance.choice([2, 5, 40, 900])
                values[str(key)] = value if chance.random() < 0.6 else None
            await put(store, "s", values)
            live |= values
            if step % 10 == 9:
                await store.scrub()
                wanted = set(re.findall(rb"<\d+-\d+>", b"".join(filter(None, live.values()))))
                assert set(re.findall(rb"<\d+-\d+>", bytes_under(tmp_path))) == wanted
        assert {entry.key: entry.value for entry in (await store.changes("s")).entries} == live


async def test_an_erasure_in_sqlite_leaves_other_users_pages_alone(tmp_path):
    path = tmp_path / "state/memory.db"
    async with open_store(StoreSettings(home=tmp_path), "memory") as store:
        await put(store, "ada", {"pin": b"4471" * 2000})
        await put(store, "bo", {str(number): random.randbytes(400) for number in range(5000)})
        await store.scrub()
        before = path.read_bytes()
        await put(store, "ada", {"pin": None})
        await store.scrub()
        after = path.read_bytes()
    changed = [start for start in range(0, len(before), 4096) if before[start:][:4096] != after[start:][:4096]]
    assert len(changed) < 15 and b"44714471" not in after


async def test_a_dropped_name_leaves_a_file_of_format_1(tmp_path):
    shutil.copytree(Path(__file__).parent.parent / "compatibility/format-1", tmp_path / "state")
    async with open_store(StoreSettings(home=tmp_path), "memory") as store:
        [space] = await store.spaces("user/")
        await store.drop(space)
        await store.scrub()
    left = (tmp_path / "state/memory.db").read_bytes()
    assert space.encode() not in left and b"Ghent" not in left


async def erase_and_wait(url, folder):
    async with open_store(StoreSettings(redis_url=url), "memory") as store:
        await put(store, "ada", {"pin": b"quokka"})
        await asyncio.to_thread(eventually, lambda: b"quokka" in bytes_under(folder))
        await put(store, "ada", {"pin": None})
        await store.scrub()
        await asyncio.to_thread(eventually, lambda: b"quokka" not in bytes_under(folder))


@pytest.mark.slow
@pytest.mark.parametrize("options", [("--appendonly", "yes"), ("--appendonly", "no", "--save", "1 1")])
async def test_redis_rewrites_its_files(tmp_path, options):
    with redis_server.RedisServer(tmp_path, *options) as server:
        await erase_and_wait(server.url, tmp_path)


@pytest.mark.slow
async def test_a_redis_cluster_rewrites_its_files(tmp_path):
    with redis_server.cluster(tmp_path) as url:
        await erase_and_wait(url, tmp_path)
