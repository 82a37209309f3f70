"""Choosing what a model is shown of a folder: the files that a request names, then the best matches."""

import posixpath
import re
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cachetools import LRUCache

from nightmesh.core.errors import MeshError
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.code.languages import language_of
from nightmesh_tools.figures.tally import figures_of
from nightmesh_tools.files.boundary import locate
from nightmesh_tools.search.index import HAN_CHARACTER, FolderIndex, Hit, query_words, read_text
from nightmesh_tools.search.secrets import without_secrets
from nightmesh_tools.search.splitting import passages_of

INDEXED_FOLDERS = 4
USUAL_TOKENS = 800
MAX_QUERY_CHARACTERS = 2000
MAX_HITS = 6
# A passage is shown if it scores at least this share of the best one.
SCORE_SHARE = 0.35
# A folder of up to this many files is listed whole.
LISTED_FILES = 30
LISTED_CHARACTERS = 800
LISTED_GROUPS = 12
MAX_NAMED_FILES = 4
HEADING_TOKENS = 12
PATH_LIKE = re.compile(r"[\w./-]{2,200}")


class FolderSearch:
    def __init__(self) -> None:
        self._indexes: LRUCache[Path, tuple[FolderIndex, threading.Lock]] = LRUCache(INDEXED_FOLDERS)
        self._lock = threading.Lock()

    def find_passages(self, root: Path, request: pb.FindPassagesRequest) -> pb.FindPassagesResponse:
        with self._lock:
            if root not in self._indexes:
                self._indexes[root] = FolderIndex(root), threading.Lock()
            index, lock = self._indexes[root]
        with lock:
            index.refresh()
            response = pb.FindPassagesResponse(overview=_overview(index), unread_files=index.unread_files)
            response.paths.extend(index.paths if _is_listed_whole(index) else [])
            room = (request.max_tokens or USUAL_TOKENS) - _tokens(response.overview)
            shown: set[tuple[str, int]] = set()
            for passage in _candidates(root, index, _shortened(request.query), room):
                cost = _tokens(passage.path + passage.text + passage.figures) + HEADING_TOKENS
                if cost <= room and (passage.path, passage.start_line) not in shown:
                    shown.add((passage.path, passage.start_line))
                    response.passages.append(passage)
                    room -= cost
            return response


def _candidates(root: Path, index: FolderIndex, query: str, room: int) -> Iterator[pb.Passage]:
    """Passages, best first: those of named files, then search hits, then short files as filler."""
    words = query_words(query)
    described: set[str] = set()

    def with_figures(passage: pb.Passage, path: str) -> pb.Passage:
        text = read_text(root, path)
        passage.path = path
        passage.total_lines = len(text.splitlines())
        if path not in described:
            described.add(path)
            passage.figures = figures_of(path, text, words)
        return passage

    def guarded(passage: pb.Passage, path: str) -> pb.Passage:
        with_figures(passage, path)
        passage.text = without_secrets(passage.text)
        passage.figures = without_secrets(passage.figures)
        return passage

    named = _named_files(root, index, query)
    for path in named:
        parts = passages_of(read_text(root, path))
        if sum(_tokens(part.text) + HEADING_TOKENS for part in parts) > room // len(named):
            other_words = [word for word in words if word not in query_words(path)]
            hits = index.search(other_words, 2, path) if index.has(path) else []
            parts = [*(hit.passage for hit in hits), parts[0], parts[-1]]
        yield from (with_figures(part, path) for part in parts)

    hits = index.search(words, MAX_HITS)
    for hit in hits:
        if hit.score >= SCORE_SHARE * hits[0].score:
            yield guarded(hit.passage, hit.passage.path)

    # The request may be in other words, or another language, than the file. A small folder can just be read.
    if words and not named and not _is_clear_match(hits, words) and len(index.paths) <= LISTED_FILES:
        for path in sorted(filter(index.has, index.paths), key=index.size_of):
            parts = passages_of(read_text(root, path))
            if len(parts) == 1:
                parts[0].is_filler = True
                yield guarded(parts[0], path)


def _is_clear_match(hits: list[Hit], words: list[str]) -> bool:
    names = {word for hit in hits for word in query_words(Path(hit.passage.path).stem)}
    return bool(names.intersection(words)) or any(hit.words_matched > min(2, len(words) / 2) for hit in hits)


def _named_files(root: Path, index: FolderIndex, query: str) -> list[str]:
    """A file that the user names is read even if it is ignored, or looks like a secret."""
    names = dict.fromkeys(name for word in PATH_LIKE.findall(query) for name in _possible_names(word))
    if not names:
        return []
    by_name: dict[str, list[str]] = {}
    for path in index.paths:
        by_name.setdefault(path.rpartition("/")[2].casefold(), []).append(path)
    found: list[str] = []
    for name in names:
        try:
            path = str(locate(root, name))
        except MeshError:
            continue
        if read_text(root, path):
            found.append(path)
        else:
            found += by_name.get(name.casefold(), [])
    return list(dict.fromkeys(found))[:MAX_NAMED_FILES]


def _possible_names(word: str) -> list[str]:
    """Chinese has no spaces, so a name may begin after any of its characters, and end before one."""
    mark = max(word.rstrip(".").rfind("."), word.rfind("/"))
    if mark < 0:
        return []
    following = HAN_CHARACTER.search(word, mark)
    name = word[: following.start()] if following and word[mark] == "." else word
    starts = [0, *(found.end() for found in HAN_CHARACTER.finditer(name, 0, mark))]
    return [name[start:].rstrip(".") for start in starts[-20:]]


def _is_listed_whole(index: FolderIndex) -> bool:
    return len(index.paths) <= LISTED_FILES and sum(map(len, index.paths)) <= LISTED_CHARACTERS


def _overview(index: FolderIndex) -> str:
    paths = index.paths
    caveat = ", not counting ignored or secret ones" if index.leaves_files_out else ""
    if not paths:
        return f"The folder has no files{caveat}."
    lines = [f"The folder has {len(paths)} files{caveat}:"]
    is_listed = _is_listed_whole(index)
    for kind, count in Counter(map(_type_of, paths)).most_common(LISTED_FILES if is_listed else LISTED_GROUPS):
        names = ": " + ", ".join(path for path in paths if _type_of(path) == kind) if is_listed else ""
        lines.append(f"{count} {kind}{names}")
    tops = Counter(path.partition("/")[0] for path in paths if "/" in path).most_common(LISTED_GROUPS)
    if tops:
        lines.append(f"Files under each folder: {', '.join(f'{top[:60]}/ has {count}' for top, count in tops)}.")
    if len(paths) > 1 and (extremes := index.extremes()):
        largest, latest = extremes
        lines.append(f"The largest is {largest} ({index.size_of(largest):,} bytes). The last changed is {latest}.")
    return "\n".join(lines)


def _type_of(path: str) -> str:
    suffix = posixpath.splitext(path)[1][:10] or "other"
    language = language_of(path)
    return f"{language.name.title()} files ({suffix})" if language else f"{suffix} files"


def _shortened(query: str) -> str:
    """Keeps the two ends of a long message, since the request comes before or after any pasted text."""
    half = MAX_QUERY_CHARACTERS // 2
    return query if len(query) <= MAX_QUERY_CHARACTERS else f"{query[:half]} {query[-half:]}"


def _tokens(text: str) -> int:
    """An estimate that leans high: three bytes of English or code, or one Chinese character."""
    return len(text.encode()) // 3
