"""Both revisions over HTTP, against the official SDK's server on loopback."""

import json
import socket
import threading
from types import SimpleNamespace
from typing import Annotated

import anyio
import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from pydantic import BaseModel, Field
from starlette.responses import Response

from checkrein.core.errors import SpecError
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import RpcError
from checkrein.runtime.mcp.upstream.events import Events
from checkrein.spec.load import load_spec


class Name(BaseModel):
    name: str


def sdk_app(state):
    sdk = MCPServer("remote")

    @sdk.tool()
    async def greet(
        region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
    ) -> str:
        await ctx.report_progress(1, 2)
        return f"Hello {region}"

    @sdk.tool()
    async def wait() -> str:
        state.started.set()
        try:
            await anyio.sleep(60)
        finally:
            state.stopped.set()

    @sdk.tool()
    async def change(ctx: Context) -> str:
        await (ctx.session.send_tool_list_changed() if state.handshake else ctx.notify_tools_changed())
        await ctx.notify_resource_updated("note://a")
        return "done"

    @sdk.tool()
    async def who(ctx: Context) -> str | InputRequiredResult:
        if state.handshake:
            return (await ctx.elicit("Name?", Name)).data.name
        if ctx.request_state == "asked":
            return ctx.input_responses["q"].content["name"]
        form = ElicitRequestFormParams(message="Name?", requested_schema=Name.model_json_schema())
        return InputRequiredResult(input_requests={"q": ElicitRequest(params=form)}, request_state="asked")

    @sdk.tool()
    def can(ctx: Context) -> str:
        return " ".join(sorted(ctx.client_capabilities.model_dump(exclude_none=True)))

    inner = sdk.streamable_http_app()

    async def app(scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        state.seen.append((scope.get("method"), headers))
        old = state.handshake and headers.get("mcp-method") == "server/discover"
        old = old or (state.no_handshake and scope["type"] == "http" and "mcp-method" not in headers)
        await (state.canned or (Response(status_code=400) if old else inner))(scope, receive, send)

    return app


@pytest.fixture(scope="module")
def hosted():
    state = SimpleNamespace(handshake=False, no_handshake=False, canned=None, seen=[])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(sdk_app(state), log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=host.run, args=([listener],), daemon=True)
        thread.start()
        state.port = listener.getsockname()[1]
        state.url = f"http://127.0.0.1:{state.port}/mcp"
        yield state
        host.should_exit = True
        thread.join()


@pytest.fixture
def site(hosted):
    hosted.handshake, hosted.canned, hosted.seen = False, None, []
    hosted.no_handshake = False
    hosted.started, hosted.stopped = threading.Event(), threading.Event()
    return hosted


@pytest.fixture
def remote(site, server):
    network = {
        "exceptions": {"test": {"hosts": ["127.0.0.1"], "ports": [site.port]}},
        "credentials": {"test": {"hosts": ["127.0.0.1"], "secret": "key", "surfaces": ["mcp"]}},
    }
    made = server(url=site.url, spec={"network": network}, max_message_bytes=50_000)
    made.guard.secrets.set("key", "from-the-vault")
    return made


@pytest.fixture(params=["stateless", "handshake"])
def either(request, site, remote):
    site.handshake = request.param == "handshake"
    return remote


def test_plain_headers_go_with_every_request(site, server):
    network = {"exceptions": {"test": {"hosts": ["127.0.0.1"], "ports": [site.port]}}}
    made = server(url=site.url, spec={"network": network}, headers={"X-Toolsets": "notes"})
    made.upstream.list("tools/list", "tools")
    assert {headers.get("x-toolsets") for method, headers in site.seen if method} == {"notes"}


@pytest.mark.parametrize(
    "headers", [{"Authorization": "x"}, {"Host": "x"}, {"Mcp-Name": "x"}, {"A": "x\r\nB: y"}]
)
def test_what_is_no_plain_header(headers):
    with pytest.raises(SpecError, match="header"):
        load_spec({"mcp": {"servers": {"s": {"url": "https://example.org/mcp", "headers": headers}}}})


def test_a_call_looks_the_same_in_both_revisions(either, site):
    assert len(either.upstream.list("tools/list", "tools")) == 5
    call = either.start("greet", {"region": "Zürich"}, _meta={"progressToken": "mine"})
    assert call.response["result"] == {
        "content": [{"type": "text", "text": "Hello Zürich"}],
        "structuredContent": {"result": "Hello Zürich"},
        "isError": False,
    }
    assert call.progressed == [{"progressToken": "mine", "progress": 1, "total": 2}]
    either.upstream.close()
    asked = [(method, headers) for method, headers in site.seen if method]
    assert {headers["authorization"] for _, headers in asked} == {"Bearer from-the-vault"}
    assert ("DELETE" in dict(asked)) == site.handshake


def test_input_is_asked_of_the_gateway(either):
    result = either.result("who", answer=lambda: {"action": "accept", "content": {"name": "Ines"}})
    assert result["content"][0]["text"] == "Ines"


def test_a_stateless_server_is_told_each_requests_capabilities_and_its_key_is_kept(remote):
    meta = {jsonrpc.META_CAPABILITIES: {"sampling": {}}}
    call = remote.start("who", answer=lambda: {"action": "accept", "content": {"name": "Ines"}})
    assert ("result" in call.response, call.asked) == (True, [("elicitation/create", "q")])
    assert remote.result("can", _meta=meta)["content"][0]["text"] == "sampling"


def test_a_server_with_no_handshake_is_reached_when_one_is_preferred(remote, site):
    site.no_handshake = remote.upstream.prefers_handshake = True
    assert remote.result("can")["content"][0]["text"] == "elicitation sampling"


def test_refused_input_ends_the_call(remote):
    def refuse():
        raise RpcError(-1, "Not allowed.")

    assert remote.error("who", answer=refuse) == "Not allowed."


def test_cancelling_stops_the_servers_work(either, site):
    call = either.start("wait")
    assert site.started.wait(20)
    call.cancel()
    assert "cancel" in call.response["error"]["message"]
    assert site.stopped.wait(20)


def until_noticed(connection):
    """The stream of notifications opens beside the first calls."""
    for _ in range(200):
        connection.result("change")
        if not connection.notices.empty():
            return connection.notices.get()
    return None


def test_list_changes_arrive(either):
    assert until_noticed(either) == {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


def test_a_stateless_server_reports_a_followed_resource(remote):
    assert remote.send("resources/subscribe", {"uri": "note://a"}).response == {"result": {}}
    notices = (until_noticed(remote) for _ in range(200))
    assert next(notice["params"] for notice in notices if "params" in notice) == {"uri": "note://a"}


def test_an_expired_session_is_replaced(remote, site):
    site.handshake = True
    remote.result("greet", {"region": "a"})
    site.canned = Response(status_code=404)
    assert "has ended the session" in remote.error("greet", {"region": "a"})
    site.canned = None
    assert remote.result("greet", {"region": "b"})["content"][0]["text"] == "Hello b"


@pytest.mark.parametrize(
    ("canned", "said"),
    [
        (Response("private", 401), "network.credentials"),
        (Response("private", 500), "HTTP status 500"),
        (Response(status_code=307, headers={"location": "/elsewhere"}), "redirect"),
        (Response("private", media_type="text/html"), "without an answer"),
        (Response("private", media_type="application/json"), "not JSON"),
        (Response(json.dumps({"a": "x" * 60_000}), media_type="application/json"), "over 50,000 bytes"),
        (Response("data: " + "x" * 60_000, media_type="text/event-stream"), "over 50,000 bytes"),
        (Response(": nothing\n\n", media_type="text/event-stream"), "without an answer"),
    ],
)
def test_a_bad_response_is_a_clear_error(remote, site, canned, said):
    site.canned = canned
    message = remote.error("greet")
    assert said in message
    assert "private" not in message


def test_the_network_rules_hold(site, server):
    assert "network.exceptions" in server(url=site.url).error("greet")
    assert not any(method for method, _ in site.seen)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("step", [1, 3, 1000])
def test_events_do_not_depend_on_line_ends_or_chunks(end, step):
    stream = "\ufeffid: 7\nretry: 500\ndata: a\ndata:b\n\n: note\ndata: c\n\nid: 8\ndata: cut".replace(
        "\n", end
    ).encode()
    events = Events(100)
    found = [data for at in range(0, len(stream), step) for data in events.feed(stream[at : at + step])]
    assert (found, events.last_id, events.retry_seconds) == ([b"a\nb", b"c"], "7", 0.5)
