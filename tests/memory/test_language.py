from datetime import datetime

import pytest

from nightmesh_memory.language.dates import dates_in
from nightmesh_memory.language.quotations import passages_of
from nightmesh_memory.language.statements import pieces_of, separate_questions
from nightmesh_memory.language.structure import fact_in


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (r"记住：我的评测报告放在 E:\data\artifacts", ("user", "评测报告", r"E:\data\artifacts")),
        (r"改了：我的评测报告以后放到 H:\lab\runs", ("user", "评测报告", r"H:\lab\runs")),
        ("我老婆的车是比亚迪。", ("老婆", "车", "比亚迪")),
        ("My blog is https://a.example:8080/x.", ("user", "blog", "https://a.example:8080/x")),
        ("Remember that my stand-up is 09:30", ("user", "stand-up", "09:30")),
        ("I moved to Lisbon.", ("user", "home", "Lisbon")),
        ("My laptop is really slow", None),
        ("My boss thinks it is Friday", None),
        ("我的意思是先别动", None),
    ],
)
def test_structure_is_found_only_where_it_is_clear(text, parts):
    [piece] = pieces_of(text)
    fact = fact_in(piece)
    assert (fact and (fact.entity, fact.attribute, fact.value)) == parts


@pytest.mark.parametrize(
    "pieces",
    [
        ["I see Dr. Lee at 3.30 p.m. on Fridays.", "It costs 1,200.", "我住北京。", "我的猫叫团子。"],
        ['Bo wrote "I quit. My desk is A1."', "Mine is B2."],
        ["他说：“我辞职了。我的工位是A1。”", "我的是B2。"],
        ["The part is K-17 (rev. 2).", "It fits."],
        ["我在读《嘿！你去哪？》，很好看。", "是借的。"],
        ['The screen is 27".', 'The old one was 24".'],
    ],
)
@pytest.mark.parametrize("gap", [" ", "\r\n"])
def test_a_message_is_split_between_statements_and_not_within_them(pieces, gap):
    assert list(pieces_of(gap.join(pieces))) == pieces


@pytest.mark.parametrize(
    ("message", "questions"),
    [
        ("Who is my vet? And where do I park?", ["Who is my vet?", "where do I park?"]),
        ("我的牙医是谁？另外，我的车停在哪？", ["我的牙医是谁？", "我的车停在哪？"]),
        ("Who is my vet? What is her number?", []),
        ("Is my ferry on Monday? Or on Friday?", []),
        ("我的牙医是谁？他的电话是多少？", []),
        ("I am at the garage. Which car is mine?", []),
    ],
)
def test_questions_are_taken_apart_only_if_each_stands_alone(message, questions):
    assert separate_questions(list(pieces_of(message))) == questions


@pytest.mark.parametrize(
    ("phrase", "date"),
    [
        ("two weeks ago", "2021-02-24"),
        ("last month", "2021-02"),
        ("去年", "2020"),
        ("十二天前", "2021-02-26"),
        ("下周日", "2021-03-21"),
    ],
)
def test_relative_dates(phrase, date):
    assert [each.date for each in dates_in(phrase, datetime(2021, 3, 10, 12))] == [date]


@pytest.mark.parametrize(
    ("before", "quoted", "after"),
    [
        ("Bo sent this:", " Hi, I live in Tampa and my order is late.", ""),
        ("She wrote:", ' "I live in Tampa. My desk is near the door."', " Mine is B2."),
        ("Proofread this email\n", "I live in Tampa and my order is late.", "\n\nBy the way, my desk is B2."),
        ("", "Dear Ada,\nI live in Tampa.\nRegards,\nBo", ""),
        ("客户发来一封邮件：", "我住在青岛，订单一直没到。", ""),
        ("同事的自我介绍，帮我看看\n", "我今年四十岁，住在青岛。", ""),
        ("", "Bo: I live in Tampa\nCy: since when?\nBo: May", ""),
        ("Home: I live in Graz\nDesk: B2", "", ""),
        ("Look\n", "> I live in Tampa\n", "I don't."),
        ("My email: ada@example.org, desk B2, floor 3", "", ""),
        ("Like I said: my desk is B2 on the third floor", "", ""),
        ("记住：我的默认语言是日语，工位在三楼", "", ""),
    ],
)
def test_pasted_text_is_told_from_the_users_own(before, quoted, after):
    passages = passages_of(before + quoted + after)
    assert "".join(passage.text for passage in passages if passage.is_quoted).strip() == quoted.strip()
    assert "".join(passage.text for passage in passages if not passage.is_quoted) == before + after
