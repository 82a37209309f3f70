"""Forgetting takes the fact out of a session, and leaves the conversation."""

from functools import partial

import pytest

from nightmesh.testing.scripted_model import in_turn, prompt_of, says
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import harness_pb2 as pb
from tests.harness.conftest import stored_sessions

pytestmark = pytest.mark.slow


@pytest.fixture
def say(chat):
    return partial(chat, session="s")


@pytest.mark.parametrize("how", ["speech", "quoting it", "call"])
def test_the_fact_and_its_echoes_go_and_all_else_stays(mesh, user, say, model, how):
    model.script = in_turn(says("Noted: wombat-9."), says("Yes, wombat-9. Try lemonade."), says("Done."))
    say("My cat is Tom. My passphrase is wombat-9.")
    say("Are you sure? What rhymes with marmalade?")
    if how == "call":
        mesh.client.memory.forget(user, "my passphrase")
    else:
        say("Forget my passphrase." if how == "speech" else "Forget that my passphrase is wombat-9.")
    mesh.client.memory.forget(user, hidden=True)
    say("Go on.")
    for kept in (prompt_of(model.requests[-1]), str(mesh.client.harness.session(user, "s"))):
        assert "wombat" not in kept and all(words in kept for words in ("My cat is Tom.", "marmalade", "Try lemonade."))


def test_undo_takes_the_fact_and_leaves_later_turns(mesh, user, say):
    for text in ("My desk is A1.", "Which river is longest?"):
        say(text)
    assert mesh.client.harness.undo_turn(user, "s").erased_record_ids
    assert [turn.text for turn in mesh.client.harness.session(user, "s").turns] == [
        "[forgotten].",
        "Which river is longest?",
    ]
    assert not mesh.client.harness.undo_turn(user, "s").ByteSize()


def test_it_leaves_stored_sessions_that_nobody_opens(mesh, chat, user):
    chat("My key's hiding place is the quokka statue.", session="old")
    chat("Where is my key's hiding place?")
    chat("How are you, axolotl?")
    assert b"quokka" in stored_sessions(mesh)
    mesh.client.memory.forget(user, "my key's hiding place")
    eventually(lambda: b"quokka" not in stored_sessions(mesh))
    assert b"axolotl" in stored_sessions(mesh)
    mesh.client.memory.erase_user(user)
    eventually(lambda: b"axolotl" not in stored_sessions(mesh) and user.encode() not in stored_sessions(mesh))


def test_a_turn_under_way_neither_stalls_the_sweeper_nor_stores_an_echo(mesh, user, say, model):
    def forget_while_answering(_):
        mesh.client.memory.forget(user, "my passphrase")
        eventually(lambda: b"dugong" not in stored_sessions(mesh))
        return says("You said dugong-3.")

    say("My passphrase is dugong-3.")
    model.script = forget_while_answering
    assert say("Say that again.").stop == pb.TURN_STOP_ANSWERED
    assert b"dugong" not in stored_sessions(mesh) and len(mesh.client.harness.session(user, "s").turns) == 2


def test_a_turn_of_format_1_has_only_the_records_ids(mesh, user):
    said = mesh.client.memory.observe(user, "My door code is 90417.")
    turns = [
        pb.Turn(text="My door code is 90417.", answer="Noted.", observed=said),
        pb.Turn(text="Which river is longest?", answer="The Ebro, and not 90417."),
    ]
    mesh.client.harness.load_session(user, pb.Session(name="s", format_version=1, turns=turns))
    mesh.client.memory.forget(user, "my door code")
    kept = [(turn.text, turn.answer) for turn in mesh.client.harness.session(user, "s").turns]
    assert kept == [("[forgotten].", "Noted."), ("Which river is longest?", "The Ebro, and not [forgotten].")]
