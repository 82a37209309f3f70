"""A scripted model behind OpenAI's API, for behaviour that must be the same every time."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Request = dict[str, Any]
Reply = dict[str, Any]
# A reply is a delta of OpenAI's stream, with an optional `finish`. A pair is an error's status and message.
Script = Callable[[Request], Reply | tuple[int, str]]


def says(text: str, **more: Any) -> Reply:
    return {"content": text, **more}


def calls(*pairs: tuple[str, Any]) -> Reply:
    functions = [
        {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
        for name, arguments in pairs
    ]
    return {"tool_calls": [{"index": n, "id": f"c{n}", "function": function} for n, function in enumerate(functions)]}


def shell(command: str) -> Reply:
    return calls(("run_shell", {"command": command}))


def once(reply: Reply) -> Script:
    """A model that makes one call for each item or question, and then says that it is done."""
    return lambda request: says("Done.") if request["messages"][-1]["role"] == "tool" else reply


def in_turn(*replies: Reply) -> Script:
    """The last reply is repeated for ever."""
    waiting = list(replies)
    return lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def prompt_of(request: Request) -> str:
    return "\n".join(message["content"] or "" for message in request["messages"])


def tokens_in(request: Request) -> int:
    return len(json.dumps([request["messages"], request.get("tools")], ensure_ascii=False)) // 4


class Upstream(ThreadingHTTPServer):
    """Point NIGHTMESH_UPSTREAM_URL at `url`. It keeps every request that it is sent."""

    request_queue_size = 128

    def __init__(self, script: Script | None = None, context_length: int = 32768) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script or in_turn(says("Noted."))
        self.context_length = context_length
        self.requests: list[Request] = []
        self.headers: list[Any] = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_: Any) -> None:
        self.shutdown()
        self.socket.close()


class _Handler(BaseHTTPRequestHandler):
    server: Upstream

    def do_GET(self) -> None:
        self._send(200, json.dumps({"data": [{"id": "scripted", "max_model_len": self.server.context_length}]}))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/tokenize":
            return self._send(404, "{}")
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        if isinstance(delta := self.server.script(request), tuple):
            return self._send(delta[0], json.dumps({"error": {"message": delta[1]}}))
        if delta.get("drop"):  # the connection closes short of the length that was promised
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\ndata: {")
            return None
        finish = delta.get("finish", "tool_calls" if "tool_calls" in delta else "stop")
        chunks = [
            {"choices": [{"index": 0, "delta": delta}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": {"prompt_tokens": tokens_in(request), "completion_tokens": 10}},
        ]
        return self._send(200, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "text/event-stream")

    def _send(self, status: int, body: str, kind: str = "application/json") -> None:
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_: Any) -> None:
        pass
