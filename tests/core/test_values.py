from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from checkrein.core.values import select, snapshot


@dataclass
class Note:
    text: str


class Mail(BaseModel):
    notes: list[Note]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Mail(notes=[Note("hi")]), {"notes": [{"text": "hi"}]}),
        (SimpleNamespace(text="hi", _hidden=1), {"text": "hi"}),
        ({1: ("a", {b"b"})}, {"1": ["a", ["b"]]}),
        ([Note("a\ud800"), 2**70], [{"text": "a?"}, str(2**70)]),
        (OSError("No such file"), "No such file"),
    ],
)
def test_a_snapshot_is_what_the_value_says(value, expected):
    assert snapshot(value) == expected


@pytest.mark.parametrize(
    ("value", "path", "expected"),
    [
        ({"a": [{"b": 1}, {"c": 2}, {"b": 3}]}, "a.b", [1, 3]),
        ({"x": {"b": 1}, "y": {"b": 2}}, "*.b", [1, 2]),
        ({"a": '{"b": 1}'}, "a.b", [1]),
        ({"a.b": 1}, "a.b", [1]),
        ("text", ".", ["text"]),
        ({"a": 1}, "a.b", []),
    ],
)
def test_select(value, path, expected):
    assert select(value, path) == expected
