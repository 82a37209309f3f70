"""FindCode: the definitions that an item is about, what they rely on, and the tests that judge them.

It narrows in two steps, as Agentless does: first to a few files, by the words that they hold, then to definitions.
"""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nightmesh.core.errors import MeshError, require
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.code.clues import NAME, Clues, read_clues
from nightmesh_tools.code.languages import language_of
from nightmesh_tools.code.outline import Definition, Outline, text_of
from nightmesh_tools.code.sources import read_source
from nightmesh_tools.git.git import Git
from nightmesh_tools.workspaces.protection import is_test_path
from nightmesh_tools.workspaces.workspace import Workspace

MAX_SEARCHED_FILES = 20_000
MAX_PARSED_FILES = 30
MAX_TARGETS = 3
MAX_TESTS = 4
# In characters. A small model reads slowly, and loses its way in a long prompt.
WHOLE_FILE = 1500
LONGEST_TARGET = 8000
IMPORTS = 1000
HELPERS = 1200
TESTS = 1000
LINES_AROUND = 8


@dataclass(frozen=True)
class Found:
    path: str
    outline: Outline
    definition: Definition

    @property
    def text(self) -> str:
        return self.outline.text_between(self.definition.first_node, self.definition.whole.end_byte)


def find_code(workspace: Workspace, request: pb.FindCodeRequest) -> pb.FindCodeResponse:
    require(workspace.managed, "This call needs git.", "Open a `managed` workspace.")
    tracked = Git(workspace.git_dir, workspace.root).paths("ls-tree", "-r", "--name-only", "HEAD")
    paths = {path for path in tracked if language_of(path) and path.isprintable()}
    clues = read_clues(request, paths)
    outlines = _outline_likely_files(workspace.root, paths, clues)
    code = {path: outline for path, outline in outlines.items() if not is_test_path(path)}
    tests = {path: outline for path, outline in outlines.items() if path not in code}

    targets = _choose_targets(code, clues)
    response = pb.FindCodeResponse(targets=[_target_snippet(target) for target in targets])
    for path in clues.named_files:
        is_covered = any(target.path == path for target in targets)
        if not is_covered and language_of(path) and not is_test_path(path):
            response.targets.append(_file_snippet(path, "", is_new=path not in paths))
    for path in dict.fromkeys(target.path for target in response.targets):
        if path in code:
            response.context.extend(_surroundings(path, code[path], targets))
    names = {target.definition.name for target in targets} or clues.code_names
    response.tests.extend(_choose_tests(tests, clues, names))
    return response


def _outline_likely_files(root: Path, paths: set[str], clues: Clues) -> dict[str, Outline]:
    pointed_at = dict.fromkeys([*clues.named_files, *clues.check_files, *(path for path, _ in clues.frames)])
    words_in = {}
    for path in sorted(paths, key=lambda path: (path.count("/"), path))[:MAX_SEARCHED_FILES]:
        with suppress(MeshError):
            source = read_source(root, path)
            words_in[path] = [name for name in clues.names if name in source]
    files_with = Counter(word for words in words_in.values() for word in words)

    def weight(path: str) -> float:
        """Rare words say more."""
        rarities = {word: math.log(1 + len(words_in) / files_with[word]) for word in words_in[path]}
        return sum(rarity * (5 if word in clues.code_names else 1) for word, rarity in rarities.items())

    outlines = {}
    for path in list(dict.fromkeys([*pointed_at, *sorted(words_in, key=weight, reverse=True)]))[:MAX_PARSED_FILES]:
        if language := language_of(path):
            with suppress(MeshError):
                outlines[path] = Outline(read_source(root, path).replace("\r\n", "\n").encode(), language)
    return outlines


def _choose_targets(code: dict[str, Outline], clues: Clues) -> list[Found]:
    scored = []
    for path, outline in code.items():
        for definition in outline.definitions:
            found = Found(path, outline, definition)
            if (score := _target_score(found, clues)) and len(found.text) <= LONGEST_TARGET:
                scored.append((score, found))
    scored.sort(key=lambda pair: -pair[0])
    best = [found for score, found in scored if score >= scored[0][0] - 1]
    # A class adds nothing to its own method.
    scopes = {".".join(found.definition.scope) for found in best}
    return [found for found in best if found.definition.full_name not in scopes][:MAX_TARGETS]


def _target_score(found: Found, clues: Clues) -> int:
    """0 unless two signs agree, since many a function is called `first` or `run`."""
    definition = found.definition
    name = NAME.findall(definition.name)[-1:] or [""]
    is_named = name[0] in clues.names
    is_in_output = definition.members is None and any(map(definition.holds_line, clues.frames_in(found.path)))
    if not is_named and not is_in_output:
        return 0
    if clues.named_files and found.path not in clues.named_files and not is_in_output:
        return 0
    check_words = {_plain(word) for word in clues.check_names}
    signs = [
        (3, is_named),
        (2, name[0] in clues.code_names),
        (2, is_in_output),
        (2, definition.is_stub),
        (2, _plain(name[0]) in check_words),
        (1, found.path in clues.named_files),
        (1, any(scope in clues.names for scope in definition.scope)),
    ]
    weights = [weight for weight, holds in signs if holds]
    return sum(weights) if len(weights) >= 2 or is_in_output else 0


def _plain(name: str) -> str:
    """The same for `first_true`, `test_first_true` and `FirstTrueTests`."""
    return re.sub(r"^test|tests?$", "", name.replace("_", "").lower())


def _target_snippet(found: Found) -> pb.Snippet:
    snippet = _snippet(found)
    definition = found.definition
    if definition.is_stub and definition.body:
        opening = next((child for child in definition.node.children if child.type == ":"), None)
        opening = opening or definition.body.prev_sibling or definition.body
        end = definition.body.start_byte + 1 if text_of(definition.body).startswith("{") else opening.end_byte
        snippet.stub_head = found.outline.text_between(definition.whole, end) + "\n"
    return snippet


def _snippet(found: Found) -> pb.Snippet:
    snippet = _file_snippet(found.path, found.text)
    snippet.name = found.definition.full_name
    return snippet


def _file_snippet(path: str, text: str, *, is_new: bool = False, is_whole_file: bool = False) -> pb.Snippet:
    language = language_of(path)
    name = language.name if language else ""
    return pb.Snippet(path=path, language=name, text=text, is_new=is_new, is_whole_file=is_whole_file)


def _surroundings(path: str, outline: Outline, targets: list[Found]) -> list[pb.Snippet]:
    """A short file whole. Of a long one, its imports and the definitions that the targets refer to."""
    if len(outline.source) <= WHOLE_FILE:
        return [_file_snippet(path, outline.source.decode(), is_whole_file=True)]
    imports = "\n".join(" ".join(text_of(node).split()) for node in outline.imports)
    snippets = [_file_snippet(path, _whole_lines(imports, IMPORTS))] if imports else []
    own = [target for target in targets if target.path == path]
    used = set(re.findall(r"(\w+)\(|\b([A-Z_]{3,})\b", " ".join(target.text for target in own)))
    names = {called or constant for called, constant in used} - {target.definition.name for target in own}
    scopes = {target.definition.scope for target in own} - {()}
    room = HELPERS
    for definition in outline.definitions:
        found = Found(path, outline, definition)
        sets_up_class = definition.scope in scopes and definition.name in ("__init__", "constructor", "new")
        is_its_type = (definition.name,) in scopes and definition.members is None
        is_called = definition.name in names and definition.scope in {(), *scopes}
        if (is_called or sets_up_class or is_its_type) and len(found.text) <= room:
            snippets.append(_snippet(found))
            room -= len(found.text)
    return snippets


def _choose_tests(tests: dict[str, Outline], clues: Clues, names: set[str]) -> list[pb.Snippet]:
    """From the one file that the check or its output points at, or else that says most about `names`."""

    def relevance(path: str) -> tuple[bool, bool, int]:
        words = NAME.findall(tests[path].source.decode())
        return path in clues.check_files, bool(clues.frames_in(path)), sum(word in names for word in words)

    if not tests:
        return []
    path = max(tests, key=relevance)
    outline = tests[path]
    if len(outline.source) <= TESTS:
        return [_file_snippet(path, outline.source.decode(), is_whole_file=True)]
    checked = clues.check_names - set(NAME.findall(path))

    def rank(found: Found) -> tuple[bool, bool, bool]:
        definition = found.definition
        is_checked = bool({definition.name, *definition.scope} & checked)
        has_failed = any(map(definition.holds_line, clues.frames_in(path)))
        return is_checked, has_failed, bool(names & set(NAME.findall(found.text)))

    candidates = [Found(path, outline, test) for test in outline.definitions if test.members is None]
    ranked = sorted(((rank(found), found) for found in candidates), key=lambda pair: pair[0], reverse=True)
    snippets = []
    room = TESTS
    for signs, found in ranked[:MAX_TESTS]:
        if any(signs) and signs[0] == ranked[0][0][0] and len(found.text) <= room:
            snippets.append(_snippet(found))
            room -= len(found.text)
    return snippets or [_file_snippet(path, _lines_near(outline, clues.frames_in(path), names))]


def _lines_near(outline: Outline, frames: list[int], names: set[str]) -> str:
    """For tests that are calls and not definitions, as in JavaScript. With no clue, the start shows their style."""
    lines = outline.source.decode().splitlines()
    mentions = [number for number, line in enumerate(lines, 1) if any(f"{name}(" in line for name in names)]
    centre = next(iter(frames or mentions), 1)
    return _whole_lines("\n".join(lines[max(0, centre - LINES_AROUND) : centre + 2 * LINES_AROUND]), TESTS)


def _whole_lines(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most].rpartition("\n")[0]
