"""What tracers have in common: spans for a model's turns, for tools, and for the code around them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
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
    steps: list[Exchange | ToolRun] = []
    by_span: dict[str | None, Exchange | ToolRun] = {}
    for span in spans:
        if span.kind != "other" and (step := _exchange(span) if span.kind == "model" else _tool_run(span)):
            outer = by_span.get(span.parent) if span.parent else None
            if not (outer and _repeats(step, outer)):
                steps.append(step)
            by_span[span.id] = step
    if not any(isinstance(step, Exchange) and step.request for step in steps):
        steps[:0] = _outline([span for span in spans if span.kind == "other"])
    has_tools = any(isinstance(step, ToolRun) for step in steps)
    for span in spans:
        if span.has_called and not (has_tools or _calls(by_span.get(span.id))):
            raise span.node.error(f"The model called a tool, and the call was not recorded. {unread.CAPTURE}")
    principal = next((span.principal for span in spans if span.principal), None)
    return Trace(steps, [span.node for span in spans], principal, spans[-1].start)


def _repeats(step: Exchange | ToolRun, outer: Exchange | ToolRun) -> bool:
    """Whether a second tracer, further in, recorded the same step."""
    if isinstance(step, ToolRun):
        return isinstance(outer, ToolRun) and signature(step.call) == signature(outer.call)
    return bool(_calls(step)) and _calls(step) == _calls(outer)


def _calls(step: Exchange | ToolRun | None) -> list[tuple[str, str]]:
    entries = step.response if isinstance(step, Exchange) else []
    return [signature(entry.item) for entry in entries if isinstance(entry.item, Call)]


def _exchange(span: Span) -> Exchange:
    exchange = _prompt(span.input.parsed()) if span.input else Exchange()
    if span.system:
        exchange.request[:0] = read_messages([span.system])
    exchange.definitions += read_tools(span.tools)
    if span.output:
        exchange.response, exchange.id = read_response(span.output), span.output.label("id")
    return exchange


def _prompt(node: JsonValue) -> Exchange:
    if request := pairs.request_in(node):
        return pairs.read_exchange(request, None)
    match node.value:
        case str(text) | {"prompts": [str(text)]} | {"prompt": str(text)} | [str(text)]:
            unread.refuse_printed_calls(text, node)
            return Exchange([LogItem(Message("user", text), node)])
        case [first, *_] if formats.is_message(first) or isinstance(first, list):
            return pairs.read_exchange(node.holding({"messages": node.value}), None)
        case {"role": _}:
            return Exchange(read_messages([node]))
    if unread.holds_calls_or_messages(node):
        raise node.error(f"This holds calls or messages that would not be read. {unread.CONVERT}")
    return Exchange([LogItem(Attachment("prompt", canonical(node.value)), node)] if node.value else [])


def _outline(spans: list[Span]) -> list[Exchange]:
    """Where the model's requests were not recorded, the outermost spans may hold the conversation or its prompt."""
    exchanges: list[Exchange] = []
    covered: set[str | None] = set()
    for span in spans:
        if span.parent and span.parent in covered:
            covered.add(span.id)
        elif any(map(_has_messages, filter(None, (span.input, span.output)))):
            covered.add(span.id)
            exchanges.append(_exchange(span))
    prompts = (span.input for span in spans if span.input and not span.parent)
    for prompt in () if exchanges else prompts:
        match prompt.parsed().value:
            case str(text) | {"input": str(text)} | {"args": [str(text)]}:
                return [Exchange([LogItem(Message("user", text), prompt)])]
    return exchanges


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
