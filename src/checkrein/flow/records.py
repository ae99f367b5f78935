"""Reads a tool's result as the records that its manifest describes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from checkrein.core.values import as_data, select
from checkrein.flow.kinds import as_text, canonical, split
from checkrein.flow.trust import Trust
from checkrein.spec.models import Manifest

_TRUST = {"run": Trust.RUN, "system": Trust.SYSTEM, "peer": Trust.PEER}


class Field(NamedTuple):
    name: str
    kind: str
    key: str
    trust: Trust


def records(manifest: Manifest, result: Any) -> Iterator[Any]:
    for found in select(result, manifest.records) if manifest.records else (result,):
        if type(found := as_data(found)) is list:
            yield from map(as_data, found)
        else:
            yield found


def fields(manifest: Manifest, record: Any) -> list[Field]:
    """The declared fields of a record. A list gives its items, and a mapping its keys."""
    return [
        Field(name, returned.kind, key, _TRUST[returned.written_by])
        for name, returned in manifest.returns.items()
        for value in select(record, name)
        for item in (value if type(value) in (list, dict) else (value,))
        if type(item) in (str, int, float)
        for text in split(returned.kind, as_text(item))
        if (key := canonical(returned.kind, text))
    ]
