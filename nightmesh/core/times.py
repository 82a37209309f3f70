"""Python's times as protobuf's."""

from datetime import datetime, timedelta

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp


def timestamp(time: datetime | None) -> Timestamp | None:
    """A time with no zone is this machine's, where protobuf would take it for UTC."""
    if time is None:
        return None
    stamp = Timestamp()
    stamp.FromDatetime(time.astimezone())
    return stamp


def duration(span: timedelta) -> Duration:
    length = Duration()
    length.FromTimedelta(span)
    return length
