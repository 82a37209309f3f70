"""Whom a question is about. People speak of themselves as "I", and are asked about by name."""

import re
from collections.abc import Iterable

from nightmesh.core.terms import is_chinese
from nightmesh.v1 import memory_pb2 as pb

FIRST_PERSON = re.compile(r"\b(?:i|me|my|mine)\b|我", re.IGNORECASE)
THE_USER = r"the user|用户(?!名)"
THIRD_TO_FIRST = {"his": "my", "her": "my", "he": "I", "she": "I", "does": "do", "has": "have", "他": "我", "她": "我"}
THIRD_PERSON = re.compile(r"\b(?:his|her|he|she)\b|\b(?:does|has)(?= I\b)|(?<!其)[他她](?!们)")


class Perspective:
    def __init__(self, question: str, speakers: Iterable[str]) -> None:
        self._question = question
        speakers = set(speakers)
        names = {speaker: _name_of(speaker, question) for speaker in speakers}
        self._names = {speaker: name for speaker, name in names.items() if name and name.search(question)}
        # With one speaker alone, or none named, anyone's record may answer.
        asker = {""} if "" in speakers and FIRST_PERSON.search(question) else set()
        self.subjects = set(self._names) | asker if len(speakers) > 1 else set()

    def without_names(self) -> str:
        question = self._question
        for name in self._names.values():
            question = name.sub(" ", question)
        return question

    def is_rival(self, record: pb.Record) -> bool:
        """Someone else speaking, and not of the question's subject."""
        if not self.subjects or record.origin.speaker in self.subjects:
            return False
        return not any(_is_spoken_of(name, record.text) for name in self._names.values())

    def question_for(self, record: pb.Record) -> str:
        """As the record's speaker would ask it of themself. A rival is asked as if they were the subject."""
        name = (
            next(iter(self._names.values()), None) if self.is_rival(record) else self._names.get(record.origin.speaker)
        )
        if name is None:
            return self._question
        if is_chinese(self._question):
            shifted = name.sub("我", self._question)
        else:
            shifted = name.sub(lambda found: "my" if found[1] else "I", self._question)
        return THIRD_PERSON.sub(lambda found: THIRD_TO_FIRST[found[0]], shifted)


def _name_of(speaker: str, question: str) -> re.Pattern[str] | None:
    if speaker.casefold() not in question.casefold():  # most are not, and a pattern is slow to make
        return None
    name = f"(?:the )?{re.escape(speaker)}" if speaker else THE_USER
    return re.compile(rf"(?<![a-z])(?:{name})(?![a-z])(['’]s)?", re.IGNORECASE)


def _is_spoken_of(name: re.Pattern[str], text: str) -> bool:
    """In "Thanks, Bo!" Bo is only spoken to."""
    return any(text[found.end() : found.end() + 1] not in ",.!?，。！？" for found in name.finditer(text))
