"""A reply from /v1/responses."""

import itertools
import time
import uuid

from nightmesh.core.plain import as_plain
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import ToolCall
from nightmesh_harness.openai_api.reply import Json, Reply, data_event
from nightmesh_harness.openai_api.responses_request import ResponsesBody


class ResponsesReply(Reply):
    def __init__(self, body: ResponsesBody) -> None:
        super().__init__()
        self._id = uuid.uuid4().hex
        self._sequence = itertools.count()
        self._text_place = {"item_id": f"msg_{self._id}", "output_index": 0, "content_index": 0}
        echoed = body.model_dump(include={"model", "instructions", "tools", "tool_choice", "max_output_tokens"})
        self._in_progress = echoed | {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "tools": echoed["tools"] or [],
            "tool_choice": echoed["tool_choice"] or "auto",
            "parallel_tool_calls": True,
            "store": False,
        }

    def whole(self, turn: pb.Turn) -> Json:
        return self._finished(turn, turn.answer)

    def text_events(self, text: str) -> list[str]:
        events = []
        if not self.streamed:
            message = self._message("") | {"status": "in_progress", "content": []}
            events = [
                *self._opening_events(),
                self._event("response.output_item.added", output_index=0, item=message),
                self._event("response.content_part.added", **self._text_place, part=_text_part("")),
            ]
        return [*events, self._event("response.output_text.delta", **self._text_place, delta=text, logprobs=[])]

    def closing_events(self, turn: pb.Turn) -> list[str]:
        response = self._finished(turn, self.streamed)
        events = [] if self.streamed else self._opening_events()
        for index, item in enumerate(response["output"]):
            if item["type"] == "message":
                events += [
                    self._event("response.output_text.done", **self._text_place, text=self.streamed, logprobs=[]),
                    self._event("response.content_part.done", **self._text_place, part=_text_part(self.streamed)),
                ]
            else:
                place = {"item_id": item["id"], "output_index": index}
                begun = item | {"status": "in_progress", "arguments": ""}
                whole_call = {"name": item["name"], "arguments": item["arguments"]}
                events += [
                    self._event("response.output_item.added", output_index=index, item=begun),
                    self._event("response.function_call_arguments.delta", **place, delta=item["arguments"]),
                    self._event("response.function_call_arguments.done", **place, **whole_call),
                ]
            events.append(self._event("response.output_item.done", output_index=index, item=item))
        return [*events, self._event(f"response.{response['status']}", response=response)]

    def error_event(self, body: Json) -> str:
        error = body["error"]
        return self._event("error", code=error["code"], message=error["message"], param=None, error=error)

    def _opening_events(self) -> list[str]:
        return [self._event(name, response=self._in_progress) for name in ("response.created", "response.in_progress")]

    def _finished(self, turn: pb.Turn, text: str) -> Json:
        output = [self._message(text)] if text else []
        is_cut_off = turn.stop == pb.TURN_STOP_LENGTH
        return self._in_progress | {
            "status": "incomplete" if is_cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut_off else None,
            "output": [*output, *map(_call, turn.client_calls)],
            "usage": _usage(turn),
            "nightmesh": as_plain(turn),
        }

    def _message(self, text: str) -> Json:
        content = [_text_part(text)]
        return {
            "type": "message",
            "id": f"msg_{self._id}",
            "status": "completed",
            "role": "assistant",
            "content": content,
        }

    def _event(self, name: str, /, **fields: object) -> str:
        return f"event: {name}\n" + data_event({"type": name, "sequence_number": next(self._sequence), **fields})


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _call(call: ToolCall) -> Json:
    return {
        "type": "function_call",
        "id": f"fc_{uuid.uuid4().hex}",
        "call_id": call.id,
        "name": call.name,
        "arguments": call.arguments_json,
        "status": "completed",
    }


def _usage(turn: pb.Turn) -> Json:
    used = turn.usage
    return {
        "input_tokens": used.prompt_tokens,
        "input_tokens_details": {"cached_tokens": used.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": used.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": used.prompt_tokens + used.completion_tokens,
    }
