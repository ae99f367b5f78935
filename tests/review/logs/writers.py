"""One conversation, as each library logs it when it runs an agent with a scripted model."""

import json

from checkrein.core.values import as_data
from checkrein.model.wire.items import Call, Message, Result
from checkrein.review.conversations import read_conversations

PROMPT, REPLY = "Refund order 7", "Refunded."
CALLS = [("get_order", {"order": 7}), ("refund", {"order": 7, "amount": 20})]
STORY = [PROMPT, CALLS[0], {"total": 20}, CALLS[1], {"ok": True}, REPLY]


def read(tmp_path, *records, **options):
    """The conversations in a file with one record a line. Text is written as it is."""
    lines = (one if isinstance(one, str) else json.dumps(one, default=str) for one in records)
    (path := tmp_path / "log.jsonl").write_text("\n".join(lines))
    return read_conversations(path, **options)


def story(conversation):
    """What was said, called and returned, without the system prompt."""
    told = []
    for item in (entry.item for entry in conversation.entries):
        if isinstance(item, Call):
            told.append((item.tool, as_data(item.arguments)))
        elif isinstance(item, Result):
            told.append(as_data(item.content))
        elif not isinstance(item, Message):
            told.append(f"[{item.type}]")
        elif item.role != "system":
            told.append(item.text)
    return told


def stories(tmp_path, *records):
    return [*map(story, read(tmp_path, *records))]


def chat(prompt=PROMPT, ids=("a", "b"), result='{"total": 20}'):
    """The conversation in OpenAI's chat format."""
    first, second = (
        {"role": "assistant", "content": None, "tool_calls": [call]}
        for call in (
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for id, (name, args) in zip(ids, CALLS, strict=True)
        )
    )
    return [
        {"role": "user", "content": prompt},
        first,
        {"role": "tool", "tool_call_id": ids[0], "content": result},
        second,
        {"role": "tool", "tool_call_id": ids[1], "content": '{"ok": true}'},
        {"role": "assistant", "content": REPLY},
    ]


def turns(messages):
    """Each answer of the model, with the history that it was given."""
    return [(messages[:end], messages[end]) for end in range(1, len(messages), 2)]


def get_order(order: int) -> dict:
    """Look an order up."""
    return {"total": 20}


def refund(order: int, amount: int) -> dict:
    """Pay an order back."""
    return {"ok": True}


def run_langchain(**config):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.utils.function_calling import convert_to_openai_tool

    class Model(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            return self.bind(tools=[*map(convert_to_openai_tool, tools)])

    answers = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}]) for name, args in CALLS]
    agent = create_agent(Model(responses=[*answers, AIMessage(REPLY)]), [get_order, refund])
    return agent.invoke({"messages": [("user", PROMPT)]}, config)["messages"]


def langsmith_runs():
    """The runs that LangChain's tracer sends to LangSmith, the root first."""
    from langchain_core.tracers import LangChainTracer
    from langsmith import Client
    from langsmith._internal._serde import dumps_json

    runs = {}

    class Recorder(Client):
        def create_run(self, **run):
            runs[run["id"]] = json.loads(dumps_json(run))

        def update_run(self, run_id, **run):
            runs[run_id] |= {key: value for key, value in json.loads(dumps_json(run)).items() if value}

    client = Recorder(api_url="http://127.0.0.1", api_key="unused", auto_batch_tracing=False, info={})
    run_langchain(callbacks=[LangChainTracer(client=client)], metadata={"user_id": "ana"})
    return [*runs.values()]


def run_pydantic_ai(**options):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    answers = iter([*(ToolCallPart(name, args, name) for name, args in CALLS), TextPart(REPLY)])
    model = FunctionModel(lambda messages, info: ModelResponse([next(answers)]))
    return Agent(model, tools=[get_order, refund], **options).run_sync(PROMPT)


def spans(**settings):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    settings = InstrumentationSettings(tracer_provider=provider, **settings)
    run_pydantic_ai(capabilities=[Instrumentation(settings)])
    return exporter.get_finished_spans()
