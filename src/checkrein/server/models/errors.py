"""A provider's errors, with what a client needs to recover from them and without what it may not see."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx2
import orjson
from starlette.concurrency import run_in_threadpool

from checkrein.core.errors import Denied
from checkrein.model.wire.items import Json
from checkrein.server.models.refusals import Failure

Mask = Callable[[Any], Any]

_KEYWORD = re.compile(r"[\w.\[\]-]{1,64}", re.ASCII)
_ADVICE = ("Retry-After", "Retry-After-Ms", "X-Should-Retry")
_ADVICE_VALUE = re.compile(r"[\d.]{1,16}|true|false|\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT", re.ASCII)
_KEY_HEADERS = ("Authorization", "X-Api-Key")
_LONGEST_MESSAGE = 2000


async def of_response(response: httpx2.Response, mask: Mask) -> Failure:
    status, body = response.status_code, None
    if status in (401, 403, 407) or status < 400:  # nothing that the client could mend
        message = f"The provider answered {status}. Its URL or key in the gateway may be wrong."
        return Failure(502, message, {"code": "provider_error"}, {"X-Should-Retry": "false"})
    with suppress(httpx2.HTTPError, ValueError):
        body = orjson.loads(await response.aread())
    fields = await run_in_threadpool(_masked, _error_in(body), response.request, mask)
    given = {name: response.headers.get(name, "") for name in _ADVICE}
    advice = {name: value for name, value in given.items() if _ADVICE_VALUE.fullmatch(value)}
    return Failure(status, fields.pop("message", f"The provider answered {status}."), fields, advice)


def is_error(event: Any) -> bool:
    return isinstance(event, dict) and bool(
        event.get("type") in ("error", "response.failed") or event.get("error")
    )


async def of_event(event: Json, response: httpx2.Response, mask: Mask) -> Failure:
    error = _error_in(event.get("response") or event)
    fields = await run_in_threadpool(_masked, error, response.request, mask)
    return Failure(502, fields.pop("message", "The provider's answer failed."), fields)


def _error_in(body: Any) -> Json:
    """Compatible servers also send it in a list, as a bare message, or without the `error` around it."""
    match body:
        case [{"error": dict(error)}, *_] | {"error": dict(error)}:
            return error
        case {"error": str(message)} | {"detail": str(message)}:
            return {"message": message}
        case dict():
            return body
    return {}


def _masked(error: Json, sent: httpx2.Request, mask: Mask) -> Json:
    """An error may quote the prompt, or the key, which is taken out whatever the spec says of secrets."""
    keys = [word for name in _KEY_HEADERS for word in sent.headers.get(name, "").split()[-1:]]

    def shown(text: str) -> str:
        for key in keys:
            text = text.replace(key, "[the provider's key]")
        try:
            return str(mask(text))[:_LONGEST_MESSAGE]
        except Denied:
            return ""

    texts = {
        name: shown(text)
        for name in ("type", "code", "param", "message")
        if isinstance(text := error.get(name), str)
    }
    return {
        name: text
        for name, text in texts.items()
        if (text if name == "message" else _KEYWORD.fullmatch(text))
    }
