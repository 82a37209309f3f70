"""A reply from /v1/chat/completions."""

import time
import uuid

from nightmesh.core.plain import as_plain
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.openai_api.chat_request import ChatBody
from nightmesh_harness.openai_api.reply import Json, Reply, data_event

FINISH_REASONS = {pb.TURN_STOP_CLIENT_CALLS: "tool_calls", pb.TURN_STOP_LENGTH: "length"}


class ChatReply(Reply):
    def __init__(self, body: ChatBody) -> None:
        super().__init__()
        self._shared = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.model}
        self._with_usage = (body.stream_options or {}).get("include_usage", False)

    def whole(self, turn: pb.Turn) -> Json:
        message = {"role": "assistant", "content": turn.answer or None, **_calls(turn)}
        choice = {"index": 0, "message": message, "finish_reason": FINISH_REASONS.get(turn.stop, "stop")}
        totals = {"usage": _usage(turn), "nightmesh": as_plain(turn)}
        return {**self._shared, "object": "chat.completion", "choices": [choice], **totals}

    def text_events(self, text: str) -> list[str]:
        delta = {"content": text} if self.streamed else {"role": "assistant", "content": text}
        return [self._chunk([{"index": 0, "delta": delta, "finish_reason": None}])]

    def closing_events(self, turn: pb.Turn) -> list[str]:
        events = [] if self.streamed else self.text_events("")
        choice = {"index": 0, "delta": _calls(turn), "finish_reason": FINISH_REASONS.get(turn.stop, "stop")}
        events.append(self._chunk([choice], nightmesh=as_plain(turn)))
        if self._with_usage:
            events.append(self._chunk([], usage=_usage(turn)))
        return [*events, "data: [DONE]\n\n"]

    def error_event(self, body: Json) -> str:
        return data_event(body)

    def _chunk(self, choices: list[Json], **more: Json) -> str:
        return data_event({**self._shared, "object": "chat.completion.chunk", "choices": choices, **more})


def _calls(turn: pb.Turn) -> Json:
    calls = [
        {
            "index": index,
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments_json},
        }
        for index, call in enumerate(turn.client_calls)
    ]
    return {"tool_calls": calls} if calls else {}


def _usage(turn: pb.Turn) -> Json:
    used = turn.usage
    return {
        "prompt_tokens": used.prompt_tokens,
        "completion_tokens": used.completion_tokens,
        "total_tokens": used.prompt_tokens + used.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": used.cached_tokens},
    }
