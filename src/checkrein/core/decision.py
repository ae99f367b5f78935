"""Verdicts, and the reasons behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Verdict(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


_SEVERITY = {Verdict.ALLOW: 0, Verdict.ASK: 1, Verdict.DENY: 2}


@dataclass(frozen=True, slots=True)
class Reason:
    """One check's finding. It is recorded, so it names arguments and never holds their values.

    A reason whose verdict is `allow` only reports. `location` is the `file:line` of the setting behind it.
    """

    verdict: Verdict
    code: str
    message: str
    suggestion: str = ""
    location: str | None = None
    argument: str | None = None

    @classmethod
    def ask(
        cls,
        code: str,
        message: str,
        *,
        suggestion: str,
        location: str | None = None,
        argument: str | None = None,
    ) -> Self:
        return cls(Verdict.ASK, code, message, suggestion, location, argument)

    @classmethod
    def deny(
        cls,
        code: str,
        message: str,
        *,
        suggestion: str,
        location: str | None = None,
        argument: str | None = None,
    ) -> Self:
        return cls(Verdict.DENY, code, message, suggestion, location, argument)


@dataclass(frozen=True, slots=True)
class Decision:
    """A verdict and its reasons, the gravest first."""

    verdict: Verdict
    reasons: tuple[Reason, ...] = ()

    @classmethod
    def of(cls, reasons: Sequence[Reason]) -> "Decision":
        """Deny beats ask, and ask beats allow."""
        ordered = (
            sorted(reasons, key=lambda reason: -_SEVERITY[reason.verdict]) if len(reasons) > 1 else reasons
        )
        return cls(ordered[0].verdict, tuple(ordered)) if ordered else ALLOWED

    @property
    def objections(self) -> tuple[Reason, ...]:
        """The reasons that ask or deny."""
        return tuple(reason for reason in self.reasons if reason.verdict is not Verdict.ALLOW)


ALLOWED = Decision(Verdict.ALLOW)
