"""Money and tokens that are set aside for a call until its real cost is known."""

from collections.abc import Callable, Mapping
from threading import Lock
from typing import Self, TypedDict, Unpack

from checkrein.controls.prices import Pricing, Tokens
from checkrein.controls.units import Number, checked_money, checked_tokens, to_parts
from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError


class Cost(TypedDict, total=False):
    """Without `money`, tokens are priced by the model; `tokens` alone, at the dearer of its two rates.

    `details` counts what has a price of its own, such as the input's `cache_read_tokens`. `tier` is the service tier.
    """

    money: Number | None
    tokens: int | None
    input_tokens: int | None
    output_tokens: int | None
    details: Mapping[str, int] | None
    tier: str | None


def usage_of(cost: Cost, pricing: Pricing | None) -> dict[str, int]:
    """The parts of each unit that `cost` speaks of."""
    if not cost.keys() <= Cost.__annotations__.keys():
        raise UsageError(f"A cost is given as {', '.join(Cost.__annotations__)}.")
    given = {name: value for name, value in cost.items() if value is not None}
    usage = {"money": checked_money(given.pop("money"))} if "money" in given else {}
    details, tier = given.pop("details", {}), given.pop("tier", None)
    if not (isinstance(details, Mapping) and isinstance(tier, str | None)):
        raise UsageError("`details` maps names to counts, and `tier` is a name.")
    details = {str(name): checked_tokens(name, value) for name, value in details.items()}
    counts = {name: checked_tokens(name, value) for name, value in given.items()}
    if "tokens" in counts and len(counts) > 1:
        raise UsageError("Give `tokens`, or `input_tokens` and `output_tokens`, but not both.")
    if counts:
        total = usage["tokens"] = sum(counts.values())
        if pricing and "money" not in usage:
            given_split = counts.get("input_tokens", 0), counts.get("output_tokens", 0)
            splits = [(total, 0), (0, total)] if "tokens" in counts else [given_split]
            usage["money"] = to_parts("money", max(pricing(Tokens(*one, details, tier)) for one in splits))
    return usage


class Hold:
    """It counts in full until it is settled, which leaving its `with` block does.

    `reasons` are the reports of soft budgets.
    """

    def __init__(
        self, reasons: tuple[Reason, ...], pricing: Pricing | None, commit: Callable[[dict[str, int]], None]
    ) -> None:
        self.reasons = reasons
        self._pricing, self._commit = pricing, commit
        self._spent: dict[str, int] = {}
        self._settled = False
        self._lock = Lock()

    def report(self, **cost: Unpack[Cost]) -> None:
        """Note the total spent so far, as a stream goes. It does not touch the store."""
        if self._settled:
            raise UsageError("This hold is settled already.")
        self._spent |= usage_of(cost, self._pricing)

    def settle(self, **cost: Unpack[Cost]) -> None:
        """Keep what was spent and free the rest. A unit that was never reported stays as reserved."""
        with self._lock:
            self.report(**cost)
            # First, because after a failed commit a second try could free the rest twice.
            self._settled = True
            self._commit(self._spent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._settled:
            self.settle()
