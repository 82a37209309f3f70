"""One labelled example, and the makers of each kind."""

from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from nightmesh_memory.models.labels import PREFIXES, Intent, Relation, outdating_pair
from training.cards import Line, frames_of

Item = TypeVar("Item")

ANSWERS, LEADS, REPLACES, FORGETS = Relation


@dataclass(frozen=True)
class Example:
    text: str | tuple[str, str]
    relations: dict[Relation, bool] = field(default_factory=dict)
    intent: Intent | None = None
    marked: Line | None = None
    cuts: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Update:
    """A question, its answer, and something said later."""

    question: str
    earlier: str
    later: str
    outdates: bool

    def example(self) -> Example:
        return Example(outdating_pair(self.question, self.earlier, self.later), {REPLACES: self.outdates})


class Maker:
    def __init__(self, language: str, random: Random) -> None:
        self._frames = frames_of(language)
        self._random = random
        self._space = "" if language == "zh" else " "

    def _asked(self, question: str, text: str, *, answers: bool, leads: bool | None = False) -> Example:
        labels = {ANSWERS: answers} | ({} if leads is None else {LEADS: leads})
        tail = self._space + self._frame("tail") if self._random.random() < 0.04 else ""
        return Example((self._roughened(question) + tail, self._roughened(text)), labels)

    def _pair(self, relation: Relation, first: str, second: str, holds: bool) -> Example:
        return Example((PREFIXES[relation] + self._roughened(first), self._roughened(second)), {relation: holds})

    def _outdates(self, question: str, earlier: str, later: str, holds: bool) -> Update:
        return Update(self._roughened(question), self._roughened(earlier), self._roughened(later), holds)

    def _frame(self, tag: str, **slots: str) -> str:
        frame = self._random.choice(self._frames[tag])
        for name, words in slots.items():
            frame = frame.replace(f"{{{name}}}", words.rstrip(".。!！"))
        return frame

    def _roughened(self, text: str) -> str:
        chance = self._random.random()
        if chance > 0.8:  # or else a full stop would tell which author, and so which label, a line has
            full_stop = "." if self._space else "。"
            return text[:1].upper() + text[1:] + (full_stop if text[-1].isalnum() else "")
        if chance < 0.15:
            return text.rstrip(".?。？")
        return text.lower() if chance < 0.2 else text

    def _some(self, items: list[Item], count: int) -> list[Item]:
        return self._random.sample(items, min(count, len(items)))
