"""The one error table: every failure has a status code, a stable reason and a hint."""

from collections.abc import Iterable, Sized
from datetime import timedelta
from difflib import get_close_matches
from enum import StrEnum
from typing import Any, Self

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode
from grpc_status import rpc_status

from nightmesh.core.wire import MAX_MESSAGES, MAX_NAME_CHARACTERS

DOMAIN = "nightmesh"
# A status travels in HTTP/2 trailers, which clients refuse past 8 KiB.
MAX_MESSAGE_BYTES = 900


class Reason(StrEnum):
    code: StatusCode

    def __new__(cls, name: str, code: StatusCode) -> Self:
        reason = str.__new__(cls, name)
        reason._value_ = name
        reason.code = code
        return reason

    BAD_REQUEST = "BAD_REQUEST", StatusCode.INVALID_ARGUMENT
    BAD_SETTING = "BAD_SETTING", StatusCode.INVALID_ARGUMENT
    BAD_TASK = "BAD_TASK", StatusCode.INVALID_ARGUMENT
    CONTEXT_OVERFLOW = "CONTEXT_OVERFLOW", StatusCode.OUT_OF_RANGE
    BAD_TOKEN = "BAD_TOKEN", StatusCode.UNAUTHENTICATED
    NOT_ALLOWED = "NOT_ALLOWED", StatusCode.PERMISSION_DENIED
    PATH_OUTSIDE = "PATH_OUTSIDE", StatusCode.PERMISSION_DENIED
    WRITE_DENIED = "WRITE_DENIED", StatusCode.PERMISSION_DENIED
    FILE_NOT_FOUND = "FILE_NOT_FOUND", StatusCode.NOT_FOUND
    RECORD_NOT_FOUND = "RECORD_NOT_FOUND", StatusCode.NOT_FOUND
    RUN_NOT_FOUND = "RUN_NOT_FOUND", StatusCode.NOT_FOUND
    SESSION_NOT_FOUND = "SESSION_NOT_FOUND", StatusCode.NOT_FOUND
    WORKSPACE_NOT_FOUND = "WORKSPACE_NOT_FOUND", StatusCode.NOT_FOUND
    SESSION_EXISTS = "SESSION_EXISTS", StatusCode.ALREADY_EXISTS
    STORE_NOT_EMPTY = "STORE_NOT_EMPTY", StatusCode.ALREADY_EXISTS
    FILE_UNUSABLE = "FILE_UNUSABLE", StatusCode.FAILED_PRECONDITION
    EDIT_MISMATCH = "EDIT_MISMATCH", StatusCode.FAILED_PRECONDITION
    GIT_FAILED = "GIT_FAILED", StatusCode.FAILED_PRECONDITION
    MEMORY_DISABLED = "MEMORY_DISABLED", StatusCode.FAILED_PRECONDITION
    MEMORY_READ_ONLY = "MEMORY_READ_ONLY", StatusCode.FAILED_PRECONDITION
    NO_MODEL = "NO_MODEL", StatusCode.FAILED_PRECONDITION
    NO_SANDBOX = "NO_SANDBOX", StatusCode.FAILED_PRECONDITION
    NEWER_FORMAT = "NEWER_FORMAT", StatusCode.FAILED_PRECONDITION
    START_FAILED = "START_FAILED", StatusCode.FAILED_PRECONDITION
    UPSTREAM_REFUSED = "UPSTREAM_REFUSED", StatusCode.FAILED_PRECONDITION
    CONFLICT = "CONFLICT", StatusCode.ABORTED
    FENCED = "FENCED", StatusCode.ABORTED
    HEAD_MOVED = "HEAD_MOVED", StatusCode.ABORTED
    QUEUE_FULL = "QUEUE_FULL", StatusCode.RESOURCE_EXHAUSTED
    TOO_LARGE = "TOO_LARGE", StatusCode.RESOURCE_EXHAUSTED
    UNAVAILABLE = "UNAVAILABLE", StatusCode.UNAVAILABLE
    DEADLINE_EXCEEDED = "DEADLINE_EXCEEDED", StatusCode.DEADLINE_EXCEEDED
    INTERNAL = "INTERNAL", StatusCode.INTERNAL


SEE_LOGS = "See `nightmesh logs`."
_UNREACHABLE = Reason.UNAVAILABLE, "Check `nightmesh status`; `nightmesh up` starts whatever is down."
# For statuses that gRPC itself produces, and so carry no reason of ours.
_TRANSPORT_FAILURES = {
    StatusCode.UNAVAILABLE: _UNREACHABLE,
    StatusCode.CANCELLED: _UNREACHABLE,
    StatusCode.DEADLINE_EXCEEDED: (Reason.DEADLINE_EXCEEDED, "Call again with a later deadline."),
    StatusCode.RESOURCE_EXHAUSTED: (Reason.TOO_LARGE, "Send a smaller message."),
    StatusCode.UNIMPLEMENTED: (Reason.BAD_REQUEST, "Use the address of the service that has this method."),
}


class MeshError(Exception):
    def __init__(self, reason: Reason, message: str, hint: str, *, retry_after: timedelta | None = None) -> None:
        super().__init__(f"{message} {hint}".strip())
        self.reason = reason
        self.message = message
        self.hint = hint
        self.retry_after = retry_after

    @property
    def is_transient(self) -> bool:
        """Whether the same call may work later, with nothing changed."""
        return self.reason in (Reason.UNAVAILABLE, Reason.QUEUE_FULL, Reason.DEADLINE_EXCEEDED)

    def to_status(self) -> grpc.Status:
        message = _clipped(self.message)
        hint = _clipped(self.hint)
        status = status_pb2.Status(code=self.reason.code.value[0], message=f"{message} {hint}")
        status.details.add().Pack(
            error_details_pb2.ErrorInfo(reason=self.reason, domain=DOMAIN, metadata={"hint": hint})
        )
        if self.retry_after:
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=self.retry_after))
        return rpc_status.to_status(status)

    @classmethod
    def from_rpc(cls, error: Any) -> Self:
        """Read a failed call of either the blocking or the asyncio API."""
        trailers = {key: value for key, value in error.trailing_metadata() or ()}  # noqa: C416  aio's is no mapping
        status = status_pb2.Status.FromString(trailers.get("grpc-status-details-bin", b""))
        info = error_details_pb2.ErrorInfo()
        retry = error_details_pb2.RetryInfo()
        for detail in status.details:
            # Each fills its message only if the detail is of that type.
            detail.Unpack(info)
            detail.Unpack(retry)
        if info.reason not in Reason.__members__:
            reason, hint = _TRANSPORT_FAILURES.get(error.code(), (Reason.INTERNAL, SEE_LOGS))
            return cls(reason, f"The call failed: {error.details()}.", hint)
        hint = info.metadata["hint"]
        message = status.message.removesuffix(hint).rstrip()
        return cls(Reason[info.reason], message, hint, retry_after=retry.retry_delay.ToTimedelta() or None)


def queue_full(message: str, hint: str = "Call again in a second.") -> MeshError:
    return MeshError(Reason.QUEUE_FULL, message, hint, retry_after=timedelta(seconds=1))


def require(condition: object, message: str, hint: str) -> None:
    if not condition:
        raise MeshError(Reason.BAD_REQUEST, message, hint)


def require_text(field: str, value: str, limit: int) -> None:
    require(value.strip(), f"`{field}` is empty.", f"Set `{field}`.")
    require(len(value) <= limit, f"`{field}` has {len(value):,} characters.", f"Send at most {limit:,}.")


def require_messages(messages: Sized) -> None:
    require(len(messages), "`messages` is empty.", "Send at least one message.")
    require(len(messages) <= MAX_MESSAGES, f"There are {len(messages):,} messages.", f"Send at most {MAX_MESSAGES:,}.")


def did_you_mean(name: str, known: Iterable[str], otherwise: str) -> str:
    closest = get_close_matches(name[:MAX_NAME_CHARACTERS], list(known), n=1)
    return f"Did you mean {closest[0]}?" if closest else otherwise


def _clipped(text: str) -> str:
    return text.encode(errors="replace")[:MAX_MESSAGE_BYTES].decode(errors="ignore")
