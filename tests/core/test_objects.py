import array
import io
import re
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from email.message import EmailMessage
from enum import Enum
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import PurePosixPath
from types import SimpleNamespace
from uuid import UUID

import httpx
import numpy as np
import pandas as pd
import pytest
from pydantic import AnyUrl, BaseModel, Field, SecretStr

from checkrein.core.values import Unreadable, as_text, snapshot

MARK = "quokka7731"
ROWS = [MARK if row == 1000 else "plain" for row in range(2000)]


class Colour(Enum):
    RED = "red"


class Summarised:
    def __init__(self, rows):
        self.rows = rows

    def __str__(self):
        return f"{len(self.rows)} rows"


class Hidden:
    def __init__(self, rows):
        self._rows = rows


class Exporting(Hidden):
    def to_dict(self):
        return {"rows": self._rows}


class Partial(Hidden):
    def to_dict(self):
        return {"rows": self._rows[:5]}


class Bag(Hidden):
    def __iter__(self):
        return iter(self._rows)

    def __len__(self):
        return len(self._rows)


class Slotted:
    __slots__ = ("__text",)

    def __init__(self, text):
        self.__text = text


class Inherited(Slotted):
    __slots__ = ("title",)


@dataclass
class Talkative:
    title: str

    def __repr__(self):
        return f"{self.title} {MARK}"


class Labelled(dict):
    def __repr__(self):
        return MARK


@dataclass
class Private:
    title: str
    _body: str


class Excluding(BaseModel):
    body: object = Field(exclude=True)


class Outer(BaseModel):
    inner: list[Excluding]


class Guarded(Hidden):
    @property
    def rows(self):
        return self._rows


def mail():
    message = EmailMessage()
    message.set_content(MARK)
    return message


WHOLE = {
    "table": pd.DataFrame({"note": ROWS}),
    "long cell": pd.DataFrame({"note": ["x " * 500 + MARK]}),
    "repeated index": pd.DataFrame({"note": ROWS}, index=[0] * len(ROWS)),
    "repeated column": pd.DataFrame([[MARK, "plain"]], columns=["note", "note"]),
    "index": pd.DataFrame({"n": range(len(ROWS))}, index=ROWS),
    "header": pd.DataFrame({MARK: [1]}),
    "series": pd.Series(ROWS),
    "pandas index": pd.Index(ROWS),
    "array": np.array(ROWS),
    "nested": {"found": [np.array(ROWS, dtype=object)]},
    "deque": deque(ROWS),
    "values": dict(enumerate(ROWS)).values(),
    "__str__": Summarised(ROWS),
    "__repr__": Talkative("Notes"),
    "dict with a __repr__": Labelled(title="Notes"),
    "memoryview": memoryview(MARK.encode()),
    "to_dict": Exporting(ROWS),
    "collection": Bag(ROWS),
    "property": Guarded(ROWS),
    "response": httpx.Response(200, json=ROWS),
    "response header": httpx.Response(200, headers={"note": MARK}),
    "redirect": httpx.Response(200, history=[httpx.Response(302, text=MARK)]),
}


@pytest.mark.parametrize("value", WHOLE.values(), ids=WHOLE)
def test_a_value_is_read_whole(value):
    assert MARK in as_text(value)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (Hidden(ROWS), "Hidden"),
        (Partial(ROWS), "Partial"),
        (Inherited(MARK), "Inherited"),
        (Private("Notes", pd.Series(ROWS)), "Private"),
        (SimpleNamespace(title="Notes", _body=io.StringIO(MARK)), "SimpleNamespace"),
        (Outer(inner=[Excluding(body=np.array(ROWS))]), "Excluding"),
        (httpx.Response(200, content=iter([MARK.encode()])), "Response"),
        ({"rows": iter(ROWS)}, "list_iterator"),
        ([io.StringIO(MARK)], "StringIO"),
        (re.match(".*", "x" * 99 + MARK), "Match"),
        (mail(), "EmailMessage"),
        ({1: MARK, "1": "plain"}, "dict"),
        (range(10**12), "range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_whole_is_refused_by_its_type(value, name):
    with pytest.raises(Unreadable, match=f"`{name}`"):
        snapshot(value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (date(2031, 1, 2), "2031-01-02"),
        (timedelta(hours=1), "1:00:00"),
        (Decimal("1.10"), "1.10"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (PurePosixPath("a/b"), "a/b"),
        ({1: Colour.RED}, {"1": "red"}),
        (ip_address("192.0.2.1"), "192.0.2.1"),
        (AnyUrl("https://example.org/a"), "https://example.org/a"),
        (httpx.URL("https://example.org/a?b=c"), "https://example.org/a?b=c"),
        (SecretStr(MARK), "**********"),
        ([np.int64(5), np.float32(0.5), np.bool_(True)], [5, 0.5, True]),
        ([Counter("aa"), OrderedDict(a=1), np.str_("a"), HTTPStatus.OK], [{"a": 2}, {"a": 1}, "a", 200]),
        (array.array("i", [1, 2]), [1, 2]),
        (
            pd.DataFrame({"n": [1], "on": [pd.Timestamp("2031-01-02")], "gap": [pd.NA]}),
            [{"n": 1, "on": "2031-01-02T00:00:00", "gap": None}],
        ),
    ],
)
def test_a_simple_value_keeps_its_meaning(value, expected):
    assert snapshot(value) == expected
