"""Replays an exchange through `run.chat`, with the provider's own SDK as the client.

`run.chat` writes the definitions of tools from their manifests, and returns messages without their envelope.
So a tool is compared by its name, description and schema, and a reply by its messages and text.
"""

import inspect
import json
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import anthropic
import openai
from google import genai
from google.genai import types

from benchmarks.cassettes.compare import lost, whole
from benchmarks.cassettes.outcome import HOSTED_OPTIONS, Outcome, compared, stopped
from benchmarks.cassettes.provider import Provider
from benchmarks.cassettes.recorded import Exchange, Json
from checkrein import CheckreinError, Denied, Guard

_SYSTEM = ("system", "instructions", "systemInstruction")
_OWN = {"model", "messages", "input", "contents", "tools", "stream", "stream_options", *_SYSTEM}
_SCHEMAS = ("parameters", "input_schema", "parameters_json_schema", "parametersJsonSchema")


def clients_of(url: str) -> dict[str, Any]:
    settings = {"api_key": "none", "max_retries": 0, "timeout": 30}
    client = openai.OpenAI(base_url=f"{url}/v1", **settings)
    return {
        "chat": client,
        "responses": client.responses,
        "messages": anthropic.Anthropic(base_url=url, **settings),
        "gemini": genai.Client(api_key="none", vertexai=False, http_options={"base_url": url}),
        "vertex": genai.Client(api_key="none", vertexai=True, http_options={"base_url": url}),
    }


def client_for(clients: dict[str, Any], exchange: Exchange) -> Any:
    return clients[
        "vertex" if exchange.format == "gemini" and "aiplatform" in exchange.host else exchange.format
    ]


def replays(provider: Provider, exchanges: list[Exchange]) -> Iterator[tuple[Exchange, Outcome]]:
    clients = clients_of(provider.url)
    for exchange in exchanges:
        try:
            yield exchange, _replay(provider, client_for(clients, exchange), exchange)
        except Denied as denied:
            yield exchange, stopped(denied.decision.objections[0].code, "")
        except CheckreinError as error:
            yield exchange, stopped(None, str(error))
        except Exception as error:  # noqa: BLE001 - whatever reaches the caller is a failure to count
            yield exchange, Outcome("failed", (type(error).__name__,))


def ask(guard: Guard, client: Any, exchange: Exchange, **arguments: Any) -> Any:
    if not exchange.is_streamed:
        return guard.run().chat(client, model=exchange.model, **arguments)
    with guard.run().chat(client, model=exchange.model, stream=True, **arguments) as stream:
        "".join(stream)
        return stream.reply


def _replay(provider: Provider, client: Any, exchange: Exchange) -> Outcome:
    provider.play(exchange)
    request, format = exchange.request, exchange.format
    manifests, hosted = dict(_manifests(request)), _hosted(format, request)
    messages, options = (
        _messages(format, request),
        _options(format, client, request) | {"hosted_tools": hosted},
    )
    names = [*HOSTED_OPTIONS, *(name for tool in hosted for name in _names(format, tool))]
    tools = {name: {"effect": "read"} for name in names} | manifests
    with closing(Guard.load({"tools": tools, "network": provider.network})) as guard:
        handlers = dict.fromkeys(manifests, lambda **_: "done")
        reply = ask(guard, client, exchange, messages=messages, tools=handlers, **options)
    answer = whole(format, exchange.answer, is_streamed=exchange.is_streamed)
    return compared(
        lost(_comparable(format, request), _comparable(format, provider.requests[0])),
        lost({"message": _said(format, answer)}, {"message": reply.messages[len(messages) :]}),
    )


def _tools(request: Json) -> list[Json]:
    tools = request.get("tools") or []
    return tools if isinstance(tools, list) else [tools]


def _functions(tool: Json) -> list[Json]:
    is_plain = tool.get("type", "function") == "function" and ("name" in tool or "function" in tool)
    return [tool] if is_plain else tool.get("functionDeclarations") or tool.get("function_declarations") or []


def _hosted(format: str, request: Json) -> list[Json]:
    others = [tool for tool in _tools(request) if not _functions(tool)]
    return [_google(types.Tool, tool) for tool in others] if format == "gemini" else others


def _names(format: str, tool: Json) -> list[str]:
    return [*tool] if format == "gemini" else [tool.get("name") or tool["type"]]


def _manifests(request: Json) -> Iterator[tuple[str, Json]]:
    for tool in _tools(request):
        for one in _functions(tool):
            own = one.get("function", one)
            schema = next((own[key] for key in _SCHEMAS if key in own), None)
            if "parameters" in own and one is not tool:
                schema = _as_json_schema(schema)
            manifest = {"effect": "read", "description": own.get("description"), "schema": schema}
            yield own["name"], {key: value for key, value in manifest.items() if value}


def _as_json_schema(schema: Json) -> Json:
    """Gemini's own schemas write types in capitals."""
    return json.loads(re.sub(r'"type": "[A-Z]+"', lambda found: found[0].lower(), json.dumps(schema)))


def _messages(format: str, request: Json) -> list[Any]:
    system = next((request[key] for key in _SYSTEM if request.get(key)), None)
    if format == "gemini":
        opening = [system | {"role": "system"}] if system else []
        return [_google(types.Content, one) for one in (*opening, *request["contents"])]
    given = request.get("messages") or request.get("input") or []
    given = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return [{"role": "system", "content": system}, *given] if system else given


def _options(format: str, client: Any, request: Json) -> Json:
    """As keywords, and under `extra_body` those that the SDK has no keyword for."""
    given = {name: value for name, value in request.items() if name not in _OWN}
    if format == "gemini":
        return _google(types.GenerateContentConfig, {**given.pop("generationConfig", {}), **given})
    resource = client.chat.completions if format == "chat" else getattr(client, "messages", client)
    known = inspect.signature(resource.create).parameters
    extra = {name: given.pop(name) for name in [*given] if name not in known}
    return given | ({"extra_body": extra} if extra else {})


def _comparable(format: str, request: Json) -> Json:
    tools = [{"name": name, **manifest} for name, manifest in _manifests(request)] + _hosted(format, request)
    options = {name: value for name, value in request.items() if name not in _OWN}
    if format == "gemini":
        options = _options(format, None, request)
    return options | {"model": request.get("model"), "messages": _messages(format, request), "tools": tools}


def _said(format: str, answer: Json) -> list[Json]:
    if format == "chat":
        return [choice["message"] for choice in answer["choices"]]
    if format == "gemini":
        return [_google(types.Content, one.get("content", {})) for one in answer.get("candidates", [])]
    return answer["output"] if format == "responses" else [{"content": answer["content"]}]


def _google(kind: Any, value: Json) -> Json:
    """In the SDK's spelling of names and of bytes. The wire allows two of each."""
    return kind.model_validate_json(json.dumps(value)).model_dump(mode="json", exclude_none=True)
