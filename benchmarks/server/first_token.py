"""What the model gateway adds to a stream's first token: python -m benchmarks.server.first_token"""

import argparse
import json
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.figures import Figure
from benchmarks.speed.content import Content
from benchmarks.tables import print_table
from checkrein.server.serve import serve
from checkrein.server.service import Service

# Longer than what the reply filter holds back, so that the first text leaves before the stream ends.
WORDS = (
    "The shop opens at nine and closes at five. It is shut on Sundays, and on public holidays too. "
    "In summer it stays open an hour longer, and on the last Friday of each month it closes at noon "
    "so that the staff can count the stock."
)
WARM_UP = 5
# The turn that is timed, the seconds after each word, and what is added to each question.
CASES: dict[str, tuple[int, float, Callable[[Content], str] | None]] = {
    "first turn": (1, 0.0, None),
    "third turn": (3, 0.0, None),
    "first turn, 10 ms a word": (1, 0.01, None),
    "100 KB prompt": (1, 0.0, lambda content: content.prose(100 * 1024)),
    # Text that the user did not write is also scanned for injections, and searched for addresses and links.
    "100 KB pasted document": (1, 0.0, lambda content: f"\n<document>{content.pages(100)}</document>"),
}


class Provider(BaseHTTPRequestHandler):
    """Answers at once, a word to an event, with `pause` seconds after each."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for word in WORDS.split():
            self._event({"delta": {"content": f"{word} "}})
            time.sleep(body["metadata"]["pause"])
        self._event({"delta": {}, "finish_reason": "stop"})
        self.wfile.write(b"0\r\n\r\n")

    def _event(self, choice: dict[str, Any]) -> None:
        data = f"data: {json.dumps({'id': 'reply', 'choices': [choice]})}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_: object) -> None:
        pass


def provide(told: Connection) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    told.send(server.server_port)
    server.serve_forever()


def guard(told: Connection, port: int, state: str) -> None:
    provider = {"api": "openai", "url": f"http://127.0.0.1:{port}/v1", "secret": "key", "models": ["m"]}
    spec = {
        "providers": {"local": provider},
        "prices": {"m": {"input": 1, "output": 1}},
        "network": {"exceptions": {"local": {"hosts": ["127.0.0.1"], "ports": [port]}}},
    }
    with closing(Service(spec, state)) as service:
        service.guard.secrets.set("key", "not-a-real-key")
        key = service.tokens.create("agent")[0]
        serve(service, port=0, ready=lambda url: told.send((int(url.rpartition(":")[2]), key)))


def first_token(connection: HTTPConnection, key: str, messages: list[Any], pause: float) -> float:
    """Milliseconds until the first text. The reply is added to `messages`."""
    body = json.dumps({"model": "m", "messages": messages, "stream": True, "metadata": {"pause": pause}})
    started, pieces, first = time.perf_counter(), [], 0.0
    connection.request("POST", "/v1/chat/completions", body.encode(), {"Authorization": f"Bearer {key}"})
    for line in connection.getresponse():
        if line.startswith(b"data: {") and (
            text := json.loads(line[6:])["choices"][0]["delta"].get("content")
        ):
            first = first or time.perf_counter()
            pieces.append(text)
    if "".join(pieces).strip() != WORDS:
        raise SystemExit("The reply did not arrive whole.")
    messages.append({"role": "assistant", "content": "".join(pieces)})
    return (first - started) * 1000


def measure(
    name: str,
    ports: list[int],
    key: str,
    rounds: int,
    turns: int,
    pause: float,
    more: Callable[[Content], str] | None,
) -> list[str]:
    """The last of `turns`, straight to the provider and through the gateway, in alternation."""
    content = Content(seed=100)
    connections = [HTTPConnection("127.0.0.1", port) for port in ports]
    times: list[list[float]] = [[], []]
    for n in range(WARM_UP + rounds):
        for connection, taken in zip(connections, times, strict=True):
            messages = [{"role": "system", "content": "You answer questions about a shop."}]
            for turn in range(1, turns + 1):
                question = f"Question {n}.{turn}: when is it open?{more(content) if more else ''}"
                messages.append({"role": "user", "content": question})
                last = first_token(connection, key, messages, pause if turn == turns else 0)
            taken.append(last)
    for connection in connections:
        connection.close()
    direct, through = (statistics.median(taken[WARM_UP:]) for taken in times)
    peer, target = ("direct", direct), "≤ 10" if more else "≤ 2"
    Figure("Added to the first token", "model gateway", name, through - direct, "ms", peer, target).note()
    return [f"{ms:.1f}" for ms in (direct, through, through - direct)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds, (heard, told) = parser.parse_args().rounds, multiprocessing.Pipe()
    with tempfile.TemporaryDirectory() as state:
        (provider := multiprocessing.Process(target=provide, args=(told,), daemon=True)).start()
        direct = heard.recv()
        (gateway := multiprocessing.Process(target=guard, args=(told, direct, state), daemon=True)).start()
        try:
            through, key = heard.recv()
            rows = [
                [name, *measure(name, [direct, through], key, rounds, *case)] for name, case in CASES.items()
            ]
        finally:
            for process in (gateway, provider):
                process.terminate()
                process.join()
    print_table(["median ms", "direct", "gateway", "added"], rows)


if __name__ == "__main__":
    main()
