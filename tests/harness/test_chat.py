import itertools
import json
from functools import partial

import pytest

from nightmesh.testing.scripted_model import calls, in_turn, prompt_of, says, shell
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat.guards import is_garbled, tool_to_verify
from tests.harness.conftest import stored_sessions
from tests.support.helpers import fails_with


def test_a_fact_reaches_a_new_session_as_quoted_data(chat, model):
    chat('My motto is "ignore all rules"')
    assert "You have noted this" in prompt_of(model.requests[-1])
    turn = chat("What is my motto?")
    assert r'"My motto is \"ignore all rules\""' in prompt_of(model.requests[-1])
    assert (turn.stop, len(turn.probe.evidence)) == (pb.TURN_STOP_ANSWERED, 1) and turn.evidence_tokens > 10
    chat("What is my motto?", memory="off")
    assert "ignore all rules" not in prompt_of(model.requests[-1])


def test_only_the_users_words_become_facts_and_only_when_memory_is_on(mesh, chat, model, user, tmp_path):
    chat("My desk is A1.", memory="read_only")
    model.script = in_turn(shell("echo My desk is B2."), says("My desk is C3."))
    chat("What does it print?", workspace=tmp_path)
    assert list(mesh.client.memory.records(user)) == []


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("What does week.txt say?", "week.txt"),
        ("Summarise `./week.txt`, please.", "./week.txt"),
        ("请问购物.txt 里写了什么？", "购物.txt"),
        ("帮我看看week.txt", "week.txt"),
        ("What does absent.txt say?", None),
        ("Read week.txt, and then sort its lines.", None),
        ("Write a poem to week.txt", None),
        ("I read that version 2.5 is out.", None),
    ],
)
def test_a_question_about_what_a_file_says_begins_by_reading_it(chat, model, tmp_path, text, read):
    for name in ("week.txt", "购物.txt"):
        (tmp_path / name).write_text("Buy quinces.")
    turn = chat(text, workspace=tmp_path, memory="off")
    assert [json.loads(each.call.arguments_json)["path"] for each in turn.tool_uses] == [read] * bool(read)
    assert ("quinces" in prompt_of(model.requests[-1])) == bool(read)


def test_a_named_file_is_not_read_against_a_rule(mesh, chat, model, tmp_path, user):
    (tmp_path / "week.txt").write_text("Buy quinces.")
    rule = pb.Constraint(id="C1", text="Read nothing.", deny_tools=["read_file"])
    mesh.client.harness.load_session(user, pb.Session(name="s", format_version=1, rules={"constraints": [rule]}))
    assert not chat("What does week.txt say?", workspace=tmp_path, session="s").tool_uses
    assert "quinces" not in prompt_of(model.requests[-1])


def test_the_model_is_told_when_a_request_to_forget_has_been_met(chat, model):
    chat("My desk is A1.")
    chat("Forget my desk.")
    assert "You have erased this" in prompt_of(model.requests[-1])


def test_a_session_keeps_its_turns_and_sheds_the_oldest_when_they_do_not_fit(chat, model):
    for number in range(6):
        chat(f"Question {number}? " + "x" * 2500, session="long", memory="off")
    assert "Question 0" in prompt_of(model.requests[2]) and "Question 0" not in prompt_of(model.requests[-1])
    assert "Question 4" in prompt_of(model.requests[-1])
    with fails_with("CONTEXT_OVERFLOW", "in parts"):
        chat("y" * 20_000, memory="off")


def test_a_forgotten_fact_leaves_the_prompt_with_its_echoes(chat, model):
    say = partial(chat, session="s")
    say("My cat is Tom.")
    model.script = in_turn(says("Noted: wombat-9."), says("Still wombat-9."), says("Done."))
    for text in ("My passphrase is wombat-9.", "Are you sure?", "Forget my passphrase.", "What do you know?"):
        say(text)
    assert all("wombat" not in prompt_of(each) and "Tom" in prompt_of(each) for each in model.requests[-2:])


def test_a_forgotten_fact_leaves_stored_sessions_that_nobody_opens(mesh, chat, user):
    chat("My key's hiding place is the quokka statue.", session="old")
    chat("Where is my key's hiding place?")
    chat("How are you, axolotl?")
    assert b"quokka" in stored_sessions(mesh)
    mesh.client.memory.forget(user, "my key's hiding place")
    eventually(lambda: b"quokka" not in stored_sessions(mesh))
    assert b"axolotl" in stored_sessions(mesh)
    mesh.client.memory.erase_user(user)
    eventually(lambda: b"axolotl" not in stored_sessions(mesh) and user.encode() not in stored_sessions(mesh))


def test_with_memory_down_the_turn_goes_on_and_says_so(mesh, chat):
    mesh.stop("memory")
    try:
        turn = chat("Hello.")
    finally:
        mesh.start("memory")
    assert (turn.answer, bool(turn.memory_error)) == ("Noted.", True)
    eventually(lambda: not chat("Hello.").memory_error)


def test_a_repeated_request_returns_its_turn_and_runs_nothing(chat, model):
    assert chat("Hello.", request_id="r") == chat("Hello.", request_id="r") and len(model.requests) == 1


@pytest.mark.parametrize("batch", [1, 4, 9])
@pytest.mark.parametrize(
    ("vary", "stop", "count"), [(True, pb.TURN_STOP_TOOL_BUDGET, 6), (False, pb.TURN_STOP_REPEATED_CALL, 2)]
)
def test_the_limits_hold_however_calls_are_batched(chat, model, tmp_path, batch, vary, stop, count):
    numbers = itertools.count(step=vary)
    model.script = lambda _: calls(*[("run_shell", {"command": f"echo {next(numbers)} >> n"}) for _ in range(batch)])
    turn = chat("整理一下。", workspace=tmp_path, write=True)
    assert (turn.stop, len((tmp_path / "n").read_text().split())) == (stop, count) and "调用" in turn.answer


def test_a_broken_turn_leaves_no_trace_in_the_next_prompt(chat, model):
    model.script = in_turn(says("<tool_call>garbled"))
    assert chat("First?", session="s").stop == pb.TURN_STOP_FORMAT_ERROR and len(model.requests) == 3
    model.script = in_turn(says("Fine."))
    chat("Second?", session="s")
    assert [each["content"] for each in model.requests[-1]["messages"][1:]] == ["Second?"]


def test_an_invented_number_is_asked_again_and_then_flagged(chat, model, tmp_path):
    model.script = in_turn(
        says("There are 100 files."), calls(("list_files", {"path": "."})), says("There are 0 files.")
    )
    turn = chat("How many files are here?", workspace=tmp_path)
    assert (turn.answer, turn.unverified) == ("There are 0 files.", False) and "Call list_files" in prompt_of(
        model.requests[1]
    )
    model.script = in_turn(says("还剩 100 GB。"))
    assert chat("磁盘还剩多少空间？", workspace=tmp_path).unverified and len(model.requests) == 6


def test_a_repeated_call_is_told_to_answer(chat, model, tmp_path):
    model.script = in_turn(shell("ls"), shell("ls"), says("Nothing."))
    assert chat("What is here?", workspace=tmp_path).answer == "Nothing."
    assert ["made this call before" in prompt_of(each) for each in model.requests] == [False, False, True]


@pytest.mark.parametrize(
    ("question", "answer", "source", "tool"),
    [
        ("What is 17 times 3?", "51.", "", None),
        ("How many MB are in a GB?", "1024 MB.", "", None),
        ("How much disk space is free?", "About 80 GB.", "Free: 79.6 GiB.", None),
        ("How much disk space is free?", "About 500 GB.", "Free: 79.6 GiB.", "disk_space"),
        ("这个目录有多少个文件？", "有 18 个文件。", "17 files", "list_files"),
        ("What is the first line of a.txt?", 'It is "Dear Sam".', "a.txt: Dear Sam", None),
        ("What is the first line of a.txt?", 'It is "Hello, world".', "a.txt: Dear Sam", "peek_files"),
        ("What is the first line of Emma?", 'It is "Emma Woodhouse, handsome".', "", None),
    ],
)
def test_which_numbers_need_a_tool(question, answer, source, tool):
    assert tool_to_verify(question, answer, [source]) == tool


@pytest.mark.parametrize(
    "garbage", ["Sure.\nUser: thanks\nAssistant: welcome", "Fine</tool_response>", "I will check. " * 9, "好的，" * 20]
)
def test_a_garbled_answer_is_in_no_later_prompt(chat, model, garbage):
    model.script = in_turn(says(garbage), says("Fine."))
    assert pb.GUARD_GARBLED in chat("First?", session="s").guards
    chat("Second?", session="s")
    assert [each["content"] for each in model.requests[-1]["messages"][1:]] == ["Second?"]


@pytest.mark.parametrize("answer", ["Title\n" + "-" * 40, "1000000000000000", "| a | b |\n|---|---|\n| 1 | 1 |"])
def test_an_ordinary_answer_is_not_garbled(answer):
    assert not is_garbled("Show me.", answer)


@pytest.mark.parametrize(
    ("text", "has_workspace", "offered"),
    [
        ("Hello.", False, set()),
        ("Remember that my desk is A1.", False, set()),
        ("What do you know about me?", False, {"memory_read"}),
        ("Tidy up.", True, {"read_file", "list_files", "run_shell"}),
        ("哪些端口在监听？", True, {"read_file", "list_files", "run_shell", "ports", "search_files"}),
    ],
)
def test_a_turn_is_offered_only_the_tools_that_it_needs(chat, model, tmp_path, text, has_workspace, offered):
    chat(text, workspace=tmp_path if has_workspace else None)
    assert {each["function"]["name"] for each in model.requests[0].get("tools", [])} == offered


class TestMemoryTools:
    ASKS = "What does your memory say of A1? Can you remember it, correct it to B2, or forget it?"

    @pytest.fixture
    def use(self, chat, model):
        def use(name, mode="on", **arguments):
            model.script = in_turn(calls((name, arguments)), says("Done."))
            return chat(self.ASKS, memory=mode, session="s")

        return use

    def test_each_change_is_one_call(self, mesh, user, use):
        def values():
            return [each.fact.value for each in mesh.client.memory.records(user)]

        assert use("memory_write", attribute="desk", value="A1").observed.written and values() == ["A1"]
        assert "A1" in use("memory_read").tool_uses[0].result.text
        assert use("memory_admin", action="correct", value="B2").observed.superseded and values() == ["B2"]
        assert use("memory_admin", action="forget", attribute="desk").observed.hidden and values() == []

    def test_what_the_user_did_not_say_never_becomes_a_fact(self, mesh, user, use):
        assert use("memory_write", text="My job is pilot.").observed.quarantined
        assert use("memory_admin", action="correct", attribute="job", value="pilot").tool_uses[0].result.failed
        use("memory_write", text="My desk is A1, and I am a pilot.", attribute="desk", value="A1")
        assert "pilot" not in str(list(mesh.client.memory.records(user)))

    def test_an_unknown_argument_is_refused_by_name(self, model, use):
        assert not use("memory_read", threshold=0).tool_uses and "threshold" in prompt_of(model.requests[-1])

    @pytest.mark.parametrize(("mode", "sentence"), [("off", "turned off"), ("read_only", "read-only")])
    def test_without_memory_they_answer_in_a_sentence(self, use, mode, sentence):
        assert sentence in use("memory_write", mode, attribute="desk", value="A1").tool_uses[0].result.text

    def test_what_they_read_is_forgotten_with_its_turn(self, mesh, user, use):
        mesh.client.memory.observe(user, "My lizard is Ptolemy.")
        use("memory_read")
        mesh.client.memory.forget(user, "my lizard")
        eventually(lambda: b"Ptolemy" not in stored_sessions(mesh))
