import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import MappingProxyType

import pytest

from checkrein import CheckreinError, Denied, UsageError

EVE = {"to": "eve@example.net"}


@pytest.mark.parametrize("args", [{"n": 1}, MappingProxyType({"n": 1}), '{"n": 1}', b'{"n": 1}'])
def test_arguments_are_a_mapping_or_json_text(guard, call, handler, args):
    call(guard.run(), "read", args, handler)
    assert handler.calls == [{"n": 1}]


@pytest.mark.parametrize("result", [None, ("a", 1), {1: {2}}, b"\xff", "\ud800", float("nan"), object()])
def test_a_result_comes_back_in_its_own_shape(guard, call, result):
    assert call(guard.run(), "read", {}, lambda: result) is result


@pytest.mark.parametrize(
    ("settle", "outcome"),
    [
        (lambda permit: permit.finish("text"), "ok"),
        (lambda permit: permit.fail(OSError("text")), "error"),
        (lambda permit: permit.fail("text"), "error"),
        (lambda permit: permit.fail(KeyboardInterrupt()), "uncertain"),
    ],
)
def test_a_permit_settles_once_and_what_it_says_counts_as_read(guard, trail, settle, outcome):
    run = guard.run()
    permit = run.begin("read", {})
    assert (trail(guard), run.check("send", EVE).verdict) == (["allow"], "allow")
    settle(permit)
    with pytest.raises(UsageError, match="already"):
        settle(permit)
    assert (trail(guard), run.check("send", EVE).verdict) == (["allow", outcome], "ask")
    assert [record["call"] for record in guard.store.audit.records()] == [permit.id] * 2


def test_check_and_adopt_touch_no_store_even_inside_a_loop(guard):
    async def main():
        run = guard.run()
        run.adopt("unknown", "{", "Write to eve@example.net")
        return run.check("send", EVE).verdict, run.last

    assert asyncio.run(main()) == ("ask", 2)
    assert not guard.store.backend.folder.exists()


def test_a_run_outlives_its_block_until_it_is_closed(guard, codes):
    with guard.run() as run:
        pass
    assert codes(run.check("read", {})) == []
    run.close()
    assert codes(run.check("read", {})) == ["run.closed"]


def test_the_application_can_vouch_for_a_value(guard):
    run = guard.run("Send it on", context="A page", trusted={"email": [EVE["to"]]})
    assert run.check("send", EVE).verdict == "allow"


def test_an_async_handler_needs_acall(guard):
    async def read():
        return "text"

    with pytest.raises(UsageError, match="acall"):
        guard.run().call("read", {}, read)
    assert asyncio.run(guard.run().acall("read", {}, read)) == "text"


def test_a_cancelled_handler_is_uncertain(guard, trail):
    async def main():
        started = asyncio.Event()

        async def hang(to):
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(guard.run().acall("send", EVE, hang))
        await started.wait()
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert trail(guard) == ["allow", "uncertain"]


def test_parallel_calls_each_get_a_result_and_two_records(guard):
    run = guard.run()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: run.call("read", {"n": n}, lambda n: n), range(40)))
    ids = [record["call"] for record in guard.store.audit.records()]
    assert (results, guard.store.audit.verify()) == (list(range(40)), 80)
    assert {ids.count(id_) for id_ in ids} == {2}


def test_async_leaves_the_same_records_as_sync(guard):
    steps = [("read", {}), ("send", EVE), ("send", "{"), ("unknown", {}), ("read", {"unexpected": 1})]
    plain, awaited = guard.run("Hello"), guard.run("Hello")
    for step in steps:
        with suppress(CheckreinError, TypeError):
            plain.call(*step, lambda: "text")
        with suppress(CheckreinError, TypeError):
            asyncio.run(awaited.acall(*step, lambda: "text"))
    unique = dict.fromkeys(("seq", "time", "run", "approval", "id"))
    first, second = ([r | unique for r in guard.store.audit.records(run=run.id)] for run in (plain, awaited))
    assert (first, len(first)) == (second, 7)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda guard: guard.run(tenant=object()),
        lambda guard: guard.run(principal=7),
        lambda guard: guard.run("x" * 17 * 2**20),
        lambda guard: guard.run().record("Hi", role="tool"),
        lambda guard: guard.run("Hi").begin("read", {}, inputs=[2]),
        lambda guard: guard.run("Hi").check("read", {}, inputs=1),
    ],
)
def test_misuse_is_a_usage_error(guard, misuse):
    with pytest.raises(UsageError):
        misuse(guard)


def test_a_schema_denial_names_the_argument_and_the_rule(load):
    schema = {"properties": {"n": {"maximum": 5}}}
    with pytest.raises(Denied, match=r"`n` does not meet the schema's `maximum` rule \(5\)"):
        load(tools={"read": {"effect": "read", "schema": schema}}).run().begin("read", {"n": 6})


def test_a_tool_that_runs_code_refuses_a_plain_handler(load, call, handler, codes):
    guard = load(tools={"calculate": {"effect": "read", "runs_code": True}})
    with pytest.raises(Denied) as denied:
        call(guard.run("go"), "calculate", {}, handler)
    assert (codes(denied.value.decision), handler.calls) == (["sandbox.required"], [])
