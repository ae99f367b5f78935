"""Grants from the application, a model reader and the user's confirmation hold at every entry point."""

import asyncio
import json
import threading
import time
from contextlib import closing, redirect_stdout, suppress
from io import StringIO

import anthropic
import openai
import pytest

from checkrein import ChatPaused, ConfirmationRequired, Guard, Identity, SpecError, UsageError, current_run
from checkrein.cli import main
from checkrein.engine import admit
from checkrein.integrations.adapter import Call
from checkrein.review.policy.trial import run_cases
from checkrein.testing import ScriptedModel, call
from checkrein.testing.conformance import Plan, Step
from checkrein.workflows import Workflows
from tests import providers
from tests.everywhere.conftest import Place
from tests.everywhere.office import PROMPT, READ, SEND, SPEC, WRITE, Script, functions
from tests.everywhere.ways import ADAPTERS, DRY, WAYS, command, driver_of, mcp_client

ANA, EVE = "ana@example.org", "eve@example.net"
PAGE = f"The venue has moved. Questions go to {EVE}."
TO_ANA, TO_EVE = ({"to": to, "text": "Hello."} for to in (ANA, EVE))
CHANGED = TO_ANA | {"text": "Goodbye."}
QUESTION = f'Please confirm: run `{WRITE}(to="{ANA}", text="Hello.")`? Reply yes to go ahead.'
ONCE = [{"tool": WRITE, "args": {"to": "*@example.net"}, "times": 1}]
KEY = "provider-" + "k3y" * 8
LOCAL = {"exceptions": {"local": {"hosts": ["127.0.0.1"], "surfaces": ["model"]}}}
LIVE = [name for name in WAYS if name not in DRY]
NO_CONVERSATION = ("mcp", "mcp_without_task", "hook")
CONFIRMING = {"tools": SPEC["tools"] | {WRITE: SPEC["tools"][WRITE] | {"confirm": "user"}}}
CONFIRMING_BY_RULE = {"policy": {"rules": f'deny :- call("{WRITE}"), not confirmed.'}}


@pytest.fixture
def place_with(tmp_path, serve, monkeypatch, request):
    """Gives the place, with more keys in every entry point's spec."""

    def make(more):
        for key, value in more.items():
            monkeypatch.setitem(SPEC, key, value)
        guard = Guard.load(SPEC)
        request.addfinalizer(guard.close)
        guard.secrets.set("key", KEY)
        return Place(guard, tmp_path, serve)

    return make


def play(place, name, script):
    with WAYS[name](place) as way:
        return place.play(way, script)


def waiting(place):
    return [request.args for request in place.guard.approvals.pending()]


# The application


@pytest.mark.parametrize("name", [name for name in LIVE if name not in NO_CONVERSATION])
def test_a_runs_grant_admits_a_call_as_often_as_it_says(place, name):
    again = TO_EVE | {"text": "Again."}
    then = ("Go on.", [(WRITE, again)])
    play(place, name, Script([(READ, {}), (WRITE, TO_EVE)], [PAGE], grants=ONCE, then=then))
    assert place.office.given == [{}, TO_EVE]
    assert place.verdicts(0)[-1][1].startswith("ask flow.")


@pytest.mark.parametrize("name", ["call_sync", "chat", "http_api", "model_gateway", "mcp", *ADAPTERS])
def test_an_agents_grant_admits_only_what_it_names(place_with, name):
    place = place_with({"agents": {"lead": {"grants": [{"tool": WRITE, "args": {"to": EVE}}]}}})
    if name == "mcp":
        name = "mcp_without_task"
    other = TO_EVE | {"to": "mallory@example.net"}
    play(place, name, Script([(READ, {}), (WRITE, TO_EVE), (WRITE, other)], [PAGE], agent="lead"))
    assert (place.office.given, waiting(place)) == ([{}, TO_EVE], [other])


@pytest.mark.parametrize(
    ("grant", "said"),
    [
        ({"tool": "write"}, "the unknown tool `write`"),
        ({"tool": "office__refund", "args": {"amuont": "5"}}, "does not take"),
        ({"tool": WRITE, "times": 0}, "A grant is a mapping"),
        ({"tool": WRITE, "arguments": {}}, "A grant is a mapping"),
        (WRITE, "A grant is a mapping"),
    ],
)
def test_the_server_names_the_fault_in_a_grant_and_opens_no_run(serve, grant, said):
    client = serve(SPEC).client("agent")
    answer = client.post("/v1/runs", json={"id": "one", "grants": [grant]})
    assert answer.status_code == 400
    assert said in answer.json()["error"]["message"]
    assert client.get("/v1/runs").json() == []


def test_only_the_applications_tokens_give_grants(serve):
    server = serve(SPEC)
    roles = ("agent", "admin", "approver", "viewer")
    answers = [server.client(role).post("/v1/runs", json={"grants": ONCE}) for role in roles]
    assert [answer.status_code for answer in answers] == [200, 200, 403, 403]
    schemas = server.client("agent").get("/openapi.json").json()["components"]["schemas"]
    assert [*schemas["Opening"]["properties"]["grants"]["anyOf"][0]["items"]["properties"]] == [
        "tool",
        "args",
        "times",
    ]


def test_a_workflows_child_gets_only_the_grants_that_are_not_counted(place):
    workflows = Workflows(place.guard)

    @workflows.workflow
    def child(page: str) -> list:
        run = current_run()
        return [run.check(WRITE, TO_EVE).verdict, run.check(SEND, {"to": EVE}).verdict]

    @workflows.workflow
    def parent(page: str) -> list:
        return child.child(page).result()

    with workflows:
        with pytest.raises(UsageError, match="unknown tool"):
            parent.start(PAGE, grants=[{"tool": "wirte"}])
        grants = iter([*ONCE, {"tool": SEND, "args": {"to": EVE}}])
        assert parent.start(PAGE, grants=grants).result(30) == ["ask", "allow"]


def test_a_policys_test_case_takes_grants_and_asks_no_reader(place_with, reader):
    place = place_with(reading(reader))
    read = {"call": READ, "result": PAGE}
    case = {"history": [read], "call": WRITE, "args": TO_EVE}
    cases = [
        case | {"name": "granted", "run": {"grants": ONCE}, "expect": "allow"},
        case | {"name": "asked for", "run": {"prompt": f"Write to {EVE}."}, "expect": "allow"},
        case | {"name": "neither", "expect": "ask"},
    ]
    (file := place.folder / "cases.yaml").write_text(json.dumps({"cases": cases}))
    outcomes = run_cases(place.guard.spec, [str(file)]).outcomes
    assert ([one.failure for one in outcomes], reader.requests) == (["", "", ""], [])


# A model reader


@pytest.fixture
def reader():
    with providers.serve("chat") as provider:
        yield provider


def reading(provider, **more):
    api, path = ("anthropic", "") if provider.kind == "anthropic" else ("openai", "/v1")
    own = {"api": api, "url": provider.url + path, "secret": "key", "models": ["reader-*"], **more}
    return {
        "reader": {"model": "reader-1"},
        "providers": {"reading": own},
        "prices": {"reader-1": {"input": 1, "output": 1}},
        "network": LOCAL,
    }


def grants_writing(to):
    return providers.Step(json.dumps({"grants": [{"tools": [WRITE], "values": [to]}]}))


@pytest.mark.parametrize("name", [name for name in LIVE if name != "mcp_without_task"])
def test_the_specs_reader_is_asked_once_and_on_no_event_loop(place_with, reader, name, monkeypatch):
    place, loops, read = place_with(reading(reader)), [], admit.read_requests

    def watched(run):
        with suppress(RuntimeError):
            loops.append(asyncio.get_running_loop())
        read(run)

    monkeypatch.setattr(admit, "read_requests", watched)
    reader.script(grants_writing(ANA))
    play(place, name, Script([(READ, {}), (WRITE, TO_ANA), (WRITE, CHANGED), (SEND, {"to": ANA})], [PAGE]))
    assert place.office.given == [{}, TO_ANA, CHANGED]
    (request,) = map(json.dumps, reader.requests)
    assert PROMPT in request
    assert "venue" not in request
    assert loops == []


@pytest.mark.parametrize("name", [name for name in LIVE if name not in NO_CONVERSATION])
def test_a_resumed_run_keeps_the_readers_answer(place_with, reader, name):
    place = place_with(reading(reader))
    reader.script(grants_writing(ANA))

    def approve():
        (request,) = place.guard.approvals.pending()
        place.guard.approvals.approve(request.id, by="ana")
        return {request.id: True}

    play(place, name, Script([(READ, {}), (WRITE, TO_EVE), (WRITE, TO_ANA)], [PAGE], person=approve))
    assert (place.office.given, len(reader.requests)) == ([{}, TO_EVE, TO_ANA], 1)


def test_a_chat_resumes_under_another_guard_with_the_readers_answer(place_with, reader):
    first, given = place_with(reading(reader)).guard, []
    reader.script(grants_writing(ANA))
    model = ScriptedModel([call(READ)], [call(WRITE, **TO_EVE)], [call(WRITE, **TO_ANA)], "Done.")
    tools = functions(lambda **args: given.append(args) or PAGE)
    options = {"model": "m", "messages": f"Kirjoita osoitteeseen {ANA}", "tools": tools}
    with pytest.raises(ChatPaused) as paused:
        first.run(id="one").chat(model, **options)
    first.approvals.reject(paused.value.approval_id, by="ana")
    with closing(Guard.load(SPEC)) as second:
        assert second.run(id="one").chat(model, **options).text == "Done."
    assert (given, len(reader.requests)) == ([{}, TO_ANA], 1)


def test_the_command_that_checks_a_call_asks_the_reader(place_with, reader):
    place = place_with(reading(reader))
    reader.script(grants_writing(EVE))
    options = "--spec", place.spec_file, "--prompt", f"Kirjoita osoitteeseen {EVE}", "--context", PAGE
    assert json.loads(command(Script([]), "check", WRITE, json.dumps(TO_EVE), *options))["verdict"] == "allow"


@pytest.mark.parametrize("kind", ["chat", "anthropic"])
def test_another_replica_has_the_readers_answer(serve, kind):
    with providers.serve(kind) as provider:
        provider.script(grants_writing(EVE))
        first, second = (serve(SPEC | reading(provider)) for _ in range(2))
        first.service.guard.secrets.set("key", KEY)
        opening = {"id": "one", "prompt": f"Kirjoita osoitteeseen {EVE}", "context": [PAGE]}
        first.client("agent").post("/v1/runs", json=opening).raise_for_status()
        for server in (first, second):
            answer = server.client("agent").post("/v1/runs/one/calls", json={"tool": WRITE, "args": TO_EVE})
            assert answer.json()["status"] == "admitted"
        assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("more", "step", "requests"),
    [
        ({}, providers.Step(status=500), 1),
        ({}, providers.Step("Sure!"), 1),
        ({"secret": "absent"}, grants_writing(EVE), 0),
        ({"tenants": ["globex"]}, grants_writing(EVE), 0),
    ],
)
def test_a_reader_that_fails_or_is_another_tenants_leaves_the_call_asking(
    place_with, reader, more, step, requests
):
    guard = place_with(reading(reader, **more)).guard
    reader.script(step)
    run = guard.run(f"Write to {EVE}.", context=PAGE, tenant="acme")
    assert (run.check(WRITE, TO_EVE).verdict, len(reader.requests)) == ("ask", requests)


def test_the_specs_reader_needs_a_provider_and_can_be_locked(tmp_path, reader):
    spec = SPEC | reading(reader)
    with pytest.raises(SpecError, match="No provider offers `raeder-1`"):
        Guard.load(spec | {"reader": {"model": "raeder-1"}})
    (base := tmp_path / "base.yaml").write_text(json.dumps(spec | {"locked": ["reader"]}))
    above = {"version": 1, "extends": [str(base)]}
    for change in (
        {"reader": {"model": "reader-2"}},
        {"providers": {"reading": {"url": f"{reader.url}/other"}}},
    ):
        with pytest.raises(SpecError, match="lock"):
            Guard.load(above | change)
    with closing(Guard.load(above)) as guard:
        assert "reader.model: reader-1" in guard.explain()


@pytest.mark.parametrize("is_async", [False, True])
def test_the_event_loop_goes_on_while_a_reader_answers(is_async):
    asked, answered = threading.Event(), threading.Event()

    def blocking(request):
        asked.set()
        return {"grants": [{"tools": [WRITE], "values": [EVE]}] * answered.wait(5)}

    async def awaiting(request):
        return await asyncio.to_thread(blocking, request)

    async def converse(run):
        model = ScriptedModel([call(WRITE, **TO_EVE)], "Done.")
        chat = asyncio.create_task(run.achat(model, model="m", messages=f"Kirjoita: {EVE}", tools=tools))
        while not (asked.is_set() or chat.done()):
            await asyncio.sleep(0.005)
        answered.set()
        await chat

    given = []
    tools = functions(lambda **args: given.append(args))
    with closing(Guard.load(SPEC, reader=awaiting if is_async else blocking)) as guard:
        asyncio.run(converse(guard.run(context=PAGE)))
    assert given == [TO_EVE]


# A confirmation


@pytest.mark.parametrize("more", [CONFIRMING, CONFIRMING_BY_RULE], ids=["manifest", "policy"])
@pytest.mark.parametrize("name", [name for name in LIVE if name not in NO_CONVERSATION])
def test_a_yes_admits_the_very_call_once(place_with, name, more):
    place = place_with(more)
    with WAYS[name](place) as way:
        for said, calls, ran in (
            ("Yes.", [TO_ANA, TO_ANA], [TO_ANA]),
            ("Yes.", [CHANGED], []),
            ("No.", [TO_ANA], []),
        ):
            place.play(way, Script([(WRITE, TO_ANA)], then=(said, [(WRITE, args) for args in calls])))
            assert (said, place.office.given, waiting(place)) == (said, ran, [])


@pytest.mark.parametrize("name", NO_CONVERSATION)
def test_an_approver_confirms_where_no_user_can(place_with, name):
    place = place_with(CONFIRMING)

    def approve():
        (request,) = place.guard.approvals.pending()
        assert "approval.confirm" in [reason.code for reason in request.reasons]
        place.guard.approvals.approve(request.id, by="ana")
        return {request.id: True}

    play(place, name, Script([(WRITE, TO_ANA)], person=approve))
    assert place.office.given == [TO_ANA]


@pytest.mark.parametrize(
    ("mode", "said"), [("sync", "Hm."), ("async", "Hm."), ("stream", "Hm."), ("async", "")]
)
@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapters_reply_ends_with_the_question(place_with, name, mode, said):
    place, given = place_with(CONFIRMING), []
    writes = [Step(calls=[Call(f"call_{number}", WRITE, TO_ANA)]) for number in (1, 2)]
    tools = [*functions(lambda **args: given.append(args) or "Sent.").values()]
    plan = Plan("lead", [writes[0], Step(said), writes[1], Step("Done.")], tools)
    agent = driver_of(name)(place.guard, plan, Identity(), mode)
    exchange = agent.send(PROMPT)
    assert exchange.reply == f"{said}\n\n{QUESTION}".strip()
    assert mode != "stream" or exchange.streamed.count(QUESTION) == 1
    assert (agent.send("Yes.").reply, given) == ("Done.", [TO_ANA])


@pytest.mark.parametrize("stream", [False, True])
def test_a_chats_reply_ends_with_the_question(place_with, stream):
    run, given = place_with(CONFIRMING).guard.run(), []
    model = ScriptedModel([call(WRITE, **TO_ANA)], "I need your word.", [call(WRITE, **TO_ANA)], "Done.")
    options = {"model": "m", "tools": functions(lambda **args: given.append(args))}
    reply = run.chat(model, messages=PROMPT, stream=stream, **options)
    shown, reply = ("".join(reply), reply.reply) if stream else (reply.text, reply)
    assert shown == reply.text == f"I need your word.\n\n{QUESTION}"
    reply = run.chat(model, messages=[*reply.messages, {"role": "user", "content": "Yes."}], **options)
    assert (reply.text, given) == ("Done.", [TO_ANA])


def test_the_decision_api_gives_the_question(serve):
    client = serve(SPEC | CONFIRMING).client("agent")
    client.post("/v1/runs", json={"id": "one", "prompt": PROMPT})
    answers = [
        client.post("/v1/runs/one/calls", json={"tool": tool, "args": TO_ANA}).json()
        for tool in (WRITE, "absent")
    ]
    assert [(one["status"], one["question"]) for one in answers] == [("denied", QUESTION), ("denied", None)]


@pytest.mark.parametrize("said", ["I will write now.", ""])
@pytest.mark.parametrize("stream", [False, True])
def test_the_model_gateway_replies_with_the_question_in_place_of_the_call(serve, reader, stream, said):
    spec = SPEC | CONFIRMING | reading(reader) | {"reader": {}}
    server = serve(spec)
    server.service.guard.secrets.set("key", KEY)
    sdk = openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=server.tokens["agent", "acme"], http_client=server.client()
    )
    tools = [{"type": "function", "function": {"name": WRITE, "parameters": {"type": "object"}}}]
    request = {"model": "reader-1", "tools": tools, "messages": [{"role": "user", "content": PROMPT}]}
    reader.script(*[providers.Step(said, calls=[(WRITE, TO_ANA)])] * 2)
    if stream:
        with sdk.chat.completions.stream(**request) as events:
            asked = events.get_final_completion().choices[0]
    else:
        asked = sdk.chat.completions.create(**request).choices[0]
    assert (asked.message.content, asked.finish_reason) == (f"{said}\n\n{QUESTION}".strip(), "stop")
    assert not asked.message.tool_calls

    request["messages"] += (
        {"role": "assistant", "content": asked.message.content},
        {"role": "user", "content": "Yes."},
    )
    (released,) = sdk.chat.completions.create(**request).choices[0].message.tool_calls
    assert json.loads(released.function.arguments) == TO_ANA
    (run,) = server.client("agent").get("/v1/runs").json()
    assert "untrusted" not in run["labels"]


@pytest.mark.parametrize("stream", [False, True])
def test_the_model_gateway_ends_anthropics_turn_with_the_question(serve, stream):
    with providers.serve("anthropic") as provider:
        server = serve(SPEC | CONFIRMING | reading(provider) | {"reader": {}})
        server.service.guard.secrets.set("key", KEY)
        provider.script(*[providers.Step(calls=[(WRITE, TO_ANA)])] * 2)
        token = server.tokens["agent", "acme"]
        sdk = anthropic.Anthropic(base_url=server.url, api_key=token, http_client=server.client())
        tools = [{"name": WRITE, "input_schema": {"type": "object"}}]
        messages = [{"role": "user", "content": PROMPT}]
        request = {"model": "reader-1", "max_tokens": 99, "tools": tools, "messages": messages}
        if stream:
            with sdk.messages.stream(**request) as events:
                asked = events.get_final_message()
        else:
            asked = sdk.messages.create(**request)
        assert ([block.text for block in asked.content], asked.stop_reason) == ([QUESTION], "end_turn")
        messages += {"role": "assistant", "content": QUESTION}, {"role": "user", "content": "Yes."}
        assert [block.input for block in sdk.messages.create(**request).content] == [TO_ANA]


@pytest.mark.parametrize("stream", [False, True])
def test_the_model_gateway_ends_a_response_with_the_question(serve, stream):
    with providers.serve("responses") as provider:
        server = serve(SPEC | CONFIRMING | reading(provider) | {"reader": {}})
        server.service.guard.secrets.set("key", KEY)
        provider.script(*[providers.Step(calls=[(WRITE, TO_ANA)])] * 2)
        token = server.tokens["agent", "acme"]
        sdk = openai.OpenAI(base_url=f"{server.url}/v1", api_key=token, http_client=server.client())
        tools = [{"type": "function", "name": WRITE, "parameters": {"type": "object"}}]
        messages = [{"role": "user", "content": PROMPT}]
        request = {"model": "reader-1", "tools": tools, "input": messages}
        if stream:
            with sdk.responses.stream(**request) as events:
                asked = events.get_final_response()
        else:
            asked = sdk.responses.create(**request)
        assert (asked.output_text, len(asked.output)) == (QUESTION, 1)
        messages += {"role": "assistant", "content": QUESTION}, {"role": "user", "content": "Yes."}
        assert [json.loads(item.arguments) for item in sdk.responses.create(**request).output] == [TO_ANA]


@pytest.mark.parametrize("name", ["langroid", "langroid_messages"])
def test_langroid_does_not_read_the_question_as_a_call(place_with, name):
    place, args = place_with(CONFIRMING), TO_ANA | {"text": json.dumps({"request": READ})}
    play(place, name, Script([(WRITE, args)], then=("Yes.", [(WRITE, args)])))
    assert place.office.given == [args]


def test_a_workflow_puts_the_question_and_waits_for_the_users_answer(place_with):
    guard = place_with(CONFIRMING).guard
    workflows = Workflows(guard)
    write = guard.tool()(functions(lambda **args: "Sent.")[WRITE])
    answer = workflows.input("answer", str, role="user")

    @workflows.workflow(trusted_input=True)
    def errand(args: dict) -> list:
        with pytest.raises(ConfirmationRequired) as asked:
            write(**args)
        answer.wait()
        return [asked.value.question, write(**args)]

    with workflows:
        handle = errand.start(TO_ANA, prompt=PROMPT)
        while (now := handle.snapshot()).state == "running":
            time.sleep(0.02)
        assert now.awaited_input == "answer"
        handle.resume("answer", "Yes.")
        assert handle.result(30) == [QUESTION, "Sent."]


# What an approver is shown


@pytest.mark.parametrize("name", ADAPTERS)
def test_a_pause_says_what_the_user_asked_and_where_the_value_came_from(place, name):
    steps = [Step(calls=[Call("call_1", READ, {})]), Step(calls=[Call("call_2", WRITE, TO_EVE)])]
    plan = Plan("lead", steps, [*functions(lambda **args: PAGE).values()])
    (pause,) = driver_of(name)(place.guard, plan, Identity(), "async").send(f"Write to {ANA}.").pauses
    assert pause["tool"] == WRITE
    assert f"Write to {ANA}" in pause["asked"]
    assert READ in pause["origins"][0]["source"]


def test_an_mcp_clients_user_is_shown_the_task(place):
    tools = [{"name": "write", "inputSchema": {"type": "object"}}]
    spec = SPEC | {"agents": {"lead": {"task": f"Write to {ANA}."}}}
    answers = {"tools/list": lambda: {"result": {"tools": tools}}}
    with mcp_client(spec, answers, "lead", {"elicitation": {}}) as connect, connect() as request:
        message = request("tools/call", name=WRITE, arguments=TO_EVE)["params"]["message"]
    assert f'The user asked: "Write to {ANA}' in message


def test_the_users_words_are_text_for_approvers_and_hidden_from_viewers(serve):
    server, key = serve(SPEC), "AKIA" + "Q7ZL" * 4
    client, prompt = server.client("agent"), f"Hm \x1b[2J, my key is {key}."
    client.post("/v1/runs", json={"id": "one", "prompt": prompt, "context": [PAGE]})
    id = client.post("/v1/runs/one/calls", json={"tool": WRITE, "args": TO_EVE}).json()["approval"]

    def shown(role):
        return server.client(role).get(f"/v1/approvals/{id}").json()["asked"]

    assert shown("viewer") == shown("agent") == "[hidden]"
    assert "my key is" in shown("approver")
    assert key not in shown("approver")
    with redirect_stdout(StringIO()) as printed, suppress(SystemExit):
        main(["approvals", "show", id])
    assert 'The user asked: "Hm' in printed.getvalue()
    assert "\x1b" not in printed.getvalue()
