"""The loop through each real SDK, against a loopback server."""

import asyncio
import json

import pytest

from checkrein import ChatPaused, Denied
from tests.providers import KINDS, Step, serve

ANA = "ana.marker@example.org"
BUDGET = {"budgets": {"task": {"tokens": 100_000}}}


@pytest.fixture(params=KINDS)
def server(request):
    with serve(request.param) as server:
        yield server


@pytest.fixture
def priced(server):
    return {"prices": {server.model: {"input": 1, "output": 2}}}


@pytest.fixture(params=["sync", "sync-stream", "async", "async-stream"])
def chat(request, server):
    stream = request.param.endswith("stream")

    async def achat(run, **options):
        result = await run.achat(server.async_client(), model=server.model, stream=stream, **options)
        if stream:
            pieces = [piece async for piece in result]
            assert "".join(pieces).endswith(result.text)
        return result.reply if stream else result

    def chat(run, messages, **options):
        if request.param.startswith("async"):
            return asyncio.run(achat(run, messages=messages, **options))
        result = run.chat(server.client(), model=server.model, messages=messages, stream=stream, **options)
        if stream:
            assert "".join(result).endswith(result.text)
        return result.reply if stream else result

    return chat


def used(guard):
    return sum(balance.used for balance in guard.budgets.balances() if balance.budget == "task")


def test_the_provider_never_sees_an_address_that_the_tool_gets(load, priced, server, chat, handler):
    run = load(content={"pii": {"action": "tokenize"}}, **priced).run()
    tools = {"read": lambda: {"from": ANA, "body": "Hello"}, "send": handler}
    server.script(
        Step("Reading.", calls=[("read", {})]),
        Step(calls=[("send", {"to": run.mask(ANA)})]),
        Step(f"Sent to {run.mask(ANA)}."),
        Step("You are welcome."),
    )
    first = chat(run, f"Send the news to {ANA}", tools=tools)
    second = chat(run, [*first.messages, {"role": "user", "content": f"Thanks from {ANA}"}], tools=tools)
    assert handler.calls == [{"to": ANA}]
    assert (first.usage.input_tokens, first.usage.output_tokens) == (30, 15)
    assert second.text == "You are welcome."
    assert len(server.requests) == 4
    assert "marker" not in json.dumps(server.requests)
    assert [event.name for event in run._context.state.graph.events] == [
        *("user", "assistant", "read", "read", "send", "send", "assistant", "user", "assistant")
    ]


def test_a_limit_of_two_and_three_parallel_calls(load, priced, server, chat, handler):
    guard = load(tools={"read": {"effect": "read", "limits": {"calls": 2}}}, **priced)
    server.script(Step(calls=[("read", {"n": n}) for n in range(3)]), Step("Two of three."))
    assert chat(guard.run(), "Read three", tools={"read": handler}).text == "Two of three."
    assert len(handler.calls) == 2
    assert json.dumps(server.requests[1]).count("Do not repeat this call") == 1


def test_another_process_resumes_a_paused_loop(process, priced, server, chat, handler):
    reads, first = [], process(**priced)
    tools = {"read": lambda: reads.append(1) or "Order 7", "refund": handler}
    server.script(
        Step(calls=[("read", {}), ("refund", {"amount": 20}), ("refund", {"amount": 30})]),
        Step("One is made."),
    )
    with pytest.raises(ChatPaused) as paused:
        chat(first.run(id="r"), "Refund both", tools=tools)
    assert handler.calls == []
    yes, no = paused.value.approval_ids
    second = process(**priced)
    second.approvals.approve(yes, by="lead")
    second.approvals.reject(no, by="lead")
    run = second.run(id="r")
    assert chat(run, "Refund both", tools=tools).text == "One is made."
    assert (handler.calls, reads, len(server.requests), run._context.state.turn) == (
        [{"amount": 20}],
        [1],
        2,
        1,
    )


@pytest.mark.parametrize("status", [400, 429, 500])
def test_a_retry_after_an_error_repeats_no_call(load, priced, server, chat, handler, status):
    guard = load(**BUDGET, **priced)
    run = guard.run()
    server.script(Step(calls=[("read", {})]), Step(status=status), Step("Read."))
    with pytest.raises(Exception, match=str(status)):
        chat(run, "Read it", tools={"read": handler})
    assert used(guard) == 15
    assert chat(run, "Read it", tools={"read": handler}).text == "Read."
    assert (handler.calls, used(guard)) == ([{}], 30)


def test_missing_usage_keeps_the_reservation(load, priced, server, chat):
    guard = load(**BUDGET, **priced)
    server.script(Step("Hello.", usage=None))
    reply = chat(guard.run(), "Hi")
    assert reply.usage.output_tokens == 4096
    assert used(guard) == reply.usage.input_tokens + 4096


def test_a_stream_that_breaks_off_runs_and_keeps_nothing(load, priced, server, handler, codes):
    guard = load(**BUDGET, **priced)
    run = guard.run()
    server.script(Step("Let me look.", calls=[("read", {})], cut=True))
    with pytest.raises(Denied) as denied:
        list(
            run.chat(server.client(), model=server.model, messages="Hi", tools={"read": handler}, stream=True)
        )
    assert codes(denied.value.decision) == ["reply.cut_off"]
    assert (handler.calls, [event.name for event in run._context.state.graph.events]) == ([], ["user"])
    assert 0 < used(guard) < 1000


@pytest.mark.parametrize("how", ["close", "aclose"])
def test_cancelling_settles_what_was_spent_and_frees_the_rest(load, priced, server, how):
    guard = load(**BUDGET, **priced)
    server.script(Step("Many plain words. " * 400))
    options = {"model": server.model, "messages": "Hi", "stream": True}

    async def read_some():
        async with await guard.run().achat(server.async_client(), **options) as stream:
            text = ""
            while len(text) < 150:
                text += await anext(stream)
            return used(guard)

    if how == "aclose":
        held = asyncio.run(read_some())
    else:
        with guard.run().chat(server.client(), **options) as stream:
            text = ""
            while len(text) < 150:
                text += next(stream)
            held = used(guard)
    assert held > 4096
    assert 40 < used(guard) < 600


def test_an_unpriced_model_runs_without_a_budget_of_money(guard, server):
    server.script(Step("Hello."))
    assert guard.run().chat(server.client(), model="house-model", messages="Hi").text == "Hello."


def test_an_unpriced_model_is_not_called_under_a_budget_of_money(load, server, codes):
    guard = load(budgets={"cost": {"money": 1}})
    with pytest.raises(Denied) as denied:
        guard.run().chat(server.client(), model="house-model", messages="Hi")
    assert (codes(denied.value.decision), server.requests) == (["budget.unpriced_model"], [])


def test_old_results_are_compacted_in_each_format(load, priced, server):
    run = load(chat={"keep_results": 1}, **priced).run()
    server.script(*(Step(calls=[("read", {"n": n})]) for n in range(2)), Step("Done."))
    run.chat(
        server.client(), model=server.model, messages="Read", tools={"read": lambda n: f"page{n} " * 200}
    )
    last = json.dumps(server.requests[-1])
    assert ("page0" in last, "page1" in last, "checkrein_read_result" in last) == (False, True, True)
