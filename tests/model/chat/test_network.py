"""A plain SDK client is held to the network rules. Each client here points at the test's own server."""

import asyncio

import httpx2
import pytest
from google import genai

from checkrein import Denied, Guard, ModelJudge, ModelReader
from tests.providers import KINDS, Step, serve

ELSEWHERE = {"surfaces": {"model": {"allow": ["api.llm.example"]}}}


@pytest.fixture(params=KINDS)
def server(request):
    with serve(request.param) as server:
        server.script(Step("PASS"))
        yield server


def load(server, network, *, reader=None, **more):
    prices = {server.model: {"input": 1, "output": 2}}
    return Guard.load({"network": network, "prices": prices, **more}, reader=reader)


@pytest.mark.parametrize(
    ("network", "code"),
    [
        (ELSEWHERE, "network.host"),
        ({"allow": ["api.llm.example"]}, "network.host"),
        ({"require_allow": True}, "network.host"),
        ({"schemes": ["https"]}, "network.scheme"),
        ({"surfaces": {"model": {"ports": [443]}}}, "network.port"),
    ],
)
def test_an_unlisted_server_is_not_reached(server, network, code):
    guard = load(server, network, budgets={"task": {"tokens": 100_000}})
    with pytest.raises(Denied) as whole:
        guard.run().chat(server.client(), model=server.model, messages="Hi")

    async def streamed():
        client = server.async_client()
        await (await guard.run().achat(client, model=server.model, messages="Hi", stream=True)).finish()

    with pytest.raises(Denied) as stream:
        asyncio.run(streamed())
    assert [one.value.decision.reasons[0].code for one in (whole, stream)] == [code, code]
    assert whole.value.decision.id
    assert server.requests == []
    assert not any(balance.used for balance in guard.budgets.balances())


@pytest.mark.parametrize(
    "network",
    [
        {},
        {"surfaces": {"model": {"allow": ["127.0.0.1"]}}},
        {"surfaces": {"tools": {"allow": ["a.example"]}}},
    ],
)
def test_a_local_server_needs_no_exception(server, network):
    assert load(server, network).run().chat(server.client(), model=server.model, messages="Hi").text == "PASS"


def test_observe_mode_records_the_refusal(server):
    run = load(server, ELSEWHERE, mode="observe").run()
    reply = run.chat(server.client(), model=server.model, messages="Hi")
    assert reply.text == "PASS"
    assert "network.host" in str(reply.report.decisions)


def test_a_judge_and_a_reader_are_held_too(server):
    tools = {"send": {"effect": "write", "intent": ["send"]}}
    guard = load(server, ELSEWHERE, tools=tools, reader=ModelReader(server.client(), server.model))
    assert guard.run("Send it", context="A page.").check("send", {}).objections
    guard = load(server, ELSEWHERE, tools=tools)
    guard.judge(ModelJudge(server.client(), server.model, "No refunds."))
    with pytest.raises(Denied) as denied:
        guard.run("Send it").call("send", {}, lambda: "sent")
    assert [reason.code for reason in denied.value.decision.objections] == ["judge.failed", "network.host"]
    assert server.requests == []


def ask(run, server, way):
    options = {"model": server.model, "messages": "Hi", "stream": "stream" in way}

    async def awaited():
        client = server.async_client()
        if server.kind == "google":
            own = {"base_url": server.url, "httpx_async_client": httpx2.AsyncClient(follow_redirects=True)}
            client = (owner := genai.Client(api_key="test", vertexai=False, http_options=own)).aio  # noqa: F841
        reply = await run.achat(client, **options)
        return await reply.finish() if options["stream"] else reply

    if "async" in way:
        return asyncio.run(awaited()).text
    reply = run.chat(server.client(), **options)
    return "".join(reply) if options["stream"] else reply.text


@pytest.mark.parametrize("way", ["whole", "stream", "async", "async stream"])
def test_a_redirect_must_pass_too(server, way):
    with serve(server.kind) as first:
        first.redirect = server.url
        with pytest.raises(Denied) as denied:
            ask(load(server, {"ports": [first.server_port]}).run(), first, way)
        assert denied.value.decision.reasons[0].code == "network.port"
        assert denied.value.decision.id
        assert (len(first.requests), server.requests) == (1, [])
        assert ask(load(server, {}).run(), first, way) == "PASS"


def test_a_redirect_cannot_name_another_private_host():
    with serve("chat") as first, serve("chat") as second:
        second.script(Step("PASS"))
        first.redirect, client = f"http://localhost:{second.server_port}", first.client()
        with pytest.raises(Denied) as denied:
            load(first, {}).run().chat(client, model=first.model, messages="Hi")
        assert denied.value.decision.reasons[0].code == "network.address"
        guard = load(first, {}, tools={"send": {"effect": "write"}})
        guard.judge(ModelJudge(client, first.model, "No refunds."))
        with pytest.raises(Denied):
            guard.run("Send it").call("send", {}, lambda: "sent")
        assert second.requests == []
        own = client.chat.completions.create(model=first.model, messages=[{"role": "user", "content": "Hi"}])
        assert own.choices[0].message.content == "PASS"
