"""What a search of the audit log asks for, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple, Self

from checkrein.spec.retention import DAY
from checkrein.store.record import short_run_id, time_of


@dataclass(frozen=True, slots=True)
class AuditQuery:
    """Records whose `fields` have exactly these values, made from `since` to before `until` (Unix seconds).

    `shown_run` is a run's whole id, or the short one that several owners' runs may share.
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    since: float | None = None
    until: float | None = None
    shown_run: str | None = None

    @classmethod
    def in_days(cls, fields: Mapping[str, str], first: date | None, last: date | None) -> Self:
        """The days are in UTC, and both are included."""
        return cls(fields, _midnight(first) if first else None, _midnight(last) + DAY if last else None)

    @property
    def terms(self) -> Mapping[str, str]:
        """What to look up in the index."""
        return self.fields if self.shown_run is None else {"run": self.shown_run, **self.fields}

    def matches(self, record: dict[str, Any]) -> bool:
        """Raises BrokenChain if that depends on a time which the record lacks."""
        for name, value in self.fields.items():
            if record.get(name) != value:
                return False
        if self.shown_run is not None:
            run = record.get("run")
            if not (isinstance(run, str) and self.shown_run in (run, short_run_id(run))):
                return False
        return (self.since is None or time_of(record) >= self.since) and (
            self.until is None or time_of(record) < self.until
        )


class SearchResult(NamedTuple):
    """One page of matches, newest first and not verified. Pass `older` as `before` to get the next."""

    records: list[dict[str, Any]]
    older: int | None


def _midnight(day: date) -> float:
    return datetime.combine(day, time.min, UTC).timestamp()
