"""The Gemini API sends calls whole and without ids, and reports broken arguments only as a finish reason."""

from tests.providers.step import as_data, require

PATH = ("/v1/models/", "/v1beta/models/")
SIGNATURE = "c2ln-_8="


def check(body):
    require(body.get("contents"), "contents is empty")
    waiting = []
    for content in body["contents"]:
        require(content.get("role") in ("user", "model"), "unknown role")
        require(content.get("parts"), "parts is empty")
        require(_named(content, "functionResponse") == waiting, "calls and results do not match")
        waiting = _named(content, "functionCall")
        for part in content["parts"]:
            signature = part.get("thoughtSignature", SIGNATURE).replace("+", "-").replace("/", "_")
            require(signature == SIGNATURE, "bad signature")
    require(not waiting, "a call has no result")


def error(status, message):
    word = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}.get(status, "INTERNAL")
    return {"error": {"code": status, "message": message, "status": word}}


def whole(step, number, body):
    return _answer(step, list(_parts(step, lambda text: [text] if text else [])), last=True)


def events(step, number, body):
    for part in _parts(step, step.pieces):
        yield _answer(step, [part], last=False)
    if not step.cut:
        yield _answer(step, [{"text": ""}], last=True)


def _parts(step, split):
    calls = [{"functionCall": {"name": tool, "args": as_data(args)}} for tool, args in step.calls]
    if _malformed(step):
        calls = []
    if calls and step.thinking:
        calls[0]["thoughtSignature"] = SIGNATURE
    yield from ({"text": piece, "thought": True} for piece in split(step.thinking))
    yield from ({"text": piece} for piece in split(step.text))
    yield from calls


def _malformed(step):
    return not all(isinstance(as_data(args), dict) for _, args in step.calls)


def _answer(step, parts, *, last):
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
    if not last:
        return {"candidates": [candidate]}
    default = "MALFORMED_FUNCTION_CALL" if _malformed(step) else "STOP"
    candidate["finishReason"] = step.reason(default, length="MAX_TOKENS", filtered="SAFETY", stop="STOP")
    return {
        "candidates": [candidate],
        **step.counts("usageMetadata", "promptTokenCount", "candidatesTokenCount"),
    }


def _named(content, key):
    return sorted((part[key]["name"], part[key].get("id", "")) for part in content["parts"] if key in part)
