import json

from tests.providers.step import as_data, as_text, require

PATH = "/v1/messages"
SIGNATURE = "c2lnbmVk"


def check(body):
    require(body.get("max_tokens"), "max_tokens is required")
    require(body.get("messages"), "messages is empty")
    require(json.dumps(body).count('"cache_control":') <= 4, "too many cache marks")
    require(
        all("input_schema" in tool or "type" in tool for tool in body.get("tools", [])),
        "a tool has no input_schema",
    )
    waiting = []
    for message in body["messages"]:
        require(message.keys() == {"role", "content"} and message["content"], "a message is role and content")
        require(message["role"] in ("user", "assistant"), "unknown role")
        blocks = [] if isinstance(message["content"], str) else message["content"]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(sorted(answered) == sorted(waiting), "calls and results do not match")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            require(block["type"] != "text" or block["text"], "a text block is empty")
            require(
                block["type"] != "tool_use" or isinstance(block["input"], dict), "input must be an object"
            )
            require(block["type"] != "thinking" or block["signature"] == SIGNATURE, "bad signature")
    require(not waiting, "a call has no result")


def error(status, message):
    kind = {400: "invalid_request_error", 429: "rate_limit_error"}.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def whole(step, number, body):
    content = (
        [{"type": "thinking", "thinking": step.thinking, "signature": SIGNATURE}] if step.thinking else []
    )
    content += [{"type": "text", "text": step.text}] if step.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{number}_{n}", "name": tool, "input": as_data(args)}
        for n, (tool, args) in enumerate(step.calls)
    ]
    reason = step.reason("tool_use" if step.calls else "end_turn", length="max_tokens", filtered="refusal")
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
    usage = step.counts("usage", "input_tokens", "output_tokens")
    return {**head, "content": content, "stop_reason": reason, "stop_sequence": None, **usage}


def events(step, number, body):
    answer = whole(step, number, body)
    first = {"usage": {**answer["usage"], "output_tokens": 1}} if step.usage else {}
    yield {"type": "message_start", "message": {**answer, "content": [], "stop_reason": None, **first}}
    yield {"type": "ping"}
    for index, block in enumerate(answer["content"]):
        empty, deltas = _opened(step, block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if not step.cut:
        last = {"usage": {"output_tokens": step.usage[1]}} if step.usage else {}
        yield {"type": "message_delta", "delta": {"stop_reason": answer["stop_reason"]}, **last}
        yield {"type": "message_stop"}


def _opened(step, block):
    kind = block["type"]
    if kind == "tool_use":
        pieces = ["", *step.pieces(as_text(block["input"] or ""))]
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    deltas = ({"type": f"{kind}_delta", kind: piece} for piece in step.pieces(block[kind]))
    if kind == "thinking":
        return {kind: "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": SIGNATURE}]
    return {kind: ""}, deltas
