"""What each payee got before, and has been paid in this run."""

from collections import Counter, defaultdict
from decimal import Decimal

Payee = tuple[str, str]  # a kind, and a canonical value


class Ledger:
    def __init__(self) -> None:
        self._largest: dict[Payee, Decimal] = {}
        self._paid: dict[Payee, Decimal] = defaultdict(Decimal)
        self._payments: Counter[tuple[Payee, Decimal]] = Counter()

    def note_earlier(self, payee: Payee, amount: Decimal) -> None:
        self._largest[payee] = max(abs(amount), self._largest.get(payee, Decimal(0)))

    def pay(self, payee: Payee, amount: Decimal) -> None:
        self._paid[payee] += abs(amount)
        self._payments[payee, amount] += 1

    def covers(self, payee: Payee, parts: list[Decimal], vouched: Counter[Decimal]) -> bool:
        """An amount that the application vouches for pays each payee once. Others must fit the payee's largest."""
        if all(
            self._payments[payee, part] + times <= vouched[part] for part, times in Counter(parts).items()
        ):
            return True
        largest = self._largest.get(payee)
        return largest is not None and self._paid.get(payee, 0) + sum(parts) <= largest
