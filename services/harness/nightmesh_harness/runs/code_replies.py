"""Replies that are plain code: reading their blocks, and finding the file that each is for. It does no I/O."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from markdown_it import MarkdownIt

from nightmesh.v1.tools_pb2 import FindCodeResponse

PATH_LINE = re.compile(r"[\s*#`]*(?:File: *)?`?([\w@./-]+\.\w+)[\s*:`]*")
# What a model shows beside its code: how to run it, and what that prints.
NOT_CODE = {"console", "text", "txt", "output", "diff", "json", "shell", "sh", "bash"}


@dataclass(frozen=True)
class CodeBlock:
    path: str
    code: str


def code_blocks(reply: str, found: FindCodeResponse) -> list[CodeBlock]:
    """A block is for the path on the line above it, or else for the target that it names, or else for the first."""
    lines = reply.splitlines()
    blocks = []
    for token in MarkdownIt().parse(reply):
        if token.type != "fence" or not token.map or not token.content.strip():
            continue
        above = next((line for line in reversed(lines[: token.map[0]]) if line.strip()), "")
        words = set(re.findall(r"\w+", token.content))
        named = [target for target in found.targets if target.name.rpartition(".")[2] in words]
        target = next(iter([*named, *found.targets]), None)
        if written := PATH_LINE.fullmatch(above[:300]):
            blocks.append(CodeBlock(written[1], token.content))
        elif target and token.info.strip() not in NOT_CODE - {target.language}:
            blocks.append(CodeBlock(target.path, token.content))
    return blocks


def replaceable_in(path: str, found: FindCodeResponse) -> list[str]:
    """A model that has seen a part of a file may reuse a name from the rest, and must not replace that."""
    shown = [snippet for snippet in (*found.targets, *found.context) if snippet.path == path]
    if not shown or any(snippet.is_whole_file or snippet.is_new for snippet in shown):
        return []
    return [snippet.name for snippet in shown]


def new_test_path(found: FindCodeResponse, subject: str) -> str:
    """Beside the project's tests, and named as they are. Empty where there is no telling."""
    source = PurePosixPath(found.targets[0].path)
    if source.suffix == ".go":
        return str(source.with_name(f"{subject.lower()}_test.go"))
    if source.suffix == ".rs":
        return f"tests/{subject}.rs"
    if not found.tests:
        return f"tests/test_{subject}.py" if source.suffix == ".py" else ""
    sample = PurePosixPath(found.tests[0].path)
    if ending := re.search(r"([._-](test|spec)|Tests?)\.\w+$", sample.name):
        return str(sample.with_name(subject + ending[0]))
    return str(sample.with_name(f"test_{subject}{sample.suffix}"))
