"""An error, in OpenAI's shape."""

from http import HTTPStatus
from typing import Any

from grpc import StatusCode

from nightmesh.core.errors import MeshError, Reason

# Any other code is the caller's mistake.
STATUSES = {
    StatusCode.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    StatusCode.PERMISSION_DENIED: HTTPStatus.FORBIDDEN,
    StatusCode.NOT_FOUND: HTTPStatus.NOT_FOUND,
    StatusCode.ABORTED: HTTPStatus.CONFLICT,
    StatusCode.RESOURCE_EXHAUSTED: HTTPStatus.TOO_MANY_REQUESTS,
    StatusCode.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    StatusCode.DEADLINE_EXCEEDED: HTTPStatus.GATEWAY_TIMEOUT,
    StatusCode.INTERNAL: HTTPStatus.INTERNAL_SERVER_ERROR,
}
# Clients act on these.
CODES = {Reason.CONTEXT_OVERFLOW: "context_length_exceeded", Reason.BAD_TOKEN: "invalid_api_key"}


def status_of(error: MeshError) -> int:
    if error.reason is Reason.TOO_LARGE:
        return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    return STATUSES.get(error.reason.code, HTTPStatus.BAD_REQUEST)


def error_body(message: str, status: int, reason: Reason) -> dict[str, Any]:
    kind = "server_error" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": CODES.get(reason, reason.lower())}}
