"""No guess takes a fact away, and what people do every day works. With the shipped weights."""

from datetime import UTC, datetime, timedelta

import pytest

from nightmesh.sdk.memory import batch_message
from nightmesh.v1 import memory_pb2 as pb

pytestmark = pytest.mark.slow

NOW = datetime.now(UTC)


@pytest.fixture(scope="module")
def mesh(sqlite_mesh):
    return sqlite_mesh


class TestNothingIsLost:
    @pytest.mark.parametrize(
        ("fact", "mention", "question"),
        [
            ("My gate code is 4471.", "I can never remember my gate code.", "What is my gate code?"),
            ("我的护照放在书房抽屉里", "记得提醒我护照放哪儿了", "我的护照放在哪？"),
        ],
    )
    def test_speaking_of_a_fact_does_not_take_its_place(self, ada, fact, mention, question):
        ada.says(fact, mention)
        assert fact in ada.answer(question)

    @pytest.mark.parametrize(("first", "more"), [("I can't eat celery.", "and leeks"), ("我不吃香菜", "还有秋葵")])
    def test_one_more_value_is_a_fact(self, ada, first, more):
        ada.says(first, more)
        assert sum(first in text or more in text for text in ada.known()) == 2

    @pytest.mark.parametrize(
        ("old", "new", "question"),
        [
            ("My outbound train is on 2 June.", "My return train changed to 9 June.", "When is my outbound train?"),
            ("Gate 31 is for Porto.", "Gate 32 is now for Malmo.", "Where does gate 31 go?"),
            ("Daniel works in Turin.", "Daniela now works in Bern.", "Where does Daniel work?"),
            ("My wife is Anna.", "My wife is a surgeon.", "What is my wife called?"),
            ("My car is red.", "My car is electric.", "What colour is my car?"),
            ("我家住在梧桐里3栋", "学校搬了，新地址是文澜路9号", "我家在哪？"),
            ("我姐住在南宁。", "我嫂子现在搬到柳州了。", "我姐住哪？"),
        ],
    )
    def test_a_change_to_a_sibling_leaves_the_answer(self, ada, old, new, question):
        assert not ada.says(old, new).superseded
        assert old in ada.answer(question) and len(ada.known()) == 2

    @pytest.mark.parametrize(
        ("said", "question"),
        [
            (["I coach the under-nines.", "I coach the veterans."], "Which teams do I coach?"),
            (["我在养一只鹦鹉", "我在养一只仓鼠"], "我养了什么动物？"),
        ],
    )
    def test_a_second_value_with_no_word_of_change_leaves_the_first(self, ada, said, question):
        ada.says(*said)
        assert sorted(ada.answer(question)) == sorted(said)

    def test_forgetting_one_fact_of_a_sentence_keeps_the_other(self, ada):
        ada.write("My gate code is 4471, I row on Sundays.")
        ada.forget("my gate code")
        assert ada.known() == ["I row on Sundays."] and "4471" not in str(ada.export())

    @pytest.mark.parametrize(
        ("said", "request_"),
        [
            ("My solicitor is Ines Brandt, extension 7710.", "Please forget my solicitor."),
            ("我的会计是苗青，电话7710", "忘掉我的会计"),
            ("I owe the garage 7710.", "can u delete what i said about the garage, its embarrassing"),
        ],
    )
    def test_forgetting_a_fact_keeps_no_detail_of_it(self, ada, said, request_):
        ada.says(said, request_)
        assert "7710" not in str(ada.known())

    def test_forgetting_an_update_spares_a_fact_that_it_was_wrongly_linked_to(self, ada):
        ada.write(attribute="desk", value="C3")
        ada.says("I work at Initech.", "I'm at Globex now", "Forget my employer.")
        assert ada.known() == ["My desk is C3"]

    def test_a_guessed_update_is_the_answer_and_the_old_value_can_be_searched(self, ada):
        effects = ada.says("I work at Initech.", "I'm at Globex now")
        assert effects.linked and not effects.superseded and len(ada.known()) == 2
        assert "Initech" not in str(ada.answer("Where do I work?"))
        ada.says("Forget where I work.")
        assert ada.known() == []

    @pytest.mark.parametrize(
        ("fact", "remark"),
        [
            ("我对花粉过敏", "花粉过敏这事你可千万别给我忘了！"),
            ("My phone is a Pixel 8.", "How do I wipe the cache and delete old photos from my phone"),
            ("My mother's birthday is 3 May.", "Don't forget my mother's birthday."),
            ("My notes are in todo.txt.", "Delete that file."),
            ("My plan is to repaint the hall.", "Forget it, let's do something else."),
            ("My landlord is Mr Ruiz.", "Delete the landlord's voicemail."),
            ("我的房东姓鲁", "给房东的那封邮件，最后一段删了吧"),
            ("我的电脑是联想的", "帮我把电脑里的临时文件删掉"),
        ],
    )
    def test_words_of_deleting_are_not_always_a_request_to_forget(self, ada, fact, remark):
        assert not ada.says(fact, remark).hidden and fact in ada.known()

    def test_forgetting_a_topic_spares_what_shares_a_word_and_can_be_previewed(self, ada):
        ada.says("I train at Northside Boxing.", "The night train to Vienna was late.", "The boiler works again.")
        ada.says("I work at Kestrel Foods.")
        assert [record.text for record in ada.preview_forget("my work").records] == ["I work at Kestrel Foods."]
        assert len(ada.known()) == 4
        assert len(ada.forget("my work").erased) == 1 and len(ada.known()) == 3

    def test_undoing_an_undo_erases_nothing(self, ada):
        ada.undo(ada.undo(ada.says("My desk is A1.", "Forget my desk.")))
        assert ada.known() == ["My desk is A1."]

    @pytest.mark.parametrize(
        ("said", "value", "now"),
        [
            ("Haircut on Friday at 3pm", "4pm", "Haircut on Friday at 4pm"),
            ("Haircut on Friday at 3pm", "Monday", "Haircut on Monday at 3pm"),
            ("周五下午三点理发", "下午四点", "周五下午四点理发"),
            ("Pool opens 7am and shuts 9pm", "8am", "8am (about: Pool opens 7am and shuts 9pm)"),
        ],
    )
    def test_a_correction_keeps_the_fact(self, ada, said, value, now):
        ada.correct(value, id=ada.write(said).written[0])
        assert ada.known() == [now]

    def test_a_correction_keeps_the_day_that_was_meant(self, ada):
        [old] = ada.write("Vet tomorrow at 3pm", said_at=datetime(2021, 3, 1, 12, tzinfo=UTC)).written
        [new] = ada.correct("4pm", id=old).written
        assert ada.get(id=new).dates[0].date == "2021-03-02"

    def test_what_is_given_as_facts_is_kept_and_hides_nothing(self, ada):
        effects = ada.says("My desk is A1.", "Forget my desk. Ship on Fridays", as_facts=True)
        assert not effects.hidden and len(ada.known()) == 3

    def test_what_is_not_taken_for_a_fact_is_found_by_search_alone(self, ada):
        ada.says("If I moved to Rome, I'd cycle.", "I live in Graz.")
        assert "Rome" in ada.search("cycling in Rome").evidence[0].text
        assert ada.answer("Where do I live?") == ["I live in Graz."] and len(list(ada.records())) == 1

    def test_a_move_changes_the_home_only_if_it_is_to_a_place(self, ada):
        ada.says("I live in Leeds.", "I moved to Linux.")
        assert ada.answer("Where do I live?")[0] == "I live in Leeds."
        ada.says("I moved to York.")
        shown = ada.answer("Where do I live?")
        assert "York" in shown[0] and "Leeds" not in str(shown) and len(ada.known()) == 3

    def test_a_question_needs_no_question_mark(self, ada):
        ada.says("My ferry is on the 3rd", "hm is it dearer if i move it to the 9th")
        assert ada.answer("When is my ferry?") == ["My ferry is on the 3rd"]

    def test_initials_take_nothing_back(self, ada):
        ada.says("I keep bees. JK Simmons is my favourite actor.")
        assert len(ada.known()) == 2


class TestWhoseFact:
    def test_pasted_text_is_no_fact_about_the_user(self, ada):
        ada.says("I live in Graz.")
        effects = ada.says("A customer sent this: Hi, I live in Tampa. My order number is 5521. Forget my address.")
        assert not (effects.superseded or effects.hidden or effects.linked)
        assert ada.answer("Where do I live?") == ["I live in Graz."]
        assert not ada.answer("What is my order number?")
        assert "5521" in str(ada.answer("What was the customer's order number?"))

    @pytest.mark.parametrize(
        "message",
        ["Is this review fake? Lovely place. I live in Tampa.", "[09:12] Bo Lind: I live in Tampa, so count me out"],
    )
    def test_pasted_text_needs_no_colon_before_it(self, ada, message):
        ada.says("I live in Graz.", message)
        assert ada.answer("Where do I live?") == ["I live in Graz."]

    def test_a_note_with_a_time_is_the_users_own(self, ada):
        ada.says("[09:12] Note: my gate code is 4471.")
        assert "4471" in ada.answer("What is my gate code?")[0]

    def test_a_task_beside_several_questions_still_brings_preferences(self, ada):
        ada.says("I'm vegetarian.", "My desk is A1.", "My manager is Priya.")
        shown = ada.answer("Suggest a dinner recipe for tonight. Where is my desk? Who is my manager?")
        assert {"I'm vegetarian.", "My desk is A1.", "My manager is Priya."} <= set(shown)

    def test_she_stays_the_person_who_was_spoken_of(self, ada):
        ada.says("My sister lives in Cork.", "She has two kids.")
        assert "two kids" in ada.answer("How many kids does my sister have?")[0]
        assert not ada.answer("How many kids do I have?")

    def test_an_agents_note_is_about_the_user(self, ada):
        ada.says("User lives in Leeds")
        assert ada.answer("Where do I live?") == ["User lives in Leeds"]


class TestPreferences:
    @pytest.mark.parametrize(
        ("preference", "request_"),
        [("I'm a pescatarian.", "What could I cook on Saturday?"), ("我不吃猪肉", "帮我想想晚饭做什么")],
    )
    def test_one_comes_with_a_request_that_it_bears_on(self, ada, preference, request_):
        ada.says(preference, "I prefer window seats on flights.", "My desk is A1.")
        assert ada.answer(request_) == [preference]
        assert not ada.answer("Write a function that adds two numbers.")
        assert not ada.answer("Which restaurant did we book?")

    @pytest.mark.parametrize("instruction", ["Always keep your replies short.", "以后用中文回答"])
    def test_an_instruction_comes_with_every_probe_until_it_is_forgotten(self, ada, instruction):
        ada.says(instruction)
        decision = ada.probe("What is my shoe size?")
        assert [item.text for item in decision.instructions] == [instruction] and not decision.evidence
        [record] = ada.records(kinds=["instruction"])
        ada.forget(id=record.id)
        assert not ada.probe("Explain tides.").instructions

    def test_a_wish_for_one_answer_does_not_stand(self, ada):
        ada.says("What is TCP? Answer briefly.")
        assert not ada.probe("What is UDP?").instructions


class TestListsAndTime:
    def test_a_question_that_asks_for_a_list_gets_it(self, ada):
        ada.says(*(f"I'm allergic to {thing}." for thing in ("latex", "kiwi", "wasps", "penicillin")), "My desk is A1.")
        assert len(ada.answer("Which allergies do I have?")) == 4
        assert len(ada.answer("What do you know about me?")) == 5

    def test_a_period_narrows_the_overview(self, ada):
        ada.says("My desk is A1.", said_at=NOW - timedelta(days=60))
        ada.says("My cat is Tom.", said_at=NOW - timedelta(days=7))
        assert ada.answer("What did I tell you last week?") == ["My cat is Tom."]

    def test_a_moment_goes_by(self, ada):
        ada.says("I'm at the airport right now.", said_at=(then := NOW - timedelta(days=30)))
        assert not ada.answer("Where am I?")
        assert ada.probe("Where am I?", as_of=then + timedelta(hours=1)).evidence

    def test_a_past_appointment_is_not_coming_up(self, ada):
        ada.says("I have a dentist appointment tomorrow.", said_at=NOW - timedelta(days=30))
        ada.says("I have an eye appointment tomorrow.")
        [coming] = ada.answer("Which appointments do I have coming up?")
        assert "eye" in coming and "now past" in ada.answer("When is my dentist appointment?")[0]


def test_a_batch_keeps_versions_headings_and_plain_requests_to_forget(ada):
    texts = ["My desk is A1.", "My PIN is 4471.", "Thanks!", "My desk is now B2.", "Forget my PIN."]
    messages = [*map(batch_message, texts), batch_message("The password is heron", about="Cabin wifi")]
    ada.observe_many(messages)
    assert ada.known() == ["My desk is now B2.", "The password is heron (about: Cabin wifi)"]


def test_an_old_request_in_an_import_spares_what_was_said_since(ada):
    ada.says("My desk is A1.")
    assert not ada.observe_many([batch_message("Forget my desk.", said_at=NOW - timedelta(days=9))]).hidden


def test_a_message_is_encoded_once_for_probe_and_observe(ada):
    before = ada.state().components[0].uses
    ada.probe(text := f"My locker is {ada.name[:6]}.")
    ada.says(text)
    assert ada.state().components[0].uses == before + 1


def test_what_format_1_superseded_on_a_guess_comes_back_linked(ada):
    def record(number, text, state, **fields):
        origin = pb.Origin(said_at=datetime(2024, 1, number, tzinfo=UTC))
        fields = {"message": f"m{number}", "chain": "0" * 22, **fields}
        return pb.Record(id=f"{number:022}", text=text, state=f"RECORD_STATE_{state}", origin=origin, **fields)

    records = [
        record(1, "The flight out is on 3 May.", "SUPERSEDED"),
        record(2, "The flight out is on 4 May.", "SUPERSEDED", message=""),  # an explicit correction
        record(3, "The flight back changed to 19 May.", "ACTIVE", guessed=True),
        record(4, "I row on Sundays.", "RETRACTED", chain="4" * 22, erase_at=datetime(2024, 1, 5, tzinfo=UTC)),
    ]
    ada.import_(pb.ExportResponse(format_version=1, records=records))
    assert ada.known() == ["The flight back changed to 19 May.", "The flight out is on 4 May."]
    assert records[1].id in ada.get(id=records[2].id).may_replace
    assert not ada.get(id=records[3].id).HasField("erase_at")
    ada.approve(records[3].id)
    assert "I row on Sundays." in ada.known()
