"""Listing and finding runs through the index, on a real store."""

from contextlib import aclosing

import pytest

from nightmesh.security.tokens import Caller
from nightmesh.server.access import caller
from nightmesh.storage.sqlite import SqliteStore
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.runs.control import RunControl
from nightmesh_harness.runs.index import RunIndex
from nightmesh_harness.runs.ledger import Ledger
from nightmesh_harness.runs.webhook import post_report
from tests.support.helpers import fails_with


@pytest.fixture
async def store(tmp_path):
    async with aclosing(await SqliteStore.open(tmp_path / "harness.db")) as opened:
        yield opened


def task(name, **fields):
    return pb.Task(name=name, workspace="/repo", items=[pb.Item(id="F1", description="Do.", check="true")], **fields)


async def as_in_format_1(store, name, owner="", *, ended=True):
    ending = [pb.RunEvent(ended={"outcome": pb.OUTCOME_STUCK})] if ended else []
    await Ledger(store, name).record(pb.RunEvent(submitted=task(name, owner=owner)), *ending)


async def listed(control, **page):
    return [run.name for run in (await control.list_runs(pb.ListRunsRequest(**page))).runs]


async def test_runs_of_format_1_are_listed_scheduled_and_still_their_owners(store):
    await as_in_format_1(store, "night", "ada")
    await as_in_format_1(store, "live", ended=False)
    index = RunIndex(store)
    control = RunControl(store, index)
    assert await listed(control) == ["live", "night"]
    assert index.active_keys() == {"live"}

    caller.set(Caller(role="user", user="bo"))
    with fails_with("RUN_NOT_FOUND"):
        await control.report("night")
    assert (await control.start(pb.StartRunRequest(task=task("night", goal="Bo's.")))).sequence == 0
    caller.set(Caller(role="user", user="ada"))
    assert (await control.start(pb.StartRunRequest(task=task("night", goal="Ada's.")))).sequence == 2
    assert (await listed(control), (await control.report("night")).goal) == (["night"], "Ada's.")
    caller.set(Caller(role="operator"))
    assert await listed(control) == ["bo/night", "live", "night"]


async def test_no_finished_ledger_is_read_again_even_by_a_new_replica(store, monkeypatch):
    for name in "abc":
        await as_in_format_1(store, name)
    await RunIndex(store).refresh()
    monkeypatch.setattr(Ledger, "refresh", lambda _: pytest.fail("A ledger was read."))
    index = RunIndex(store)
    control = RunControl(store, index)
    first = await control.list_runs(pb.ListRunsRequest(page_size=2))
    assert [(run.name, run.outcome, run.items) for run in first.runs] == [(name, pb.OUTCOME_STUCK, 1) for name in "ab"]
    assert await listed(control, page_token=first.next_page_token) == ["c"]
    assert not index.active_keys()


async def test_a_run_is_found_though_its_submitter_died_before_updating_the_index(store):
    await as_in_format_1(store, "night")
    dying = RunIndex(store)
    other = RunIndex(store)
    ledger = Ledger(store, "night")
    await ledger.refresh()
    await dying.announce(ledger)
    await other.update(Ledger(store, "night"))  # a scheduler looks, too early
    await ledger.record(pb.RunEvent(submitted=task("night")))
    await other.refresh()
    assert other.active_keys() == {"night"}
    await ledger.record(pb.RunEvent(ended={"outcome": pb.OUTCOME_STUCK}))
    await other.update(ledger)
    assert not other.active_keys()


async def test_a_stored_webhook_that_cannot_be_used_raises_nothing():
    assert await post_report("http://127.0.0.1:99999/done", pb.Report()) is None
