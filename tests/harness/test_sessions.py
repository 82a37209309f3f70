from collections import Counter
from functools import partial

import pytest

from nightmesh import MeshError, Reason
from nightmesh.testing.hosted import Hosted
from nightmesh.testing.scripted_model import in_turn, prompt_of, says, shell
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat import recall
from nightmesh_harness.chat.sessions import Sessions
from nightmesh_harness.chat.stored_session import StoredSession
from tests.harness.conftest import stored_sessions
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow

RULE = pb.Constraint(id="C1", text="Answer in French.", deny_tools=["run_shell"])


@pytest.fixture
def harness(mesh):
    usual = mesh.client.harness.configure_chat().history_tokens
    yield mesh.client.harness
    mesh.client.harness.configure_chat(usual)


@pytest.fixture
def say(chat):
    return partial(chat, session="s")


def texts(harness, user):
    return [turn.text for turn in harness.session(user, "s").turns]


def fill(say, count=8):
    return [say(f"Name river number {number}.", memory="off") for number in range(count)]


def test_they_survive_a_restart_and_are_listed_and_deleted(mesh, harness, user, chat, model):
    chat("Name a wallaby.", session="一/a", memory="off")
    chat("Name a fish.", session="b")
    mesh.stop("harness")
    mesh.start("harness")
    chat("Another?", session="一/a")
    assert "wallaby" in prompt_of(model.requests[-1])
    assert [(item.name, item.turns) for item in harness.sessions(user)] == [("b", 1), ("一/a", 2)]
    for _ in range(2):
        harness.delete_session(user, "一/a")
    assert b"wallaby" not in stored_sessions(mesh) and len(list(harness.sessions(user))) == 1
    with fails_with("SESSION_NOT_FOUND", "ListSessions"):
        harness.session("someone else", "b")


def test_a_listing_reads_each_session_twice_at_most_however_many_pages_it_has(harness, user, monkeypatch):
    names = [f"{number:03}" for number in range(210)]
    for name in names:
        harness.load_session(user, pb.Session(name=name, format_version=1))
    summary = Sessions._summary
    read = Counter()
    monkeypatch.setattr(Sessions, "_summary", lambda self, space: read.update([space]) or summary(self, space))
    assert [item.name for item in harness.sessions(user)] == names and max(read.values()) == 2
    harness.delete_session(user, names.pop(3))
    assert [item.name for item in harness.sessions(user)] == names


def test_under_the_budget_nothing_is_archived(harness, user, say):
    assert not any(turn.HasField("compaction") for turn in fill(say)) and not harness.session(user, "s").archive


@pytest.mark.parametrize(
    ("asked", "answer", "again"),
    [
        ("Suggest a name for a bakery.", "Call it Crumbtide.", "What was that bakery name you suggested?"),
        ("给面包店起个名字", "就叫麦浪坊吧。", "你刚才给面包店起的名字是什么？"),
    ],
)
def test_past_the_budget_old_turns_are_archived_and_can_be_recalled(harness, user, say, model, asked, answer, again):
    harness.update_session(user, "s", constraints=[RULE])
    harness.configure_chat(100)
    model.script = in_turn(says(answer), says("The Ebro."))
    say(asked, memory="off")
    reports = [turn.compaction for turn in fill(say) if turn.HasField("compaction")]
    assert reports and all(item.tokens_after <= 100 < item.tokens_before for item in reports)
    assert sum(item.archived_turns for item in reports) == next(harness.sessions(user)).archived_turns
    prompt = prompt_of(model.requests[-1])
    assert answer not in prompt and "number 6" in prompt and RULE.text in model.requests[-1]["messages"][0]["content"]
    assert say(again).recalled_turns == 1 and answer in prompt_of(model.requests[-1])


def test_a_forgotten_fact_leaves_the_archive_and_does_not_come_back_with_a_saved_session(mesh, harness, user, say):
    harness.update_session(user, "s", history_tokens=60)
    say("Name a colour.")
    say("My passphrase is numbat-4.")
    fill(say)
    saved = harness.session(user, "s")
    assert "numbat" in str(saved.archive)
    mesh.client.memory.forget(user, "my passphrase")
    eventually(lambda: b"numbat" not in stored_sessions(mesh))
    with fails_with("SESSION_EXISTS"):
        harness.load_session(user, saved)
    saved.name = "copy"
    harness.load_session(user, saved)
    assert b"numbat" not in stored_sessions(mesh) and "Name a colour." in str(harness.session(user, "copy"))


def test_a_loaded_session_goes_on_where_it_was(harness, user, chat, say, model):
    harness.update_session(user, "s", constraints=[RULE], history_tokens=60)
    fill(say)
    other = user + "-2"
    saved = harness.session(user, "s")
    harness.load_session(other, saved)
    assert harness.session(other, "s") == saved
    harness.chat(user=other, text="And?", session="s")
    assert "number 7" in prompt_of(model.requests[-1])
    saved.format_version += 1
    with fails_with("NEWER_FORMAT"):
        harness.load_session(user, saved)


def test_a_pinned_rule_is_enforced(harness, user, say, model, tmp_path):
    harness.update_session(user, "s", constraints=[RULE])
    model.script = in_turn(shell("touch made"), says("Non."))
    turn = say("Tidy up.", workspace=tmp_path, write=True)
    assert turn.tool_uses[0].result.refused and pb.GUARD_CONSTRAINT in turn.guards and not list(tmp_path.iterdir())
    with fails_with("BAD_REQUEST", "rollback"):
        harness.update_session(user, "s", constraints=[{"id": "C2", "text": "No.", "deny_write": ["a"]}])


def test_a_fact_whose_storing_went_unanswered_still_leaves_when_it_is_forgotten(mesh, harness, user, say, monkeypatch):
    async def store_and_then_fail(*arguments):
        await real(*arguments)
        raise MeshError(Reason.UNAVAILABLE, "The reply was lost.", "")

    real = recall._observe
    say("Name a colour.")
    with monkeypatch.context() as patch:
        patch.setattr(recall, "_observe", lambda peers, request, _: store_and_then_fail(peers, request, pb.Turn()))
        assert say("My door code is 90417.").memory_error
    say("Name a fish.")
    mesh.client.memory.forget(user, "door code")
    assert texts(harness, user) == ["Name a colour.", "[forgotten].", "Name a fish."]


def test_a_rule_set_through_another_replica_outlives_a_turn_under_way(mesh, harness, user, say, model):
    other = Hosted(**{**mesh.settings, "http_listen": "127.0.0.1:0"})
    other.start("harness")
    try:
        say("Name a colour.")
        model.script = lambda _: other.client.harness.update_session(user, "s", constraints=[RULE]) or says("Cod.")
        say("Name a fish.")
        assert list(other.client.harness.session(user, "s").rules.constraints) == [RULE]
        assert texts(other.client.harness, user) == ["Name a colour.", "Name a fish."]
    finally:
        other.close()


def test_a_turn_reads_only_what_has_changed(harness, user, say, monkeypatch):
    turns = [pb.Turn(text=f"River {number}?", answer="The Ebro.", stop=pb.TURN_STOP_ANSWERED) for number in range(2000)]
    archive = [{"turns": turns[start : start + 4]} for start in range(0, len(turns), 4)]
    harness.load_session(user, pb.Session(name="s", format_version=1, archive=archive))
    read = []
    real = StoredSession.take_in
    monkeypatch.setattr(StoredSession, "take_in", lambda *entry: read.append(entry[0].user) or real(*entry))
    assert say("Which was river 7?").recalled_turns and read.count(user) == 3
