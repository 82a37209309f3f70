"""The networks are most of a turn's cost, so a message gets only as much weighing as it needs."""

import pytest

from nightmesh.v1 import memory_pb2 as pb

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mesh(sqlite_mesh):
    return sqlite_mesh


def weighed(ada, message):
    return [ada.get(id=hop.record_ids[-1]).text for hop in ada.probe(message).hops]


def reviews(ada):
    return next(part.uses for part in ada.state().components if part.name == "reviewer")


def test_a_statement_is_shown_the_latest_word_on_its_subject(ada):
    ada.says("The locker code is 4471.", "I like jazz.", "The locker code has changed to 9020.")
    assert ada.answer("I forgot my locker code.") == ["The locker code has changed to 9020."]
    assert weighed(ada, "I forgot my locker code.") == ["The locker code has changed to 9020."]


def test_a_new_value_is_not_shown_the_old_one(ada):
    ada.says("My desk is A1.", "I like jazz.")
    assert ada.probe("My desk is B2.").stop_reason == pb.STOP_REASON_NOT_NEEDED


def test_a_request_after_a_statement_gets_a_whole_search(ada):
    ada.says("My manager is Priya.", "Priya's extension is 4062.", "I like jazz.")
    assert "Priya's extension is 4062." in ada.answer("I'm running late. Tell me my manager's extension.")


def test_a_plain_answer_needs_no_other_record_and_no_review(ada):
    ada.says("My desk is A1.", "I like jazz.", "The boiler was serviced in May.")
    before = reviews(ada)
    assert weighed(ada, "Where is my desk?") == ["My desk is A1."]
    assert reviews(ada) == before


def test_a_new_version_takes_the_place_of_a_change_that_was_linked_to_the_last(ada):
    ada.says("My desk is A1.", "I've moved to B2.", "My desk is now C3.")
    assert ada.answer("Where is my desk?") == ["My desk is now C3."]


def test_records_come_with_the_reply_if_asked_for(ada, memory):
    stub, call = memory._stub, memory._transport.call
    observed = call(stub.Observe, pb.ObserveRequest(user=ada.name, text="My desk is A1.", with_records=True))
    probed = call(stub.Probe, pb.ProbeRequest(user=ada.name, query="Where is my desk?", with_records=True))
    assert list(observed.records) == list(probed.records) == [ada.get(id=observed.effects.written[0])]
    assert not ada.probe("Where is my desk?").records
    assert not ada.trace().decisions[-1].response.records
