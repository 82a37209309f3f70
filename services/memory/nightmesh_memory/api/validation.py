"""What a request must hold, and which modes allow it."""

import re
from datetime import UTC, datetime

from google.protobuf.timestamp_pb2 import Timestamp

from nightmesh.core.errors import MeshError, Reason, require, require_text
from nightmesh.core.wire import MAX_NAME_CHARACTERS, MAX_TEXT_CHARACTERS
from nightmesh.storage.store import check_format
from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.config import Config

MAX_RECORD_CHARACTERS = 4000
MAX_LIMIT = 1000
MAX_IMPORTED = 1000
YEARS = range(round(datetime(1900, 1, 1, tzinfo=UTC).timestamp()), round(datetime(2200, 1, 1, tzinfo=UTC).timestamp()))

# A call that is in neither is taken for a write, so a new one cannot slip past the modes.
IN_EVERY_MODE = {"Forget", "EraseUser", "Export", "Audit", "WatchChanges", "Probe", "GetState", "UpdateConfig"}
READS = {"Search", "GetRecord", "ListRecords", "ListHistory", "GetTrace"}


def check_mode(method: str, config: Config) -> None:
    if method in IN_EVERY_MODE or config.mode == "on" or (config.mode == "read_only" and method in READS):
        return
    reason = Reason.MEMORY_DISABLED if config.mode == "off" else Reason.MEMORY_READ_ONLY
    raise MeshError(reason, f"Memory's mode is {config.mode}.", "Run `nightmesh memory config mode=on`.")


def check_query(request: pb.ProbeRequest | pb.SearchRequest) -> None:
    require_text("query", request.query, MAX_TEXT_CHARACTERS)
    require(request.limit <= MAX_LIMIT, f"`limit` is {request.limit:,}.", f"Ask for at most {MAX_LIMIT:,}.")
    as_of(request)


def check_batch(request: pb.ObserveBatchRequest) -> None:
    require(len(request.messages) <= MAX_IMPORTED, "There are too many messages.", f"Send {MAX_IMPORTED:,} at a time.")
    characters = sum(len(message.text) for message in request.messages)
    hint = f"Send at most {MAX_TEXT_CHARACTERS:,} at a time."
    require(characters <= MAX_TEXT_CHARACTERS, f"The messages hold {characters:,} characters.", hint)
    for message in request.messages:
        require_text("messages.text", message.text, MAX_TEXT_CHARACTERS)
        _check_length("messages.about", message.about, MAX_NAME_CHARACTERS)
        complete_origin(message.origin)


def complete_origin(origin: pb.Origin) -> None:
    for name in ("session", "speaker", "source_id"):
        _check_length(f"origin.{name}", getattr(origin, name), MAX_NAME_CHARACTERS)
    if not origin.HasField("said_at"):
        origin.said_at.GetCurrentTime()
    require(is_time(origin.said_at), "`origin.said_at` is out of range.", "Give a time from 1900 to 2199.")
    require(abs(origin.utc_offset_minutes) < 24 * 60, "`utc_offset_minutes` is out of range.", "Give less than a day.")


def check_content(content: pb.WriteRequest | pb.Record) -> None:
    fact = content.fact
    if not (fact.attribute or fact.value or fact.entity):
        content.ClearField("fact")
    require(
        content.text.strip() or content.HasField("fact"), "There is nothing to store.", "Give `text`, `fact` or both."
    )
    _check_length("text", content.text, MAX_RECORD_CHARACTERS)
    if content.HasField("fact"):
        require_text("fact.attribute", fact.attribute, MAX_NAME_CHARACTERS)
        require_text("fact.value", fact.value, MAX_RECORD_CHARACTERS)
        _check_length("fact.entity", fact.entity, MAX_NAME_CHARACTERS)
    complete_origin(content.origin)


def check_correction(request: pb.CorrectRequest) -> None:
    require(request.value.strip() or request.text.strip(), "The correction is empty.", "Give `value`, or call Retract.")
    for name in ("value", "text"):
        _check_length(name, getattr(request, name), MAX_RECORD_CHARACTERS)
    for name in ("attribute", "entity", "speaker"):
        _check_length(f"target.{name}", getattr(request.target, name), MAX_NAME_CHARACTERS)


def check_forgetting(request: pb.ForgetRequest) -> None:
    require(request.id or request.topic or request.hidden, "Nothing is named.", "Give `id`, `topic` or `hidden`.")
    _check_length("topic", request.topic, MAX_RECORD_CHARACTERS)


def check_import(request: pb.ImportRequest) -> None:
    require(request.format_version, "`format_version` is missing.", "Send the one that Export gave.")
    check_format(request.format_version, "The export")
    require(len(request.records) <= MAX_IMPORTED, "There are too many records.", f"Send {MAX_IMPORTED:,} at a time.")
    for record in request.records:
        problem = f"The record {record.id[:64]!r} is not as Export gave it."
        require(_is_well_formed(record), problem, "Call Write for a new one.")
        check_content(record)


def _is_well_formed(record: pb.Record) -> bool:
    ids = (record.id, record.chain, *record.may_replace)
    return (
        all(re.fullmatch(r"[0-9a-f]{22}", record_id) for record_id in ids)
        and record.kind in pb.RecordKind.values()
        and pb.RECORD_STATE_ACTIVE <= record.state <= pb.RECORD_STATE_QUARANTINED
        and all(map(is_time, (record.confirmed_at, record.retracted_at, record.erase_at)))
    )


def is_time(time: Timestamp) -> bool:
    return time.seconds in YEARS and 0 <= time.nanos < 10**9


def _check_length(field: str, value: str, most: int) -> None:
    if value.strip() or len(value) > most:
        require_text(field, value, most)


def as_of(request: pb.ProbeRequest | pb.SearchRequest | pb.ListRecordsRequest) -> Timestamp | None:
    require(is_time(request.as_of), "`as_of` is out of range.", "Give a time from 1900 to 2199.")
    return request.as_of if request.HasField("as_of") else None
