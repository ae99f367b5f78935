import json
import threading
from collections import deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.providers import anthropic, chat, google, responses
from tests.providers.step import BadRequest, require

_FORMATS = {"chat": chat, "responses": responses, "anthropic": anthropic, "google": google}
KINDS = tuple(_FORMATS)


@contextmanager
def serve(kind):
    with Server(kind) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def client_for(kind, url, *, is_async=False):
    """The real SDK client, with retries off. Each SDK is slow to import, so only the one in use is."""
    if kind == "google":
        from google import genai

        options = {"base_url": url, "retry_options": {"attempts": 1}}
        return genai.Client(api_key="test", vertexai=False, http_options=options)
    if kind == "anthropic":
        from anthropic import Anthropic, AsyncAnthropic

        return (AsyncAnthropic if is_async else Anthropic)(api_key="test", base_url=url, max_retries=0)
    from openai import AsyncOpenAI, OpenAI

    client = (AsyncOpenAI if is_async else OpenAI)(api_key="test", base_url=f"{url}/v1", max_retries=0)
    return client.responses if kind == "responses" else client


class Server(ThreadingHTTPServer):
    model = "test-model"

    def __init__(self, kind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.kind = kind
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.steps = deque()
        self.redirect = None  # the origin that every request is sent on to
        self._owners = []

    def script(self, *steps):
        self.steps.extend(steps)

    def client(self):
        return client_for(self.kind, self.url)

    def async_client(self):
        client = client_for(self.kind, self.url, is_async=True)
        self._owners.append(client)  # Google's client closes `.aio` when it is collected
        return client.aio if self.kind == "google" else client


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        format = _FORMATS[self.server.kind]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        number = len(self.server.requests)
        if self.server.redirect:
            self.send_response(307)
            self.send_header("Location", self.server.redirect + self.path)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        try:
            require(self.path.startswith(format.PATH), f"unknown path {self.path}")
            format.check(body)
            require(self.server.steps, "the script has no step left")
        except (BadRequest, KeyError, TypeError) as error:
            self._send(400, format.error(400, repr(error)))
            return
        step = self.server.steps.popleft()
        if step.status != 200:
            self._send(step.status, format.error(step.status, "scripted failure"))
        elif body.get("stream") or ":streamGenerateContent" in self.path:
            self._stream(format.events(step, number, body))
        else:
            self._send(200, format.whole(step, number, body), cut=step.cut)

    def _send(self, status, answer, *, cut=False):
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if cut else data)

    def _stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with suppress(ConnectionError):
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                data = event if isinstance(event, str) else json.dumps(event)
                self.wfile.write(f"{name}data: {data}\n\n".encode())

    def log_message(self, *_):
        pass
