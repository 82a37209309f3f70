"""Cutting a file's text into passages."""

from collections.abc import Iterator
from itertools import groupby

from nightmesh.v1.tools_pb2 import Passage

PASSAGE_BYTES = 700
# Fewer equal lines than this may be rows of a table, and are all shown.
REPEATED_LINES = 10


def passages_of(text: str) -> list[Passage]:
    passages: list[Passage] = []
    size = PASSAGE_BYTES
    for start, end, line in _pieces(text):
        length = len(line.encode())
        if size + length > PASSAGE_BYTES:
            passages.append(Passage(start_line=start))
            size = 0
        passages[-1].text += line
        passages[-1].end_line = end
        size += length
    return passages


def _pieces(text: str) -> Iterator[tuple[int, int, str]]:
    """Lines with their first and last number. A long run of one line is said once, and a long line is cut up."""
    number = 1
    width = PASSAGE_BYTES // 3  # a Chinese character takes three bytes
    for line, run in groupby(text.splitlines()):
        count = sum(1 for _ in run)
        if count >= REPEATED_LINES:
            yield number, number + count - 1, f"{line[:width]} [{count} such lines]\n"
        else:
            for place in range(number, number + count):
                for piece in _cut(f"{line}\n", width):
                    yield place, place, piece
        number += count


def _cut(line: str, width: int) -> Iterator[str]:
    start = 0
    while len(line) - start > width:
        end = line.rfind(" ", start, start + width) + 1 or start + width
        yield line[start:end]
        start = end
    yield line[start:]
