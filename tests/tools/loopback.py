"""A web server for one test, and the settings that let a guard reach it and nothing else."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NETWORK = {"exceptions": {"test": {"hosts": ["a.test", "b.test"]}}}


def resolver(host, port):
    return ["127.0.0.1"]


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers.get("authorization")))
        _, moved, host = self.path.partition("/to/")
        self.send_response(302 if moved else 200)
        self.send_header("location", self.server.url(host))
        self.send_header("content-length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    def log_message(self, *args):
        pass


@contextmanager
def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Pages) as server:
        server.seen = []
        server.url = lambda host="a.test", path="/": f"http://{host}:{server.server_port}{path}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
