"""One run's servers as tools for `run.chat`. They start on first use, and keep their state between turns."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextvars import Context
from typing import Any

from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError
from checkrein.engine.waits import in_thread
from checkrein.model.chat.toolbox import ServerTool
from checkrein.model.wire.items import Definition
from checkrein.runtime.mcp.catalog import NO_SUCH_TOOL, TOOLS, Catalog, Item
from checkrein.runtime.mcp.interface import GuardLike, RunLike
from checkrein.runtime.mcp.jsonrpc import METHOD_NOT_FOUND, Json, RpcError
from checkrein.runtime.mcp.parts import ServerError, Whole, without_binary
from checkrein.spec.spelling import suggest

_CALL = "tools/call"


class ChatServers:
    def __init__(self, guard: GuardLike, run: RunLike) -> None:
        self._guard, self._run = guard, run
        self._catalog = Catalog(guard, run, lambda method, params: None)
        self._catalog.open({})

    def tools(self, names: str | Iterable[str]) -> dict[str, ServerTool]:
        """What these servers offer now. Blocks. Raises UsageError."""
        known, wanted = self._catalog.servers, [names] if isinstance(names, str) else [*names]
        for name in wanted:
            if not isinstance(name, str) or name not in known:
                raise UsageError(
                    f"There is no server {name!r} under `mcp.servers`. {suggest(str(name), known)}"
                )
        try:
            items = self._catalog.offered_by(wanted, TOOLS)
        except RpcError as error:
            raise UsageError(error.message) from None
        return {name: _Tool(self._guard, self._run, self._catalog, item) for name, item in items.items()}

    def close(self) -> None:
        """Returns once the servers' processes have gone."""
        self._catalog.close()


class _Tool:
    def __init__(self, guard: GuardLike, run: RunLike, catalog: Catalog, item: Item) -> None:
        self._guard, self._run, self._catalog, self._item = guard, run, catalog, item
        self.definition = Definition(item.tool, item.shown.get("description"), item.shown.get("inputSchema"))
        self.sandboxed = catalog.servers[item.server].sandbox

    def objections(self) -> list[Reason]:
        item = self._catalog.known(TOOLS, self._item.tool) or self._item
        return [item.blocked] if item.blocked else []

    def call(self, /, **args: Any) -> Any:
        request, tool = _Request(), self._guard.tools.get(self._item.tool)
        self._send(args, request)
        wait([request.response], self._guard.mode.pick(tool.manifest.timeout if tool else None, None))
        request.cancel()
        return self._data(request.response.result())

    async def acall(self, /, **args: Any) -> Any:
        request = _Request()
        try:
            await in_thread(self._send, args, request)
            return self._data(await asyncio.shield(asyncio.wrap_future(request.response)))
        finally:
            request.cancel()

    def _send(self, args: Json, request: "_Request") -> None:
        # The server may have changed the tool, or started again, since it was listed or approved.
        try:
            item = self._catalog.named(TOOLS, self._item.tool)
        except RpcError as error:
            raise ServerError(Whole(error.error), error.code) from None
        if item is None:
            raise self._run.refuse(self._item.tool, NO_SUCH_TOOL)
        if item.blocked and not self._guard.mode.observes:
            raise self._run.refuse(item.tool, item.blocked)
        upstream, params = self._catalog.upstreams[item.server], {"name": item.name, "arguments": args}
        if not request.cancelled:
            # The connection is no part of the call, whose `egress` list is about where the tool itself reaches.
            request.stop = Context().run(upstream.send, _CALL, params, request)
            if request.cancelled:
                request.stop()

    def _data(self, response: Json) -> Any:
        if "result" in response:
            response = {"result": without_binary(response["result"])}
        return self._catalog.read(self._item, _CALL, response).data


class _Request:
    """A `RequestHandler` with no client behind it."""

    def __init__(self) -> None:
        self.response, self.cancelled = Future[Json](), False
        self.stop: Callable[[], None] = lambda: None

    def cancel(self) -> None:
        if not self.response.done():
            self.cancelled = True
            self.stop()

    def end(self, response: Json) -> None:
        self.response.set_result(response)

    def progress(self, params: Json) -> None:
        pass

    def log(self, params: Json) -> None:
        pass

    def input(self, method: str, params: Json, key: str | None) -> Json:
        raise RpcError(METHOD_NOT_FOUND, "This client offers neither sampling nor input.")
