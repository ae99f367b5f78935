"""Waits on loopback for the browser to come back from a sign-in (RFC 8252)."""

import threading
from http.server import BaseHTTPRequestHandler
from queue import Empty, SimpleQueue
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl

from checkrein.core.errors import UsageError
from checkrein.runtime.oauth.client import OAuthError
from checkrein.runtime.oauth.grants import Attempt

WAIT_SECONDS = 600.0


class Redirect(ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UsageError(f"Cannot wait for the browser on port {port}: {error.strerror}.") from None
        self.attempt = Attempt(f"http://127.0.0.1:{self.server_address[1]}/callback")
        self._answers = SimpleQueue[dict[str, str]]()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def offer(self, url: str) -> bool:
        """Take the address that the browser was sent to, unless it is not of this sign-in."""
        answer = dict(parse_qsl(url.strip().partition("#")[0].partition("?")[2], keep_blank_values=True))
        if is_ours := self.attempt.is_answered_by(answer):
            self._answers.put(answer)
        return is_ours

    def wait(self) -> dict[str, str]:
        try:
            return self._answers.get(timeout=WAIT_SECONDS)
        except Empty:
            raise OAuthError(f"Nobody signed in within {WAIT_SECONDS:g} seconds.") from None

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A browser that hangs up is no fault."""


class _Handler(BaseHTTPRequestHandler):
    server: Redirect
    timeout = 10

    def do_GET(self) -> None:
        is_ours = self.server.offer(self.path)
        self.send_response(200 if is_ours else 400)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(
            b"Close this page, and see the terminal for the outcome."
            if is_ours
            else b"This is not the sign-in that Checkrein is waiting for."
        )

    def log_message(self, *_: object) -> None:
        """The request's line holds the code."""
