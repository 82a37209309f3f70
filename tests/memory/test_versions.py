"""Version chains on their own, with no language and no model. Times are days."""

from datetime import UTC, datetime, timedelta

import pytest
from google.protobuf.timestamp_pb2 import Timestamp

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.store import versions
from nightmesh_memory.store.record_set import Draft, RecordSet

ACTIVE = pb.RECORD_STATE_ACTIVE
SUPERSEDED = pb.RECORD_STATE_SUPERSEDED
QUARANTINED = pb.RECORD_STATE_QUARANTINED
RETRACTED = pb.RECORD_STATE_RETRACTED


def day(number):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(number)


def desk(record_id, value, said, attribute="desk", **fields):
    usual = {"state": ACTIVE, "fact": {"attribute": attribute, "value": value}, "origin": {"said_at": day(said)}}
    return pb.Record(id=record_id, chain=record_id, **usual | fields)


def draft_of(*records):
    """A draft that holds the records, and has no effects yet."""
    draft = Draft(RecordSet())
    for record in records:
        versions.add(draft, record)
    draft.effects.Clear()
    return draft


def chain_of(draft, name="a"):
    return [(record.id, record.state, record.superseded_by) for record in versions.versions(draft, name)]


def active_on(draft, number):
    time = Timestamp()
    time.FromDatetime(day(number))
    return sorted(record.id for record in versions.active_at(draft.changed, time))


class TestAdding:
    def test_a_later_value_supersedes_the_earlier(self):
        draft = draft_of(desk("a", "A1", 1), desk("b", "B2", 2))
        assert versions.add(draft, desk("c", "C3", 3)) == "c"
        assert chain_of(draft) == [("a", SUPERSEDED, "b"), ("b", SUPERSEDED, "c"), ("c", ACTIVE, "")]
        assert draft.effects == pb.Effects(written=["c"], superseded=["b"])

    def test_a_value_said_earlier_takes_its_place_in_the_past(self):
        draft = draft_of(desk("a", "A1", 1), desk("b", "B2", 3))
        versions.add(draft, desk("c", "C3", 2))
        assert chain_of(draft) == [("a", SUPERSEDED, "c"), ("c", SUPERSEDED, "b"), ("b", ACTIVE, "")]

    def test_a_record_with_the_keys_of_two_chains_joins_them(self):
        draft = draft_of(desk("a", "A1", 1), desk("b", "B2", 2, attribute="seat"))
        versions.add(draft, desk("c", "C3", 3, aliases=["seat"]))
        assert chain_of(draft) == [("a", SUPERSEDED, "b"), ("b", SUPERSEDED, "c"), ("c", ACTIVE, "")]

    def test_a_remark_is_reported_as_one(self):
        remark = {"text": "Nice day.", "fact": None, "kind": pb.RECORD_KIND_REMARK}
        draft = draft_of()
        versions.add(draft, desk("a", "", 1, **remark))
        versions.add(draft, desk("b", "", 2, **remark))
        assert draft.effects == pb.Effects(remarks=["a", "a"])

    def test_a_quarantined_value_is_no_version_and_waits_only_once(self):
        draft = draft_of(desk("a", "A1", 1), desk("r", "R0", 0))
        versions.retract(draft, draft.get("r"), day(1))
        offered = [("b", "B2"), ("c", "B2"), ("d", "A1"), ("e", "R0")]
        kept = [versions.add(draft, desk(name, value, 2, state=QUARANTINED)) for name, value in offered]
        assert kept == ["b", "b", "d", "e"]
        assert draft.effects == pb.Effects(quarantined=kept)
        assert chain_of(draft) == [("r", RETRACTED, "a"), ("a", ACTIVE, "")]
        assert chain_of(draft, "b") == []


class TestRepeating:
    @pytest.mark.parametrize(
        ("value", "said", "holder"),
        [
            ("A1", 5, "a"),
            ("A1", 15, "a"),
            ("B2", 15, "b"),
            ("B2", 25, "b"),
            ("C3", 35, "c"),
            ("B2", 5, "new"),
            ("C3", 15, "new"),
            ("A1", 20, "new"),
            ("C3", 20, "c"),
            ("B2", 35, "new"),
        ],
    )
    def test_only_a_neighbour_in_time_is_repeated(self, value, said, holder):
        draft = draft_of(desk("a", "A1", 10), desk("b", "B2", 20), desk("c", "C3", 30))
        assert versions.add(draft, desk("new", value, said)) == holder
        assert list(draft.effects.repeated) == ([] if holder == "new" else [holder])

    @pytest.mark.parametrize(("again", "first", "last"), [(5, 5, 10), (10, 10, None), (15, 10, 15)])
    def test_a_repeat_keeps_the_first_time_and_the_last(self, again, first, last):
        draft = draft_of(desk("a", "A1", 10), desk("b", "A1", again))
        record = draft.get("a")
        assert record.origin.said_at.ToDatetime(UTC) == day(first)
        assert record.confirmed_at.ToDatetime(UTC) == day(last) if last else not record.HasField("confirmed_at")

    def test_a_repeat_brings_its_kind_and_its_links(self):
        draft = draft_of(desk("a", "A1", 1, may_replace=["x"]))
        versions.add(draft, desk("b", "A1", 2, kind=pb.RECORD_KIND_PREFERENCE, may_replace=["a", "y"]))
        versions.add(draft, desk("c", "A1", 3))
        assert draft.get("a").kind == pb.RECORD_KIND_PREFERENCE
        assert draft.get("a").may_replace == ["x", "y"]

    def test_a_retracted_value_that_is_said_again_is_a_new_record(self):
        draft = draft_of(desk("a", "A1", 1))
        versions.retract(draft, draft.get("a"), day(2))
        assert versions.add(draft, desk("b", "A1", 3)) == "b"


class TestRetracting:
    def test_retracting_the_last_version_brings_no_earlier_one_back(self):
        draft = draft_of(desk("a", "A1", 1), desk("b", "B2", 2))
        versions.retract(draft, draft.get("b"), day(3))
        versions.relink(draft, "a")
        assert chain_of(draft) == [("a", SUPERSEDED, "b"), ("b", RETRACTED, "")]

    def test_a_second_retraction_keeps_the_first_time(self):
        draft = draft_of(desk("a", "A1", 1))
        versions.retract(draft, draft.get("a"), day(2))
        versions.retract(draft, draft.get("a"), day(3))
        assert draft.get("a").retracted_at.ToDatetime(UTC) == day(2)

    @pytest.mark.parametrize("record_id", ["a", "b", "c"])
    def test_reinstating_gives_back_the_state_that_a_record_had(self, record_id):
        draft = draft_of(desk("a", "A1", 1), desk("b", "B2", 2), desk("c", "C3", 3, state=QUARANTINED))
        before = draft.get(record_id)
        versions.retract(draft, draft.get(record_id), day(4))
        assert draft.get(record_id).state == RETRACTED
        versions.reinstate(draft, draft.get(record_id))
        assert draft.get(record_id) == before


class TestThePast:
    def test_each_chain_gives_the_version_of_that_day(self):
        draft = draft_of(desk("b", "B2", 20), desk("a", "A1", 10), desk("c", "C3", 30), desk("e", "Vim", 15, "editor"))
        found = [active_on(draft, number) for number in (9, 10, 19, 20, 31)]
        assert found == [[], ["a"], ["a", "e"], ["b", "e"], ["c", "e"]]

    def test_a_confirmation_counts_from_its_own_day(self):
        draft = draft_of(desk("a", "A1", 10, confirmed_at=day(30)), desk("b", "B2", 20))
        assert [active_on(draft, number) for number in (15, 25, 30, 35)] == [["a"], ["b"], ["a"], ["a"]]

    def test_a_retracted_record_was_true_until_then(self):
        draft = draft_of(desk("a", "A1", 10), desk("b", "B2", 20))
        versions.retract(draft, draft.get("b"), day(30))
        assert [active_on(draft, number) for number in (29, 30, 31)] == [["b"], [], []]

    def test_what_is_hidden_or_quarantined_is_in_no_past(self):
        draft = draft_of(desk("a", "A1", 1, hiding={"request": "r"}), desk("b", "Vim", 1, "editor", state=QUARANTINED))
        assert active_on(draft, 2) == []
