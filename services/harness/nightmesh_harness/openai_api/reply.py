"""A turn, and an error, in OpenAI's shapes."""

import time
import uuid
from http import HTTPStatus
from typing import Any

from grpc import StatusCode

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.plain import as_plain
from nightmesh.v1 import harness_pb2 as pb

Json = dict[str, Any]

FINISH_REASONS = {pb.TURN_STOP_CLIENT_CALLS: "tool_calls", pb.TURN_STOP_LENGTH: "length"}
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


class Reply:
    def __init__(self, model: str) -> None:
        self._shared = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._streamed = ""

    def whole(self, turn: pb.Turn) -> Json:
        message = {"role": "assistant", "content": turn.answer or None, **_calls(turn)}
        choice = {"index": 0, "message": message, "finish_reason": FINISH_REASONS.get(turn.stop, "stop")}
        return {**self._shared, "object": "chat.completion", "choices": [choice], **_totals(turn)}

    def chunk(self, content: str) -> Json:
        delta = {"content": content} | ({} if self._streamed else {"role": "assistant"})
        self._streamed += content
        return self._chunk([{"index": 0, "delta": delta, "finish_reason": None}])

    def last_chunks(self, turn: pb.Turn, *, with_usage: bool) -> list[Json]:
        """What was streamed cannot be taken back, so an answer that differs from it follows it."""
        chunks = []
        if not self._streamed or not self._streamed.rstrip().endswith(turn.answer.rstrip()):
            chunks.append(self.chunk("\n\n" * bool(self._streamed) + turn.answer))
        choice = {"index": 0, "delta": _calls(turn), "finish_reason": FINISH_REASONS.get(turn.stop, "stop")}
        chunks.append(self._chunk([choice]) | {"nightmesh": as_plain(turn)})
        return chunks + [self._chunk([]) | {"usage": _totals(turn)["usage"]}] * with_usage

    def _chunk(self, choices: list[Json]) -> Json:
        return {**self._shared, "object": "chat.completion.chunk", "choices": choices}


def status_of(error: MeshError) -> int:
    if error.reason is Reason.TOO_LARGE:
        return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    return STATUSES.get(error.reason.code, HTTPStatus.BAD_REQUEST)


def error_body(message: str, status: int, reason: Reason) -> Json:
    kind = "server_error" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": CODES.get(reason, reason.lower())}}


def _calls(turn: pb.Turn) -> Json:
    calls = [
        {
            "index": n,
            "id": each.id,
            "type": "function",
            "function": {"name": each.name, "arguments": each.arguments_json},
        }
        for n, each in enumerate(turn.client_calls)
    ]
    return {"tool_calls": calls} if calls else {}


def _totals(turn: pb.Turn) -> Json:
    used = turn.usage
    usage = {
        "prompt_tokens": used.prompt_tokens,
        "completion_tokens": used.completion_tokens,
        "total_tokens": used.prompt_tokens + used.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": used.cached_tokens},
    }
    return {"usage": usage, "nightmesh": as_plain(turn)}
