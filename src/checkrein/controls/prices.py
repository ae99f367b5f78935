"""What a model's tokens cost: the spec's price, else that in genai-prices, which works offline."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal

from checkrein.spec.controls import Price

Pricing = Callable[[int, int], Decimal]  # of input and output tokens

_RELEASE = re.compile(r"[-@](20\d\d-?\d\d-?\d\d|latest)$")


def pricing_of(model: str, prices: Mapping[str, Price], now: float) -> Pricing | None:
    """None if the model has no known price."""
    if price := prices.get(model):
        each_in, each_out = Decimal(str(price.input)), Decimal(str(price.output))
        return lambda tokens_in, tokens_out: (each_in * tokens_in + each_out * tokens_out) / 1_000_000

    from genai_prices import Usage, calc_price

    when = datetime.fromtimestamp(now, UTC)

    def pricing(tokens_in: int, tokens_out: int) -> Decimal:
        usage = Usage(input_tokens=tokens_in, output_tokens=tokens_out)
        return calc_price(usage, model, genai_request_timestamp=when).total_price

    try:
        listed = calc_price(Usage(input_tokens=0), model, genai_request_timestamp=when).model
    except LookupError:
        return None
    # The library matches by prefix, and so would give an unknown variant the price of a cheaper relative.
    names = {name.lower() for name in (listed.id, *_spelt_out(listed.match))}
    return pricing if names & {model.lower(), _RELEASE.sub("", model.lower())} else None


def _spelt_out(clause: object) -> Iterator[str]:
    for inner in getattr(clause, "or_", ()):
        yield from _spelt_out(inner)
    yield from (
        getattr(clause, test) for test in ("equals", "starts_with", "contains") if hasattr(clause, test)
    )
