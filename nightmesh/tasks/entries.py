"""What is read from a checklist, whatever its format."""

import re
from dataclasses import dataclass, field

# A terminal's escape sequences, then the other control characters and those that reverse the direction of text.
ESCAPE_CODES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]P^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


@dataclass(frozen=True)
class Entry:
    description: str
    id: str = ""
    check: str = ""
    ticked: bool = False


@dataclass(frozen=True)
class Checklist:
    goal: str = ""
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was left out or not understood, for the user


def without_escape_codes(text: str) -> str:
    """Text pasted from a terminal brings its colours, which would end up in commit subjects."""
    return ESCAPE_CODES.sub("", text)
