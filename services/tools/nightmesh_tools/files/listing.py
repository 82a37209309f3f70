"""Finding files and text in a folder. Totals are exact; only the first few results are held."""

import heapq
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath

from nightmesh.core.errors import require
from nightmesh.server.paging import page_of
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable
from nightmesh_tools.files.boundary import explaining_errors, locate, open_file, status_of, walk
from nightmesh_tools.files.reading import is_binary, lines_of, shortened

PEEKED_FILES = 5
MAX_PEEKED_LINES = 20
SHOWN_MATCHES = 30
LINE_WIDTH = 200


def list_files(root: Path, request: pb.ListFilesRequest) -> pb.ListFilesResponse:
    totals = Counter[bool]()

    def counted() -> Iterator[tuple[str, bool]]:
        for path, entry in _matching(root, request.path, request.pattern, recursive=request.recursive):
            is_folder = entry.is_dir(follow_symlinks=False)
            totals[is_folder] += 1
            yield path, is_folder

    page, token = page_of(counted(), lambda found: found[0], request)
    entries = [
        pb.FileEntry(path=printable(path), is_folder=is_folder, size_bytes=0 if is_folder else _size(root, path))
        for path, is_folder in page
    ]
    return pb.ListFilesResponse(
        entries=entries, total_files=totals[False], total_folders=totals[True], next_page_token=token
    )


def peek_files(root: Path, request: pb.PeekFilesRequest) -> pb.PeekFilesResponse:
    response = pb.PeekFilesResponse()

    def counted() -> Iterator[str]:
        for path in _files(root, request.path, request.pattern):
            response.total_files += 1
            yield path

    for path in heapq.nsmallest(PEEKED_FILES, counted()):
        peek = response.files.add(path=printable(path))
        with suppress(OSError), open_file(root, PurePosixPath(path)) as file:
            peek.binary = is_binary(file)
            lines = islice(lines_of(file), 0 if peek.binary else min(request.lines or 3, MAX_PEEKED_LINES))
            peek.text = "\n".join(shortened(line, LINE_WIDTH) for line in lines)
    return response


def search_files(root: Path, request: pb.SearchFilesRequest) -> pb.SearchFilesResponse:
    require(request.text and "\n" not in request.text, "`text` must be one line.", "Give a word or phrase to find.")
    response = pb.SearchFilesResponse()
    wanted = request.text.casefold()

    def counted() -> Iterator[tuple[str, int, str]]:
        for path in _files(root, request.path, request.pattern):
            with suppress(OSError), open_file(root, PurePosixPath(path)) as file:
                for number, line in enumerate(() if is_binary(file) else lines_of(file), 1):
                    if wanted in line.casefold():
                        response.total_matches += 1
                        yield path, number, shortened(line, LINE_WIDTH)

    for path, number, line in heapq.nsmallest(SHOWN_MATCHES, counted()):
        response.matches.add(path=printable(path), line=number, text=line)
    return response


def _matching(root: Path, folder: str, pattern: str, *, recursive: bool) -> Iterator[tuple[str, os.DirEntry[str]]]:
    require(len(pattern) <= 256, "`pattern` is over 256 characters.", "Give a glob such as *.log.")
    start = locate(root, folder)
    by_path = "/" in pattern
    # fnmatch's `*` crosses folders, so `**/` only has to be allowed to match nothing.
    glob = pattern.removeprefix("./").replace("/**/", "/*")
    globs = [glob, glob.removeprefix("**/")]
    with explaining_errors(root, start):
        for path, entry in walk(root, start, recursive=recursive or by_path):
            names = (path, path.removeprefix(f"{start}/")) if by_path else (entry.name,)
            if not pattern or any(fnmatchcase(name, glob) for name in names for glob in globs):
                yield path, entry


def _files(root: Path, path: str, pattern: str) -> Iterator[str]:
    place = locate(root, path)
    if os.path.isfile(root / place):  # noqa: PTH113  Path.is_file raises on a long name
        return iter([str(place)])
    found = _matching(root, path, pattern, recursive=True)
    return (file for file, entry in found if entry.is_file(follow_symlinks=False))


def _size(root: Path, path: str) -> int:
    with suppress(OSError):
        return status_of(root, PurePosixPath(path)).st_size
    return 0
