"""Recognising a message that a client sends again, without keeping it or anything that would give its facts away.

A mark says where in a message each fact's words stand. It knows the message by a keyed hash of all the rest, so
trying every PIN against it tells nothing. The hash of the words themselves is erased when the fact is forgotten.
"""

import hmac
import re
import time
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from nightmesh.v1.harness_pb2 import HeldFact
from nightmesh_harness.chat.forgetting import Feed
from nightmesh_harness.chat.redaction import Redactor, Span, grouped_by_words, statement_of

DIGIT = re.compile(r"\d")
# Past this many, one span covers them all.
MAX_SPANS = 32


class MarkedFact(BaseModel):
    record_id: str
    words: list[Span]
    statement: Span | None
    has_value: bool  # the words are the fact's value, and not its whole statement
    words_hash: str  # tells this value from another in the same sentence
    is_forgotten: bool = False

    def read_from(self, text: str) -> HeldFact:
        words = " ".join(text[start:end] for start, end in self.words)
        statement = text[slice(*self.statement)] if self.statement else words
        return HeldFact(record_id=self.record_id, text=statement, value=words if self.has_value else "")


class Mark(BaseModel):
    bucket: str
    rest_hash: str
    facts: list[MarkedFact]
    reply_records: list[str] = []  # those whose words were in the reply to this message
    position: str = ""  # where in its conversation it was said
    said_at: float = 0
    # Memory may have stored the message and failed to say so. It then holds all that changed after this revision.
    unanswered_at: int | None = None


class Marker:
    def __init__(self, key: str) -> None:
        self._key = key.encode()

    def mark(self, text: str, facts: Sequence[HeldFact]) -> Mark:
        marked = []
        for same_words in grouped_by_words(facts):
            if found := self._find(text, same_words[0]):
                marked += [found.model_copy(update={"record_id": fact.record_id}) for fact in same_words]
        return Mark(
            bucket=self.bucket(text), rest_hash=self._rest_hash(text, marked), facts=marked, said_at=time.time()
        )

    def bucket(self, text: str) -> str:
        """Its length, and one byte of a hash that sees no digits: enough to tell it from most other messages."""
        return f"{len(text)}-{self.hash(DIGIT.sub('0', text))[:2]}"

    def fits(self, mark: Mark, text: str) -> bool:
        return mark.rest_hash == self._rest_hash(text, mark.facts)

    def is_same_fact(self, fact: MarkedFact, text: str) -> bool:
        return fact.words_hash == self._words_hash(text, fact.words)

    def hash(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(), "sha256").hex()[:32]

    def _find(self, text: str, fact: HeldFact) -> MarkedFact | None:
        statement = statement_of(fact)
        start = text.find(statement) if statement else -1
        searched = statement if start >= 0 else text
        offset = max(start, 0)
        spans = Redactor([fact]).echoes(searched, [fact.record_id])
        words = [(offset + first, offset + last) for first, last in spans]
        if not words:
            return None
        has_value = bool(fact.value) and len(words) <= MAX_SPANS
        if len(words) > MAX_SPANS:
            words = [(words[0][0], words[-1][1])]
        return MarkedFact(
            record_id=fact.record_id,
            words=words,
            statement=(start, start + len(statement)) if start >= 0 else None,
            has_value=has_value,
            words_hash=self._words_hash(text, words),
        )

    def _words_hash(self, text: str, words: Iterable[Span]) -> str:
        return self.hash("\n".join(text[start:end] for start, end in words))

    def _rest_hash(self, text: str, facts: Iterable[MarkedFact]) -> str:
        characters = list(DIGIT.sub("0", text))
        for start, end in {span for fact in facts for span in fact.words}:
            characters[start:end] = "\0" * (end - start)
        return self.hash("".join(characters))


def after_feed(mark: Mark, feed: Feed) -> Mark:
    mark = mark.model_copy(deep=True)
    if mark.unanswered_at is not None and (later := feed.changed_after(mark.unanswered_at)):
        mark.facts = [fact.model_copy(update={"record_id": record_id}) for fact in mark.facts for record_id in later]
        mark.unanswered_at = None
    for fact in mark.facts:
        if fact.record_id in feed.changed:
            fact.is_forgotten = fact.record_id in feed.forgotten
        if fact.is_forgotten:
            fact.words_hash = ""
    return mark
