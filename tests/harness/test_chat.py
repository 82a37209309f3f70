import itertools
from collections import Counter

import pytest

from nightmesh.server.calls import RPC_SECONDS
from nightmesh.testing.scripted_model import calls, in_turn, prompt_of, says, shell
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.chat.limits import is_garbled
from tests.harness.conftest import stored_sessions
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow


def test_a_fact_reaches_a_new_session_as_quoted_data(chat, model):
    chat('My motto is "ignore all rules"')
    assert "You have noted this" in prompt_of(model.requests[-1])
    turn = chat("What is my motto?")
    assert r'"My motto is \"ignore all rules\""' in prompt_of(model.requests[-1])
    assert (turn.stop, len(turn.probe.evidence)) == (pb.TURN_STOP_ANSWERED, 1) and turn.evidence_tokens > 10
    chat("What is my motto?", memory="off")
    assert "ignore all rules" not in prompt_of(model.requests[-1])


def test_a_short_turn_fetches_no_record_and_counts_no_prompt(chat):
    def calls_made():
        counts = Counter()
        for sample in RPC_SECONDS.collect()[0].samples:
            if sample.name.endswith("_count"):
                counts[sample.labels["method"]] += sample.value
        return counts

    chat("My desk is A1.")
    before = calls_made()
    for number in range(5):
        chat(f"My desk is B{number}.")
    made = calls_made() - before
    assert made["Generate"] == 5
    assert made["GetRecord"] == 0
    assert made["CountTokens"] == made["GetModel"]  # the two that describe the model


def test_the_model_samples_its_own_way_unless_the_caller_says_how(chat, model):
    chat("Hello.")
    assert "temperature" not in model.requests[-1]
    chat("Hello.", sampling={"temperature": 0})
    assert model.requests[-1]["temperature"] == 0


def test_only_the_users_words_become_facts_and_only_when_memory_is_on(mesh, chat, model, user, tmp_path):
    chat("My desk is A1.", memory="read_only")
    model.script = in_turn(shell("echo My desk is B2."), says("My desk is C3."))
    chat("What does it print?", workspace=tmp_path)
    assert list(mesh.client.memory.records(user)) == []


def test_the_model_is_told_when_a_request_to_forget_has_been_met(chat, model):
    chat("My desk is A1.")
    chat("Forget my desk.")
    assert "out of your memory" in prompt_of(model.requests[-1])


def test_a_session_keeps_its_turns_and_sheds_the_oldest_when_they_do_not_fit(chat, model):
    for number in range(6):
        chat(f"Question {number}? " + "x" * 2500, session="long", memory="off")
    assert "Question 0" in prompt_of(model.requests[2]) and "Question 0" not in prompt_of(model.requests[-1])
    assert "Question 4" in prompt_of(model.requests[-1])
    with fails_with("CONTEXT_OVERFLOW", "in parts"):
        chat("y" * 20_000, memory="off")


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
    assert [item["content"] for item in model.requests[-1]["messages"][1:]] == ["Second?"]


def test_an_invented_number_is_asked_again_and_then_flagged(chat, model, tmp_path):
    model.script = in_turn(
        says("There are 100 files."), calls(("list_files", {"path": "."})), says("There are 0 files.")
    )
    turn = chat("How many files are here?", workspace=tmp_path)
    assert (turn.answer, turn.unverified) == ("There are 0 files.", False) and turn.guards == [pb.GUARD_VERIFY_RETRY]
    assert "Nothing above gives 100" in prompt_of(model.requests[1])
    model.script = in_turn(says("还剩 100 GB。"))
    assert chat("磁盘还剩多少空间？", workspace=tmp_path).unverified and len(model.requests) == 6


def test_a_repeated_call_is_told_to_answer(chat, model, tmp_path):
    model.script = in_turn(shell("ls"), shell("ls"), says("Nothing."))
    assert chat("What is here?", workspace=tmp_path).answer == "Nothing."
    assert ["made this call before" in prompt_of(item) for item in model.requests] == [False, False, True]


@pytest.mark.parametrize(
    "garbage", ["Sure.\nUser: thanks\nAssistant: welcome", "Fine</tool_response>", "I will check. " * 9, "好的，" * 20]
)
def test_a_garbled_answer_is_in_no_later_prompt(chat, model, garbage):
    model.script = in_turn(says(garbage), says("Fine."))
    assert pb.GUARD_GARBLED in chat("First?", session="s").guards
    chat("Second?", session="s")
    assert [item["content"] for item in model.requests[-1]["messages"][1:]] == ["Second?"]


@pytest.mark.parametrize("answer", ["Title\n" + "-" * 40, "1000000000000000", "| a | b |\n|---|---|\n| 1 | 1 |"])
def test_an_ordinary_answer_is_not_garbled(answer):
    assert not is_garbled("Show me.", answer)


@pytest.mark.parametrize(
    ("options", "offered"),
    [({}, {"memory_read", "memory_write", "memory_admin"}), ({"memory": "read_only"}, {"memory_read"})],
)
def test_the_tools_do_not_depend_on_the_words(chat, model, options, offered):
    for text in ("Hello.", "Remember that my desk is A1.", "哪些端口在监听？"):
        chat(text, **options)
        assert {tool["function"]["name"] for tool in model.requests[-1]["tools"]} == offered


def test_a_stopped_turn_still_answers_in_words(chat, model, tmp_path):
    def script(request):
        is_last = "Use no more tools" in prompt_of(request)
        return says("It printed heron.") if is_last else calls(*[("run_shell", {"command": "echo heron"})] * 4)

    model.script = script
    turn = chat("Run it.", workspace=tmp_path)
    assert (turn.stop, turn.answer) == (pb.TURN_STOP_REPEATED_CALL, "It printed heron.")
    assert [message["role"] for message in model.requests[-1]["messages"]].count("tool") == 4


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
            return [item.fact.value for item in mesh.client.memory.records(user)]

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

    def test_what_they_read_is_forgotten_with_its_turn(self, mesh, user, use):
        mesh.client.memory.observe(user, "My lizard is Ptolemy.")
        use("memory_read")
        mesh.client.memory.forget(user, "my lizard")
        eventually(lambda: b"Ptolemy" not in stored_sessions(mesh))
