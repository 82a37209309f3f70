"""Reading a file as rows: a table by its columns, and any other text by its lines."""

import csv
import re
from dataclasses import dataclass
from decimal import Decimal

AMOUNT = re.compile(r"(-?)[$€£¥￥]? ?(-?(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,18})(?:\.\d{1,9})?) ?[$€£元]?")
# A label and an amount, as in "rent: 900".
LABELLED = re.compile(rf"(?:[-*] )?(?P<label>\D{{0,80}}?[^\W\d])[\s:：=,]{{1,8}}(?P<amount>{AMOUNT.pattern})")
DELIMITERS = {"csv": ",", "tsv": "\t"}
TOTAL_LABELS = {"total", "sum", "subtotal", "合计", "总计"}


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]

    def amounts(self, column: int) -> list[Decimal | None]:
        return [amount_in(row[column]) for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        """Every cell that is filled must be a number, or a total would be silently short."""
        cells = [row[column] for row in self.rows if row[column]]
        return bool(cells) and all(amount_in(cell) is not None for cell in cells)


def amount_in(cell: str) -> Decimal | None:
    found = AMOUNT.fullmatch(cell)
    if not found or (found[1] and found[2].startswith("-")):
        return None
    return Decimal(found[1] + found[2].replace(",", ""))


def table_in(path: str, text: str) -> Table | None:
    """A CSV or TSV file, a Markdown table, or a list of labelled amounts. A row of totals is left out."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if delimiter := DELIMITERS.get(path.rpartition(".")[2].lower()):
        if lines and delimiter not in lines[0] and ";" in lines[0]:
            delimiter = ";"
        try:
            rows = list(csv.reader(text.splitlines(), delimiter=delimiter))
        except csv.Error:
            return None
    elif sum(line.startswith("|") and set(line) <= set("|-: ") for line in lines) == 1:
        rows = [line.strip("|").split("|") for line in lines if line.startswith("|") and not set(line) <= set("|-: ")]
    elif path.lower().endswith((".txt", ".md")):
        entries = [LABELLED.fullmatch(line) for line in lines if not line.startswith("#")]
        if not all(entries):
            return None
        rows = [["item", "amount"], *([entry["label"], entry["amount"]] for entry in entries if entry)]
    else:
        return None
    return _table([[cell.strip() for cell in row] for row in rows if any(row)])


def _table(rows: list[list[str]]) -> Table | None:
    if len(rows) < 2:
        return None
    columns = rows[0]
    if any(amount_in(cell) is not None for cell in columns):  # there is no heading
        columns = [f"column {number}" for number in range(1, len(columns) + 1)]
    else:
        rows = rows[1:]
    padding = [""] * len(columns)
    return Table(columns, [(row + padding)[: len(columns)] for row in rows if row[0].casefold() not in TOTAL_LABELS])
