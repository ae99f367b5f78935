import socket
import threading
import time
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
import uvicorn

from checkrein.server.app import create_app
from checkrein.server.service import Service
from tests.server.browser import chromium, new_page, page, phone  # noqa: F401 - fixtures

ROLES = ("admin", "approver", "viewer", "agent")
TENANTS = ("acme", "globex")
SPEC = {
    "tools": {
        "fetch": {"effect": "read"},
        "send": {"effect": "write", "targets": {"to": "email"}},
        "refund": {"effect": "spend", "approval": "always"},
    }
}


class Served:
    """A real server. `tokens[role, tenant]` is a token's text; the tenant None stands for all tenants."""

    def __init__(self, service, app, url, stack):
        self.service, self.app, self.url, self._stack = service, app, url, stack
        self.tokens = {
            (role, tenant): service.tokens.create(role, tenant=tenant, principal=f"{role}@{tenant or 'all'}")[
                0
            ]
            for role in ROLES
            for tenant in (*TENANTS, None)
        }
        self._clients = {}

    def grants(self, role, tenant="acme"):
        return self.service.tokens.verify(self.tokens[role, tenant])

    def client(self, role=None, tenant="acme", *, token=None):
        """With no role and no token, a client that sends none."""
        token = token or (role and self.tokens[role, tenant])
        if token not in self._clients:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            # No TLS is spoken, and loading the trust store would take longer than most tests.
            client = httpx2.Client(
                base_url=self.url, headers=headers, trust_env=False, verify=False, timeout=30
            )
            self._clients[token] = self._stack.enter_context(client)
        return self._clients[token]


@contextmanager
def listening(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            assert thread.is_alive(), "The server did not start."
            time.sleep(0.005)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve():
    """`serve(spec, state)` starts a server on loopback. Two of them on one state are replicas."""
    with ExitStack() as stack:

        def start(spec=SPEC, state=None):
            service = Service(spec, state)
            stack.callback(service.close)
            app = create_app(service)
            return Served(service, app, stack.enter_context(listening(app)), stack)

        yield start


@pytest.fixture
def server(serve):
    return serve()
