"""A full-text index of one folder, in memory. Each refresh reads only the files that have changed."""

import os
import re
import sqlite3
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from nightmesh.core.terms import terms_of
from nightmesh.v1.tools_pb2 import Passage
from nightmesh_tools.excerpt import printable
from nightmesh_tools.files.boundary import open_file
from nightmesh_tools.search.ignored import unignored_files
from nightmesh_tools.search.secrets import holds_private_key, is_secret_path
from nightmesh_tools.search.splitting import passages_of

MAX_FILES = 50_000
MAX_FILE_BYTES = 4 * 2**20
MAX_INDEXED_BYTES = 128 * 2**20
# Files that are still unread after this long wait for the next request.
READING_SECONDS = 5
MAX_QUERY_WORDS = 40
PATH_WEIGHT = 2

HAN_CHARACTER = re.compile(r"[\u3400-\u9fff]")
WORD = re.compile(r"[\u3400-\u9fff]+|[^\W_\u3400-\u9fff]+")
SCHEMA = """CREATE VIRTUAL TABLE passages USING fts5(
    name, words, path UNINDEXED, start_line UNINDEXED, end_line UNINDEXED, tokenize = 'porter unicode61')"""


@dataclass(frozen=True)
class IndexedFile:
    version: tuple[int, int]  # when it last changed, and its size
    rows: range
    is_secret: bool = False


@dataclass(frozen=True)
class Hit:
    passage: Passage
    score: float
    words_matched: int


class FolderIndex:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(SCHEMA)
        self._files: dict[str, IndexedFile] = {}
        self._next_row = 1
        self._bytes = 0
        self.paths: list[str] = []  # of the files that may be shown
        self.unread_files = 0
        self.leaves_files_out = False

    def refresh(self) -> None:
        found = dict(islice(unignored_files(self._root), MAX_FILES + 1))
        versions = {path: _version(status) for path, status in found.items() if path == printable(path)}
        for path in [path for path, file in self._files.items() if versions.get(path) != file.version]:
            self._remove(path)

        deadline = time.monotonic() + READING_SECONDS
        self.unread_files = max(len(found) - MAX_FILES, 0)
        for path in sorted(versions.keys() - self._files.keys(), key=lambda path: (versions[path][1], path)):
            if time.monotonic() < deadline and self._bytes < MAX_INDEXED_BYTES:
                self._add(path, versions[path])
            else:
                self.unread_files += 1
        self._db.commit()
        self.paths = [path for path in versions if not self._is_secret(path)]
        self.leaves_files_out = len(self.paths) < len(found) or any(path.endswith(".gitignore") for path in found)

    def search(self, words: list[str], limit: int, path: str | None = None) -> list[Hit]:
        """Best first. Of equal passages the later wins, since the end of a log or a diary is its news."""
        if not words:
            return []
        phrases = [f'"{_spaced(word)}"' for word in words]
        rows = self._files[path].rows if path else range(self._next_row)
        query = f"""SELECT rowid, path, start_line, end_line, words, -bm25(passages, {PATH_WEIGHT}, 1) AS score
            FROM passages WHERE passages MATCH ? AND rowid >= ? AND rowid < ? ORDER BY score DESC, rowid DESC LIMIT ?"""
        found = self._db.execute(query, (" OR ".join(phrases), rows.start, rows.stop, limit)).fetchall()
        return [
            Hit(_passage(*columns), score, sum(self._matches(row, phrase) for phrase in phrases))
            for row, *columns, score in found
        ]

    def has(self, path: str) -> bool:
        return path in self._files and bool(self._files[path].rows)

    def size_of(self, path: str) -> int:
        return self._files[path].version[1]

    def extremes(self) -> tuple[str, str] | None:
        """The largest file and the one that changed last, once every file has been read."""
        if self.unread_files or not self.paths:
            return None
        return max(self.paths, key=self.size_of), max(self.paths, key=lambda path: self._files[path].version[0])

    def _matches(self, row: int, phrase: str) -> bool:
        query = "SELECT 1 FROM passages WHERE passages MATCH ? AND rowid = ?"
        return self._db.execute(query, (phrase, row)).fetchone() is not None

    def _is_secret(self, path: str) -> bool:
        return self._files[path].is_secret if path in self._files else is_secret_path(path)

    def _add(self, path: str, version: tuple[int, int]) -> None:
        text = "" if is_secret_path(path) else read_text(self._root, path)
        is_secret = is_secret_path(path) or holds_private_key(text)
        # A file with no text can still be found by its name.
        passages = [] if is_secret else passages_of(text) or [Passage()]
        rows = range(self._next_row, self._next_row + len(passages))
        self._db.executemany(
            "INSERT INTO passages (rowid, name, words, path, start_line, end_line) VALUES (?, ?, ?, ?, ?, ?)",
            [
                (row, _spaced(path), _spaced(passage.text), path, passage.start_line, passage.end_line)
                for row, passage in zip(rows, passages, strict=True)
            ],
        )
        self._next_row = rows.stop
        self._files[path] = IndexedFile(version, rows, is_secret)
        self._bytes += _counted_size(version)

    def _remove(self, path: str) -> None:
        file = self._files.pop(path)
        self._db.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", (file.rows.start, file.rows.stop))
        self._bytes -= _counted_size(file.version)


def query_words(text: str) -> list[str]:
    """The words to search for. Chinese is matched by pairs of characters, and the index stems English itself."""
    words: list[str] = []
    for word in WORD.findall(text.casefold()):
        terms = terms_of(word)
        if HAN_CHARACTER.match(word):
            words += terms
        elif terms:
            words.append(word)
    return list(dict.fromkeys(words))[-MAX_QUERY_WORDS:]


def read_text(root: Path, path: str) -> str:
    """Empty for a file that is binary, too large or unreadable."""
    try:
        with open_file(root, PurePosixPath(path)) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES or b"\0" in file.read(8000):
                return ""
            file.seek(0)
            return file.read(MAX_FILE_BYTES).decode("utf-8-sig", "replace")
    except OSError:
        return ""


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_ctime_ns, status.st_size


def _counted_size(version: tuple[int, int]) -> int:
    return version[1] if version[1] <= MAX_FILE_BYTES else 0


def _spaced(text: str) -> str:
    """Puts a control character around each Chinese character, so that the index takes it for a word."""
    return text if text.isascii() else HAN_CHARACTER.sub("\x1f\\g<0>\x1f", text)


def _passage(path: str, start_line: int, end_line: int, words: str) -> Passage:
    return Passage(path=path, start_line=start_line, end_line=end_line, text=words.replace("\x1f", ""))
