"""What tracers have in common: spans for a model's turns, for tools, and for the code around them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from checkrein.model.wire import common, formats
from checkrein.model.wire.items import Attachment, Call, Item, Message, Result
from checkrein.review.json_file import JsonValue
from checkrein.review.logs import langchain, pairs, unread
from checkrein.review.logs.messages import is_plainly_message, read_messages
from checkrein.review.logs.model import Exchange, LogItem, ToolRun, Trace, canonical, signature
from checkrein.review.logs.requests import read_tools
from checkrein.review.logs.responses import read_response

Kind = Literal["model", "tool", "other"]


@dataclass(slots=True)
class Span:
    """`node` is all that was recorded. A model that `has_called` stopped in order to call a tool."""

    node: JsonValue
    trace: str | None
    id: str | None
    parent: str | None
    start: float | None
    kind: Kind = "other"
    name: str | None = None
    input: JsonValue | None = None
    output: JsonValue | None = None
    system: JsonValue | None = None
    tools: list[JsonValue] = field(default_factory=list)
    call_id: str | None = None
    principal: str | None = None
    failed: bool = False
    has_called: bool = False


def traces_of(spans: Iterable[Span]) -> Iterator[Trace]:
    """A span that was exported twice counts once, as it was last."""
    traces: dict[object, dict[object, Span]] = defaultdict(dict)
    for span in spans:
        traces[span.trace or span.id or id(span)][span.id or id(span)] = span
    for members in traces.values():
        yield _trace(sorted(members.values(), key=lambda span: span.start or 0))


def _trace(spans: list[Span]) -> Trace:
    models, others = ([span for span in spans if span.kind == kind] for kind in ("model", "other"))
    has_messages = any(span.input and _text_of(span.input) is None for span in models)
    if not has_messages and (outline := _outline(others)):
        outline[0].definitions += [tool for span in models for tool in read_tools(span.tools)]
        steps: list[Exchange | ToolRun] = [*outline, *_steps(span for span in spans if span.kind == "tool")]
    else:
        opening = [] if any(span.input for span in models) else _opening(others)
        steps = [*opening, *_steps(span for span in spans if span.kind != "other")]
    _refuse_signs_of_calls(spans, steps)
    principal = next((span.principal for span in spans if span.principal), None)
    return Trace(steps, [span.node for span in spans], principal, spans[-1].start)


def _steps(spans: Iterable[Span]) -> Iterator[Exchange | ToolRun]:
    by_span: dict[str | None, Exchange | ToolRun] = {}
    for span in spans:
        step = by_span[span.id] = _exchange(span) if span.kind == "model" else _tool_run(span)
        if not (span.parent and (outer := by_span.get(span.parent)) and _repeats(step, outer)):
            yield step


def _repeats(step: Exchange | ToolRun, outer: Exchange | ToolRun) -> bool:
    """Whether a second tracer, further in, recorded the same step."""
    is_recorded = isinstance(outer, ToolRun) or bool(outer.request and outer.response)
    return type(step) is type(outer) and is_recorded and _work(step) <= _work(outer)


def _work(step: Exchange | ToolRun) -> Counter[object]:
    """The calls in a step, and how many results it has."""
    if isinstance(step, ToolRun):
        return Counter([signature(step.call)])
    items = [entry.item for entry in (*step.request, *step.response)]
    return Counter(
        signature(one) if isinstance(one, Call) else Result for one in items if isinstance(one, Call | Result)
    )


def _refuse_signs_of_calls(spans: list[Span], steps: list[Exchange | ToolRun]) -> None:
    has_calls, has_runs = any(map(_work, steps)), any(isinstance(step, ToolRun) for step in steps)
    for span in spans:
        if span.has_called and not (has_runs or (has_calls and span.output)):
            raise span.node.error(f"The model called a tool, and the call was not recorded. {unread.CAPTURE}")
        for side in () if has_calls else filter(None, (span.input, span.output)):
            if isinstance(text := side.parsed().value, str):
                unread.refuse_printed_calls(text, side)


def _text_of(prompt: JsonValue) -> str | None:
    """A prompt that is one text, in place of messages."""
    match prompt.parsed().value:
        case (
            str(text) | [str(text)] | {"prompts": [str(text)]} | {"prompt": str(text)} | {"args": [str(text)]}
        ):
            return text
    return None


def _exchange(span: Span) -> Exchange:
    span = _with_tools(span)
    exchange = _prompt(span.input.parsed()) if span.input else Exchange()
    if span.system:
        exchange.request[:0] = read_messages([span.system])
    exchange.definitions += read_tools(span.tools)
    if span.output:
        exchange.response, exchange.id = read_response(span.output), span.output.label("id")
    return exchange


def _with_tools(span: Span) -> Span:
    """Langfuse's handler for LangChain appends each tool's definition to the prompt, as a tool's message."""
    if not (span.input and isinstance((prompt := span.input.parsed()).value, list)):
        return span
    messages, tools = prompt.children(), [*span.tools]
    while messages and _is_definition(messages[-1]):
        tools.insert(0, messages.pop().child("content"))
    return replace(span, tools=tools, input=prompt.holding(prompt.value[: len(messages)]))


def _is_definition(message: JsonValue) -> bool:
    match message.value:
        case {"role": "tool", "content": dict(tool), **others} if not others:
            return not tool.keys().isdisjoint(("function", "input_schema", "parameters"))
    return False


def _prompt(node: JsonValue) -> Exchange:
    if request := pairs.request_in(node):
        return pairs.read_exchange(request, None)
    if (text := _text_of(node)) is not None:
        unread.refuse_printed_calls(text, node)
        return Exchange([LogItem(Message("user", text), node)])
    match node.value:
        case [first, *_] if formats.is_message(first) or isinstance(first, list):
            return pairs.read_exchange(node.holding({"messages": node.value}), None)
        case {"role": _}:
            return Exchange(read_messages([node]))
    if unread.holds_calls_or_messages(node):
        raise node.error(f"This holds calls or messages that would not be read. {unread.CONVERT}")
    return Exchange([LogItem(Attachment("prompt", canonical(node.value)), node)] if node.value else [])


def _outline(spans: list[Span]) -> list[Exchange]:
    """Where the model's messages were not recorded, the outermost spans may hold the conversation."""
    exchanges: list[Exchange] = []
    covered: set[str | None] = set()
    for span in spans:
        if span.parent and span.parent in covered:
            covered.add(span.id)
        elif any(map(_has_messages, filter(None, (span.input, span.output)))):
            covered.add(span.id)
            exchanges.append(_exchange(span))
    return exchanges


def _opening(spans: list[Span]) -> list[Exchange]:
    for prompt in (span.input for span in spans if span.input and not span.parent):
        if text := _text_of(prompt) or prompt.label("input"):
            return [Exchange([LogItem(Message("user", text), prompt)])]
    return []


def _has_messages(node: JsonValue) -> bool:
    first = node.first("messages.0", "0")
    return first is not None and is_plainly_message(first.value)


def _tool_run(span: Span) -> ToolRun:
    if span.name is None:
        raise span.node.error("A tool ran, and its name was not recorded.")
    arguments = span.input.parsed().value if span.input else None
    match arguments:
        case {"args": [], "kwargs": dict(named)}:  # a decorator's view of the call
            arguments = named
        case {"args": list(), "kwargs": dict()}:
            arguments = None
    result = _result(span)
    id = span.call_id or next((item.id for item in result if isinstance(item, Result)), None)
    return ToolRun(Call(id, span.name, arguments), result, span.node)


def _result(span: Span) -> list[Item]:
    if span.output is None:
        return []
    value = span.output.parsed().value
    if isinstance(value, dict) and "tool_call_id" in canonical(value) and langchain.recognises(value):
        return [entry.item for entry in read_messages([span.output.parsed()])]
    return list(common.read_result(None, span.output.value, failed=span.failed))
