from tests.providers import chat
from tests.providers.step import as_text, require

PATH = "/v1/responses"
error = chat.error


def check(body):
    require(body.get("input"), "input is empty")
    waiting = []
    for item in body["input"]:
        match item.get("type", "message"):
            case "function_call":
                require(isinstance(item["arguments"], str), "arguments must be a string")
                waiting.append(item["call_id"])
            case "function_call_output":
                require(item["call_id"] in waiting, "a result answers no call")
                require(isinstance(item["output"], str | list), "output must be text or blocks")
                waiting.remove(item["call_id"])
            case "message":
                require(item["role"] in ("system", "developer", "user", "assistant"), "unknown role")
                require(isinstance(item["content"], str | list), "no content")
    require(not waiting, "a call has no result")
    functions = [tool for tool in body.get("tools", []) if tool.get("type", "function") == "function"]
    require(all("name" in tool for tool in functions), "a tool has no name")
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below 16")


def whole(step, number, body):
    output, done = [], {"status": "completed"}
    if step.thinking:
        summary = [{"type": "summary_text", "text": step.thinking}]
        output.append(
            {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": "c2ln"}
        )
    if step.text:
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        output.append(
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content, **done}
        )
    for n, (tool, args) in enumerate(step.calls):
        ids = {"id": f"fc_{number}_{n}", "call_id": f"call_{number}_{n}"}
        output.append({"type": "function_call", **ids, "name": tool, "arguments": as_text(args), **done})
    if reason := step.reason(None, length="max_output_tokens", filtered="content_filter", stop=None):
        done = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body["model"]}
    return {**head, **done, "output": output, **step.counts("usage", "input_tokens", "output_tokens")}


def events(step, number, body):
    for sequence, (kind, fields) in enumerate(_events(step, whole(step, number, body))):
        yield {"type": f"response.{kind}", "sequence_number": sequence, **fields}


def _events(step, answer):
    yield "created", {"response": {**answer, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(answer["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {key: type(item[key])() for key in ("content", "arguments", "summary") if key in item}
        yield "output_item.added", {"output_index": index, "item": item | empty}
        if item["type"] == "message":
            at["content_index"] = 0
            yield "content_part.added", {**at, "part": {**item["content"][0], "text": ""}}
            yield from (("output_text.delta", {**at, "delta": piece}) for piece in step.pieces(step.text))
            yield "output_text.done", {**at, "text": step.text}
            yield "content_part.done", {**at, "part": item["content"][0]}
        for piece in step.pieces(item.get("arguments", "")):
            yield "function_call_arguments.delta", {**at, "delta": piece}
        yield "output_item.done", {"output_index": index, "item": item}
    if not step.cut:
        yield answer["status"], {"response": answer}
