"""What a budget is charged for each recorded answer, beside what genai-prices makes of its usage."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from decimal import ROUND_CEILING, Decimal
from functools import partial
from pathlib import Path
from typing import Any

from genai_prices import calc_price
from genai_prices.data_snapshot import DataSnapshot, get_snapshot, set_custom_snapshot
from starlette.testclient import TestClient

from benchmarks.cassettes.chat import ask, client_for, clients_of
from benchmarks.cassettes.compare import whole
from benchmarks.cassettes.gateway import ROUTES, serving
from benchmarks.cassettes.provider import Provider
from benchmarks.cassettes.recorded import Exchange
from benchmarks.tables import print_table
from checkrein import Guard

KINDS = ("equal", "higher", "lower", "unpriced")
_SPEC = {"budgets": {"cost": {"money": 10**6, "per": "all"}}}
_FLAVOURS = {"chat": ("chat", "default"), "responses": ("responses", "default")}
_HELLO = [{"role": "user", "content": "Hello"}]


def report(provider: Provider, exchanges: list[Exchange], *, verbose: bool) -> None:
    by_host = defaultdict(list)
    for exchange in exchanges:
        if (price := listed_cost(exchange)) is not None:
            by_host[exchange.host].append((exchange, price))
    _list_as_hosts(provider.url)
    found = [row for host, priced in by_host.items() for row in _compared(provider, host, priced)]
    ways = {way: Counter(row[1] for row in found if row[0] == way) for way in ("gateway", "chat")}
    rows = [[way, kinds.total(), *(kinds[kind] for kind in KINDS)] for way, kinds in ways.items()]
    print_table(["cost beside genai-prices", "exchanges", *KINDS], rows)
    for row, count in Counter(row for row in found if verbose and row[1] != "equal").most_common():
        print(f"{count:5}", *row)


def _list_as_hosts(url: str) -> None:
    """A host picks its price list, so the library is told that `url/HOST` is that host."""
    sellers = get_snapshot().providers
    local = [re.escape(url) + "/" + one.api_pattern.removeprefix("https://") for one in sellers]
    moved = [replace(one, api_pattern=pattern) for one, pattern in zip(sellers, local, strict=True)]
    set_custom_snapshot(DataSnapshot(moved, from_auto_update=False))


def _compared(
    provider: Provider, host: str, priced: list[tuple[Exchange, Decimal]]
) -> Iterator[tuple[str, ...]]:
    url = f"{provider.url}/{host}"
    one_step, clients = {**_SPEC, "network": provider.network, "chat": {"max_steps": 1}}, clients_of(url)
    with serving(provider, url, _SPEC) as (service, client), closing(Guard.load(one_step)) as guard:
        for exchange, price in priced:
            ways = {"chat": (guard, partial(_through_chat, guard, clients, exchange))}
            if exchange.format in ROUTES:
                ways["gateway"] = service.guard, partial(_through_gateway, client, exchange)
            for way, (payer, call) in ways.items():
                provider.play(exchange)
                yield way, _kind(_charged(payer, call), price), host, exchange.model, Path(exchange.path).stem


def listed_cost(exchange: Exchange) -> Decimal | None:
    """By the library's own reading of the usage, and its list for the recorded host. None if it lacks either."""
    answer = whole(exchange.format, exchange.answer, is_streamed=exchange.is_streamed)
    with suppress(LookupError, ValueError):
        seller = get_snapshot().find_provider(None, None, f"https://{exchange.host}")
        own = {extractor.api_flavor for extractor in seller.extractors or ()}
        flavour = next((one for one in _FLAVOURS.get(exchange.format, ()) if one in own), "default")
        _, usage = seller.extract_usage(answer, api_flavor=flavour)
        stated = {
            "service_tier": answer.get("service_tier"),
            "speed": (answer.get("usage") or {}).get("speed"),
        }
        context = {key: value for key, value in stated.items() if value}
        price = calc_price(usage, exchange.model, provider_id=seller.id, price_context=context).total_price
        return price.quantize(Decimal("1e-9"), ROUND_CEILING)
    return None


def _kind(charged: Decimal, price: Decimal) -> str:
    return (
        "equal" if charged == price else "higher" if charged > price else "lower" if charged else "unpriced"
    )


def _charged(guard: Guard, call: Callable[[], None]) -> Decimal:
    def used() -> Decimal:
        return sum(one.used for one in guard.budgets.balances() if one.budget == "cost") or Decimal()

    before = used()
    call()
    return used() - before


def _through_gateway(client: TestClient, exchange: Exchange) -> None:
    key = "input" if exchange.format == "responses" else "messages"
    body = {"model": exchange.model, key: _HELLO, "stream": exchange.is_streamed}
    client.post(ROUTES[exchange.format], json=body)


def _through_chat(guard: Guard, clients: dict[str, Any], exchange: Exchange) -> None:
    with suppress(Exception):  # a reply that is refused has been paid for all the same
        ask(guard, client_for(clients, exchange), exchange, messages="Hello")
