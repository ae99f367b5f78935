"""What the formats share in building a request."""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

from checkrein.model.wire import common
from checkrein.model.wire.items import Definition, Json, Request, Role, WireError


def json_of(message: object) -> Json:
    """A message as new JSON data, with any SDK objects inside it converted."""
    try:
        return dict(common.object_of(json.loads(json.dumps(message, default=dumped)), "A message"))
    except (ValueError, TypeError, RecursionError):
        raise WireError("A message must be JSON data or an object of the provider's SDK.") from None


def dumped(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if not hasattr(value, "model_dump"):
        raise WireError(f"A message cannot hold a {type(value).__name__}.")
    # Stainless SDKs (those with `to_dict`) alias the names that Python reserves. Google's aliases are camel case.
    return value.model_dump(
        mode="json", exclude_none=True, by_alias=hasattr(value, "to_dict"), warnings=False
    )


def options(request: Request, allowed: str) -> Json:
    """The caller's options. Any other might put unchecked content or tools before the model."""
    names = allowed.split()
    for option in request.options:
        if option not in names:
            raise WireError(f"`{option}` cannot be set on a guarded call. These can: {', '.join(names)}.")
    return {option: value for option, value in request.options.items() if value is not None}


def limit(options: Mapping[str, Any], *names: str) -> int | None:
    limits = [options[name] for name in names if options.get(name) is not None]
    if not all(type(value) is int and value > 0 for value in limits):
        raise WireError(f"`{'` or `'.join(names)}` must be a whole number above zero.")
    return max(limits, default=None)


def split(request: Request, text_message: Callable[[Role, str], Json]) -> tuple[list[Json], list[Json]]:
    """The static system messages, and the conversation with the volatile text at its end."""
    system = list(takewhile(lambda each: each.get("role") in ("system", "developer"), request.messages))
    conversation = request.messages[len(system) :]
    if request.instruction:
        system.append(text_message("system", request.instruction))
    if request.volatile:
        conversation.append(text_message("user", request.volatile))
    return system, conversation


def placed(role: Role, *, leading: bool) -> Role:
    """The role to send in a format that takes system text only before the conversation."""
    return "user" if role == "system" and not leading else role


def declared(tool: Definition, schema_key: str) -> Json:
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, schema_key: tool.schema or {"type": "object", "properties": {}}}


def schema_in_words(request: Request) -> Request:
    """Ask for the reply's schema in the instruction, where the provider cannot enforce it."""
    if request.schema is None:
        return request
    ask = f"Give your final reply as bare JSON, with no code fence, that fits: {json.dumps(request.schema)}"
    return replace(request, instruction=f"{request.instruction}\n\n{ask}".lstrip(), schema=None)
