"""MCP sessions over HTTP. All of a token's sessions share one run, so a new session does not clear its taint."""

import asyncio
import secrets
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from checkrein.core.errors import CheckreinError
from checkrein.gateway.mcp.gateway import Gateway, open_run
from checkrein.gateway.mcp.http.messages import Refused
from checkrein.gateway.mcp.http.stream import Stream
from checkrein.runtime.guard import Guard
from checkrein.runtime.mcp.jsonrpc import Json
from checkrein.runtime.run import Run
from checkrein.store.tokens import Token, Tokens

MAX_PER_TOKEN = 16
MAX_OPEN_REQUESTS = 256
IDLE_SECONDS = 3600.0
SWEEP_SECONDS = 5.0


class ClientSession:
    """One client's gateway. `streams` are the open responses by request id; None is the GET stream."""

    def __init__(self, id: str, token: Token, agent: str | None, guard: Guard, run: Run) -> None:
        self.id, self.token, self.agent, self.guard = id, token, agent, guard
        self.gateway = Gateway(guard, run)
        self.streams: dict[str | int | None, Stream] = {}
        self.used = time.monotonic()
        self.gateway.listen(self._announce)

    @contextmanager
    def stream(self, key: str | int | None) -> Iterator[Stream]:
        if key in self.streams:
            raise Refused(409, "A request with this id, or another GET, is still open.")
        if len(self.streams) >= MAX_OPEN_REQUESTS:
            raise Refused(429, f"{MAX_OPEN_REQUESTS} requests are open already.")
        stream = self.streams[key] = Stream()
        try:
            yield stream
        finally:
            del self.streams[key]
            self.used = time.monotonic()

    def end_stream(self, key: str | int | None) -> None:
        if stream := self.streams.get(key):
            stream.end()

    def close(self) -> None:
        self.gateway.close()
        for key in list(self.streams):
            self.end_stream(key)

    def _announce(self, message: Json) -> None:
        if stream := self.streams.get(None):
            stream.put(message)


class Sessions:
    """Opens, finds and expires sessions. Its synchronous methods may block."""

    def __init__(self, guard_for: Callable[[Token], Guard], tokens: Tokens) -> None:
        self._guard_for, self._tokens = guard_for, tokens
        self._open: dict[str, ClientSession] = {}
        self._lock = threading.Lock()

    def start(self, token: Token, agent: str | None) -> ClientSession:
        return self._get_or_open(secrets.token_hex(16), token, agent)

    def stateless(self, token: Token, agent: str | None) -> ClientSession:
        # No header can hold a line break, so no client can name this session.
        return self._get_or_open(f"{token.run}\n{agent or ''}\n{token.roles}", token, agent)

    def find(self, id: str | None, token: Token, agent: str | None) -> ClientSession:
        if id is None:
            raise Refused(400, "Send `initialize` first, and then its Mcp-Session-Id with each request.")
        session = self._open.get(id)
        if session is None or (session.token, session.agent) != (token, agent):
            raise Refused(404, "There is no such session. Send `initialize` again.")
        session.used = time.monotonic()
        return session

    def close(self, chosen: Callable[[ClientSession], bool]) -> None:
        for session in filter(chosen, list(self._open.values())):
            if self._open.pop(session.id, None):
                session.close()

    @asynccontextmanager
    async def tended(self) -> AsyncIterator[None]:
        """Meanwhile, close the sessions that are idle or have lost their token; afterwards, all."""
        sweeper = asyncio.create_task(self._sweep())
        try:
            yield
        finally:
            sweeper.cancel()
            await asyncio.to_thread(self.close, lambda session: True)

    def _get_or_open(self, id: str, token: Token, agent: str | None) -> ClientSession:
        with self._lock:
            if session := self._open.get(id):
                session.used = time.monotonic()
                return session
            guard = self._guard_for(token)
            run = open_run(
                guard,
                token.run,
                agent=agent,
                tenant=token.tenant,
                principal=token.principal,
                roles=token.roles,
            )
            others = [one for one in list(self._open.values()) if one.token.id == token.id]
            session = self._open[id] = ClientSession(id, token, agent, guard, run)
        # Clients often leave without ending their session, and each session has its own server processes.
        others.sort(key=lambda one: (bool(one.streams), one.used), reverse=True)
        self.close(others[MAX_PER_TOKEN - 1 :].__contains__)
        return session

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            with suppress(CheckreinError):  # while the store is down, no request gets in
                await asyncio.to_thread(self.close, self._is_over)

    def _is_over(self, session: ClientSession) -> bool:
        if not session.streams and time.monotonic() - session.used > IDLE_SECONDS:
            return True
        token = self._tokens.find(session.token.id)
        return token.run != session.token.run or self._tokens.status(token) != "active"
