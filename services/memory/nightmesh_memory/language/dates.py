"""Relative dates, resolved against when they were said."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from dateparser.date import DateDataParser

from nightmesh.v1.memory_pb2 import Record

DIGITS = "〇一二三四五六七八九"
WEEKDAYS = "一二三四五六日"
RELATIVE = re.compile(
    r"\b(?:day before yesterday|day after tomorrow|yesterday|today|tomorrow|last night"
    r"|(?:last|next) (?:week|month|year|(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
    r"|(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten) (?:day|week|month|year)s? ago)\b"
    r"|(?P<week>[上下这本])个?(?:周|星期|礼拜)(?P<weekday>[一二三四五六日天])"
    r"|(?P<count>\d{1,3}|[一二两三四五六七八九十]{1,3})(?P<unit>(?:天|周|个月|年)前)"
    r"|(?<![大之以目提然最])[前后]天|[昨今明]天|[上下]周|[上下]个月|[去今明]年",
    re.IGNORECASE,
)


def dates_in(text: str, said_at: datetime) -> Iterator[Record.Date]:
    """`said_at` is in the speaker's time zone."""
    for phrase, match in {match[0]: match for match in RELATIVE.finditer(text)}.items():
        if match["week"]:  # dateparser knows the week, and not a day within it
            weeks = {"上": -1, "下": 1}.get(match["week"], 0)
            days = WEEKDAYS.index(match["weekday"].replace("天", "日")) - said_at.weekday()
            yield Record.Date(phrase=phrase, date=(said_at + timedelta(days, weeks=weeks)).date().isoformat())
            continue
        parser = DateDataParser(["en", "zh"], settings={"RELATIVE_BASE": said_at.replace(tzinfo=None)})
        found = parser.get_date_data(f"{_number(match['count'])}{match['unit']}" if match["count"] else phrase)
        if found.date_obj:
            precision = {"year": 4, "month": 7}.get(found.period or "", 10)
            yield Record.Date(phrase=phrase, date=found.date_obj.date().isoformat()[:precision])


def _number(text: str) -> int:
    if text.isdigit():
        return int(text)
    tens, ten, units = text.replace("两", "二").rpartition("十")
    return (10 * max(DIGITS.find(tens), 1) if ten else 0) + max(DIGITS.find(units), 0)
