"""A file's counts, totals and order, in words that a model can copy."""

import re
from collections import Counter
from decimal import Decimal
from pathlib import Path

from nightmesh.core.errors import MeshError, Reason, did_you_mean, require
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.figures.tables import Table, table_in
from nightmesh_tools.files.boundary import explaining_errors, locate, open_file

MAX_BYTES = 16 * 2**20
SHOWN_COLUMNS = 3
SHOWN_GROUPS = 8
SHOWN_ROWS = 50
SHOWN_PROBLEMS = 3
CELL_WIDTH = 40
ROW_WIDTH = 120
LOG_LEVEL = re.compile(r"\b(?:DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|CRITICAL)\b")


def tally(root: Path, request: pb.TallyRequest) -> pb.TallyResponse:
    text = _read(root, request.path)
    wanted = request.containing.casefold()
    table = table_in(request.path, text)
    if table is None:
        lines = [line for line in text.splitlines() if line.strip() and wanted in line.casefold()]
        ordered = sorted(lines, key=_natural_order)
        return pb.TallyResponse(count=len(lines), sorted_rows=[line[:ROW_WIDTH] for line in ordered[:SHOWN_ROWS]])

    table = Table(table.columns, [row for row in table.rows if wanted in ",".join(row).casefold()])
    numeric = _numeric_columns(table)
    column = _column_named(table, request.column) if request.column else next(iter(numeric), 0)
    if column in numeric:
        numeric = [column]
        pairs = zip(table.amounts(column), table.rows, strict=True)
        rows = [row for _, row in sorted(pairs, key=lambda pair: pair[0] or 0, reverse=True)]
    else:
        rows = sorted(table.rows, key=lambda row: _natural_order(row[column]))
    return pb.TallyResponse(
        count=len(rows),
        figures="\n".join(_table_figures(table, numeric, [wanted])),
        sorted_rows=[", ".join(row)[:ROW_WIDTH] for row in rows[:SHOWN_ROWS]],
    )


def figures_of(path: str, text: str, words: list[str]) -> str:
    """What goes with a file's passages, unasked. `words` are the request's, and choose among many groups."""
    if table := table_in(path, text):
        return "\n".join([f"{len(table.rows)} rows.", *_table_figures(table, _numeric_columns(table), words)])
    if path.endswith(".log"):
        return _log_figures(text)
    return ""


def _log_figures(text: str) -> str:
    """Whoever asks about a log mostly wants its few bad lines, which share no word with the question."""
    entries = [(found[0], line) for line in text.splitlines() if (found := LOG_LEVEL.search(line))]
    levels = Counter(level for level, _ in entries)
    counts = ", ".join(f"{level} lines: {count}" for level, count in levels.most_common())
    problems = list(dict.fromkeys(line[:ROW_WIDTH] for level, line in entries if level not in ("DEBUG", "INFO")))
    return "\n".join([counts, "The latest problems:", *problems[-SHOWN_PROBLEMS:]]) if problems else counts


def _table_figures(table: Table, numeric: list[int], words: list[str]) -> list[str]:
    labels = [column for column in range(len(table.columns)) if not table.is_numeric(column)]
    lines = [_column_figures(table, column, labels) for column in numeric]
    for label in labels[:SHOWN_COLUMNS]:
        if len({row[label] for row in table.rows}) < len(table.rows):
            lines.append(_group_figures(table, label, numeric, words))
    return lines


def _column_figures(table: Table, column: int, labels: list[int]) -> str:
    names = [" ".join(row[label] for label in labels[:2])[:CELL_WIDTH] for row in table.rows]
    filled = [(amount, name) for amount, name in zip(table.amounts(column), names, strict=True) if amount is not None]
    total = sum((amount for amount, _ in filled), Decimal())

    def named(amount: Decimal, name: str) -> str:
        return f"{amount} ({name})" if name else str(amount)

    extremes = f"largest {named(*max(filled))}, smallest {named(*min(filled))}"
    average = round(total / len(filled), 2).normalize()
    return f"{table.columns[column][:CELL_WIDTH]}, all rows: total {total}, average {average:f}, {extremes}."


def _group_figures(table: Table, label: int, numeric: list[int], words: list[str]) -> str:
    groups: dict[str, list[list[str]]] = {}
    for row in table.rows:
        groups.setdefault(row[label], []).append(row)

    def describe(name: str) -> str:
        amounts = {column: Table(table.columns, groups[name]).amounts(column) for column in numeric}
        totals = [f"total {table.columns[column]} {sum(filter(None, amounts[column]))}" for column in numeric]
        return f"{name[:CELL_WIDTH]}: {', '.join([f'{len(groups[name])} rows', *totals])}"

    def priority(name: str) -> tuple[bool, int]:
        return any(word and word in name.casefold() for word in words), len(groups[name])

    shown = sorted(groups, key=priority, reverse=True)[:SHOWN_GROUPS]
    rest = f"; and {len(groups) - len(shown)} more" if len(groups) > len(shown) else ""
    return f"By {table.columns[label][:CELL_WIDTH]}: {'; '.join(map(describe, shown))}{rest}."


def _numeric_columns(table: Table) -> list[int]:
    return [column for column in range(len(table.columns)) if table.is_numeric(column)][-SHOWN_COLUMNS:]


def _column_named(table: Table, name: str) -> int:
    names = [column.casefold() for column in table.columns]
    hint = did_you_mean(name, table.columns, f"The columns are {', '.join(table.columns)}.")
    require(name.casefold() in names, f"There is no column {name!r}.", hint)
    return names.index(name.casefold())


def _natural_order(text: str) -> list[str]:
    """So that 9 comes before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text.casefold())]


def _read(root: Path, path: str) -> str:
    place = locate(root, path)
    with explaining_errors(root, place), open_file(root, place) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES or b"\0" in content:
        raise MeshError(Reason.FILE_UNUSABLE, f"{path} is binary, or over 16 MiB.", "Use run_shell on it.")
    return content.decode("utf-8-sig", "replace")
