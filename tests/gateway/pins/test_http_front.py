import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from checkrein import Guard
from checkrein.gateway.mcp.http import app, sessions
from checkrein.runtime.mcp import jsonrpc
from checkrein.store.tokens import Tokens

META = {jsonrpc.META_VERSION: jsonrpc.STATELESS, jsonrpc.META_CAPABILITIES: {}}
HELLO = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}


@pytest.fixture
def front(offer, monkeypatch):
    monkeypatch.setattr(sessions, "SWEEP_SECONDS", 0.05)
    names = ("echo", "hang", "change", "once")
    mirrored = {
        name: {"type": kind, "x-mcp-header": name}
        for name, kind in (("region", "string"), ("size", "integer"))
    }
    server = offer(
        *({"name": name, "inputSchema": {"type": "object", "properties": mirrored}} for name in names)
    )
    tools = {f"s__{name}": {"effect": "read"} for name in names}
    tools["s__once"]["limits"] = {"calls": 1, "per": "run"}
    guard = Guard.load({"mcp": {"servers": {"s": server}}, "tools": tools})
    tokens = Tokens(guard.store)
    text, token = tokens.create("agent", tenant="acme")
    with closing(guard), socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(
            uvicorn.Config(app(guard), log_config=None, ws="none", timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()
        url, headers = (
            f"http://127.0.0.1:{listener.getsockname()[1]}/mcp",
            {"Authorization": f"Bearer {text}"},
        )
        with httpx2.Client(headers=headers, trust_env=False, timeout=30) as http:
            yield SimpleNamespace(url=url, http=http, headers=headers, tokens=tokens, token=token)
        web.should_exit = True
        thread.join()


def stateless(method="tools/call", meta=(), **params):
    headers = {
        "MCP-Protocol-Version": jsonrpc.STATELESS,
        "Mcp-Method": method,
        "Mcp-Name": params.get("name", "-"),
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": META | dict(meta)}}
    return {"json": body, "headers": headers}


def session(front):
    return {"Mcp-Session-Id": front.http.post(front.url, json=HELLO).headers["Mcp-Session-Id"]}


def call(name, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, **params}}


def events(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def appears(name):
    for _ in range(1000):
        if Path(name).exists():
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client(front, mode):
    async def use():
        steps = []

        async def progress(done, *_):
            steps.append(done)

        async with (
            httpx2.AsyncClient(headers=front.headers, trust_env=False, timeout=30) as http,
            Client(streamable_http_client(front.url, http_client=http), mode=mode) as client,
        ):
            assert (client.protocol_version == jsonrpc.STATELESS) == (mode == "auto")
            assert "s__echo" in [tool.name for tool in (await client.list_tools()).tools]
            result = await client.call_tool("s__echo", {"a": 1}, progress_callback=progress)
        return result.content[0].text, steps

    assert asyncio.run(use()) == ('{"a": 1}', [1])


def test_refusals(front):
    viewer, _ = front.tokens.create("viewer")
    cases = [
        ({}, 200),
        ({"Origin": front.url.removesuffix("/mcp")}, 200),
        ({"Mcp-Name": "=?base64?c19fZWNobw==?="}, 200),
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer crt_0"}, 401),
        ({"Authorization": f"Bearer {viewer}"}, 403),
        ({"Checkrein-Agent": "admin"}, 403),
        ({"Host": "rebound.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Mcp-Method": "tools/list"}, 400),
        ({"Mcp-Name": "s__once"}, 400),
        ({"mcp-name": "s__echo"}, 400),
        ({"MCP-Protocol-Version": "2025-11-25"}, 400),
        ({"Content-Type": "text/plain"}, 415),
        ({"Accept": "text/html"}, 406),
    ]
    good = stateless(name="s__echo")
    answers = [
        front.http.post(front.url, json=good["json"], headers=good["headers"] | more) for more, _ in cases
    ]
    assert [answer.status_code for answer in answers] == [status for _, status in cases]


def test_the_stateless_revisions_own_errors(front):
    def outcome(request):
        answer = front.http.post(front.url, **request)
        return answer.status_code, answer.json().get("error", {}).get("code")

    assert outcome(stateless("tools/list", {jsonrpc.META_CAPABILITIES: None})) == (400, -32602)
    for method in ("initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"):
        assert outcome(stateless(method)) == (404, -32601)
    for args, headers, agrees in [
        ({"region": "eu"}, {"Mcp-Param-Region": "eu", "Mcp-Param-Unknown": "x"}, True),
        ({"region": "Zürich"}, {"Mcp-Param-Region": "=?base64?WsO8cmljaA==?="}, True),
        ({"size": 42, "region": None}, {"Mcp-Param-Size": "42.0"}, True),
        ({"size": True}, {"Mcp-Param-Size": "true"}, True),
        ({"size": 42}, {"Mcp-Param-Size": "43"}, False),
        ({"region": "eu"}, {"Mcp-Param-Region": "us"}, False),
        ({"region": "eu"}, {}, False),
        ({}, {"Mcp-Param-Region": "eu"}, False),
    ]:
        request = stateless(name="s__echo", arguments=args)
        request["headers"] |= headers
        assert outcome(request) == ((200, None) if agrees else (400, -32020))


def test_bad_bodies(front, monkeypatch):
    monkeypatch.setattr(jsonrpc, "MAX_BYTES", 1000)
    bodies = [b"", b"[]", b'{"id":1,"id":2}', json.dumps(HELLO | {"id": []}), json.dumps(call("s__echo"))]
    bodies += [b" " * 1001, iter([b" " * 600] * 2)]
    headers = {"Content-Type": "application/json"}
    statuses = [front.http.post(front.url, content=body, headers=headers).status_code for body in bodies]
    assert statuses == [400] * 5 + [413] * 2


def test_only_the_operator_sheds_the_run(front):
    def refused(**request):
        return front.http.post(front.url, **request).json()["result"].get("isError", False)

    first = session(front)
    assert not refused(json=call("s__once"), headers=first)
    assert front.http.delete(front.url, headers=first).status_code == 204
    second = session(front)
    assert refused(json=call("s__once"), headers=second)
    assert refused(**stateless(name="s__once"))
    stranger = {"Authorization": f"Bearer {front.tokens.create('agent')[0]}"}
    assert front.http.post(front.url, json=call("s__echo"), headers=second | stranger).status_code == 404
    front.tokens.reset(front.token.id)
    assert front.http.post(front.url, json=call("s__echo"), headers=second).status_code == 404
    assert not refused(**stateless(name="s__once"))


def test_stateless_clients_may_share_an_id(front):
    def echo(number):
        answer = front.http.post(front.url, **stateless(name="s__echo", arguments={"n": number})).json()
        return answer["id"], json.loads(answer["result"]["content"][0]["text"])["n"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(echo, range(16))) == [(1, number) for number in range(16)]


def test_hanging_up_cancels_a_stateless_call(front):
    with front.http.stream(
        "POST", front.url, **stateless(meta={"progressToken": 5}, name="s__hang")
    ) as answer:
        assert next(events(answer))["params"]["progressToken"] == 5
    assert appears("cancelled")


def test_a_cancelled_call_ends_its_stream(front):
    headers, hang = session(front), call("s__hang", _meta={"progressToken": 5})
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    with front.http.stream("POST", front.url, json=hang, headers=headers) as answer:
        assert front.http.post(front.url, json=hang, headers=headers).status_code == 409
        assert front.http.post(front.url, json=cancel, headers=headers).status_code == 202
        assert [event["method"] for event in events(answer)] == ["notifications/progress"]
    assert appears("cancelled")


def test_list_changes_arrive_until_the_token_is_revoked(front):
    headers = session(front)
    with front.http.stream("GET", front.url, headers=headers) as answer:
        front.http.post(front.url, json=call("s__change"), headers=headers)
        stream = events(answer)
        assert next(stream)["method"] == "notifications/tools/list_changed"
        front.tokens.revoke(front.token.id)
        assert list(stream) == []
    assert front.http.post(front.url, json=HELLO).status_code == 401


def test_a_subscription_has_the_clients_id(front):
    request = stateless("subscriptions/listen", notifications={"toolsListChanged": True})
    with front.http.stream(
        "POST", front.url, json=request["json"] | {"id": "x"}, headers=request["headers"]
    ) as answer:
        assert next(events(answer))["params"]["_meta"] == {jsonrpc.META_SUBSCRIPTION: "x"}


def test_the_oldest_session_makes_room(front, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_PER_TOKEN", 2)
    opened, ping = [session(front) for _ in range(3)], HELLO | {"method": "ping"}
    assert [front.http.post(front.url, json=ping, headers=one).status_code for one in opened] == [
        404,
        200,
        200,
    ]


def test_other_methods_are_not_allowed(front):
    headers = session(front)
    with front.http.stream("PUT", front.url, headers=headers) as answer:
        assert answer.status_code == 405
    assert front.http.delete(front.url).status_code == 405
    assert front.http.delete(front.url, headers=headers).status_code == 204


def test_a_stateless_request_states_a_known_version(front):
    unknown = stateless(meta={jsonrpc.META_VERSION: "2099-01-01"}, name="s__echo")
    unknown["headers"]["MCP-Protocol-Version"] = "2099-01-01"
    unstated = stateless(name="s__echo") | {"json": call("s__echo")}
    for request, code in ((unknown, jsonrpc.UNSUPPORTED_VERSION), (unstated, jsonrpc.INVALID_PARAMS)):
        answer = front.http.post(front.url, **request)
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, code)
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    for version, status in ((jsonrpc.STATELESS, 202), ("2099-01-01", 400)):
        headers = {"MCP-Protocol-Version": version}
        assert front.http.post(front.url, json=notice, headers=headers).status_code == status


def test_open_requests_are_limited(front, monkeypatch):
    headers, ping = session(front), HELLO | {"id": 2, "method": "ping"}
    with front.http.stream("GET", front.url, headers=headers):
        monkeypatch.setattr(sessions, "MAX_OPEN_REQUESTS", 1)
        assert front.http.post(front.url, json=ping, headers=headers).status_code == 429
        monkeypatch.setattr(sessions, "MAX_OPEN_REQUESTS", 2)
        assert front.http.post(front.url, json=ping, headers=headers).status_code == 200
