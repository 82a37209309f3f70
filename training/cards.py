"""Reading the training data. data/README.md gives the format."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from nightmesh_memory.models.labels import Part

DATA = Path(__file__).parent / "data"
LANGUAGES = ("en", "zh")
# Held out whole, so that validation meets another author's phrasing and other attributes.
VALIDATION_VOICE = "traveller"
MARK = re.compile(r"\{(?P<VALUE>[^{}]+)\}|\[(?P<ATTRIBUTE>[^\[\]]+)\]|<(?P<ENTITY>[^<>]+)>")


@dataclass(frozen=True)
class Line:
    text: str
    spans: tuple[tuple[Part, int, int], ...] = ()

    @property
    def value(self) -> str:
        return next((self.text[start:end] for part, start, end in self.spans if part is Part.VALUE), "")


@dataclass
class Card:
    file: str
    title: str
    lines: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def language(self) -> str:
        return self.file[:2]

    @property
    def values(self) -> list[str]:
        return choices(self.lines["values"])

    def steps(self, tag: str) -> list[list[str]]:
        return [[step.strip() for step in line.split("=>")] for line in self.lines[tag]]


def read_cards(*, validation: bool) -> list[Card]:
    paths = [path for path in sorted(DATA.glob("*.txt")) if (VALIDATION_VOICE in path.stem) == validation]
    return [card for path in paths for card in cards_in(path)]


def cards_in(path: Path) -> list[Card]:
    cards = []
    for line in filter(str.strip, path.read_text(encoding="utf-8").splitlines()):
        if line.startswith("#"):
            cards.append(Card(path.stem, line[1:].strip()))
        else:
            tag, text = line.split(":", 1)
            cards[-1].lines[tag].append(text.strip())
    return cards


@cache
def frames_of(language: str) -> dict[str, list[str]]:
    [card] = cards_in(DATA / f"frames/{language}.txt")
    return {tag: choices(lines) for tag, lines in card.lines.items()}


def choices(lines: list[str]) -> list[str]:
    return [choice.strip() for line in lines for choice in line.split("|")]


def filled(template: str, value: str = "", old: str = "") -> Line:
    text = ""
    spans = []
    position = 0
    for mark in MARK.finditer(template):
        kind = str(mark.lastgroup)
        words = {"{v}": value, "{old}": old}.get(mark[0]) or mark[kind].replace("{v}", value).replace("{old}", old)
        text += template[position : mark.start()]
        if mark[0] != "{old}":
            spans.append((Part[kind], len(text), len(text) + len(words)))
        text += words
        position = mark.end()
    return Line(text + template[position:], tuple(spans))
