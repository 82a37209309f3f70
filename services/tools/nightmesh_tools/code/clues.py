"""What an item, its check and the check's output say about where the work is. It does no I/O."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

from nightmesh.v1.tools_pb2 import FindCodeRequest
from nightmesh_tools.code.languages import language_of

# ASCII only, so that a name stands out from the Chinese around it.
NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
PATH = re.compile(r"[\w@./-]{1,300}\.[A-Za-z]{1,4}\b", re.ASCII)
# `File "a.py", line 3` and `a.go:3`.
FRAME = re.compile(r"""([^\s"'():]{1,300}\.[A-Za-z]{1,4})(?:", line |:)(\d{1,7})""")
MAX_TEXT = 20_000


@dataclass(frozen=True)
class Clues:
    named_files: list[str]  # in the item; some may not exist yet
    check_files: list[str]
    names: set[str]  # every word of the item
    code_names: set[str]  # those written as code: `x`, x(), snake_case or camelCase
    check_names: set[str]
    frames: list[tuple[str, int]]  # the places in the check's output, in its order

    def frames_in(self, path: str) -> list[int]:
        return [line for place, line in self.frames if place == path]


def read_clues(request: FindCodeRequest, paths: Collection[str]) -> Clues:
    item = request.description[:MAX_TEXT]
    check = request.check[:MAX_TEXT]
    written = [path for path in PATH.findall(item) if language_of(path)]
    named = [*request.files, *(_resolve(path, paths) or path.removeprefix("./") for path in written)]
    prose = PATH.sub(lambda match: " " if match[0] in written else match[0], item)
    names = set(NAME.findall(prose))
    marked = NAME.findall(" ".join(re.findall(r"`[^`]*`|\w{1,200}\(", prose, re.ASCII)))
    frames = [(_resolve(path, paths), int(line)) for path, line in FRAME.findall(request.output[:MAX_TEXT])[:100]]
    return Clues(
        named_files=list(dict.fromkeys(named)),
        check_files=_files_in_command(check, paths),
        names=names,
        code_names={*marked, *(name for name in names if re.search(r"_|[a-z][A-Z]", name))},
        check_names=set(NAME.findall(check)),
        frames=[(path, line) for path, line in frames if path],
    )


def _resolve(written: str, paths: Collection[str]) -> str:
    """The file meant by a whole path, by a path's end such as `utils.py`, or by an absolute one."""
    written = written.removeprefix("./")
    if written in paths:
        return written
    if written.startswith("/"):
        if "-packages/" in written or "/node_modules/" in written or "/lib/python" in written:
            return ""
        return max((path for path in paths if written.endswith(f"/{path}")), key=len, default="")
    return min((path for path in paths if path.endswith(f"/{written}")), key=len, default="")


def _files_in_command(command: str, paths: Collection[str]) -> list[str]:
    """By path, or by a dotted module name such as `tests.test_shop.PriceTests`."""
    as_path = command.replace(".", "/")
    found = []
    for path in paths:
        stem = str(PurePosixPath(path).with_suffix(""))
        if stem in as_path and re.search(rf"(?<![\w-]){re.escape(stem)}(?![\w-])", as_path):
            found.append(path)
    return found
