"""Drawing examples from the grids: pairs that differ only in whose fact it is, or in which, and chains."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from nightmesh_memory.models.labels import Intent
from training.cards import DATA, cards_in, choices
from training.example import FORGETS, REPLACES, Example, Maker, Update


@dataclass(frozen=True)
class Row:
    owner_kind: str
    value_kind: str
    statements: str
    questions: str
    phrase: str

    @property
    def is_naming(self) -> bool:
        return self.phrase == "{w}"


@dataclass(frozen=True)
class Cell:
    row: Row
    owner: str
    value: str


class GridDraw(Maker):
    def __init__(self, language: str, random: Random) -> None:
        super().__init__(language, random)
        cards = cards_in(DATA / f"grids/{language}.txt")
        self._values = {card.title: card.values for card in cards}
        self._rows = {card.title: [Row(card.title, *steps) for steps in card.steps("row")] for card in cards}

    def examples(self) -> Iterator[Example]:
        for row in (row for rows in self._rows.values() for row in rows):
            cell = self._cell(row, self._another(row.owner_kind))
            yield from self._contrasts(cell)
            yield from self._chain(cell)
            for naming in (other for other in self._rows[row.owner_kind] if other.is_naming and other != row):
                yield from self._named_in_passing(cell, self._cell(naming, cell.owner))

    def updates(self) -> Iterator[Update]:
        """A new value for the fact that is asked about, or for one that differs only in whose it is, or in which."""
        rows = [row for rows in self._rows.values() for row in rows if not row.is_naming]
        for row in self._some(rows, len(rows) // 2):
            cell = self._cell(row, self._another(row.owner_kind))
            question = self._words(row.questions, cell)
            newer = replace(cell, value=self._another(row.value_kind, cell.value))
            sibling = self._random.choice([self._of_another, self._otherwise])(cell)
            for later in (newer, sibling):
                yield self._outdates(
                    question, self._said(cell), self._frame("news", s=self._said(later)), later is newer
                )

    def _contrasts(self, cell: Cell) -> Iterator[Example]:
        said = self._said(cell)
        topic = self._words(cell.row.phrase, cell)
        question = self._words(cell.row.questions, cell)
        request = self._frame("forget", a=topic)
        newer = replace(cell, value=self._another(cell.row.value_kind, cell.value))
        update = self._random.choice([self._said(newer), self._frame("change", a=topic, v=newer.value, old=cell.value)])
        misses = [self._of_another(cell), self._otherwise(cell)]
        yield self._asked(question, said, answers=True)
        yield from (self._asked(question, self._said(miss), answers=False) for miss in misses)
        if not cell.row.is_naming:
            yield self._pair(REPLACES, update, said, True)
            yield self._pair(REPLACES, update, self._said(self._random.choice(misses)), False)
            if self._random.random() < 0.5:
                yield self._pair(FORGETS, request, said, True)
                yield self._pair(FORGETS, request, self._said(self._random.choice(misses)), False)
        if self._random.random() < 0.2:
            yield Example(self._roughened(said), intent=Intent.FACT, cuts=())
            yield Example(self._roughened(question), intent=Intent.ASKS)

    def _named_in_passing(self, cell: Cell, name: Cell) -> Iterator[Example]:
        """As in "My niece Noor drives a Volvo", which also gives her name, and is about her by either."""
        said = self._said(replace(cell, owner=cell.owner + self._space + name.value))
        asked = [cell, name, replace(cell, owner=name.value)]
        for asked_cell in self._some(asked, 2):
            yield self._asked(self._words(asked_cell.row.questions, asked_cell), said, answers=True, leads=None)
        miss = self._random.choice([self._of_another(cell), self._of_another(name), self._otherwise(cell)])
        if miss.owner != cell.owner or not miss.row.is_naming:
            yield self._asked(self._words(miss.row.questions, miss), said, answers=False, leads=None)

    def _chain(self, first: Cell) -> Iterator[Example]:
        cells = [first]
        topic = first.owner
        while len(cells) < self._random.choice([2, 2, 3]) and (rows := self._rows[cells[-1].row.value_kind]):
            topic = cells[-1].row.phrase.replace("{w}", topic)
            cells.append(self._cell(self._random.choice(rows), cells[-1].value))
        if len(cells) == 1:
            return
        question = self._words(cells[-1].row.questions, replace(cells[-1], owner=topic))
        *start, end = map(self._said, cells)
        for length in range(1, len(cells)):
            yield self._asked(question, " ".join(start[:length]), answers=False, leads=True)
        yield self._asked(question, " ".join([*start, end]), answers=True)
        astray = self._random.choice([self._of_another, self._otherwise])(cells[-1])
        yield self._asked(question, " ".join([*start, self._said(astray)]), answers=False)
        yield self._asked(question, self._random.choice([end, self._said(self._of_another(first))]), answers=False)

    def _of_another(self, cell: Cell) -> Cell:
        return self._cell(cell.row, self._another(cell.row.owner_kind, cell.owner))

    def _otherwise(self, cell: Cell) -> Cell:
        rows = [row for row in self._rows[cell.row.owner_kind] if row != cell.row and row.owner_kind != "belonging"]
        return self._cell(self._random.choice(rows), cell.owner) if rows else self._of_another(cell)

    def _cell(self, row: Row, owner: str) -> Cell:
        return Cell(row, owner, self._another(row.value_kind, owner))

    def _another(self, kind: str, taken: str = "") -> str:
        return self._random.choice([value for value in self._values[kind] if value != taken])

    def _said(self, cell: Cell) -> str:
        return self._words(cell.row.statements, cell)

    def _words(self, templates: str, cell: Cell) -> str:
        return self._random.choice(choices([templates])).replace("{w}", cell.owner).replace("{v}", cell.value)
