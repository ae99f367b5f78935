"""Requests to a provider that the spec lists. They keep to the network rules, and take their key from the vault."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import httpx2
import orjson

from checkrein.confine.egress import Egress
from checkrein.confine.http import async_client, tls_context
from checkrein.model.wire import anthropic, openai_chat
from checkrein.model.wire.base import ServedFormat
from checkrein.model.wire.items import Json
from checkrein.model.wire.provider import check_test_mode
from checkrein.spec.chat import Provider
from checkrein.spec.network import Credential

_CONNECT_SECONDS = 10.0
FORMATS: dict[str, ServedFormat] = {"openai": openai_chat.FORMAT, "anthropic": anthropic.FORMAT}

trust = cache(lambda: tls_context(verify=True))


def request_to(
    provider: Provider, format: ServedFormat, body: Json, given: Mapping[str, str]
) -> httpx2.Request:
    """`given` are a client's headers, of which the format passes on a few."""
    return httpx2.Request(
        "POST",
        provider.url.rstrip("/") + format.path,
        headers=format.headers(given),
        content=orjson.dumps(body),
        extensions={"timeout": {"connect": _CONNECT_SECONDS}},
    )


def listing_of(provider: Provider, given: Mapping[str, str]) -> httpx2.Request:
    """The request for all of a provider's models."""
    return httpx2.Request(
        "GET",
        provider.url.rstrip("/") + ("/v1/models?limit=1000" if provider.api == "anthropic" else "/models"),
        headers=FORMATS[provider.api].headers(given),
        extensions={"timeout": {"connect": _CONNECT_SECONDS}},
    )


def with_key(egress: Egress, provider: Provider, format: ServedFormat) -> Egress:
    """For one request, whose redirects must not be followed."""
    if not provider.secret:
        return egress
    credential = Credential.model_construct(
        hosts=[httpx2.URL(provider.url).host], secret=provider.secret, header=format.key_header
    )
    return replace(egress, credential=credential)


class ListedClient:
    """Stands in for an SDK's client in Checkrein's own questions to a model, which are never streamed."""

    __checkrein_provider__ = True
    live = True

    def __init__(self, provider: Provider, egress: Egress) -> None:
        self._provider, self.format = provider, FORMATS[provider.api]
        self._egress = with_key(egress, provider, self.format)

    async def asend(self, body: Json) -> Json:
        check_test_mode(self._provider.url)
        request = request_to(self._provider, self.format, body, {})
        async with async_client(self._egress, verify=await asyncio.to_thread(trust)) as http:
            response = await http.send(request, follow_redirects=False)
        answer: Json = orjson.loads(response.raise_for_status().content)
        return answer
