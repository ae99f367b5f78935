"""Replays an exchange through the model gateway, as the recorded client sent it."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from starlette.testclient import TestClient

from benchmarks.cassettes.compare import lost, whole
from benchmarks.cassettes.outcome import HOSTED_OPTIONS, Outcome, compared, stopped
from benchmarks.cassettes.provider import Provider
from benchmarks.cassettes.recorded import Exchange, Json, events_of
from checkrein.server.app import create_app
from checkrein.server.service import Service

ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


@contextmanager
def serving(provider: Provider, url: str, spec: Json) -> Iterator[tuple[Service, TestClient]]:
    providers = {
        "openai": {"api": "openai", "url": f"{url}/v1", "models": ["*"]},
        "anthropic": {"api": "anthropic", "url": url, "models": ["*"]},
    }
    with closing(Service({"providers": providers, "network": provider.network, **spec}, None)) as service:
        headers = {"Authorization": f"Bearer {service.tokens.create('agent')[0]}"}
        app = create_app(service)
        with TestClient(app, "http://127.0.0.1", raise_server_exceptions=False, headers=headers) as client:
            yield service, client


def replays(provider: Provider, exchanges: list[Exchange]) -> Iterator[tuple[Exchange, Outcome]]:
    served = [one for one in exchanges if one.format in ROUTES]
    names = [*HOSTED_OPTIONS, *(name for one in served for name in _tool_names(one.request))]
    tools = {name: {"effect": "read"} for name in names}
    with serving(provider, provider.url, {"tools": tools}) as (_, client):
        for exchange in served:
            yield exchange, _replay(provider, client, exchange)


def _replay(provider: Provider, client: TestClient, exchange: Exchange) -> Outcome:
    provider.play(exchange)
    headers = {"Checkrein-Conversation": hashlib.sha256(exchange.path.encode()).hexdigest()[:32]}
    response = client.post(ROUTES[exchange.format], json=exchange.request, headers=headers)
    if response.status_code == 500:
        return Outcome("failed", ("500",))
    is_streamed = response.headers["content-type"].startswith("text/event-stream")
    for event in events_of(response.text) if is_streamed else [response.json()]:
        if error := event.get("error") or (event.get("type") == "error" and event):
            return stopped(error.get("code"), error["message"])
    sent = whole(exchange.format, exchange.answer, is_streamed=exchange.is_streamed)
    got = whole(exchange.format, response.text, is_streamed=is_streamed)
    if "checkrein" in got and got["checkrein"].get("withheld"):
        return Outcome("refused", ("a call is withheld",))
    if not provider.requests:
        return Outcome("failed", ("the provider was not asked",))
    return compared(lost(exchange.request, provider.requests[0]), lost(sent, got))


def _tool_names(request: Json) -> Iterator[str]:
    """A request may also offer tools in the middle of its conversation."""
    items = request.get("input") if isinstance(request.get("input"), list) else []
    for holder in (request, *items):
        yield from _names(holder.get("tools") or [])


def _names(tools: Iterable[Json]) -> Iterator[str]:
    for tool in tools:
        yield (tool.get("function") or tool.get("custom") or tool).get("name") or tool["type"]
        yield from (f"{tool['name']}.{name}" for name in _names(tool.get("tools") or []))
