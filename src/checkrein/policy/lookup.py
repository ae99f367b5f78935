"""One compiled use of a relation."""

from collections.abc import Callable
from typing import NamedTuple

from checkrein.policy.frame import Frame, Getter
from checkrein.policy.relation import Columns, Relation, Row
from checkrein.policy.values import Unknown


class Lookup(NamedTuple):
    """`probes` give the values of `columns`; `writes` says which variable each other column binds."""

    relation: Callable[[Frame], Relation]
    columns: Columns
    probes: list[Getter]
    writes: list[tuple[int, str]]
    mismatch: Unknown

    def find(self, frame: Frame) -> list[tuple[list[Row], Unknown | None]]:
        return self.relation(frame).find(self.columns, [probe(frame) for probe in self.probes], self.mismatch)
