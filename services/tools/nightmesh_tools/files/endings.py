"""Line endings. A model reads and writes plain newlines, and the file keeps the endings that it had."""

import re
from collections import Counter
from difflib import SequenceMatcher

# A file that was converted twice has two carriage returns.
ENDING = re.compile(r"(?<!\r)\r*\n")
NEIGHBOURS = 2
BYTE_ORDER_MARK = "\ufeff"


def with_plain_newlines(text: str) -> str:
    return ENDING.sub("\n", text)


def with_endings_of(before: str, text: str) -> str:
    """`text`, in which a line of `before` ends as it did, and a new line ends like its neighbours."""
    old_endings: list[str] = ENDING.findall(before)
    if not old_endings:
        return text
    frequency = Counter(old_endings)
    if len(frequency) == 1:
        return with_plain_newlines(text).replace("\n", old_endings[0])

    *old_lines, _ = ENDING.split(before)
    *new_lines, unfinished = ENDING.split(text)
    endings: list[str] = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        count = new_end - new_start
        kept = old_endings[old_start:old_end][:count]
        nearby = Counter(old_endings[max(0, old_end - NEIGHBOURS) : old_end + NEIGHBOURS])
        usual = max(nearby, key=lambda ending: (nearby[ending], frequency[ending]))
        endings += kept + [usual] * (count - len(kept))
    return "".join(line + ending for line, ending in zip(new_lines, endings, strict=True)) + unfinished
