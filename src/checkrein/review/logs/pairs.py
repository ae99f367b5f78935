"""A request with its response, under whatever keys a logger gave them."""

from checkrein.model.wire import formats
from checkrein.review.json_file import JsonValue
from checkrein.review.logs.model import USER_IDS, Exchange, Trace, time_of
from checkrein.review.logs.requests import read_request
from checkrein.review.logs.responses import is_response, read_response

_REQUESTS = ("request", "request_body", "requestBody", "req", "kwargs", "inputs", "input", "body", "values")
_BODIES = ("body", "json", "content", "text", "data")
_TIMES = ("timestamp", "startTime", "start_time", "time", "created_at", "created")


def recognises(record: JsonValue) -> bool:
    """A request that failed has no answer, and is a pair still."""
    if (request := request_in(record)) is not record:
        return request is not None
    return "response" in record.value or _response_in(record) is not None


def read(record: JsonValue, answer: JsonValue | None = None) -> Trace:
    """`answer` is the record after a request, in a log that gives each a line."""
    request = request_in(record) or record
    response = answer if answer and is_response(answer) else _response_in(answer or record)
    start = time_of(record, *_TIMES) or (time_of(response, *_TIMES) if response else None)
    principal = record.label(*USER_IDS) or request.label(*USER_IDS)
    return Trace([read_exchange(request, response)], [*filter(None, (record, answer))], principal, start)


def read_exchange(request: JsonValue, response: JsonValue | None) -> Exchange:
    keys = formats.message_keys(request.value)[:1]
    exchange = read_request(request, keys)
    if response:
        exchange.response, exchange.id = read_response(response), response.label("id")
    return exchange


def request_in(record: JsonValue) -> JsonValue | None:
    """The object that has the messages: the record itself, or one of its members."""
    if _is_request(record) and "input" not in record.value:
        return record
    for key in _REQUESTS:
        member = record.first(key)
        bodies = (member, *(member.first(body) for body in _BODIES)) if member else ()
        if found := next((one.parsed() for one in bodies if one and _is_request(one.parsed())), None):
            return found
    return record if _is_request(record) else None


def is_answer(record: JsonValue) -> bool:
    return request_in(record) is None and (is_response(record) or _response_in(record) is not None)


def awaits_answer(record: JsonValue) -> bool:
    return request_in(record) is not None and _response_in(record) is None


def _is_request(node: JsonValue) -> bool:
    return isinstance(node.value, dict) and bool(formats.message_keys(node.value))


def _response_in(record: JsonValue) -> JsonValue | None:
    if not isinstance(record.value, dict):
        return None
    if not record.value.keys().isdisjoint(("choices", "candidates")) and is_response(record):
        return record
    for member in map(record.child, record.value):
        for one in (member, *(member.first(body) for body in _BODIES)):
            if one and is_response(one):
                return one
    named = record.first("response", "completion", "output", "outputs")
    return named if named and named.value else None
