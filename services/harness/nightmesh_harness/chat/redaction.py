"""Taking a forgotten fact out of a text, and leaving the rest. None of it does I/O."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from nightmesh.core.terms import is_chinese, terms_of
from nightmesh.v1.harness_pb2 import HeldFact

PLACEHOLDER = "[forgotten]"
SENTENCE = re.compile(r"(?:[^\n.!?。！？]|[.!?](?=\S))+")
WORD = re.compile(r"\[forgotten\]|[\u3400-\u9fff]+|[^\W_\u3400-\u9fff]+")
DIGITS = re.compile(r"\d{3,}")
# A code may be echoed with other spacing: 4821, 48-21 or 4 8 2 1.
SPACED_DIGITS = re.compile(r"\d(?:[ .,-]?\d){2,}")
# In a short statement, a word this long is taken to be rare enough to give the fact away by itself.
RARE_WORD_LETTERS = 7
SHORT_STATEMENT_TERMS = 8

Span = tuple[int, int]


@dataclass(frozen=True)
class Fingerprint:
    """The terms by which a fact is recognised when it is said in other words."""

    record_ids: frozenset[str]
    statement: frozenset[str]
    secret: frozenset[str]  # those of the value, or all of them if the fact has no clear value
    telling: frozenset[str]  # any one of these gives it away: codes, names and rare words


class Redactor:
    def __init__(self, facts: Iterable[HeldFact]) -> None:
        self._statements: set[str] = set()
        self._by_term: dict[str, set[Fingerprint]] = defaultdict(set)
        for same_words in grouped_by_words(facts):
            fact = same_words[0]
            fingerprint = _fingerprint(fact, frozenset(held.record_id for held in same_words))
            if len(fingerprint.statement) > 1:
                self._statements.add(statement_of(fact))
            for term in fingerprint.secret:
                self._by_term[term].add(fingerprint)

    def redact(self, text: str, held: Collection[str] = ()) -> str:
        """`held` has the records that the text's turn said or was shown. There, any word of a secret is an echo."""
        for statement in sorted(filter(text.__contains__, self._statements), key=len, reverse=True):
            text = text.replace(statement, PLACEHOLDER)
        parts = []
        position = 0
        for start, end in self.echoes(text, held):
            parts += [text[position:start], PLACEHOLDER]
            position = end
        return "".join([*parts, text[position:]])

    def echoes(self, text: str, held: Collection[str]) -> list[Span]:
        if not self._by_term:
            return []
        spans: list[Span] = []
        for sentence in SENTENCE.finditer(text):
            words = list(_words(sentence[0], sentence.start()))
            present = {term for term, _ in words}
            suspects = {fingerprint for term in present for fingerprint in self._by_term.get(term, ())}
            for suspect in suspects:
                if not suspect.record_ids.isdisjoint(held) or _is_echo(suspect, present, sentence[0]):
                    spans += [span for term, span in words if term in suspect.secret]
        return _merged(text, spans)


def grouped_by_words(facts: Iterable[HeldFact]) -> list[list[HeldFact]]:
    """One long message may stand in for hundreds of records, and is read only once."""
    groups = defaultdict(list)
    for fact in facts:
        groups[fact.text, fact.value].append(fact)
    return list(groups.values())


def statement_of(fact: HeldFact) -> str:
    return fact.text.strip().rstrip(".!。！")


def _is_echo(fact: Fingerprint, present: set[str], sentence: str) -> bool:
    if fact.telling & present:
        return True
    is_small_number = all(term.isdigit() and len(term) < 3 for term in fact.secret)
    if fact.secret <= present and not is_small_number:
        return True
    shared = len(fact.statement & present)
    return shared >= 2 and 2 * shared >= min(len(fact.statement), len(set(terms_of(sentence))))


def _fingerprint(fact: HeldFact, record_ids: frozenset[str]) -> Fingerprint:
    words = (fact.value or fact.text).replace(PLACEHOLDER, " ")
    # A value can be a word as common as "Will".
    secret = _terms(words) or {word.casefold() for word in WORD.findall(fact.value)}
    statement = _terms(fact.text.replace(PLACEHOLDER, " ")) | secret
    telling = {term for term in secret if re.search(r"\d", term) and (len(term) >= 3 or not term.isdigit())}
    if fact.value or len(statement) <= SHORT_STATEMENT_TERMS:
        for place, word in enumerate(WORD.findall(words)):
            is_name = word[0].isupper() and (place > 0 or bool(fact.value))
            if not is_chinese(word) and (is_name or len(word) >= RARE_WORD_LETTERS):
                telling.update(terms_of(word))
    return Fingerprint(record_ids, frozenset(statement), frozenset(secret), frozenset(telling))


def _terms(text: str) -> set[str]:
    return {*terms_of(text), *(term for term, _ in _numbers(text, 0))}


def _words(text: str, offset: int) -> Iterator[tuple[str, Span]]:
    """Every term that a stretch of the text could stand for. They overlap."""
    for found in WORD.finditer(text):
        word = found[0]
        start = offset + found.start()
        if is_chinese(word):
            for place in range(len(word)):
                for piece in {word[place], word[place : place + 2]}:
                    yield piece, (start + place, start + place + len(piece))
        elif word != PLACEHOLDER:
            yield _term(word), (start, start + len(word))
            if not word.isdigit() and DIGITS.search(word):  # QX7719 is QX-7719
                yield from ((digits, (start, start + len(word))) for digits in DIGITS.findall(word))
    yield from _numbers(text, offset)


def _numbers(text: str, offset: int) -> Iterator[tuple[str, Span]]:
    for found in SPACED_DIGITS.finditer(text):
        yield re.sub(r"\D", "", found[0]), (offset + found.start(), offset + found.end())


@lru_cache(maxsize=20_000)
def _term(word: str) -> str:
    return next(iter(terms_of(word)), word.casefold())


def _merged(text: str, spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and text[merged[-1][1] : start] in ("", " ", "-"):
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
