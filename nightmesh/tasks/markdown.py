"""Reading a Markdown checklist as its author meant it.

It is read line by line, because a Markdown parser follows the standard: it takes an indented box for code, and `-[ ]`
for prose. A line that looks like an item or a check and is not taken as one gets a note, so nothing is lost silently.
"""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from nightmesh.core.escape_codes import without_escape_codes
from nightmesh.tasks.entries import Checklist, Entry

MARKER = r"(?:[-*+•◦▪·–—]|\d{1,4}[.)、])"
BULLET = re.compile(rf"{MARKER} +")
BOX = re.compile(
    rf"(?:#{{1,6}} *)?(?:{MARKER} *){{0,3}}"
    r"(?:\\?[\[［【](?P<mark> *[xXｘＸ×✓✔√✅*~/>?!_.oO-]?\ufe0f? *)\\?[\]］】]|(?P<sign>[☐□⬜☑☒✅✔✓])\ufe0f?)"
    r"(?P<text>.*)"
)
ANY_BOX = re.compile(r"(?<![\w\]])\[(?: +| *[xX] *)\](?!\()|[☐☑☒]")
TICKS = frozenset("xXｘＸ×✓✔√✅☑☒")
# The space after the # may be missing, unless the line is indented: then it is more likely an item's tag.
HEADING = re.compile(r"(?: {1,3}(?=#+ ))?(#{1,6})(?: +|(?=[^\d#!\s]))(.*)")
UNDERLINE = re.compile(r"={3,}|-{3,}")
RULE = re.compile(r"([-*_=])(?: *\1){2,}")
FENCE = re.compile(r"(`{3,}(?=[^`]*$)|~{3,})")
QUOTE = re.compile(r"^ *(?:> ?)+")
LABEL = re.compile(r".*[:：][*_]*|(\*\*|__).+\1")
FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n|[ \t]+[^\[\n]*\n)+---\n")
COMMENT = re.compile(r"^[ \t]*<!--(?:(?!<!--).)*?-->", re.DOTALL | re.MULTILINE)
# Headings that say nothing about an item.
STATUS = re.compile(
    r"(to[ -]?dos?|tasks?|check ?list|backlog|done|completed?|doing|in progress|open|next|later)( list)?"
    r"|待办(事项)?|已完成",
    re.IGNORECASE,
)

CHECK_WORD = r"[*_]{0,2}(?:check|verify|检查|验证)[*_]{0,2} *[:：][*_]{0,2}"
COMMAND = r"(?P<ticks>`+)(?!`)(?P<command>(?:(?!(?P=ticks)).)+)(?P=ticks)"
# A check is a whole clause, so "Add a health check: `GET /x`" and "Check: `a` is sorted" stay prose.
CHECKS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"\s?[(（\[] *{CHECK_WORD}\s*{COMMAND}[ .]*[)）\]](?:[.。](?=\n|$))?",
        rf"\n *{CHECK_WORD} *\n+ *(?P<ticks>```+)\w*\n(?P<command>.+?)\n *(?P=ticks)",
        rf"(?:\n| ?[,;，；|—–→]| --?>?|(?<=[.!?。！？)`])) *{CHECK_WORD}\s*{COMMAND}[.。]? *(?=\n|$)",
    )
]
LIKE_A_CHECK = re.compile(
    rf"{CHECK_WORD}\s*`|[(（\n] *{CHECK_WORD}|[(（](?:test|run|checks|check) *:? *`", re.IGNORECASE
)
MAX_CONTEXT_CHARACTERS = 500
MAX_GOAL_CHARACTERS = 2000


@dataclass
class _Bullet:
    """A bullet, with or without a box."""

    number: int
    indent: int
    mark: str | None  # what is in its box; None if it has none
    lines: list[str]
    context: list[str]
    parents: list["_Bullet"]
    has_boxes: bool = False


@dataclass
class _Reader:
    bullets: list[_Bullet] = field(default_factory=list)
    notes: list[tuple[int, str]] = field(default_factory=list)
    goal: list[str] = field(default_factory=list)
    headings: dict[int, str] = field(default_factory=dict)  # by level
    lead_in: str = ""  # the paragraph or label above the current list
    open_bullets: list[_Bullet] = field(default_factory=list)  # outermost first
    after_blank: bool = True

    def read_heading(self, level: int, text: str, *, is_title: bool) -> None:
        self.open_bullets.clear()
        self.lead_in = ""
        self.headings = {outer: title for outer, title in self.headings.items() if outer < level}
        if STATUS.fullmatch(text.strip("*_:： ")):
            return
        if is_title:
            self.goal.append(text)
        # A title that names a file says where the items belong.
        if not is_title or re.search(r"\w[./]\w", text):
            self.headings[level] = text

    def read_bullet(self, number: int, indent: int, mark: str | None, text: str) -> None:
        self._close_bullets(indent)
        owner = self._open_item()
        if mark is None and owner:
            owner.lines.append(text)
            return
        context = [*self.headings.values(), self.lead_in]
        bullet = _Bullet(number, indent, mark, [text], context, list(self.open_bullets))
        if mark is not None:
            for parent in self.open_bullets:
                parent.has_boxes = True
        self.bullets.append(bullet)
        self.open_bullets.append(bullet)

    def read_prose(self, indent: int, text: str) -> None:
        is_label = bool(LABEL.fullmatch(text)) and not re.match(CHECK_WORD, text, re.IGNORECASE)
        if self.after_blank or is_label:
            self._close_bullets(indent)
        if self.open_bullets:
            self.open_bullets[-1].lines.append(text)
        elif not (self.bullets or self.headings or is_label):
            self.goal.append(text)
        elif self.after_blank or is_label:
            self.lead_in = text
        else:
            self.lead_in += f" {text}"

    def read_code(self, indent: int, lines: list[str]) -> None:
        if self.after_blank:
            self._close_bullets(indent)
        if self.open_bullets:
            self.open_bullets[-1].lines.append(textwrap.dedent("\n".join(lines)))

    def _open_item(self) -> _Bullet | None:
        return next((bullet for bullet in reversed(self.open_bullets) if bullet.mark is not None), None)

    def _close_bullets(self, indent: int) -> None:
        while self.open_bullets and self.open_bullets[-1].indent >= indent:
            self.open_bullets.pop()


def read_markdown(text: str) -> Checklist:
    reader = _read_lines(_plain_lines(text))
    entries = []
    for bullet in reader.bullets:
        if entry := _entry(bullet, reader.notes):
            entries.append(entry)
    notes = [f"Line {number} {note}" for number, note in sorted(reader.notes)]
    return Checklist(_shortened("\n".join(reader.goal), MAX_GOAL_CHARACTERS), entries, notes)


def _plain_lines(text: str) -> list[str]:
    def blank_lines(match: re.Match[str]) -> str:
        return "\n" * match[0].count("\n")

    text = without_escape_codes(re.sub(r"\r\n?|[\u2028\u2029\x85]", "\n", text))
    # People type these where Markdown wants a plain space, or none.
    text = re.sub(r"[\u00a0\u2002-\u200a\u202f\u3000]", " ", re.sub(r"[\u200b\ufeff]", "", text))
    text = COMMENT.sub(blank_lines, FRONT_MATTER.sub(blank_lines, text))
    return [line.rstrip() for line in text.split("\n")]


def _read_lines(lines: list[str]) -> _Reader:
    reader = _Reader()
    blocks = list(_blocks(lines))
    levels = [level for _, _, level, _ in blocks if level]
    has_title = bool(levels) and all(level > levels[0] for level in levels[1:]) and levels[0] == 1
    for number, indent, level, block in blocks:
        text = block[0].strip()
        if level:
            reader.read_heading(level, text, is_title=has_title and level == 1 and not reader.bullets)
        elif FENCE.match(text):
            reader.read_code(indent, block)
            if any(_box(line.strip()) for line in block):
                reader.notes.append((number, "starts a code block, so the boxes in it are not items."))
        elif box := _box(text):
            reader.read_bullet(number, indent, *box)
        elif RULE.fullmatch(text):
            reader.open_bullets.clear()
        elif text:
            if ANY_BOX.search(re.sub(r"`[^`]*`", "", text)):
                reader.notes.append((number, f"has a box that does not start it, so it is no item: {text[:80]}"))
            if marker := BULLET.match(text):
                reader.read_bullet(number, indent, None, text[marker.end() :])
            else:
                reader.read_prose(indent, text)
        reader.after_blank = bool(level) or not text
    return reader


def _blocks(lines: list[str]) -> Iterator[tuple[int, int, int, list[str]]]:
    """Each line or fenced block, with its line number, its indent, and its level if it is a heading."""
    index = 0
    while index < len(lines):
        line = QUOTE.sub("", lines[index])
        text = line.strip()
        indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
        index += 1
        number = index
        is_underlined = index < len(lines) and UNDERLINE.fullmatch(lines[index])
        if fence := FENCE.match(text):
            index = _end_of_fence(lines, index, fence[1])
            yield number, indent, 0, [line, *lines[number:index]]
        elif _box(text):
            yield number, indent, 0, [line]
        elif heading := HEADING.fullmatch(line):
            yield number, indent, len(heading[1]), [re.sub(r" #+$", "", heading[2])]
        elif is_underlined and text and not indent and not BULLET.match(text):
            yield number, indent, 1 if lines[index].startswith("=") else 2, [text]
            index += 1
        else:
            yield number, indent, 0, [line]


def _end_of_fence(lines: list[str], start: int, fence: str) -> int:
    for index in range(start, len(lines)):
        text = QUOTE.sub("", lines[index]).strip()
        if text.startswith(fence) and not text.strip(fence[0]):
            return index + 1
    return len(lines)


def _box(text: str) -> tuple[str, str] | None:
    """What is in a line's box, and the text after it."""
    if not (box := BOX.fullmatch(text)):
        return None
    mark = (box["sign"] or box["mark"]).strip(" \ufe0f")
    is_link = box["mark"] and mark and re.match(r"\(\S*[/.#]\S*\)|: *\S+$", box["text"])
    is_code = re.match(r"\[\]\S", text)  # []byte
    return None if is_link or is_code else (mark, box["text"].strip())


def _entry(bullet: _Bullet, notes: list[tuple[int, str]]) -> Entry | None:
    title = bullet.lines[0][:80]
    if bullet.mark is None:
        if not bullet.has_boxes:
            notes.append((bullet.number, f"has no box, so it is no item: {title}"))
        return None
    description, check = _split_off_checks("\n".join(bullet.lines))
    if not description:
        notes.append((bullet.number, "has a box and no words, so it is left out."))
        return None
    if bullet.mark == "-" or re.fullmatch(r"~~[^~]+~~", description.partition("\n")[0]):
        notes.append((bullet.number, f"is struck out, so it is left out: {title}"))
        return None
    if not check and LIKE_A_CHECK.search(description):
        notes.append((bullet.number, f"is read as prose. To give it a check, end it with (check: `COMMAND`): {title}"))
    parents = [_split_off_checks(parent.lines[0])[0] for parent in bullet.parents]
    labels = [re.sub(r"^\*\*|[*:： ]+$", "", part) for part in (*bullet.context, *parents)]
    context = [_shortened(label, MAX_CONTEXT_CHARACTERS) for label in labels if label and not STATUS.fullmatch(label)]
    if context:
        description += "\nListed under: " + " > ".join(context)
    return Entry(description, check=check, ticked=bullet.mark in TICKS)


def _split_off_checks(text: str) -> tuple[str, str]:
    commands = []
    for pattern in CHECKS:
        for match in pattern.finditer(text):
            is_block = len(match["ticks"]) >= 3 and "\n" in match[0].partition(match["ticks"])[2][:12]
            command = match["command"].strip()
            # Every line of a block must succeed. In a span, a line break is only where the text was wrapped.
            commands.append(f"set -e\n{command}" if is_block and "\n" in command else command.replace("\n", " "))
        text = pattern.sub("", text)
    if len(commands) > 1:
        commands = [f"({command})" for command in commands]
    return text.strip(), " && ".join(commands)


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
