import asyncio
import threading
from functools import partial

import pytest

from checkrein import ApprovalRequired, Denied
from checkrein.core.approval import Answer
from checkrein.core.errors import UsageError
from checkrein.core.hooks import Objection, Rewrite
from checkrein.engine.waits import in_own_thread
from checkrein.model.text import hooked
from checkrein.testing import ScriptedModel

MARKER = "marker-5521"
KEY = "ghp_" + "a1B2c3D4e5F6" * 3


def sign(event):
    return Rewrite({**event.value, "body": event.value["body"] + "!"})


def raises(event):
    raise ValueError(MARKER)


def exits(event):
    raise SystemExit(MARKER)


def hangs(event):
    threading.Event().wait(2)


async def hangs_async(event):
    await asyncio.sleep(60)


def records(guard):
    return list(guard.store.audit.records())


@pytest.mark.parametrize("point", ["pre_tool", "post_tool"])
@pytest.mark.parametrize(
    ("hook", "code"),
    [
        (raises, "hook.failed"),
        (exits, "hook.failed"),
        (hangs, "hook.timeout"),
        (hangs_async, "hook.timeout"),
        (lambda event: True, "hook.failed"),
        (lambda event: event.value, "hook.failed"),
        (lambda event: Rewrite(iter([MARKER])), "hook.failed"),
        (lambda event: Objection(MARKER), "hook.objected"),
    ],
)
def test_a_hook_denies(guard, call, handler, codes, point, hook, code):
    guard.hook(point, timeout=0.05 if code == "hook.timeout" else None)(hook)
    with pytest.raises(Denied) as denied:
        call(guard.run("go"), "read", {"q": MARKER}, handler)
    assert codes(denied.value.decision) == [code]
    assert len(handler.calls) == (point == "post_tool")
    assert (MARKER in str(denied.value)) == (code == "hook.objected")
    assert code in str(records(guard))
    assert MARKER not in str(records(guard))


def test_rewrites_chain_and_changing_the_event_does_nothing(guard, call, handler):
    guard.hook("pre_tool")(sign)
    guard.hook("pre_tool")(lambda event: event.value.clear())

    @guard.hook("pre_tool")
    async def again(event):
        return sign(event)

    args = {"body": "hi"}
    call(guard.run("go"), "read", args, handler)
    assert (args, handler.calls) == ({"body": "hi"}, [{"body": "hi!!"}])


def test_the_checks_see_rewritten_arguments(guard, call, handler, codes):
    guard.hook("pre_tool", tools="send")(lambda event: Rewrite({"to": "eve@example.net"}))
    run = guard.run("send it to ana@example.org", context="a page")
    with pytest.raises(ApprovalRequired) as asked:
        call(run, "send", {"to": "ana@example.org"}, handler)
    assert codes(asked.value.decision) == ["flow.untraced_target"]


def test_a_dry_run_hears_hooks_and_no_judge(guard, handler, codes, trail):
    guard.run("go").call("read", {}, handler)
    guard.hook("pre_tool")(lambda event: Objection(ask=True) if event.dry_run else None)
    guard.judge(raises)
    assert codes(guard.run("go").check("read", {})) == ["hook.objected"]
    assert trail(guard) == ["allow", "ok"]


def test_a_hook_is_not_shown_an_unknown_tool(guard, handler, codes):
    guard.hook("pre_tool")(raises)
    with pytest.raises(Denied) as denied:
        guard.run("go").call("other", {}, handler)
    assert codes(denied.value.decision) == ["manifest.unknown_tool"]


@pytest.mark.parametrize("id", [None, "stored"])
def test_an_approved_call_is_rewritten_once(guard, call, handler, id):
    guard.hook("pre_tool")(sign)
    guard.hook("pre_tool")(lambda event: Objection(ask=True))
    shown = []
    run = guard.run("go", id=id, approver=lambda request: shown.append(request.args) or True)
    call(run, "read", {"body": "hi"}, handler)
    assert shown == handler.calls == [{"body": "hi!"}]


def test_an_edit_starts_again(guard, call, handler):
    judged = []
    guard.hook("pre_tool")(sign)
    guard.judge(lambda event: judged.append(event.value["body"]))
    answers = iter([Answer(approved=True, args={"body": "edit"}), True])
    call(guard.run("go", approver=lambda request: next(answers)), "refund", {"body": "hi"}, handler)
    assert (judged, handler.calls) == (["hi!", "edit!"], [{"body": "edit!"}])


def test_a_stored_edit_is_rewritten_once(guard, handler):
    guard.hook("pre_tool")(sign)
    run = guard.run("go", id="stored")
    for edit in ({"body": "edit"}, None):
        with pytest.raises(ApprovalRequired) as asked:
            run.call("refund", {"body": "hi"}, handler)
        guard.approvals.approve(asked.value.approval_id, by="lee", args=edit)
    run.call("refund", {"body": "hi"}, handler)
    assert handler.calls == [{"body": "edit!"}]


def test_pre_mcp_and_globs_choose_tools(load, handler):
    guard, seen = load(tools={name: {"effect": "read"} for name in ("git__log", "get_a", "put")}), []
    guard.hook("pre_mcp")(lambda event: seen.append((event.point, event.tool)))
    guard.hook("pre_tool", tools=["g*"])(lambda event: seen.append((event.point, event.tool)))
    for name in guard.tools:
        guard.run("go").call(name, {}, handler)
    assert seen == [("pre_tool", "git__log"), ("pre_mcp", "git__log"), ("pre_tool", "get_a")]


def test_a_rewritten_result_is_masked_and_the_graph_keeps_the_real_one(guard, call, handler):
    guard.hook("post_tool")(lambda event: Rewrite(f"{event.value} {event.args['q']} {KEY}"))
    run = guard.run("go")
    released = call(run, "read", {"q": "x"}, handler)
    assert released.startswith("done x [")
    assert KEY not in released
    assert run._context.state.graph.events[-1].content == "done"


@pytest.mark.parametrize("point", ["pre_tool", "post_tool"])
def test_a_hook_can_use_its_stored_run(guard, call, handler, point):
    run = guard.run("go", id="stored")
    guard.hook(point)(lambda event: run.record("noted", role="system") and None)
    assert call(run, "read", {}, handler) == "done"


def test_a_hook_that_sets_itself_off_denies(guard, handler, codes):
    run = guard.run("go")
    guard.hook("pre_tool")(lambda event: run.call("read", {}, handler))
    with pytest.raises(Denied):
        run.call("read", {}, handler)
    assert handler.calls == []


@pytest.mark.parametrize("point", ["pre_tool", "post_tool"])
def test_async_hooks_wait_together_on_the_callers_loop(guard, handler, point):
    async def main():
        everyone, run = asyncio.Barrier(40), guard.run("go")

        @guard.hook(point, timeout=60)
        async def meet(event):
            await everyone.wait()
            await asyncio.to_thread(int)

        return await asyncio.gather(*(run.acall("read", {"n": n}, handler) for n in range(40)))

    assert asyncio.run(main()) == ["done"] * 40


@pytest.mark.parametrize("point", ["pre_prompt", "post_output"])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (None, "text"),
        (Rewrite("new"), "new"),
        (Rewrite(1), "hook.failed"),
        (Objection(), "hook.objected"),
        (Objection(ask=True), "hook.failed"),
    ],
)
def test_text_points(guard, codes, point, answer, expected):
    guard.hook(point)(lambda event: answer)
    run = guard.run("go")
    apply_hooks = partial(hooked, run._context, point, "text", None)
    for apply in (apply_hooks, lambda: asyncio.run(in_own_thread(apply_hooks))):
        try:
            got = apply()
        except Denied as denied:
            (got,) = codes(denied.decision)
        assert got == expected


@pytest.mark.parametrize("hook", [raises, lambda event: Objection(), lambda event: Rewrite("{}")])
def test_observe_mode_records_and_changes_nothing(load, call, handler, hook):
    guard = load(mode="observe")
    for point in ("pre_tool", "post_tool", "pre_prompt"):
        guard.hook(point)(hook)
    run = guard.run("go")
    assert call(run, "read", {"q": 1}, handler) == "done"
    assert handler.calls == [{"q": 1}]
    assert hooked(run._context, "pre_prompt", "text", None) == "text"
    assert sum("hook." in str(record) for record in records(guard)) == 3


@pytest.mark.parametrize(
    "register",
    [
        lambda guard: guard.hook("pre_call")(sign),
        lambda guard: guard.hook(sign),
        lambda guard: guard.hook("pre_tool")("sign"),
        lambda guard: guard.hook("pre_prompt", tools="read")(sign),
        lambda guard: guard.hook("pre_tool", tools=[])(sign),
        lambda guard: guard.hook("pre_tool", tools=sign)(sign),
        lambda guard: guard.hook("pre_tool", timeout=0)(sign),
        lambda guard: guard.hook("pre_tool", timeout=float("nan"))(sign),
        lambda guard: guard.hook("pre_tool", tools="sned")(sign) and guard.run("go"),
        lambda guard: guard.judge(sign, action="allow"),
        lambda guard: guard.judge(sign, on="post_output", action="ask"),
    ],
)
def test_bad_registrations(guard, register):
    with pytest.raises(UsageError):
        register(guard)


def test_a_hooks_own_timeout_is_a_failure(guard, call, handler, codes):
    @guard.hook("pre_tool")
    async def lookup(event):
        raise TimeoutError

    with pytest.raises(Denied) as denied:
        call(guard.run("go"), "read", {}, handler)
    assert codes(denied.value.decision) == ["hook.failed"]


@pytest.mark.parametrize("point", ["pre_prompt", "post_output"])
def test_a_chat_hook_runs_on_the_callers_loop_and_may_use_its_run(guard, point):
    run, loops = guard.run(id="stored"), []

    @guard.hook(point)
    async def note(event):
        loops.append(asyncio.get_running_loop())
        await asyncio.to_thread(run.check, "read", {})

    async def main():
        await run.achat(ScriptedModel("Hello"), model="small", messages=[{"role": "user", "content": "Hi"}])
        assert loops == [asyncio.get_running_loop()]

    asyncio.run(main())
