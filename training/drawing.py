"""Drawing labelled examples from the cards. Each draw fills in other values and makes other pairs."""

import re
from collections.abc import Iterator
from itertools import pairwise, permutations
from random import Random

import numpy as np

from nightmesh_memory.language.statements import CLAUSE_BREAK, with_subject, without_value
from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.labels import Intent
from training.cards import Card, Line, filled
from training.example import FORGETS, REPLACES, Example, Maker, Update

LOOSE = {"chat": Intent.GENERAL, "general": Intent.GENERAL, "plain": Intent.FACT}
# The nearest cards give a wrong candidate this many times more often than the rest.
NEIGHBOURS = 16
NEIGHBOUR_WEIGHT = 4


class CardDraw(Maker):
    def __init__(self, card: Card, neighbours: list[Card], random: Random) -> None:
        super().__init__(card.language, random)
        self._card = card
        self._lines = card.lines
        self._neighbours = neighbours
        self._facts = [(self._fill(first), asks) for first, *asks in card.steps("fact")]

    def examples(self) -> Iterator[Example]:
        yield from self._side_facts()
        yield from self._musings()
        if self._lines["say"]:
            for kind in (self._readings, self._questions, self._hops, self._replacements, self._forgetting):
                yield from kind()
        elif self._lines["chat"] or self._lines["general"]:
            yield from self._loose()

    def updates(self) -> Iterator[Update]:
        """A question, its answer, and something said later that does or does not take that answer's place."""
        if not self._lines["say"]:
            return
        new, old, *_ = self._values()

        def line(tag: str, value: str = new) -> str:
            return filled(self._random.choice(self._lines[tag]), value, old).text

        def after_the_fact(later: str, holds: bool) -> Update:
            return self._outdates(line("ask", old), line("say", old), later, holds)

        has_many_values = bool(self._lines["add"])
        holds_for = {"change": True, "end": True, "fix": True, "say": not has_many_values, "add": False}
        for tag in ("change", "change", "fix", self._random.choice(["end", "say"]), "add", "add"):
            if self._lines[tag]:
                yield after_the_fact(line(tag), holds_for[tag])
        for sibling, asks in self._some(self._facts, 1):
            yield after_the_fact(self._frame("news", s=sibling.text), False)
            if self._lines["change"]:
                yield self._outdates(self._fill(asks[0]).text, sibling.text, line("change"), False)
        yield after_the_fact(self._stranger(), False)
        no_updates = [self._frame("aside", a=self._card.title), line("say", old)]
        no_updates += [filled(template, new, old).text for template in self._some(self._lines["unreal"], 1)]
        yield after_the_fact(self._random.choice(no_updates), False)
        if self._lines["change"] and self._random.random() < 0.3:
            yield self._outdates(self._frame("past", a=self._card.title), line("say", old), line("change"), False)

    def _side_facts(self) -> Iterator[Example]:
        for line, asks in self._facts:
            cuts = () if len(asks) == 1 else None  # several questions may mean several facts
            yield Example(line.text, intent=Intent.FACT, marked=line if line.value else None, cuts=cuts)
            for ask in (self._fill(template).text for template in asks):
                yield self._asked(ask, line.text, answers=True)
                others = [fact.text for fact, _ in self._facts if fact != line]
                if self._lines["say"]:
                    yield self._asked(ask, self._said().text, answers=False)
                elif self._random.random() < 0.5:
                    yield self._asked(ask, self._random.choice(others or [self._stranger()]), answers=False)
                if self._random.random() < 0.5:
                    yield self._asked(ask, self._stranger(), answers=False)
        for (new, _), (old, _) in self._some(list(permutations(self._facts, 2)), 1 if self._lines["say"] else 3):
            yield self._pair(REPLACES, new.text, old.text, False)
        if self._facts and not self._lines["say"]:
            for miss in self._lines["miss"]:
                yield self._asked(miss, self._random.choice(self._facts)[0].text, answers=False, leads=None)

    def _musings(self) -> Iterator[Example]:
        for text in self._lines["muse"]:
            yield from [Example(self._roughened(text), intent=Intent.FACT)] * 2
            for other in self._some([remark for remark in self._lines["muse"] if remark != text], 3):
                yield self._pair(REPLACES, text, other, False)

    def _readings(self) -> Iterator[Example]:
        for tag, count in (("say", 3), ("change", 2), ("add", 1), ("end", 1), ("fix", 1)):
            for template in self._some(self._lines[tag], count):
                is_framed = tag == "say" and self._random.random() < 0.3
                line = self._fill(self._frame("keep", s=template) if is_framed else template)
                yield Example(line.text, intent=Intent.FIX if tag == "fix" else Intent.FACT, marked=line, cuts=())
        for tag, count, intent in (("forget", 2, Intent.FORGET), ("unreal", 2, Intent.ASKS), ("ask", 2, Intent.ASKS)):
            for template in self._some(self._lines[tag], count):
                yield Example(self._roughened(self._fill(template).text), intent=intent)
        yield Example(self._roughened(self._frame("unreal", s=self._said().text)), intent=Intent.ASKS)
        yield Example(self._roughened(self._frame("forget", a=self._card.title)), intent=Intent.FORGET)
        if self._random.random() < 0.4:
            yield Example(self._roughened(self._frame("recall", a=self._card.title)), intent=Intent.ASKS)
            yield Example(self._roughened(self._frame("chat")), intent=Intent.GENERAL)
        for first in (self._said(), *(line for line, _ in self._some(self._facts, 1))):
            start = first.text.rstrip(".。!！")
            join = self._frame("join")
            gap = self._space if join[0].isalpha() else ""
            text = start + gap + join + self._space + self._stranger()
            yield Example(text, intent=Intent.FACT, cuts=_cuts(text, [len(start)]))

    def _questions(self) -> Iterator[Example]:
        answering = [template for tag in ("say", "change", "add") for template in self._lines[tag]]
        for ask in (self._fill(template).text for template in self._lines["ask"]):
            for template in self._some(answering, self._random.choice([1, 2])):
                yield self._asked(ask, self._in_passing(self._fill(template).text), answers=True)
            for line, _ in self._some(self._facts, 1):
                yield self._asked(ask, line.text, answers=False)
            yield self._asked(ask, self._stranger(), answers=False)
        yield self._asked(self._frame("recall", a=self._card.title), self._said().text, answers=True)
        yield self._asked(self._frame("recall", a=self._card.title), self._stranger(), answers=False)
        asides = [self._frame("aside", a=self._card.title), *self._some(self._lines["unreal"], 1)]
        question = self._fill(self._random.choice(self._lines["ask"])).text
        yield self._asked(question, self._fill(self._random.choice(asides)).text, answers=False)
        for miss in self._lines["miss"]:
            values = self._values()[:2]
            said = filled(self._random.choice(answering), *values).text
            yield self._asked(filled(miss, *values).text, self._in_passing(said), answers=False, leads=None)
        for fix in self._lines["fix"]:
            old = self._said()
            shown = with_subject(self._fill(fix).text, without_value(old.text, old.value))
            is_ask = self._random.random() < 0.6
            question = self._fill(self._random.choice(self._lines["ask" if is_ask else "miss"])).text
            yield self._asked(question, shown, answers=is_ask, leads=None)

    def _hops(self) -> Iterator[Example]:
        for *steps, question in self._card.steps("hop") * 2:
            values = self._values()[:2]
            chain = [filled(template, *values).text for template in (self._random.choice(self._lines["say"]), *steps)]
            for length in range(1, len(chain) + 1):
                done = length == len(chain)
                yield self._asked(question, " ".join(chain[:length]), answers=done, leads=not done)
            yield self._asked(question, chain[-1], answers=False)
            astray = [hop[0] for card in self._neighbours for hop in card.steps("hop")]
            for template in self._some(astray, 1):
                yield self._asked(question, f"{chain[0]} {filled(template, *values).text}", answers=False)
            for line, _ in self._some(self._facts, 1):
                yield self._asked(question, line.text, answers=False)

    def _replacements(self) -> Iterator[Example]:
        many = bool(self._lines["add"])
        for tag, count in (("change", 3), ("end", 1), ("fix", 1), ("add", 3), ("say", 2)):
            for template in self._some(self._lines[tag], count):
                new, old, *others = self._values()
                text = filled(template, new, old).text
                earlier = self._random.choice(self._lines["say"])
                replaces = tag not in ("add", "say") if many else True
                yield self._pair(REPLACES, text, filled(earlier, old).text, replaces)
                if many and others and "{old}" in template:
                    yield self._pair(REPLACES, text, filled(earlier, others[0]).text, False)
                if tag == "fix" or self._random.random() < 0.4:
                    yield self._pair(REPLACES, text, self._stranger(), False)
        for line, _ in self._facts:
            yield self._pair(REPLACES, line.text, self._said().text, False)
            template = self._random.choice(self._lines["say"] + self._lines["change"] * 2)
            yield self._pair(REPLACES, self._fill(template).text, line.text, False)

    def _forgetting(self) -> Iterator[Example]:
        for template in [*self._lines["forget"], self._frame("forget", a=self._card.title)]:
            values = self._values()[:2]
            request = filled(template, *values).text
            for said in self._some(self._lines["say"], 2 if len(self._lines["forget"]) == 1 else 1):
                yield self._pair(FORGETS, request, filled(said, *values).text, True)
            near = [line.text for line, _ in self._some(self._facts, 1) if template in self._lines["forget"]]
            for text in [*near, self._stranger()]:
                yield self._pair(FORGETS, request, text, False)

    def _loose(self) -> Iterator[Example]:
        for tag, intent in (*LOOSE.items(), ("forget", Intent.FORGET), ("fix", Intent.FIX), ("unreal", Intent.ASKS)):
            yield from (Example(self._roughened(text), intent=intent) for text in self._lines[tag] * 2)
        for text in self._lines["general"] + self._some(self._lines["chat"], 15):
            yield self._asked(text, self._stranger(), answers=False)
        for text in self._some(self._lines["chat"], 15):
            yield self._pair(self._random.choice([FORGETS, REPLACES]), text, self._stranger(), False)
        for sentence, questions in self._card.steps("multi"):
            parts, asks = ([part.strip() for part in side.split("||")] for side in (sentence, questions))
            text, cuts = self._joined(parts)
            yield from [Example(text, intent=Intent.FACT, cuts=cuts)] * 2
            pieces = [text[start:end].strip("，, ") for start, end in pairwise((0, *cuts, len(text)))]
            for number, (piece, ask) in enumerate(zip(pieces, asks, strict=False)):
                yield self._asked(ask, self._random.choice([piece, piece, text]), answers=True)
                yield self._asked(ask, pieces[number - 1], answers=False)

    def _joined(self, parts: list[str]) -> tuple[str, tuple[int, ...]]:
        text = parts[0]
        seams = []
        for part in parts[1:]:
            has_break = text[-1] in ",，;；、" or re.match(r"and |but |[,，]", part)
            if not has_break:
                text += "," if self._space else "，"
            text += self._space
            seams.append(len(text))
            text += part
        return text, _cuts(text, seams)

    def _in_passing(self, text: str) -> str:
        """Now and then beside another fact, as in a sentence that the router leaves whole."""
        if self._random.random() > 0.15:
            return text
        first, second = self._some([text, self._stranger()], 2)
        return self._joined([first.rstrip(".。!！"), second])[0]

    def _values(self) -> list[str]:
        return self._some(self._card.values, 3)

    def _fill(self, template: str) -> Line:
        return filled(template, *self._values()[:2])

    def _said(self) -> Line:
        return self._fill(self._random.choice(self._lines["say"]))

    def _stranger(self) -> str:
        """A statement from a card on a similar subject."""
        card = self._random.choice(self._neighbours)
        templates = card.lines["say"] + card.lines["change"] or [steps[0] for steps in card.steps("fact")]
        return filled(self._random.choice(templates), *self._some(card.values, 2)).text


def card_draws(cards: list[Card], encoder: Encoder, random: Random) -> list[CardDraw]:
    """The nearest cards of the same file, where no two are about one fact, give the wrong candidates."""
    subjects = {
        id(card): filled(lines[0].split("=>")[0], *card.values[:2]).text
        for card in cards
        if (lines := card.lines["say"] or card.lines["fact"])
    }
    vectors = dict(zip(subjects, np.array(encoder.vectors(list(subjects.values())), float), strict=True))
    draws = []
    for card in cards:
        others = [other for other in cards if other.file == card.file and other is not card and id(other) in vectors]
        if (own := vectors.get(id(card))) is not None:
            others.sort(key=lambda other: -own @ vectors[id(other)] / np.linalg.norm(vectors[id(other)]))
            others = others[:NEIGHBOURS] * NEIGHBOUR_WEIGHT + others
        draws.append(CardDraw(card, others, random))
    return draws


def _cuts(text: str, seams: list[int]) -> tuple[int, ...]:
    breaks = CLAUSE_BREAK.finditer(text)
    return tuple(found.end() for found in breaks if any(found.start() <= seam <= found.end() for seam in seams))
