"""The edges of chat's guards: its limits on calls, garbled answers, and how closely an answer must match a source."""

import pytest

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import ToolCall
from nightmesh.v1.tools_pb2 import Passage
from nightmesh_harness.chat.grounding import Sources, claimed_change, names_a_file, source_paths, unsupported
from nightmesh_harness.chat.limits import CallLimits, is_garbled


def read(path):
    return ToolCall(name="read_file", arguments_json=f'{{"path": "{path}"}}')


class TestCallLimits:
    def test_the_budget_stops_the_call_after_the_last_allowed_one(self):
        limits = CallLimits(budget=2, repeats=2)
        stops = []
        for path in "abcd":
            stops.append(limits.reason_to_stop(read(path)))
            limits.count(read(path))
        assert stops == [None, None, pb.TURN_STOP_TOOL_BUDGET, pb.TURN_STOP_TOOL_BUDGET]

    def test_a_call_is_a_repeat_the_second_time_and_is_stopped_the_third(self):
        limits = CallLimits(budget=9, repeats=2)
        seen = []
        for _ in range(4):
            seen.append((limits.is_repeat(read("a")), limits.reason_to_stop(read("a"))))
            limits.count(read("a"))
        stopped = (True, pb.TURN_STOP_REPEATED_CALL)
        assert seen == [(False, None), (False, None), stopped, stopped]
        assert limits.reason_to_stop(read("b")) is None

    def test_the_order_and_spacing_of_arguments_make_no_new_call(self):
        limits = CallLimits(budget=9, repeats=1)
        limits.count(ToolCall(name="tally", arguments_json='{"path": "a", "column": "b"}'))
        again = ToolCall(name="tally", arguments_json='{"column":"b","path":"a"}')
        assert limits.reason_to_stop(again) == pb.TURN_STOP_REPEATED_CALL


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Hello.", "Hello.", False),
        ("Hello.", "<tool_call>read_file", True),
        ("Hello.", "Hello.\nUSER: And you?", True),
        ("Hello.", "Well. " + "It is late. " * 6, True),
        ("Hello.", "Well. " + "It is late. " * 5, False),
        ("What does <tool_call> mean?", "<tool_call> opens a call.", False),
        ("What does <tool_call> mean?", "It opens a call.", False),
    ],
)
def test_a_garbled_answer(question, answer, expected):
    assert is_garbled(question, answer) == expected


def test_a_loop_counts_only_near_the_end_of_an_answer():
    loop = "It is late. " * 6
    prose = " ".join(map(str, range(600)))
    assert is_garbled("Hello.", f"{prose} {loop}")
    assert not is_garbled("Hello.", loop + prose)


def missing(source, answer, question="Anything?"):
    return unsupported(question, answer, Sources([source], has_folder=True))


@pytest.mark.parametrize(
    ("source", "said", "is_supported"),
    [
        ("391.67", "391.7", True),
        ("391.6499", "391.7", False),
        ("391.6501", "391.7", True),
        ("391.674", "391.67", True),
        ("391.68", "391.67", False),
        ("391.67", "392", False),
        ("91 GiB", "100 GB", True),
        ("89 GiB", "100 GB", False),
        ("0.5", "50%", True),
        ("0.5", "50 per cent", True),
        ("0.5", "50", False),
        ("17:30", "5:30 pm", True),
        ("17:30", "5:30", False),
    ],
)
def test_a_number_may_be_rounded_or_put_in_another_form(source, said, is_supported):
    assert (missing(source, f"The file says {said}.") == []) == is_supported


def test_a_line_number_needs_no_source_but_what_follows_it_does():
    assert missing("fee: 40", "In the file, line 12 says 41.") == ["41"]
    assert missing("fee: 40", "文件第12行写着41。") == ["41"]


def test_every_sentence_is_checked():
    assert missing("fee: 40", "The file says 41. The file also says 42.") == ["41", "42"]


def test_a_name_may_be_in_the_plural():
    assert missing("one Saab", "The file lists some Saabs and a Volvo.") == ["Volvo"]


@pytest.mark.parametrize(("source", "expected"), [("due 2 Oct", []), ("due at the oc desk", ["October"])])
def test_a_month_may_be_spelled_out(source, expected):
    assert missing(source, "The file says it is due in October.") == expected


@pytest.mark.parametrize(("is_filler", "expected"), [(False, []), (True, ["Hangzhou"])])
def test_a_name_may_be_translated_from_a_chinese_passage_that_matched(is_filler, expected):
    passage = Passage(path="a.md", text="会议在杭州。", is_filler=is_filler)
    sources = Sources([passage.text], [passage], has_folder=True)
    assert unsupported("Where?", "The file says it is in Hangzhou.", sources) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("Roughly 33 apiece.", ["33"]), ("Roughly 33 apiece overall.", [])],
)
def test_a_fragment_takes_its_subject_from_the_question(answer, expected):
    assert missing("", answer, "What does the file say?") == expected


def test_a_fragment_takes_its_subject_only_from_the_end_of_a_long_message():
    pasted = "The file was long. " + "So it went on. " * 40
    assert missing("", "33.", pasted + "What is 11 times 3?") == []


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It is 33.", ["33"]),
        ("Your locker opens with the code 33 on weekdays.", ["33"]),
        ("Lockers mostly open with the code 33 on weekdays.", []),
    ],
)
def test_an_answer_about_the_user_needs_a_source(answer, expected):
    assert unsupported("What is my code?", answer, Sources([], is_about_the_user=True)) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("The harbour fee went up to 55 last spring.", ["55"]), ("The entry fee went up to 55 last spring.", [])],
)
def test_a_sentence_that_shares_two_words_with_a_passage_restates_it(answer, expected):
    passage = Passage(path="a.md", text="harbour fee: 40")
    assert unsupported("Anything?", answer, Sources([passage.text], [passage], has_folder=True)) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Sure. I've added it.", "I've added it"),
        ("I'll add more if you like. I've added it.", "I've added it"),
        ("If I have added it, it is there.", ""),
        ("Dear Bo. It is spring. I've added a pond.", ""),
    ],
)
def test_a_change_is_claimed_in_the_first_two_sentences(answer, expected):
    assert claimed_change("Go on.", answer) == expected


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [("I changed the file", True), ("I changed rope.md", True), ("It is on my list", True), ("I added salt", False)],
)
def test_whether_a_sentence_names_a_file(sentence, expected):
    assert names_a_file(sentence) == expected


class TestSourcePaths:
    COLOURS = ("red", "green", "blue", "pink", "grey", "teal", "gold", "plum")

    def paths(self, *counts):
        """Each pair is a passage's path, and how many of the answer's words it has."""
        passages = [Passage(path=path, text=" ".join(self.COLOURS[:count])) for path, count in counts]
        return source_paths("Which colours?", " ".join(self.COLOURS), passages)

    def test_a_file_must_give_over_half_as_much_as_the_best(self):
        assert self.paths(("x", 8), ("y", 5), ("z", 4), ("w", 0)) == ["x", "y"]

    def test_no_passage_gives_no_source(self):
        assert self.paths() == []

    def test_a_files_passages_add_up(self):
        assert self.paths(("x", 3), ("x", 3), ("y", 3)) == ["x"]

    def test_at_most_five_are_named(self):
        assert self.paths(*((path, 1) for path in "uvwxyz")) == list("uvwxy")

    def test_the_questions_own_words_show_nothing(self):
        passages = [Passage(path="x", text="The harbour fee is due soon."), Passage(path="y", text="It is 40.")]
        assert source_paths("What harbour fee is due soon?", "The harbour fee is 40.", passages) == ["y"]
        assert source_paths("What is the harbour fee?", "I know of no harbour fee.", passages) == []
