"""What a model's tokens cost: the spec's price, else that in genai-prices, which works offline."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from checkrein.spec.controls import Price
from checkrein.spec.models import Settings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


class Tokens(NamedTuple):
    """`details` are the parts with a price of their own, under genai-prices' names. `tier` is the service tier."""

    input: int
    output: int
    details: Mapping[str, int] = MappingProxyType({})
    tier: str | None = None


Pricing = Callable[[Tokens], Decimal]

_RELEASE = re.compile(r"[-@](20\d\d-?\d\d-?\d\d|latest)$")
_BEDROCK_VERSION = re.compile(r"(-v\d+(:\d+)?|-\d+:\d+)$")
_BEDROCK_NAME = re.compile(r"([a-z-]+\.)?[a-z]+\.[a-z]")


def refuses_unpriced(settings: Settings) -> bool:
    """Only a budget of money that can deny needs every cost to be known."""
    is_capped = any(
        budget.money is not None
        and not budget.soft
        and {"budgets", f"budgets.{name}"}.isdisjoint(settings.shadow.checks)
        for name, budget in settings.budgets.items()
    )
    return is_capped and settings.unpriced_models == "deny"


def pricing_of(model: str, prices: Mapping[str, Price], now: float, url: str | None = None) -> Pricing | None:
    """None if the model has no known price. `url` is where it is served, if that is known."""
    if price := prices.get(model):
        return partial(_stated_cost, price)
    if listing := _listing(model.lower(), url):
        return partial(_listed_cost, *listing, datetime.fromtimestamp(now, UTC))
    return None


def _stated_cost(price: Price, tokens: Tokens) -> Decimal:
    def cost(count: int, rate: float, parts: Mapping[str, float | None]) -> Decimal:
        """A part is priced apart if it has a rate, and fits in what is left of the count."""
        total = Decimal()
        for name, own in parts.items():
            if own is not None and (part := details.get(name, 0)) <= count:
                total, count = total + part * Decimal(str(own)), count - part
        return total + count * Decimal(str(rate))

    details = dict(tokens.details)
    if price.cache_write_1h is not None:  # they are among the writes
        writes, long_writes = details.get("cache_write_tokens", 0), details.get("cache_write_1h_tokens", 0)
        details["cache_write_tokens"] = max(writes - long_writes, 0)
    cached = {
        "cache_write_1h_tokens": price.cache_write_1h,
        "cache_write_tokens": price.cache_write,
        "cache_read_tokens": price.cache_read,
    }
    reasoned = {"output_reasoning_tokens": price.reasoning}
    return (cost(tokens.input, price.input, cached) + cost(tokens.output, price.output, reasoned)) / 1_000_000


def _listed_cost(provider: "Provider", model: "ModelInfo", when: datetime, tokens: Tokens) -> Decimal:
    from genai_prices import Usage

    context = {"service_tier": tokens.tier, "speed": tokens.tier} if tokens.tier else None

    def cost(details: Mapping[str, int]) -> Decimal:
        usage = Usage(**{**details, "input_tokens": tokens.input, "output_tokens": tokens.output})
        return model.calc_price(
            usage, provider, genai_request_timestamp=when, price_context=context
        ).total_price

    # Counts that contradict each other lose the discount first, and then the surcharges.
    undiscounted = {name: count for name, count in tokens.details.items() if "_read_" not in name}
    for details in (tokens.details, undiscounted):
        with suppress(ValueError):
            return cost(details)
    return cost({})


@lru_cache(256)
def _listing(model: str, url: str | None) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices import Usage, calc_price

    for name, seller in _sellers(model, url):
        with suppress(LookupError):
            found = calc_price(Usage(input_tokens=0), name, **seller)  # type: ignore[call-overload]
            if _is_named(name, found.model):
                return found.provider, found.model
    return None


def _sellers(model: str, url: str | None) -> Iterator[tuple[str, dict[str, str]]]:
    """Whose list to look in, and for which name: the host's, then those that the name's form points to."""
    from genai_prices.data_snapshot import get_snapshot

    maker, slash, rest = model.partition("/")
    if url and any(re.match(seller.api_pattern, url) for seller in get_snapshot().providers):
        yield model, {"provider_api_url": url}
        if slash and maker != "models":  # each seller of an open model has a price of its own
            return
    if _BEDROCK_NAME.match(model):
        yield model, {"provider_id": "aws"}
    if slash:
        yield model, {"provider_id": "openrouter"}
        yield rest, {} if maker == "models" else {"provider_id": maker}
    yield model, {}
    if model.startswith("text-embedding-"):  # the library does not tell their maker from the name
        yield model, {"provider_id": "openai"}


def _is_named(name: str, listed: "ModelInfo") -> bool:
    """The library matches by prefix, and so would give an unknown variant the price of a cheaper relative."""
    unversioned = _BEDROCK_VERSION.sub("", name) if _BEDROCK_NAME.match(name) else name
    spellings = (re.escape(listed.id.lower()), *_spelt_out(listed.match))
    return any(
        re.fullmatch(rf"(.*[./])?(?:{spelling})", stem)
        for spelling in spellings
        for stem in {name, unversioned, _RELEASE.sub("", unversioned)}
    )


def _spelt_out(clause: object) -> Iterator[str]:
    """A pattern for each name that a clause of the list gives in full."""
    for inner in getattr(clause, "or_", ()):
        yield from _spelt_out(inner)
    for test in ("equals", "starts_with", "ends_with", "contains"):
        if text := getattr(clause, test, None):
            yield re.escape(text.lower())
    if (pattern := getattr(clause, "regex", "")).startswith("^") and pattern.endswith("$"):
        yield pattern
