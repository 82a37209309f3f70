"""Text for a small window: the head, the first failure and the tail of any amount of output, in bounded memory."""

import re

HEAD_BYTES = 2000
TAIL_BYTES = 2000
FAILURE_BYTES = 1500
# How far past the head a failure is looked for.
SEARCHED_BYTES = 2**20
FAILURE = re.compile(
    rb"^ {0,8}(FAIL|--- FAIL|ERROR:|not ok |Traceback |panic:|error(\[\w+\])?:|_{3,} \w)", re.MULTILINE
)


class Excerpt:
    def __init__(self) -> None:
        self._start = bytearray()
        self._tail = b""
        self.size = 0

    @property
    def dropped(self) -> int:
        return self.size - sum(len(piece) for _, piece in self._pieces())

    def add(self, chunk: bytes) -> None:
        self._start += chunk[: HEAD_BYTES + SEARCHED_BYTES - len(self._start)]
        self._tail = (self._tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]
        self.size += len(chunk)

    def __str__(self) -> str:
        text = b""
        shown_to = 0
        for offset, piece in self._pieces():
            if offset > shown_to:
                text += f"\n[... {offset - shown_to:,} bytes dropped ...]\n".encode()
            text += piece
            shown_to = offset + len(piece)
        return text.decode(errors="replace")

    def _pieces(self) -> list[tuple[int, bytes]]:
        """Each with its offset. A test runner may print its one failure between hundreds of passes."""
        if self.size <= HEAD_BYTES + TAIL_BYTES:
            return [(0, bytes(self._start))]
        tail_offset = self.size - TAIL_BYTES
        pieces = [(0, bytes(self._start[:HEAD_BYTES])), (tail_offset, self._tail)]
        if failure := FAILURE.search(self._start, 0, tail_offset):
            start = max(failure.start(), HEAD_BYTES)
            end = min(failure.start() + FAILURE_BYTES, tail_offset)
            if start < end:
                pieces.insert(1, (start, bytes(self._start[start:end])))
        return pieces


def printable(name: str) -> str:
    """A file's name may be bytes that protobuf will not take as text."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
