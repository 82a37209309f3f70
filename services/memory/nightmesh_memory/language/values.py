"""What sort of thing a value is, and putting a new one in an old one's place."""

import re

from nightmesh.core.terms import is_chinese

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_COUNT = r"[\d一二两三四五六七八九十]{1,3}"
# From the narrowest to the widest.
SORTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![\w:])\d{{1,2}}(?:[:.]\d\d)? ?[ap]m\b|(?<!\d)\d{{1,2}}:\d\d"
        rf"|(?:[上下中]午|[早晚]上)?{_COUNT}点(?:半|\d\d分?)?",
        r"\b(?:(?:next|this|last) )?(?:mon|tues|wednes|thurs|fri|satur|sun)day"
        r"|[上下这本]?(?:周|星期|礼拜)[一二三四五六日天]",
        rf"\d{{4}}-\d\d-\d\d|\b\d{{1,2}}(?:st|nd|rd|th)? {_MONTH}|\b{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?\b"
        rf"|{_COUNT}月{_COUNT}[日号]",
        r"[\w.+-]+@[\w.-]+\w",
        r"(?<![a-z\d:.,-])\d+(?:[.,-]\d+)*(?![a-z\d:])",
        r"(?<![a-z\d-])[a-z]+-?\d[a-z\d-]*",
    )
]


def with_new_value(text: str, value: str) -> str | None:
    """The text with its one time, day, date, address or number replaced, if the value is of that sort."""
    for sort in SORTS:
        if sort.fullmatch(value):
            found = list(sort.finditer(text))
            return text[: found[0].start()] + value + text[found[0].end() :] if len(found) == 1 else None
    return None


def shape_of(value: str) -> str:
    """Two values of one attribute nearly always have the same shape. "Anna" and "a doctor" do not."""
    if any(map(str.isdigit, value)):
        return "number"
    if is_chinese(value):
        return "description" if value.endswith("的") or value.startswith(("个", "一个", "一名")) else "words"
    return "name" if value != value.lower() else "words"
