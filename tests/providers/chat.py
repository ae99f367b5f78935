from tests.providers.step import as_text, require

PATH = "/v1/chat/completions"


def check(body):
    require(body.get("messages"), "messages is empty")
    waiting = []
    for message in body["messages"]:
        require(message["role"] in ("system", "developer", "user", "assistant", "tool"), "unknown role")
        require(isinstance(message.get("content"), str | list) or message.get("tool_calls"), "no content")
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "a result answers no call")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, "a call has no result")
        for call in message.get("tool_calls", []):
            require(isinstance(call["function"]["arguments"], str), "arguments must be a string")
            waiting.append(call["id"])
    require(not waiting, "a call has no result")
    require(body.get("tools") != [], "tools is empty")
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")


def error(status, message):
    return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}


def whole(step, number, body):
    message = {"role": "assistant", "content": step.text or None, "refusal": None}
    if step.thinking:
        message["reasoning_content"] = step.thinking
    if step.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{number}_{n}",
                "type": "function",
                "function": {"name": tool, "arguments": as_text(args)},
            }
            for n, (tool, args) in enumerate(step.calls)
        ]
    reason = step.reason("tool_calls" if step.calls else "stop", filtered="content_filter")
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    usage = step.counts("usage", "prompt_tokens", "completion_tokens")
    return {**_head(number, body), "object": "chat.completion", "choices": choices, **usage}


def events(step, number, body):
    answer = whole(step, number, body)
    choice, head = answer["choices"][0], {**_head(number, body), "object": "chat.completion.chunk"}

    def chunk(reason=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk(role="assistant", content="")
    yield from (chunk(reasoning_content=piece) for piece in step.pieces(step.thinking))
    yield from (chunk(content=piece) for piece in step.pieces(step.text))
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk(tool_calls=[{**call, "index": index, "function": {**call["function"], "arguments": ""}}])
        for piece in step.pieces(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    if step.cut:
        return
    yield chunk(choice["finish_reason"])
    if step.usage and body.get("stream_options", {}).get("include_usage"):
        yield {**head, "choices": [], "usage": answer["usage"]}
    yield "[DONE]"


def _head(number, body):
    return {"id": f"chatcmpl-{number}", "created": 1, "model": body["model"]}
