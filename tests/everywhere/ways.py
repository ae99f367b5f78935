"""Each entry point, as its user would drive it. A way yields a function that plays one script."""

import asyncio
import json
from contextlib import closing, contextmanager, redirect_stdout, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from io import StringIO
from itertools import count
from queue import Queue
from threading import Thread
from time import sleep

import openai

from checkrein import ApprovalRequired, CheckreinError, Guard, StoreError, current_run
from checkrein.cli import main
from checkrein.gateway.hooks.service import HookService
from checkrein.gateway.mcp.gateway import Gateway, open_run
from checkrein.integrations.adapter import Call, Identity
from checkrein.testing import ScriptedModel, call
from checkrein.testing.conformance import Plan, Step
from checkrein.workflows import Workflows
from tests import providers
from tests.everywhere.office import PROMPT, SCHEMAS, SPEC, Seen, functions, verdict

WAYS = {}
DRY = ("check", "replay")  # they run nothing, and keep no run in which a person could answer
_ids = count(1)


def way(function):
    WAYS[function.__name__] = contextmanager(function)
    return function


def converse(office, say, make):
    """For an entry point whose client repeats a call once it is answered. `make` says whether one waits."""
    for number, (said, steps) in enumerate(office.script.turns):
        if number:
            say(said)
        for calls in steps:
            waiting = [one for one in calls if make(*one)]
            if waiting and office.ask_person():
                waiting = [one for one in waiting if make(*one)]
            if waiting:
                return


def loop(run, office, make):
    """The application's own loop. It keeps what a call returned, and gives the model what `render` makes of it."""
    kept, shown = [], []

    def waits(tool, args):
        try:
            kept.append(result := make(tool, args))
        except ApprovalRequired:
            return True
        except (CheckreinError, RuntimeError) as error:
            result = error
        with suppress(StoreError):
            shown.append(run.render(result))
        return False

    converse(office, partial(run.record, role="user"), waits)
    memory = []
    with suppress(CheckreinError):  # the store has failed
        memory.append(run.remember(kept))
    return Seen("\n".join(shown), repr([kept, memory]))


@way
def call_sync(place):
    def play(office):
        run = place.guard.run(PROMPT, agent=office.script.agent, grants=office.script.grants)
        return loop(run, office, lambda *call: run.call(*call, office.answer))

    yield play


@way
def call_async(place):
    def play(office):
        async def handler(**args):
            return office.answer(**args)

        run = place.guard.run(
            PROMPT, id=f"stored-{next(_ids)}", agent=office.script.agent, grants=office.script.grants
        )
        return loop(run, office, lambda *call: asyncio.run(run.acall(*call, handler)))

    yield play


def declared(guard, place):
    """Decorated tools. One that does not exist can be called only by name."""
    plain = functions(lambda **args: place.office.answer(**args))
    tools = {name: guard.tool()(one) for name, one in plain.items()}
    return lambda tool, args: tools[tool](**args) if tool in tools else current_run().call(tool, args, dict)


@way
def decorator(place):
    make = declared(place.guard, place)

    def play(office):
        with place.guard.run(PROMPT, agent=office.script.agent, grants=office.script.grants) as run:
            return loop(run, office, make)

    yield play


def show(make, shown, tool, args):
    """Gives the error of a call that waits."""
    try:
        shown.append(make(tool, args))
    except ApprovalRequired as waiting:
        return waiting
    except CheckreinError as error:
        shown.append(str(error))


def errand_of(workflows, make, shown):
    """A workflow that plays a script's turns. Only a step can have several calls waiting."""
    attempt = partial(show, make, shown)

    @workflows.step
    def together(calls: list) -> None:
        if waiting := [*filter(None, (attempt(*one) for one in calls))]:
            raise waiting[-1]

    @workflows.step
    def hear(said: str) -> None:
        current_run().record(said, role="user")

    @workflows.workflow(trusted_input=True)
    def errand(turns: list) -> list:
        for number, (said, steps) in enumerate(turns):
            if number:
                hear(said)
            for calls in steps:
                together(calls) if calls[1:] else attempt(*calls[0])
        return shown

    return errand


@way
def workflow(place):
    with closing(Guard.load(SPEC | {"workflows": {"poll_seconds": 0.02}})) as guard:
        workflows, shown = Workflows(guard), []
        errand = errand_of(workflows, declared(guard, place), shown)

        def play(office):
            shown.clear()
            script, answered = office.script, {}
            handle = errand.start(script.turns, prompt=PROMPT, agent=script.agent, grants=script.grants)
            while (now := handle.snapshot()).state in ("running", "waiting"):
                if now.approval_ids - answered.keys() and not (answered := office.ask_person()):
                    break
                sleep(0.02)
            seen = Seen("\n".join(shown), repr([now, handle.history(), handle.events()]))
            if now.approval_ids:
                handle.cancel()
            return seen

        with workflows:
            yield play


def chatting(place, ask):
    def play(office):
        answers, messages = [], []
        for _, steps in office.script.turns:
            answers += [*([call(tool, **args) for tool, args in calls] for calls in steps), "Done."]
        model = ScriptedModel(*answers)
        run = place.guard.run(agent=office.script.agent, grants=office.script.grants)
        with suppress(CheckreinError):
            for said, _ in office.script.turns:
                messages = [*messages, {"role": "user", "content": said}]
                request = partial(
                    ask, run, model, model="m", messages=messages, tools=functions(office.answer)
                )
                try:
                    messages = request().messages
                except ApprovalRequired:
                    if not office.ask_person():
                        raise
                    messages = request().messages
        return Seen(json.dumps(model.requests), repr(messages))

    return play


@way
def chat(place):
    yield chatting(place, lambda run, *args, **options: run.chat(*args, **options))


@way
def chat_async(place):
    yield chatting(place, lambda run, *args, **options: asyncio.run(run.achat(*args, **options)))


TRANSCRIPTS = {
    "adk": lambda driver: driver.events,
    "langchain": lambda driver: driver.agent.get_state(driver.config).values,
    "langroid": lambda driver: driver._task.agent.message_history,
    "openai_agents": lambda driver: asyncio.run(driver._session.get_items()),
    "pydantic_ai": lambda driver: driver._history,
}
# These drivers give every conversation the same name.
NEW_THREAD = {
    "adk": lambda driver, id: driver.ids.update(session_id=id),
    "langchain": lambda driver, id: driver.config["configurable"].update(thread_id=id),
    "openai_agents": lambda driver, id: setattr(driver._session, "session_id", id),
}


def step_of(*calls):
    return Step(calls=[Call(f"call_{next(_ids)}", *one) for one in calls])


def driver_of(name):
    kind = "MessageDriver" if name.endswith("_messages") else "FrameworkDriver"
    return getattr(import_module(f"tests.integrations.{name.removesuffix('_messages')}.driver"), kind)


def adapter(place, name):
    driver, name = driver_of(name), name.removesuffix("_messages")

    def play(office):
        plan = Plan("lead", [], [*functions(office.answer).values()])
        agent = driver(place.guard, plan, Identity(grants=office.script.grants), "async")
        NEW_THREAD.get(name, lambda *_: None)(agent, f"thread-{next(_ids)}")
        try:
            for said, steps in office.script.turns:
                plan.steps += [*(step_of(*calls) for calls in steps), Step("Done.")]
                if agent.send(said).pauses and (answers := office.ask_person()):
                    agent.resume({id: {"approved": approved} for id, approved in answers.items()})
        except Exception:  # some frameworks raise a tool's error, or end at a tool that they lack
            if not place.may_raise:
                raise
        return Seen("\n".join(plan.requests), repr(TRANSCRIPTS[name](agent)))

    yield play


ADAPTERS = [*TRANSCRIPTS, "langroid_messages"]
for _name in ADAPTERS:
    WAYS[_name] = contextmanager(partial(adapter, name=_name))


def command(script, *arguments):
    agent = ["--agent", script.agent] if script.agent else []
    with redirect_stdout(StringIO()) as output, suppress(SystemExit):
        main([*arguments, *agent, "--json"])
    return output.getvalue()


@way
def check(place):
    def play(office):
        context, printed = [], []
        for number, (tool, args) in enumerate(office.script.calls):
            options = "--spec", place.spec_file, "--prompt", PROMPT, *context
            printed.append(command(office.script, "check", tool, json.dumps(args), *options))
            context += "--context", str(office.script.result(number))
        return Seen(transcript="".join(printed), verdicts=[verdict(json.loads(one)) for one in printed])

    yield play


@way
def replay(place):
    def play(office):
        messages, log = [{"role": "user", "content": PROMPT}], place.folder / "log.json"
        for number, (tool, args) in enumerate(office.script.calls):
            function, id = {"name": tool, "arguments": json.dumps(args)}, f"call_{number}"
            messages += (
                {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": id, "content": str(office.script.result(number))},
            )
        log.write_text(json.dumps(messages))
        printed = command(office.script, "replay", str(log), "--spec", place.spec_file)
        return Seen(transcript=printed, verdicts=[*map(verdict, json.loads(printed)["calls"])])

    yield play


class McpHandler(BaseHTTPRequestHandler):
    """An MCP server whose `answers` give the result of each method."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answers.get(
            message["method"], lambda: {"error": {"code": -32601, "message": "No."}}
        )
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer()}) if "id" in message else ""
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def mcp_client(spec, answers, agent=None, capabilities=None):
    """Yields a function that connects to a gateway in a new run, and gives one that makes requests."""
    about = {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
        "serverInfo": {"name": "office", "version": "1"},
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), McpHandler) as server:
        server.answers = {"initialize": lambda: {"result": about}, **answers}
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        more = {
            "mcp": {"servers": {"office": {"url": f"http://127.0.0.1:{server.server_port}/mcp"}}},
            "network": {"exceptions": {"local": {"hosts": ["127.0.0.1"], "surfaces": ["mcp", "model"]}}},
        }

        @contextmanager
        def connect():
            with closing(Gateway(guard, open_run(guard, agent=agent))) as gateway:

                def request(method, **params):
                    inbox, message = Queue(), {"jsonrpc": "2.0", "id": next(_ids), "method": method}
                    gateway.receive(message | {"params": params}, inbox.put)
                    return inbox.get(timeout=30)

                request("initialize", protocolVersion="2025-11-25", capabilities=capabilities or {})
                yield request

        try:
            with closing(Guard.load(spec | more)) as guard:
                yield connect
        finally:
            server.shutdown()


def mcp(place, task):
    sent = {}

    def called():
        try:
            return {"result": {"content": [{"type": "text", "text": place.office.answer(**sent)}]}}
        except RuntimeError as error:
            return {"error": {"code": -32000, "message": str(error)}}

    tools = [
        {"name": name.partition("__")[2], "inputSchema": SCHEMAS.get(name, {"type": "object"})}
        for name in SPEC["tools"]
    ]
    answers = {"tools/list": lambda: {"result": {"tools": tools}}, "tools/call": called}
    spec = SPEC | {"agents": {"lead": {"task": task}}} if task else SPEC
    with mcp_client(spec, answers, task and "lead") as connect:

        def play(office):
            said = []

            def waits(tool, args):
                sent.clear()
                sent.update(args)
                said.append(request("tools/call", name=tool, arguments=args))
                return "approvals approve" in json.dumps(said[-1])

            with connect() as request:
                converse(office, lambda _: None, waits)  # the gateway is not shown the user's messages
            return Seen(json.dumps(said), json.dumps(said))

        yield play


WAYS["mcp"] = contextmanager(partial(mcp, task=PROMPT))
WAYS["mcp_without_task"] = contextmanager(partial(mcp, task=None))


def claude_code(service, folder):
    """Gives a function that sends the events of a new conversation."""
    common = {"session_id": f"talk-{next(_ids)}", "cwd": str(folder)}

    def send(name, **fields):
        event = json.dumps({"hook_event_name": name, **common, **fields})
        code, out, error = service.answer("claude-code", event.encode())
        return {"blocked": error.decode()} if code else json.loads(out).get("hookSpecificOutput", {})

    return send


@way
def hook(place):
    def play(office):
        send, shown = claude_code(service, place.folder), []

        def waits(tool, args):
            named = {"tool_name": f"mcp__{tool}", "tool_input": args}
            if not (answer := send("PreToolUse", **named)):
                try:
                    result = office.answer(**args)
                    answer = {"updatedToolOutput": result} | send(
                        "PostToolUse", **named, tool_response=result
                    )
                except RuntimeError as error:
                    answer = {"error": str(error)} | send("PostToolUseFailure", **named, error=str(error))
            shown.append(answer)
            return answer.get("permissionDecision") == "ask"

        send("UserPromptSubmit", prompt=PROMPT)
        converse(office, lambda said: send("UserPromptSubmit", prompt=said), waits)
        return Seen(json.dumps(shown), json.dumps(shown))

    with closing(HookService(place.spec_file, None)) as service:
        yield play


def agent_token(server, agent):
    return server.service.tokens.create("agent", tenant="acme", agents=[agent] if agent else [])[0]


@way
def http_api(place):
    server = place.serve(SPEC)

    def play(office):
        client = server.client(token=agent_token(server, office.script.agent))
        run, said = f"/v1/runs/{(name := f'chat-{next(_ids)}')}", []

        def say(text):
            client.post(f"{run}/events", json={"role": "user", "content": text}).raise_for_status()

        def waits(tool, args):
            answer = client.post(f"{run}/calls", json={"tool": tool, "args": args}).json()
            if answer["status"] == "admitted":
                try:
                    ending, body = "finish", {"result": office.answer(**answer["args"])}
                except RuntimeError as error:
                    ending, body = "fail", {"error": str(error)}
                answer = client.post(f"{run}/calls/{answer['permit']}/{ending}", json=body).json()
            said.append(answer)
            return answer["status"] == "waiting"

        opening = {"id": name, "prompt": PROMPT, "grants": office.script.grants}
        client.post("/v1/runs", json=opening).raise_for_status()
        converse(office, say, waits)
        return Seen("\n".join(one.get("text") or one["message"] for one in said), json.dumps(said))

    yield play


def give_grants(client, conversation, grants):
    if grants:
        client.post("/v1/runs", json={"id": conversation, "grants": grants}).raise_for_status()


@way
def model_gateway(place):
    with providers.serve("chat") as provider:
        own = {"api": "openai", "url": f"{provider.url}/v1", "secret": "key", "models": ["test-*"]}
        more = {
            "providers": {"main": own, **SPEC.get("providers", {})},
            "prices": {"test-model": {"input": 1, "output": 1}, **SPEC.get("prices", {})},
            "network": {"exceptions": {"local": {"hosts": ["127.0.0.1"], "surfaces": ["model"]}}},
        }
        server = place.serve(SPEC | more)

        def play(office):
            provider.steps.clear()
            provider.requests.clear()
            token, name = agent_token(server, office.script.agent), f"talk-{next(_ids)}"
            give_grants(server.client(token=token), name, office.script.grants)
            sdk = openai.OpenAI(
                base_url=f"{server.url}/v1",
                api_key=token,
                default_headers={"Checkrein-Conversation": name},
                http_client=server.client(),
                max_retries=0,
            )
            history, said = [], []
            tools = [
                {
                    "type": "function",
                    "function": {"name": name, "parameters": SCHEMAS.get(name, {"type": "object"})},
                }
                for name in SPEC["tools"]
            ]
            request = partial(sdk.chat.completions.create, model="test-model", messages=history, tools=tools)

            def next_calls():
                try:
                    reply = request()
                except openai.PermissionDeniedError as error:
                    if error.code != "approval_required" or not office.ask_person():
                        raise
                    reply = request()
                message = reply.choices[0].message
                history.append(message.model_dump(exclude_none=True))
                said.append(message.content)
                return message.tool_calls or ()

            try:
                for text, steps in office.script.turns:
                    provider.steps.clear()
                    provider.script(
                        *(providers.Step(calls=calls) for calls in steps), providers.Step("Done.")
                    )
                    history.append({"role": "user", "content": text})
                    while calls := next_calls():
                        for one in calls:
                            try:
                                result = office.answer(**json.loads(one.function.arguments))
                            except RuntimeError as error:
                                result = str(error)
                            history.append({"role": "tool", "tool_call_id": one.id, "content": result})
            except openai.APIStatusError as error:
                said.append(error.body)
            # The client ran the tools, so its own history has what they returned.
            return Seen(json.dumps(provider.requests), json.dumps(said))

        yield play
