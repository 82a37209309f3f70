"""Records and changes to them, in words."""

from collections.abc import Iterable
from datetime import timedelta

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.plain import enum_word
from nightmesh.sdk.memory import MemoryClient
from nightmesh.v1 import memory_pb2 as pb

# For each list of ids in Effects, what happened to its records.
HAPPENINGS = {
    "written": "kept",
    "repeated": "already known",
    "remarks": "kept for search only",
    "quarantined": "waits for approval",
    "superseded": "replaced",
    "linked": "may be out of date",
    "retracted": "retracted",
    "hidden": "hidden",
    "erased": "erased",
}


def words_of(record: pb.Record) -> str:
    fact = record.fact
    words = record.text or f"{fact.entity}: {fact.attribute} = {fact.value}"
    return f"{words} (about: {record.about})" if record.about else words


def record_line(record: pb.Record) -> str:
    state = enum_word(pb.RecordState.DESCRIPTOR, record.state)
    if record.HasField("hiding"):
        state = "hidden"
    elif record.kind and record.state == pb.RECORD_STATE_ACTIVE:
        state = enum_word(pb.RecordKind.DESCRIPTOR, record.kind)
    said = record.origin.said_at.ToDatetime() + timedelta(minutes=record.origin.utc_offset_minutes)
    return f"{record.id}  {said:%Y-%m-%d}  {state:<11}  {words_of(record)}"


def change_lines(memory: MemoryClient, user: str, effects: pb.Effects, known: Iterable[pb.Record] = ()) -> list[str]:
    """One line for each record that a change touched. Those that it erased must be among `known`."""
    words = {record.id: words_of(record) for record in known}
    lines = []
    for field, happening in HAPPENINGS.items():
        for record_id in dict.fromkeys(getattr(effects, field)):
            label = "brought back" if field == "written" and record_id in effects.restored else happening
            text = words.get(record_id) or _stored_words(memory, user, record_id)
            lines.append(f"{record_id}  {label}: {text}" if text else f"{record_id}  {label}")
    return lines


def _stored_words(memory: MemoryClient, user: str, record_id: str) -> str:
    try:
        return words_of(memory.get(user, id=record_id))
    except MeshError as error:
        if error.reason not in (Reason.RECORD_NOT_FOUND, Reason.MEMORY_DISABLED):
            raise
        return ""


def records_to_forget(
    memory: MemoryClient, user: str, topic: str, id: str = "", hidden: bool = False
) -> list[pb.Record]:
    """Read before they go. With memory off they cannot be shown, and can still be erased."""
    try:
        return list(memory.preview_forget(user, topic, id=id, hidden=hidden).records)
    except MeshError as error:
        if error.reason is not Reason.MEMORY_DISABLED:
            raise
        return []
