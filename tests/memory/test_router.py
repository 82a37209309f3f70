"""The router's decisions, with the shipped weights."""

import pytest

from benchmarks import router as benchmark
from nightmesh.v1 import memory_pb2 as pb

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mesh(sqlite_mesh):
    return sqlite_mesh


def test_quality_stays_above_a_floor(memory):
    """On one scenario of each kind in each language. `make bench-router` runs them all."""
    scenarios, backgrounds = benchmark.read_scenarios(
        benchmark.FOLDER / "test.jsonl", benchmark.FOLDER / "background.json"
    )
    sample = scenarios[2::5]
    failures = benchmark.failures_by_kind(memory, benchmark.observed(memory, sample, backgrounds), sample)
    assert failures.total() <= len(sample) * 0.2


class TestWriting:
    @pytest.mark.parametrize(
        "text",
        [
            "Thanks!",
            "Where do I live?",
            "what is my name",
            "我的名字是什么",
            "If I moved to Rome, I'd cycle.",
            "帮我写个脚本",
            'Put this in Italian: "My desk is A1. I live in Rome."',
            "假如我的工位是 A1 就好了",
            "My name is Napoleon. Just kidding.",
            "My PIN is 4471. Forget that.",
            "my name is Napoleon lol jk",
        ],
    )
    def test_what_asserts_nothing_is_no_fact(self, ada, text):
        ada.says(text)
        assert ada.known() == []

    @pytest.mark.parametrize(
        ("first", "then", "question", "new", "old"),
        [
            (
                r"记住：我的评测报告放在 E:\data\artifacts",
                r"改了：我的评测报告以后放到 H:\lab\runs",
                "评测报告在哪？",
                r"H:\lab\runs",
                "E:",
            ),
            ("我的工位是 D-9021", "我换到 E-4402 了", "我的工位在哪？", "E-4402", "D-9021"),
            (
                "The review is on Tuesday.",
                "Actually, make that Thursday.",
                "When is the review?",
                "Thursday",
                "Tuesday",
            ),
            ("My yoga class is on Tuesday.", "Actually, make that Thursday.", "When is yoga?", "Thursday", "Tuesday"),
            ("I work at Initech.", "I'm at Globex now", "Where do I work?", "Globex", "Initech"),
        ],
    )
    def test_an_update_replaces_the_old_value(self, ada, first, then, question, new, old):
        ada.says(first, then)
        [evidence] = ada.answer(question)
        assert new in evidence and old not in evidence

    @pytest.mark.parametrize(
        "said",
        [
            ("我的默认语言是 日语", "我的项目代号是 蓝鲸-47"),
            ("I drive a Saab.", "My wife drives a Mini."),
            ("The test server listens on port 81.", "The live server listens on port 82."),
            ("I speak Dutch.", "And Polish too."),
            ("Gardening keeps me sane.", "I find the garden very calming."),
            ("I went to a jazz concert in May.", "Last Friday I went to a blues concert."),
        ],
    )
    def test_another_fact_leaves_it_alone(self, ada, said):
        assert not ada.says(*said).superseded and len(ada.known()) == 2

    @pytest.mark.parametrize("remark", ["I'll keep you posted.", "Don't give up, buddy!", "Can't wait."])
    def test_a_friendly_remark_hides_nothing(self, ada, remark):
        assert not ada.says("I'm waiting to hear about a post at the museum.", remark).hidden

    def test_a_guessed_replacement_can_be_undone(self, ada):
        [old] = ada.says("I work at Initech.", "I'm at Globex now").linked
        ada.approve(old)
        assert len(ada.known()) == 2 and not any(record.may_replace or record.about for record in ada.records())

    def test_facts_in_one_sentence_are_kept_apart(self, ada):
        ada.says("我住北京，我的猫叫团子。")
        assert ada.known() == ["我住北京", "我的猫叫团子。"]

    @pytest.mark.parametrize(
        "request_",
        ["I regret telling you about my loan. Delete it.", "Don't keep what I just said.", "Wipe the loan from memory"],
    )
    def test_a_request_to_forget_needs_no_set_words(self, ada, request_):
        ada.says("My cat is Tom.", "I took out a loan of 9,000 with Nordbank", request_)
        assert ada.known() == ["My cat is Tom."]

    @pytest.mark.parametrize(
        ("fact", "quip"),
        [
            ("My title is analyst.", "My title is now chief firefighter lol"),
            ("我的工位是 B2", "我的工位改成茶水间了哈哈哈"),
        ],
    )
    def test_what_is_said_with_a_laugh_replaces_nothing(self, ada, fact, quip):
        ada.says(fact, quip)
        assert fact in ada.known()

    def test_forgetting_the_details_hides_the_rest_of_their_sentence(self, ada):
        ada.says("Licence number is K4471, valid until June 2030. I row on Sundays.")
        ada.says("I was wrong to give you my licence details. Remove them.")
        assert ada.known() == ["I row on Sundays."]

    def test_removing_files_hides_no_earlier_fact(self, ada):
        ada.says("My logs are in /var/log/app.", "The old logs take too much room. Remove them.")
        assert "My logs are in /var/log/app." in ada.known()

    def test_taking_back_the_last_message_hides_all_of_it(self, ada):
        ada.says("我的猫叫团子", "我打算下个月辞职，已经投了三家公司。房东还不知道。", "刚才那句当我没说，别记")
        assert ada.known() == ["我的猫叫团子"]


class TestReading:
    def test_a_name_that_no_record_holds_makes_a_near_miss(self, ada):
        ada.says(said := "rented a little flat on Via Roma for the Turin stay")
        assert ada.answer("Which flat did I rent in Turin?") == [said]
        assert ada.probe("Which flat did I rent in Genoa?").coverage == pb.COVERAGE_NEAR_MISS

    def test_a_clause_is_read_beside_the_one_that_it_was_cut_from(self, ada):
        ada.says("我的牙医是柯大夫，诊所电话5521")
        assert "5521" in str(ada.answer("牙医的电话是多少？"))

    @pytest.mark.parametrize("question", ["Which town is my cousin in?", "What is my cousin called?"])
    def test_someone_named_in_passing_is_found_by_either_name(self, ada, question):
        ada.says(said := "My cousin Odile lives in Nantes.")
        assert ada.answer(question) == [said]

    @pytest.mark.parametrize(
        ("said", "question"),
        [
            ("I moved to Lisbon.", "Where do I live?"),
            ("I've just moved to Oslo.", "Which city is home?"),
            ("我搬到了杭州", "我住在哪？"),
        ],
    )
    def test_a_move_says_where_one_lives(self, ada, said, question):
        ada.says(said)
        assert ada.answer(question) == [said]

    def test_an_answer_brings_the_statement_that_goes_on_about_it(self, ada):
        ada.says("We got a tortoise. His name is Bramble.")
        assert len(ada.answer("What pet do we have?")) == 2

    def test_a_word_in_another_session_does_not_crowd_out_the_answer(self, ada):
        things = ["kettle", "tent", "bicycle", "lamp", "coat", "desk", "rug", "kayak", "guitar"]
        ada.says("As a kid I had a kite called Red.", *(f"My {each} is green." for each in things), session="earlier")
        [son] = ada.says("My son Ivo has started school.", session="today").written
        assert [son] in [each.record_ids for each in ada.probe("What is my kid called?").hops]

    @pytest.mark.parametrize(
        ("said", "question"),
        [("My car is a Saab.", "What is my wife's car?"), ("我的生日是三月九号", "我妈妈的生日是哪天？")],
    )
    def test_a_near_miss_is_refused_until_the_gate_is_off(self, ada, memory, said, question):
        ada.says(said)
        decision = ada.probe(question)
        assert (decision.stop_reason, decision.coverage) == (pb.STOP_REASON_NOT_COVERED, pb.COVERAGE_NEAR_MISS)
        assert decision.needed and decision.hops and not decision.evidence
        memory.configure(coverage_threshold=0)
        assert ada.answer(question) == [said]

    def test_leave_to_say_that_it_does_not_know_changes_nothing(self, ada):
        ada.says("My car is a Saab.", "I play the clarinet.")
        assert ada.answer("What car do I have? If you don't know, say so.") == ["My car is a Saab."]

    def test_the_reviewer_refuses_a_near_miss_that_the_judge_lets_through(self, ada, memory):
        ada.says(said := "the staging site is at qa.example.com")
        assert not ada.answer(question := "what's the staging login?")
        memory.configure(review_depth=0)
        assert ada.answer(question) == [said]

    @pytest.mark.parametrize(
        ("said", "message"),
        [
            (
                ["My dentist is Dr Abara.", "The boiler code is 5521."],
                "Who is my dentist? Also, what is the boiler code?",
            ),
            (["我的牙医是柯大夫", "仓库的门禁码是5521"], "我的牙医是谁？另外，仓库的门禁码是多少？"),
        ],
    )
    def test_each_of_two_questions_gets_its_answer(self, ada, said, message):
        ada.says(*said, "I row on Sundays.")
        assert ada.answer(message) == said
        assert [item.text for item in ada.search(message, 2).evidence] == said

    def test_a_general_question_needs_no_memory(self, ada):
        ada.says("My car is a Saab.")
        assert ada.probe("What is 12 times 9?").stop_reason == pb.STOP_REASON_NOT_NEEDED
        assert not ada.answer("What is the capital of Peru?")

    def test_an_answer_that_is_only_likely_out_of_date_is_kept_and_not_shown(self, ada):
        ada.says("I work at Initech.", later := "Started a new job at Globex this week")
        assert ada.answer("Where do I work?") == [later] and len(ada.known()) == 2

    def test_it_follows_three_hops_and_keeps_the_trace(self, ada):
        chain = ["My project is Alder.", "Alder is owned by Imke.", "Imke's badge number is 7731."]
        ada.says(*chain, "Birch is owned by Bo.", "Bo's badge number is 1200.")
        decision = ada.probe("What is the badge number of the owner of my project?")
        assert [each.text for each in decision.evidence] == chain
        assert len(decision.hops[0].record_ids) == 3 and decision.score == decision.hops[0].score
        assert ada.trace().decisions[0].response == decision

    def test_one_speakers_fact_does_not_answer_for_another(self, ada):
        ada.says("I adopted a greyhound.", speaker="Bo")
        ada.says("I took up the cello.", speaker="Imke")
        assert ada.answer("What dog did Bo adopt?") == ["Bo: I adopted a greyhound."]
        assert ada.probe("What dog did Imke adopt?").coverage == pb.COVERAGE_OTHER_SPEAKER

    def test_a_reply_is_found_by_its_question_until_that_is_erased(self, ada):
        ada.says("My tutor is Mr Quill. Which instrument do you play?", speaker="Bo")
        ada.says("Mine is the bassoon, whatever Mr Quill thinks", speaker="Imke")
        ada.says("My sofa is yellow. What does Quill charge?", speaker="Bo")
        ada.says("I pay forty an hour.", speaker="Imke")
        assert "bassoon" in ada.search("instrument").evidence[0].text
        ada.forget("Quill")
        assert "forty" in str(ada.known()) and "Quill" not in str(ada.export())
