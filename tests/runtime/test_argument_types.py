"""An argument reaches a decorated tool in its own type, with the value that was checked."""

from dataclasses import dataclass
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pydantic import BaseModel

from checkrein import Denied
from checkrein.model.signature import ToolSignature

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
WHEN = datetime(2031, 10, 26, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))


@dataclass(frozen=True)
class Slot:
    start: datetime


class Upload(BaseModel):
    data: bytes
    at: datetime


def taking(annotation):
    def tool(value):
        return repr(value)

    tool.__annotations__["value"] = annotation
    return tool


@pytest.mark.parametrize("is_typed", [True, False])
@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, np.int64(7)),
        (float, np.float32(0.1)),
        (bool, np.bool_(True)),
        (str, np.str_("a")),
        (bytes, PNG),
        (bytes, "é".encode()),
        (bytes | None, PNG),
        (datetime, WHEN),
        (time, WHEN.timetz()),
        (list[int], [np.int64(1), 2]),
        (dict[str, list[datetime]], {"slots": [WHEN]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_keeps_its_type(guard, annotation, value, is_typed):
    tool = guard.tool(effect="read")(taking(annotation if is_typed else Any))
    with guard.run():
        assert tool(value) == tool(value=value) == repr(value)


@pytest.mark.parametrize("value", [Slot(WHEN), Upload(data=PNG, at=WHEN)], ids=["dataclass", "model"])
def test_so_does_a_field(guard, value):
    tool = guard.tool(effect="read")(taking(type(value)))
    with guard.run():
        assert tool(value) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "value", "checked", "expected"),
    [
        (int, np.int64(7), 8, 8),
        (datetime, WHEN, "2031-10-26T01:30:00Z", datetime.fromisoformat("2031-10-26T01:30:00Z")),
        (bytes, PNG, "other", b"other"),
        (list[int], [np.int64(1)], [2, 1], [2, 1]),
        (str, WHEN, WHEN.isoformat(), WHEN.isoformat()),
    ],
)
def test_what_was_checked_is_what_runs(annotation, value, checked, expected):
    _, bound = ToolSignature(taking(annotation)).bind({"value": checked}, (value,), {})
    assert str(bound["value"]) == str(expected)
    assert type(bound["value"]) is type(expected)


def test_the_checks_read_the_text_in_binary_data(load):
    guard = load(tools={"login": {"effect": "read", "secret": ["code"]}})
    tool = guard.tool(effect="write", name="upload")(taking(bytes))
    with guard.run("Upload it.") as run:
        run.call("login", {}, lambda: {"code": "marmalade7731"})
        with pytest.raises(Denied):
            tool(PNG + b" marmalade7731 " + PNG)
