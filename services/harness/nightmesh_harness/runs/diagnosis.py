"""Reading what a check printed: whether it can run at all, and the part that says why it failed. It does no I/O."""

import re
from collections.abc import Collection

from nightmesh.core.escape_codes import without_escape_codes
from nightmesh.core.plain import enum_word
from nightmesh.v1.tools_pb2 import CommandResult

NO_TESTS = re.compile(
    r"no tests (ran|found|to run)|Ran 0 tests|No test files found|^(#|ℹ) tests 0$", re.IGNORECASE | re.MULTILINE
)
# How shells, make, npm and interpreters name a thing that is not there.
MISSING_PROGRAM = re.compile(
    r"^\S*sh: (?:line )?(?:\d+: )?([^\s:]+): (?:command )?not found$"
    r"|^(?:make\S*|\S*env|timeout): .*?([^\s:'‘’]+)['’]?: (?:No such file or directory|Permission denied)$"
    r"|No rule to make target ['‘`]([^'’]+)"
    r"|Missing script: \"?([^\s\"]+)"
    r"|no such command: `([^`]+)"
    r"|No targets specified and no (makefile) found",
    re.MULTILINE,
)
# A shell says the same of a file that it cannot redirect, so this counts only with its codes for a missing program.
MISSING_PATH = re.compile(r"^\S*sh: (?:line \d+: )?([^\s:]+): ", re.MULTILINE)
CANNOT_EXECUTE = (126, 127)
MISSING_MODULE = re.compile(
    r"No module named '?([\w.]+)|Cannot find (?:module|package) '([^'./][^']*)'"
    r"|no required module provides package (\S+);"
)
NEEDS_NETWORK = re.compile(
    r"module lookup disabled|^go: downloading|^error: failed to (download|get `)|^npm .*EAI_AGAIN", re.MULTILINE
)

FAILURE_STARTS = re.compile(r"^\W*(FAIL|ERROR|Traceback|not ok|error\b|panic|thread '|_{3,} \w|E {3})|Error\b|[✖●✗]")
NOISE = re.compile(r"^[\s=_~^.*-]*$|^\s*at .*(node:|node_modules)|^Ran \d+ test|^FAILED \(|^[.FEsx]+\s*(\[.*\])?$")
LIBRARY_FRAME = re.compile(r'^\s*File "(<frozen|.*/(lib/python|site-packages))')
WORKSPACE_PATH = re.compile(r"/[^\s\"']*/workspaces/[^/\s]+/tree/")
LONGEST_LINE = 300


def how_it_failed(result: CommandResult) -> str:
    if result.limit:
        return f"was stopped at its {enum_word(CommandResult.Limit.DESCRIPTOR, result.limit)} limit"
    return f"exited with {result.exit_code}"


def ran_no_tests(result: CommandResult) -> bool:
    return NO_TESTS.search(result.output) is not None


def why_it_cannot_run(result: CommandResult, to_be_made: Collection[str]) -> str:
    """The cause and its fix, or nothing for a check that ran. `to_be_made` has the words of the task's items."""
    if not result.exit_code:
        return ""
    if result.limit == CommandResult.LIMIT_TIME:
        return "It was stopped at its time limit. Raise `check_timeout`, or check fewer tests."
    if result.limit:
        return f"It {how_it_failed(result)}. Check fewer tests, or raise that limit (see docs/settings.md)."

    output = without_escape_codes(result.output)
    unless = "If an item is to create it, name it in that item."
    programs = _names_found(MISSING_PROGRAM, output)
    if result.exit_code in CANNOT_EXECUTE:
        programs += _names_found(MISSING_PATH, output)
    for name in programs:
        if not _is_among(name.rpartition("/")[2], to_be_made):
            return f"`{name}` is missing or cannot be run. Correct the check, or install it in `setup`. {unless}"
    for name in _names_found(MISSING_MODULE, output):
        if not any(_is_among(part, to_be_made) for part in name.split(".")):
            return f"The module `{name}` cannot be imported. Correct the check, or install it in `setup`. {unless}"
    if NEEDS_NETWORK.search(output):
        return "It needs the network, which a check lacks. Fetch its packages in `setup`, or set `network: true`."
    if result.exit_code in CANNOT_EXECUTE and not programs:
        return f"A program is missing (it {how_it_failed(result)}). Correct the check, or install it in `setup`."
    return ""


def what_matters(output: str, most: int) -> str:
    """Up to `most` characters from the first failure on, without libraries' frames, rules and repeated lines."""
    lines = WORKSPACE_PATH.sub("", without_escape_codes(output)).splitlines()
    start = next((number for number, line in enumerate(lines) if FAILURE_STARTS.search(line)), None)
    kept = list(dict.fromkeys(_without_noise(lines[max(0, (start or 0) - 3) :])))
    text = "\n".join(kept)
    if len(text) <= most:
        return text
    if start is None:
        return text[-most:].partition("\n")[2] or text[-most:]
    # The start names the failure. A long trace, though, ends with its cause.
    head = text[: most * 2 // 3].rpartition("\n")[0]
    tail = text[-most // 3 :].partition("\n")[2]
    return f"{head}\n[...]\n{tail}"


def _without_noise(lines: list[str]) -> list[str]:
    kept = []
    in_library_frame = False
    for line in lines:
        in_library_frame = bool(LIBRARY_FRAME.match(line)) or (in_library_frame and line.startswith("    "))
        if not in_library_frame and not NOISE.search(line):
            kept.append(line.rstrip()[:LONGEST_LINE])
    return kept


def _names_found(pattern: re.Pattern[str], output: str) -> list[str]:
    lines = "\n".join(line[:LONGEST_LINE] for line in output.splitlines())
    return [next(group for group in match.groups() if group) for match in pattern.finditer(lines)]


def _is_among(name: str, words: Collection[str]) -> bool:
    stem = name.lower().partition(".")[0].removeprefix("test_")
    return all(part in words for part in re.findall(r"\w+", stem, re.ASCII))
