"""Reading parts of a text file, in bounded memory whatever its size."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.files.boundary import explaining_errors, locate, open_file

WINDOW = 6000
MAX_LINE_BYTES = 2**20
CUT_MARK = "[... the rest of this line is dropped]"


def read_file(root: Path, request: pb.ReadFileRequest) -> pb.ReadFileResponse:
    start = request.start_line or 1
    end = request.end_line or None
    require(end is None or end >= start, "`end_line` is before `start_line`.", "Swap them.")
    lines: list[str] = []
    with open_text(root, request.path) as file:
        require_utf8(file, request.path)
        room = WINDOW
        for line in islice(lines_of(file), start - 1, end):
            if lines and len(line) > room:
                break
            lines.append(shortened(line, WINDOW))
            room -= len(line) + 1
        total = _count_lines(file)
    require(start <= max(total, 1), f"{request.path} has {total:,} lines.", "Give a lower `start_line`.")
    text = "".join(f"{line}\n" for line in lines)
    return pb.ReadFileResponse(text=text, start_line=start, end_line=start + len(lines) - 1, total_lines=total)


def tail_log(root: Path, request: pb.TailLogRequest) -> pb.TailLogResponse:
    with open_text(root, request.path) as file:
        size = file.seek(0, os.SEEK_END)
        start = file.seek(max(0, size - WINDOW))
        lines = list(islice(lines_of(file), WINDOW))
    whole = lines[1:] if start and len(lines) > 1 else lines
    return pb.TailLogResponse(text="".join(f"{line}\n" for line in whole[-(request.lines or 20) :]))


@contextmanager
def open_text(root: Path, path: str) -> Iterator[BinaryIO]:
    place = locate(root, path)
    with explaining_errors(root, place), open_file(root, place) as file:
        require_not_binary(file, path)
        yield file


def require_not_binary(file: BinaryIO, path: str) -> None:
    if is_binary(file):
        message = f"{path} is a binary file of {os.fstat(file.fileno()).st_size:,} bytes, or is in UTF-16."
        raise MeshError(Reason.FILE_UNUSABLE, message, "It cannot be shown or changed as text.")


def require_utf8(file: BinaryIO, path: str) -> None:
    """Refuses any other encoding, whose text a model would write back garbled. It rewinds the file."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    line = 1
    try:
        for chunk in iter(partial(file.read, 2**20), b""):
            line += decoder.decode(chunk).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        message = f"{path} is not UTF-8: line {line:,} has the byte 0x{error.object[error.start]:02X}."
        hint = "It is left as it is. Use run_shell for it, with iconv if you know its encoding."
        raise MeshError(Reason.FILE_UNUSABLE, message, hint) from None
    file.seek(0)


def is_binary(file: BinaryIO) -> bool:
    """Whether there is a NUL near the start, which is git's own test."""
    return b"\0" in os.pread(file.fileno(), 8000, 0)


def lines_of(file: BinaryIO) -> Iterator[str]:
    """The lines without their endings. A line over a megabyte is cut there."""
    while line := file.readline(MAX_LINE_BYTES):
        rest = line
        while len(rest) == MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = file.readline(MAX_LINE_BYTES)
        yield line.decode(errors="replace").removeprefix("\ufeff").rstrip("\r\n")


def shortened(line: str, limit: int) -> str:
    return line if len(line) <= limit else f"{line[:limit]} {CUT_MARK}"


def _count_lines(file: BinaryIO) -> int:
    file.seek(0)
    breaks = 0
    chunk = b"\n"
    for chunk in iter(partial(file.read, 2**20), b""):
        breaks += chunk.count(b"\n")
    return breaks + (not chunk.endswith(b"\n"))
