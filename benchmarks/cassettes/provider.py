"""A provider on the loopback interface that answers with recorded bytes."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.cassettes.recorded import Exchange, Json

CLOSING = "That is all."
_TEXT = {"type": "text", "text": CLOSING}
_OUTPUT = {"type": "message", "id": "last", "role": "assistant", "content": [_TEXT | {"type": "output_text"}]}
_SAID = {"role": "assistant", "content": CLOSING}
_CANDIDATE = {"content": {"role": "model", "parts": [{"text": CLOSING}]}, "finishReason": "STOP"}
_RESPONSE = {"id": "last", "status": "completed", "output": [_OUTPUT]}
_MESSAGE = {"type": "message", "role": "assistant", "content": [_TEXT], "stop_reason": "end_turn"}
# For each format, a reply that ends a loop of tool calls: whole, and as events.
_CLOSINGS: dict[str, tuple[Json, list[Json]]] = {
    "chat": (
        {"choices": [{"index": 0, "message": _SAID, "finish_reason": "stop"}]},
        [{"choices": [{"index": 0, "delta": _SAID, "finish_reason": "stop"}]}],
    ),
    "responses": (_RESPONSE, [{"type": "response.completed", "response": _RESPONSE}]),
    "messages": (
        _MESSAGE,
        [
            {"type": "message_start", "message": _MESSAGE | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": _TEXT | {"text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": _TEXT | {"type": "text_delta"}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
            {"type": "message_stop"},
        ],
    ),
    "gemini": ({"candidates": [_CANDIDATE]}, [{"candidates": [_CANDIDATE]}]),
}


class Provider(ThreadingHTTPServer):
    """The first request after `play` gets the recorded answer, and any later one a closing line."""

    exchange: Exchange

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.network = {"exceptions": {"replay": {"hosts": ["127.0.0.1"], "ports": [self.server_port]}}}
        self.requests: list[Json] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self, exchange: Exchange) -> None:
        self.exchange, self.requests = exchange, []

    def answer(self, request: Json) -> str:
        self.requests.append(request)
        if len(self.requests) == 1:
            return self.exchange.answer
        whole, events = _CLOSINGS[self.exchange.format]
        return "".join(map(_encoded, events)) if self.exchange.is_streamed else json.dumps(whole)

    def handle_error(self, *_: object) -> None:
        """A client that refuses a reply hangs up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Provider

    def do_POST(self) -> None:
        body = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))).encode()
        self.send_response(200)
        is_streamed = self.server.exchange.is_streamed
        self.send_header("Content-Type", "text/event-stream" if is_streamed else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def _encoded(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
