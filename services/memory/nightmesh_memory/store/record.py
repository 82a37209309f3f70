"""What can be told from one record alone."""

import secrets
import time
from datetime import UTC, datetime

from nightmesh.v1 import memory_pb2 as pb

FACT_KINDS = (pb.RECORD_KIND_UNSPECIFIED, pb.RECORD_KIND_PREFERENCE, pb.RECORD_KIND_INSTRUCTION)
ASIDE_KINDS = (pb.RECORD_KIND_REMARK, pb.RECORD_KIND_QUOTED)


def new_id() -> str:
    """Later ids sort after earlier ones."""
    return f"{time.time_ns():016x}{secrets.token_hex(3)}"


def version_order(record: pb.Record) -> tuple[int, str]:
    return max(record.origin.said_at.ToNanoseconds(), record.confirmed_at.ToNanoseconds()), record.id


def is_active(record: pb.Record) -> bool:
    return record.state == pb.RECORD_STATE_ACTIVE


def is_hidden(record: pb.Record) -> bool:
    return record.HasField("hiding")


def is_aside(record: pb.Record) -> bool:
    """It was said or pasted, and is no fact about the speaker."""
    return record.kind in ASIDE_KINDS


def now() -> datetime:
    return datetime.now(UTC)
