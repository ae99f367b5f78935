"""Saved conversations, in the shapes that people keep them in."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from checkrein.core.errors import UsageError
from checkrein.model.wire import formats
from checkrein.review.json_file import JsonValue, read_values
from checkrein.review.logs import langfuse, langsmith, litellm, otel, pairs, unread
from checkrein.review.logs.joining import conversations_of
from checkrein.review.logs.messages import is_plainly_message, read_messages
from checkrein.review.logs.model import USER_IDS, Exchange, Trace
from checkrein.review.logs.model import Conversation as Conversation
from checkrein.review.logs.model import LogItem as LogItem
from checkrein.review.logs.requests import read_request
from checkrein.review.logs.responses import is_response
from checkrein.review.logs.spans import Span, traces_of

_EXPECTED = (
    "Expected a message, a list of messages, an object with one such list, a request with its response, "
    "or a record from LiteLLM, LangSmith, Langfuse or OpenTelemetry."
)


class NoSuchField(UsageError):
    """No record of a log has the key that a path starts with."""


def read_conversations(path: Path, *, principal: str | None = None) -> list[Conversation]:
    """Every conversation in a JSON or JSON Lines file. Raises UsageError with the file, line and cause.

    `principal` is the dotted path to the user's id in each record, such as `metadata.customer`.
    """
    try:
        log = _Log()
        log.add(read_values(path))
        traces = log.traces()
        if principal is not None:
            _read_principals(traces, principal)
        conversations = conversations_of(traces)
        for conversation in conversations:
            unread.refuse_written_calls(conversation)
    except RecursionError:
        raise UsageError(f"{path}: The JSON is nested too deeply.") from None
    if not any(conversation.entries for conversation in conversations):
        hint = "Were they recorded with content capture off?" if log.spans or log.telemetry else _EXPECTED
        raise UsageError(f"{path}: The file holds no messages. {hint}")
    return conversations


class _Log:
    """A file's records by shape. A trace's spans may be anywhere in the file, so they are put together last."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.telemetry: list[JsonValue] = []
        self._traces: list[Trace] = []
        self._request: JsonValue | None = None
        self._has_answer_lines = False

    def traces(self) -> list[Trace]:
        for index, trace in enumerate(self._traces if self._has_answer_lines else ()):
            if trace.is_whole and pairs.awaits_answer(trace.records[0]):  # a request that failed
                self._traces[index] = pairs.read(trace.records[0])
        return [*self._traces, *traces_of([*self.spans, *otel.read(self.telemetry)])]

    def add(self, nodes: Iterable[JsonValue]) -> None:
        """Messages that follow each other are one conversation. Every other value holds its own."""
        self._request = None
        for are_messages, group in groupby(nodes, _is_message):
            members = [node for node in group if not self._take(node, is_message=are_messages)]
            if members:
                self._add_whole(Exchange(read_messages(members)), members[0])
        self._request = None

    def _take(self, node: JsonValue, *, is_message: bool) -> bool:
        """Read a value, unless it is a message of a conversation."""
        request, self._request = self._request, None
        if request and isinstance(node.value, dict) and not _is_traced(node) and pairs.is_answer(node):
            self._traces[-1], self._has_answer_lines = pairs.read(request, node), True
        elif is_message:
            return False
        elif isinstance(node.value, dict):
            self._add_record(node)
        elif isinstance(node.value, list):
            self.add(node.children())
        else:
            raise node.error(_EXPECTED)
        return True

    def _add_record(self, record: JsonValue) -> None:
        if otel.recognises(record):
            self.telemetry.append(record)
        elif langsmith.recognises(record):
            self.spans += langsmith.read(record)
        elif langfuse.recognises(record):
            self.spans += langfuse.read(record)
        elif litellm.recognises(record):
            self._traces.append(litellm.read(record))
        elif pairs.recognises(record):
            self._traces.append(pairs.read(record))
            self._request = record if pairs.awaits_answer(record) else None
        elif is_response(record) and (record.label("object") or not _message_lists(record)):
            raise record.error("This is a response that follows no request, so its calls would not be read.")
        elif keys := formats.message_keys(record.value) or _only(_message_lists(record)):
            unread.refuse_other_keys(record, (*keys, *formats.SYSTEM_KEYS, *formats.TOOL_KEYS))
            self._add_whole(read_request(record, keys), record, record.label(*USER_IDS))
            self._request = record if pairs.awaits_answer(record) else None
        elif keys := _only([key for key in record.value if _holds_records(record.child(key))]):
            unread.refuse_other_keys(record, keys)
            self.add(record.child(keys[0]).children())
        else:
            raise record.error(_EXPECTED)

    def _add_whole(self, exchange: Exchange, record: JsonValue, principal: str | None = None) -> None:
        self._traces.append(Trace([exchange], [record], principal, is_whole=True))


def _is_traced(record: JsonValue) -> bool:
    return any(shape.recognises(record) for shape in (otel, langsmith, langfuse, litellm))


def _is_message(node: JsonValue) -> bool:
    """A record may have a `type` too."""
    if not formats.is_message(node.value):
        return False
    if (
        is_plainly_message(node.value)
        or "call_id" in node.value
        or unread.is_context(str(node.value.get("type")))
    ):
        return True
    return not (_is_traced(node) or pairs.request_in(node) or pairs.is_answer(node) or _message_lists(node))


def _message_lists(record: JsonValue) -> list[str]:
    lists = {key: record.child(key).parsed().value for key in record.value}
    return [
        key for key, value in lists.items() if isinstance(value, list) and any(map(is_plainly_message, value))
    ]


def _holds_records(node: JsonValue) -> bool:
    """Whether this is the list in a page of an API's results, or in an export."""
    first = node.child(0) if isinstance(node.value, list) and node.value else None
    if first is None or not isinstance(first.value, dict):
        return (
            first is not None and isinstance(first.value, list) and any(map(is_plainly_message, first.value))
        )
    return bool(_is_traced(first) or pairs.request_in(first) or _message_lists(first))


def _only(keys: list[str]) -> list[str]:
    return keys if len(keys) == 1 else []


def _read_principals(traces: list[Trace], path: str) -> None:
    starts = (path.partition(".")[0], path)
    is_field = any(record.find(start) for trace in traces for record in trace.records for start in starts)
    for trace in filter(_says_anything, traces):
        trace.principal = next(filter(None, (record.label(path) for record in trace.records)), None)
        if trace.principal is None:
            error = trace.records[0].error(
                f"The conversation has no user id, as text or a number, at `{path}`."
            )
            raise error if is_field else NoSuchField(str(error))


def _says_anything(trace: Trace) -> bool:
    return any(not isinstance(step, Exchange) or step.request or step.response for step in trace.steps)
