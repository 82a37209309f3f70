"""A record in words. None of it is stored as evidence, so it cannot go on saying an old value."""

import calendar
from datetime import datetime, timedelta

from nightmesh.core.terms import is_chinese, terms_of
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.statements import as_first_person, with_antecedent, with_subject
from nightmesh_memory.language.structure import IMPLIED
from nightmesh_memory.language.tense import has_passed, is_past_moment, said_on
from nightmesh_memory.store.keys import USER

ASIDE_LABELS = {pb.RECORD_KIND_REMARK: "[said in passing] ", pb.RECORD_KIND_QUOTED: "[quoted or pasted] "}


def wording(record: pb.Record) -> str:
    return with_subject(record.text or _sentence(record.fact), record.about)


def rendered(record: pb.Record, now: datetime | None = None) -> str:
    """With its speaker and dates. Given the time, it also says what has gone by."""
    notes = []
    for date in record.dates:
        passed = ", now past" if now and has_passed(record, date, now) else ""
        notes.append(f"{date.phrase} = {date.date}{passed}")
    if now and not notes and is_past_moment(record, now):
        notes.append(f"said on {said_on(record)}")
    speaker = f"{record.origin.speaker}: " if record.origin.speaker else ""
    return speaker + wording(record) + (f" ({'; '.join(notes)})" if notes else "")


def spelled_out(record: pb.Record) -> str:
    """For the judge: in the first person, with "she" named, and with what its structure implies."""
    if record.kind == pb.RECORD_KIND_QUOTED:
        return f'{record.cue} "{record.text}"'
    text = with_antecedent(record.text, record.about) or as_first_person(wording(record))
    fact = record.fact
    implied = IMPLIED.get(fact.attribute, "").format(fact.value) if fact.entity == USER else ""
    return text if implied in text else f"{text} {implied}"


def borrows_subject(newer: pb.Record, older: pb.Record) -> bool:
    """Whether `newer` is a "make that Thursday" that means `older`, and not just any record that it is linked to."""
    return "…" in newer.about and all(part in wording(older) for part in newer.about.split("…"))


def searchable(record: pb.Record) -> str:
    return " ".join([rendered(record), record.fact.attribute, *record.aliases])


def index_terms(record: pb.Record) -> list[str]:
    """With the day on which it was said, as a question would write it."""
    said = record.origin.said_at.ToDatetime() + timedelta(minutes=record.origin.utc_offset_minutes)
    return terms_of(f"{searchable(record)} {record.cue} {said.day} {calendar.month_name[said.month]} {said.year}")


def evidence_of(record: pb.Record, score: float, now: datetime) -> pb.Evidence:
    return pb.Evidence(
        record_id=record.id,
        text=ASIDE_LABELS.get(record.kind, "") + rendered(record, now),
        source_id=record.origin.source_id,
        said_at=record.origin.said_at,
        score=score,
        kind=record.kind,
    )


def _sentence(fact: pb.Fact) -> str:
    attribute = fact.attribute.replace("_", " ")
    is_own = fact.entity == USER
    if is_chinese(attribute):
        return f"{'我' if is_own else fact.entity}的{attribute}是 {fact.value}"
    owner = "My" if is_own else f"{fact.entity}'s"
    return f"{owner} {attribute} is {fact.value}"
