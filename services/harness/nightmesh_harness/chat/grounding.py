"""Judging an answer by its sources. None of it does I/O.

A sentence is a claim if it presents something as coming from the folder, the machine or memory. Each number, name,
path and quotation in a claim must then be in a source. General knowledge, advice and code are not judged.
"""

import calendar
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nightmesh.core.terms import is_chinese, terms_of
from nightmesh.v1.tools_pb2 import Passage

CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
SENTENCE = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|St)\.|[^\n.!?。！？]|[.!?](?=\S)){1,1000}[?？]?")
LIST_MARK = re.compile(r"^\W{0,4}(?:\d{1,2}[.)、] ?)?", re.MULTILINE)
NUMBER = re.compile(r"(?<![\d.])\d{1,15}(?:,\d{3}){0,4}(?:\.\d{1,9})?")
SIZE_UNIT = r"[ ]?(?:[kmgt]i?b|(?:kilo|mega|giga|tera)?bytes?|字节|兆)(?![a-z])"
PATH = re.compile(r"(?<![\w./:-])[A-Za-z_][A-Za-z0-9_./-]{0,200}[A-Za-z0-9]\.[a-z][a-z0-9]{1,3}(?![\w(])", re.ASCII)
NAME = re.compile(r"(?<=[\w,.] )[*_]{0,2}([A-Z][a-z]{2,})\b")
QUOTATION = re.compile(r'["“「]([^"“”」\n]{4,200})["”」]')


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile("|".join(choices), re.IGNORECASE)


OF_THE_FOLDER = _pattern(
    r"\b(?:files?|folders?|director(?:y|ies)|workspace|notes?|logs?|config\w*|the (?:app|project|list))\b",
    r"\d (?:\w+ )?(?:lines?|rows?|matches)\b",
    r"文件|目录|笔记|日志|配置|\d ?行",
)
OF_THE_MACHINE = _pattern(
    r"\b(?:disk|drive|space|storage|ports?|process(?:es)?)\b",
    rf"\d{SIZE_UNIT} (?:\w+ )?(?:free|left|used|available|remaining)",
    r"磁盘|硬盘|空间|端口|进程|(?:剩|占用)\D{0,4}\d",
)
# With no folder, talk of ports and disks is mostly general. These words make it about this machine, now.
PRESENT_STATE = _pattern(r"\b(?:free|left|remaining|running|listening|open)\b|剩|正在|监听")
OF_MEMORY = _pattern(r"\b(?:you (?:told|said|mentioned)|I (?:remember|recall)|my memory)\b|你(?:说过|告诉|提到)|我记得")
OF_THE_USER = _pattern(r"\byour?\b|[你您]")
NO_ASSERTION = _pattern(
    r"\b(?:can|could|should|would|might|if|try|suggest|recommend|example|such as|e\.g|usually|typically|by default)\b",
    r"\b(?:not|no|cannot)\b|n['’]t\b|[?？]$|^(?:use|run|create|add|open|set|install|put|make)\b",
    r"可以|建议|例如|比如|如果|通常|默认|没有|不知道|无法",
)
CHANGED = "(?:added|removed|deleted|updated|created|written|wrote|saved|changed|renamed|replaced|edited|appended|set)"
CHANGE = _pattern(
    rf"\bI(?:['’]ve| have)? (?:now |successfully |just )?{CHANGED}\b",
    # A small model often announces a change, and then ends its reply.
    r"\b(?:I['’]ll|I will|let me) (?:now )?(?:add|remove|delete|update|create|save|change|rename|edit|append)\b",
    r"\bhere(?:['’]s| is) (?:the|your) (?:updated|modified|edited)\b",
    rf"(?:\b(?:has|have) been |\bis now )(?:now |successfully |just )?{CHANGED}\b",
    r"^(?:added|removed|updated|created)\b",
    r"已[^，。]{0,30}?(?:添加|加到|加入|加上|删除|删掉|移除|更新|修改|改为|改成|创建|写入|保存)",
)
ASKS_FOR_INFORMATION = _pattern(
    r"^(?:wh[a-z]{1,3}|how|is|are|was|were|has|have|did|does|tell|show|remind|summari[sz]e|read)\b",
    r"什么|哪|谁|多少|几|了[吗没]|总结",
)
# Names that an answer may use for what it sees, though no file spells them out.
COMMON_NAMES = {"python", "markdown", "english", "chinese", "linux", "mrs", "line", "file"}
CALENDAR_NAMES = {name.casefold() for name in (*calendar.month_name, *calendar.day_name)}
NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
CHINESE_DIGITS = "零一二三四五六七八九十"
# A size may be rounded, or given in GB where the tool said GiB.
SIZE_TOLERANCE = 0.1
# A sentence of so few terms takes its subject from the question.
FRAGMENT_TERMS = 3
# A reply reports its work at the start. Further down, "I added" is more likely part of a letter or a story.
OPENING_SENTENCES = 2
MAX_SOURCE_PATHS = 5


@dataclass(frozen=True)
class Sources:
    texts: Sequence[str]
    passages: Sequence[Passage] = ()
    has_folder: bool = False
    is_about_the_user: bool = False  # the question asks for something that only memory or the folder could know

    @cached_property
    def text(self) -> str:
        return "\n".join(self.texts).casefold()

    @cached_property
    def numbers(self) -> set[float]:
        numbers = {_value(number) for number in NUMBER.findall(self.text)}
        numbers.update(float(part) for part in re.findall(r"\d{1,15}", self.text))  # 12,345 may be two cells
        numbers.update(value for value, word in enumerate(NUMBER_WORDS) if re.search(rf"\b{word}\b", self.text))
        numbers.update(value for value, digit in enumerate(CHINESE_DIGITS) if digit in self.text)
        return numbers

    @cached_property
    def passage_terms(self) -> set[str]:
        return {term for passage in self.passages if not passage.is_filler for term in _terms_in(passage)}


def unsupported(question: str, answer: str, sources: Sources) -> list[str]:
    """What the answer presents as known, and no source gave."""
    found: list[str] = []
    for sentence in _sentences(answer):
        if _is_claim(sentence, question, sources):
            found += _unknown_numbers(sentence, sources)
            found += [path for path in PATH.findall(sentence) if path.casefold() not in sources.text]
            found += [name for name in NAME.findall(sentence) if not _is_known_name(name, sources)]
            found += [words for words in QUOTATION.findall(sentence) if not _is_known_quotation(words, sources)]
    return list(dict.fromkeys(found))


def claimed_change(question: str, answer: str) -> str:
    """The sentence, if any, that says that something has just been changed."""
    # In answer to a question, it only reports what a note says, or what an earlier turn did.
    if ASKS_FOR_INFORMATION.search(question.strip()):
        return ""
    for sentence in _sentences(answer)[:OPENING_SENTENCES]:
        found = CHANGE.search(sentence)
        if not found or re.search(r"\bif\b|如果", sentence, re.IGNORECASE):
            continue
        if found[0].casefold() not in question.casefold():  # or it is the user's own claim, in a text drafted for them
            return sentence
    return ""


def names_a_file(sentence: str) -> bool:
    return bool(OF_THE_FOLDER.search(sentence) or PATH.search(sentence) or re.search(r"\blist\b|清单", sentence))


def source_paths(question: str, answer: str, passages: Sequence[Passage]) -> list[str]:
    """The files that gave the answer the most that the question did not."""
    new_terms = set(terms_of(answer)) - set(terms_of(question))
    shared: dict[str, int] = {}
    for passage in passages:
        shared[passage.path] = shared.get(passage.path, 0) + len(new_terms & _terms_in(passage))
    best = max(shared.values(), default=0)
    return [path for path, count in shared.items() if count > best / 2][:MAX_SOURCE_PATHS]


def _sentences(answer: str) -> list[str]:
    prose = LIST_MARK.sub("", CODE_BLOCK.sub("\n", answer))
    return [sentence.strip() for sentence in SENTENCE.findall(prose)]


def _is_claim(sentence: str, question: str, sources: Sources) -> bool:
    if NO_ASSERTION.search(sentence):
        return False
    is_fragment = len(terms_of(sentence)) <= FRAGMENT_TERMS
    subject = f"{question[-300:]} {sentence}" if is_fragment else sentence
    if OF_MEMORY.search(sentence) or (sources.is_about_the_user and (is_fragment or OF_THE_USER.search(sentence))):
        return True
    if not sources.has_folder:
        return bool(OF_THE_MACHINE.search(subject) and PRESENT_STATE.search(subject))
    restates_a_passage = len(sources.passage_terms.intersection(terms_of(subject))) >= 2
    return restates_a_passage or any(cue.search(subject) for cue in (OF_THE_FOLDER, OF_THE_MACHINE, PATH))


def _unknown_numbers(sentence: str, sources: Sources) -> list[str]:
    unknown = []
    for found in NUMBER.finditer(sentence):
        before = sentence[: found.start()].casefold()
        after = sentence[found.end() :].casefold()
        if before.endswith(("line ", "第")):  # a place in a passage, whose lines are not numbered
            continue
        value = _value(found[0])
        decimals = len(found[0].partition(".")[2])
        tolerance = 0.5 * 10**-decimals if decimals else 0
        if re.match(SIZE_UNIT, after):
            tolerance = value * SIZE_TOLERANCE
        readings = [value]
        if re.match(r" ?(?:%|per ?cent)", after):
            readings.append(value / 100)
        if re.match(r"(?::\d\d)? ?p\.?m", after):
            readings.append(value + 12)
        if not any(abs(reading - known) <= tolerance + 1e-9 for reading in readings for known in sources.numbers):
            unknown.append(found[0])
    return unknown


def _is_known_name(name: str, sources: Sources) -> bool:
    word = name.casefold()
    if word in COMMON_NAMES or word.removesuffix("s") in sources.text:
        return True
    if word in CALENDAR_NAMES and re.search(rf"\b{word[:3]}\b|\d[-/]\d|[月周]", sources.text):
        return True
    # It may have been translated, which cannot be checked.
    return any(is_chinese(passage.text) for passage in sources.passages if not passage.is_filler)


def _is_known_quotation(words: str, sources: Sources) -> bool:
    return all(word in sources.text for word in re.findall(r"[^\W_]+", words.casefold()))


def _terms_in(passage: Passage) -> set[str]:
    return set(terms_of(f"{passage.path} {passage.text} {passage.figures}"))


def _value(number: str) -> float:
    return float(number.replace(",", ""))
