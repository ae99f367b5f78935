"""What `run.chat` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from checkrein.core.decision import Reason
from checkrein.model.wire.items import Usage
from checkrein.store.record import read_record


@dataclass(frozen=True)
class Report:
    """The checks that were in force, and the audit records that one `chat` wrote."""

    boundaries: tuple[str, ...]
    _written: dict[int, bytes] = field(repr=False)

    @property
    def audit_ids(self) -> list[int]:
        return sorted(self._written)

    @cached_property
    def decisions(self) -> list[dict[str, Any]]:
        records = (read_record(seq, self._written[seq]) for seq in self.audit_ids)
        return [record for record in records if "verdict" in record]


@dataclass(frozen=True, slots=True)
class Reply:
    """`messages` is the conversation to continue from. `reasons` and `citations` come from the answer checks."""

    text: str = field(repr=False)
    messages: list[Any] = field(repr=False)
    data: Any = field(repr=False)
    finish: str
    usage: Usage
    reasons: tuple[Reason, ...]
    citations: tuple[int, ...]
    report: Report
