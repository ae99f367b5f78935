"""Langroid's real OpenAI model, streams included, answered from a plan by a transport with no socket."""

import asyncio
import inspect
import json
from typing import Annotated, get_origin

import httpx2
from pydantic import create_model

from checkrein.integrations.adapter import Definition
from checkrein.testing.conformance import Exchange
from checkrein.testing.tokenizer import stub_tiktoken

stub_tiktoken()

from langroid import ChatAgent, ChatAgentConfig, Task, TaskConfig, ToolMessage  # noqa: E402
from langroid.language_models import OpenAIGPTConfig  # noqa: E402

from checkrein.integrations.langroid import Paused, aresume, guarded, resume  # noqa: E402

MODES = ("sync", "async", "stream")
QUIET = TaskConfig(enable_loggers=False, enable_html_logging=False)


def tool_of(function, name=None):
    names = inspect.signature(function).parameters
    types = {
        name: one.annotation if get_origin(one.annotation) is Annotated else str
        for name, one in names.items()
    }
    fields = {"request": (str, name or function.__name__), "purpose": (str, function.__doc__ or "A tool.")}
    kind = create_model(
        "Tool", __base__=ToolMessage, **fields, **{name: (types[name], ...) for name in names}
    )

    def handle(self):
        return function(**{one: getattr(self, one) for one in names})

    async def handle_async(self):
        return await handle(self)

    if inspect.iscoroutinefunction(function):
        kind.handle_async = handle_async
    else:
        kind.handle = handle
    return kind


def model_of(plan, *, stream=False, usage=None, **settings):
    usage = usage or {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}

    def respond(request):
        body = json.loads(request.content)
        tools = [tool["function"] for tool in body.get("tools", ())]
        offered = [Definition(tool["name"], tool["description"], tool["parameters"]) for tool in tools]
        system = body["messages"][0]["content"]
        for block in system.split("TOOL: ")[1:] if not tools else ():
            offered.append(Definition(block.split()[0], block, None))
        step = plan.answer(json.dumps(body["messages"]), offered)
        text, calls = step.text, []
        for n, call in enumerate(step.calls):
            function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
            if tools:
                calls.append({"index": n, "id": call.id, "type": "function", "function": function})
            else:
                text += "\n" + json.dumps({"request": call.tool, **call.arguments})
        if not body["stream"]:
            message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
            return httpx2.Response(200, json={"choices": [{"message": message}], "usage": usage})
        deltas = [{"content": text[n : n + 5]} for n in range(0, len(text), 5)]
        deltas += [{"tool_calls": [call]} for call in calls]
        choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
        events = [*({"choices": [choice]} for choice in choices), {"choices": [], "usage": usage}]
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return httpx2.Response(200, text=stream, headers={"content-type": "text/event-stream"})

    transport = httpx2.MockTransport(respond)
    return OpenAIGPTConfig(
        chat_model="gpt-4o",
        chat_context_length=10**6,
        api_key="none",
        stream=stream,
        cache_config=None,
        use_cached_client=False,
        retry_params={"max_retries": 0},
        http_client_factory=lambda: (
            httpx2.Client(transport=transport, trust_env=False),
            httpx2.AsyncClient(transport=transport, trust_env=False),
        ),
        **settings,
    )


def agent_of(plan, *, native=False, stream=False, kind=ChatAgent, **settings):
    config = ChatAgentConfig(
        name=plan.name,
        llm=model_of(plan, stream=stream),
        system_message=plan.instructions,
        use_tools=not native,
        use_functions_api=native,
        show_stats=False,
        **{"handle_llm_no_tool": "done"} | settings,
    )
    agent = kind(config)
    agent.enable_message([tool if isinstance(tool, type) else tool_of(tool) for tool in plan.tools])
    return agent


def task_of(agent, **settings):
    return Task(agent, interactive=False, config=QUIET, **{"restart": False} | settings)


class FrameworkDriver:
    """Native tool calls. Each pause is resumed by a new agent, from the serialised state."""

    MODES = MODES
    NATIVE = True

    def __init__(self, guard, plan, identity, mode):
        self._guard, self._plan, self._identity, self._mode = guard, plan, identity, mode
        self._task = self._build(plan)

    def load(self, history):
        messages = [{"role": role, "content": text} for role, text in [("system", "Hello."), *history]]
        self._task.agent.import_history(json.dumps({"version": 1, "messages": messages}))

    def send(self, text):
        return self._exchange(self._task.run, self._task.run_async, text)

    def resume(self, answers):
        self._task = self._build(self._plan)
        return self._exchange(resume, aresume, self._task, answers, state=self._state)

    def _exchange(self, run, arun, *args, **kwargs):
        pieces = []
        self._task.agent.callbacks.start_llm_stream = lambda: lambda piece, _: pieces.append(piece)
        try:
            result = asyncio.run(arun(*args, **kwargs)) if self._mode == "async" else run(*args, **kwargs)
        except Paused as paused:
            self._state = paused.state
            return Exchange(streamed="".join(pieces), pauses=paused.requests)
        return Exchange(result.content, "".join(pieces))

    def _build(self, plan):
        agent = agent_of(plan, native=self.NATIVE, stream=self._mode == "stream")
        agent.enable_message([tool_of(self._delegate(one), one.name) for one in plan.subagents])
        return task_of(guarded(agent, self._guard, identify=lambda _: self._identity))

    def _delegate(self, plan):
        async def in_async(task):
            return await self._build(plan).run_async(task)

        return in_async if self._mode == "async" else lambda task: self._build(plan).run(task)


class MessageDriver(FrameworkDriver):
    """Langroid's own JSON tool messages, whose results come back in the user's role."""

    NATIVE = False
