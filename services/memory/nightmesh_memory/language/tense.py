"""What time does to a statement: a moment goes by, and an appointment passes."""

import re
from datetime import UTC, date, datetime, timedelta

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.dates import dates_in

MOMENT_LASTS = timedelta(days=1)
THIS_MOMENT = re.compile(
    r"\b(?:right now|at the moment|just now|this (?:morning|afternoon|evening)|tonight|today)\b"
    r"|\bi(?:'m| am) (?:currently )?(?:(?:at|in|on) (?:the|a|an|my way)\b|stuck\b|waiting\b)"
    r"|此刻|这会儿|正在|我现在(?:人)?在(?!.*(?:工作|上班|住))|刚到",
    re.IGNORECASE,
)
ASKS_ABOUT_NOW = re.compile(
    r"\bwhere am i\b(?! \w+ing)|\bwhere i am\b|\bwhat am i doing\b|\bam i (?:still )?(?:at|in|on) the\b"
    r"|我(?:现在|此刻|这会儿)?人?在(?:哪里|哪儿|哪|什么地方|干什么|干嘛|做什么)[呢啊呀]?\W*$",
    re.IGNORECASE,
)
ASKS_ABOUT_FUTURE = re.compile(
    r"\b(?:coming up|upcoming|ahead of me|still to come)\b|接下来|即将|快到的|将要", re.IGNORECASE
)
THIS_PERIOD = re.compile(r"\bthis (?P<unit>week|month|year)\b|[这本]个?(?P<han>周|星期|月)|今年", re.IGNORECASE)


def said_on(record: pb.Record) -> date:
    return _local(record, record.origin.said_at.ToDatetime(UTC))


def has_passed(record: pb.Record, resolved: pb.Record.Date, now: datetime) -> bool:
    """Whether a date that lay ahead when it was said now lies behind."""
    precision = len(resolved.date)
    return said_on(record).isoformat()[:precision] < resolved.date < _local(record, now).isoformat()[:precision]


def is_past_moment(record: pb.Record, now: datetime) -> bool:
    last_said = max(record.origin.said_at.ToDatetime(UTC), record.confirmed_at.ToDatetime(UTC))
    return now - last_said > MOMENT_LASTS and THIS_MOMENT.search(record.text.replace("’", "'")) is not None


def is_out_of_date(record: pb.Record, question: str, now: datetime) -> bool:
    """Whether it is about a time that has gone by, and the question is about now or what is to come."""
    if ASKS_ABOUT_NOW.search(question):
        return is_past_moment(record, now)
    if ASKS_ABOUT_FUTURE.search(question) and record.dates:
        today = _local(record, now).isoformat()
        return all(resolved.date < today[: len(resolved.date)] for resolved in record.dates)
    return False


def period_in(question: str, now: datetime) -> tuple[str, str] | None:
    """The first and last day that a question such as "What did I tell you last week?" means, to compare as text."""
    today = now.astimezone().date()
    if this := THIS_PERIOD.search(question):
        unit = (this["unit"] or this["han"] or "year").lower()
        monday = today - timedelta(today.weekday())
        first = {"year": today.replace(month=1, day=1), "month": today.replace(day=1), "月": today.replace(day=1)}
        return first.get(unit, monday).isoformat(), today.isoformat()
    resolved = next(dates_in(question, now.astimezone()), None)
    if resolved is None:
        return None
    if re.search(r"weeks?\b|周前?$", resolved.phrase, re.IGNORECASE):
        # People mean the calendar week, or the seven days up to today.
        day = date.fromisoformat(resolved.date)
        monday = day - timedelta(day.weekday())
        return monday.isoformat(), (day + timedelta(6)).isoformat()
    return resolved.date, f"{resolved.date}-99"


def _local(record: pb.Record, time: datetime) -> date:
    return (time + timedelta(minutes=record.origin.utc_offset_minutes)).date()
