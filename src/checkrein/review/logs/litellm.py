"""LiteLLM's standard logging payloads, and the rows of its proxy's spend log."""

from checkrein.core.values import strings
from checkrein.review.json_file import JsonValue
from checkrein.review.logs import pairs
from checkrein.review.logs.model import Trace, time_of

_NO_CHAT = ("embedding", "image", "speech", "transcription", "moderation", "rerank")
_GAPS = {
    "redacted-by-litellm": "LiteLLM redacted this record. Unset `turn_off_message_logging`.",
    "(litellm_truncated skipped": "LiteLLM cut this record short. Raise `MAX_STRING_LENGTH_PROMPT_IN_DB`.",
    "truncated by litellm": "LiteLLM cut this record short. Log to a place that keeps it whole.",
}


def recognises(record: JsonValue) -> bool:
    return "standard_logging_object" in record.value or {"call_type", "startTime"} <= record.value.keys()


def read(record: JsonValue) -> Trace:
    payload = (record.first("standard_logging_object") or record).parsed()
    # A spend log's `user` owns the API key, and is not the one who is talking.
    principal = payload.label("end_user", "metadata.user_api_key_end_user_id", "model_parameters.user")
    trace = Trace([], [payload], principal, time_of(payload, "startTime"))
    if any(kind in (payload.label("call_type") or "") for kind in _NO_CHAT):
        return trace
    for text in strings(payload.value):
        if cause := next((cause for mark, cause in _GAPS.items() if mark in text), None):
            raise payload.error(cause)
    if request := _request(payload):
        trace.steps.append(pairs.read_exchange(request, payload.first("response")))
    elif payload.label("status") != "failure":
        raise payload.error("The record holds no messages. Set `store_prompts_in_spend_logs`.")
    return trace


def _request(payload: JsonValue) -> JsonValue | None:
    if (sent := payload.first("proxy_server_request")) and (request := pairs.request_in(sent.parsed())):
        return request
    if not ((messages := payload.first("messages")) and (value := messages.parsed().value)):
        return None
    if isinstance(value, dict) and (request := pairs.request_in(messages.parsed())):
        return request
    if isinstance(value, str) or "responses" in (payload.label("call_type") or ""):
        return payload.holding({"input": value, "model_parameters": payload.value.get("model_parameters")})
    return payload
