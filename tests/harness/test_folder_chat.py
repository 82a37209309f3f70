"""A chat about a folder."""

import pytest

from nightmesh import MeshError
from nightmesh.testing.scripted_model import calls, in_turn, prompt_of, says
from nightmesh.v1 import harness_pb2 as pb

pytestmark = pytest.mark.slow


@pytest.fixture
def ask(chat, tmp_path):
    (tmp_path / "bees.md").write_text("The hives are inspected by Wendeline, every 9 days.\n")
    (tmp_path / "seeds.txt").write_text("kale\nleek\n")
    return lambda text, **options: chat(text, workspace=tmp_path, session="s", **options)


def test_the_passage_comes_before_the_first_reply_and_the_answer_names_its_file(ask, model):
    model.script = in_turn(says("Wendeline inspects the hives."), says("Every 9 days."))
    turn = ask("Who inspects the hives?")
    assert "Wendeline" in prompt_of(model.requests[0]) and "kale" not in prompt_of(model.requests[0])
    assert (turn.source_paths, turn.unverified) == (["bees.md"], False)
    assert ask("How often?").source_paths == ["bees.md"]
    first, second = model.requests
    assert (first["tools"], first["messages"][0]) == (second["tools"], second["messages"][0])


def test_a_name_from_nowhere_is_asked_for_again_and_then_flagged(ask, model):
    model.script = in_turn(says("The hives are inspected by Margaret."))
    turn = ask("Who inspects the hives?")
    assert (turn.unverified, turn.unsupported, len(model.requests)) == (True, ["Margaret"], 3)


def test_nothing_is_read_against_a_rule(mesh, user, ask, model):
    rule = pb.Constraint(id="C1", text="Read nothing.", deny_tools=["read_file", "ports"])
    mesh.client.harness.update_session(user, "s", constraints=[rule])
    model.script = in_turn(calls(("measure", {"what": "ports"}), ("measure", {"what": "dir_size"})), says("No."))
    turn = ask("What does bees.md say?")
    assert "Wendeline" not in prompt_of(model.requests[-1])
    assert [(use.result.refused, "2 files" in use.result.text) for use in turn.tool_uses] == [
        (True, False),
        (False, True),
    ]


def test_a_change_that_is_only_claimed_is_asked_for_then_shown_and_can_be_undone(mesh, user, ask, model, tmp_path):
    claim = says("I've added chard to seeds.txt.")
    model.script = in_turn(claim, calls(("add_line", {"path": "seeds.txt", "text": "chard"})), claim)
    turn = ask("Could you put chard with the seeds?", write=True)
    assert turn.tool_uses[0].result.changes[0].diff.endswith("+chard") and not turn.unverified
    assert (tmp_path / "seeds.txt").read_text() == "kale\nleek\nchard\n"
    assert mesh.client.harness.undo_turn(user, "s").restored_paths == ["seeds.txt"]
    assert (tmp_path / "seeds.txt").read_text() == "kale\nleek\n"


def test_a_change_that_is_claimed_in_a_read_only_folder_is_flagged(ask, model):
    model.script = in_turn(says("Chard has been added to the list."))
    assert ask("Could you put chard with the seeds?").unverified and "read-only" in prompt_of(model.requests[-1])


def test_the_changes_of_a_turn_that_failed_can_be_undone(mesh, user, ask, model, tmp_path):
    model.script = in_turn(calls(("remove_line", {"path": "seeds.txt", "text": "kale"})), (400, "No."))
    with pytest.raises(MeshError):
        ask("Could you drop the kale?", write=True)
    assert mesh.client.harness.undo_turn(user, "s").restored_paths == ["seeds.txt"]


class TestSmallModel:
    @pytest.fixture(autouse=True)
    def guided(self, monkeypatch):
        monkeypatch.setattr("nightmesh_harness.chat.turn.needs_guiding", lambda _: True)

    def test_it_sees_no_tools_and_answers_in_words(self, ask, model):
        model.script = in_turn(says('{"action": "answer"}'), says("Wendeline does."))
        turn = ask("Who inspects the hives?")
        choosing, answering = model.requests
        assert (turn.answer, turn.source_paths) == ("Wendeline does.", ["bees.md"])
        assert "tools" not in choosing and "tools" not in answering and "response_format" not in answering
        assert "seeds.txt" in str(choosing["response_format"]) and "add_line" not in str(choosing)
        assert choosing["temperature"] == answering["temperature"] == 0

    def test_with_no_folder_it_gets_its_facts_and_no_tools(self, chat, model):
        chat("My desk is A1.")
        chat("Where is my desk?")
        assert "tools" not in model.requests[-1] and "A1" in prompt_of(model.requests[-1])

    def test_an_action_is_done_once_however_often_it_is_chosen(self, ask, model, tmp_path):
        action = says('{"action": "add_line", "text": "chard", "path": "seeds.txt"}')
        model.script = in_turn(action, action, says("It is on the list."))
        assert ask("Put chard with the seeds.", write=True).stop == pb.TURN_STOP_ANSWERED
        assert (tmp_path / "seeds.txt").read_text() == "kale\nleek\nchard\n"
        assert [message["role"] for message in model.requests[-1]["messages"]] == ["system", "user"]
        assert "Added line 3" in prompt_of(model.requests[-1])

    @pytest.mark.parametrize(("line", "expected"), [("leek", "kale\nonion\n"), ("lee", "kale\nleek\n")])
    def test_only_a_line_that_was_shown_can_be_changed(self, ask, model, tmp_path, line, expected):
        action = f'{{"action": "change_line", "path": "seeds.txt", "new_line": "onion", "replaces_line": "{line}"}}'
        model.script = in_turn(says(action), says("Fine."))
        ask("Swap the leek in seeds.txt for onion.", write=True)
        assert (tmp_path / "seeds.txt").read_text() == expected
