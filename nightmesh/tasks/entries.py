"""What is read from a checklist, whatever its format."""

from dataclasses import dataclass, field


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
