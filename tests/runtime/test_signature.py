from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from checkrein.core.errors import UsageError
from checkrein.model.signature import ToolSignature
from checkrein.spec.load import load_spec
from checkrein.spec.schemas import compile_schema

if TYPE_CHECKING:
    from collections.abc import Sized

UNSET = object()


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Folder(BaseModel):
    name: str
    folders: list[Folder] = []


class Note(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    to: str = Field("nobody", alias="recipient")
    extra: Any = None


@dataclass
class Point:
    x: float
    y: float


def taking(annotation, *default):
    def tool(value):
        return value

    tool.__annotations__ = {"value": annotation}
    tool.__defaults__ = default
    return tool


def through(function, *args, **kwargs):
    signature = ToolSignature(function)
    checked = signature.to_json(args, kwargs)
    compile_schema(signature.schema).validate(checked)
    args, kwargs = signature.bind(checked, args, kwargs)
    return checked, function(*args, **kwargs)


def send(to: str, cc: list[str] | None = None, *, urgent: bool = False) -> Sized:
    """Send a message."""
    return to, cc, urgent


def test_schema_and_description_come_from_the_function():
    signature = ToolSignature(send)
    assert signature.description == "Send a message."
    assert signature.schema == {
        "type": "object",
        "properties": {
            "to": {"type": "string"},
            "cc": {
                "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}],
                "default": None,
            },
            "urgent": {"type": "boolean", "default": False},
        },
        "required": ["to"],
        "additionalProperties": False,
    }
    assert ToolSignature(lambda: None).description is None


@pytest.mark.parametrize(
    ("annotation", "value", "as_json"),
    [
        (Literal["a", "b"], "a", "a"),
        (Colour, Colour.RED, "red"),
        (list[Colour], [Colour.BLUE], ["blue"]),
        (Annotated[int, Field(ge=1)], 3, 3),
        (datetime, datetime(2031, 5, 4, 3, 2, tzinfo=UTC), "2031-05-04T03:02:00Z"),
        (Path, Path("a/b.txt"), "a/b.txt"),
        (Decimal, Decimal("12.50"), "12.50"),
        (Annotated[Decimal, Field(max_digits=4, decimal_places=2)], Decimal("12.50"), "12.50"),
        (Point, Point(1.5, 2.0), {"x": 1.5, "y": 2.0}),
        (Note, Note(to="ana"), {"recipient": "ana", "extra": None}),
        (
            Folder,
            Folder(name="a", folders=[Folder(name="b")]),
            {"name": "a", "folders": [{"name": "b", "folders": []}]},
        ),
        (tuple[int, str], (1, "a"), [1, "a"]),
        (set[str], {"b", "a"}, ["a", "b"]),
        (dict[int, str], {1: "a"}, {"1": "a"}),
        (SecretStr, SecretStr("opal"), "opal"),
        (bytes, b"text", "text"),
        (Any, {"a": [1, None]}, {"a": [1, None]}),
    ],
)
def test_values_are_checked_as_json_and_rebuilt(annotation, value, as_json):
    tool = taking(annotation)
    for given in (value, as_json):
        checked, received = through(tool, given)
        assert checked == {"value": as_json}
        assert (type(received), received) == (type(value), value)
    assert through(taking(annotation, value)) == ({"value": as_json}, value)
    schema = ToolSignature(tool).schema
    manifest = load_spec({}).declare("tool", {"effect": "read", "schema": schema}, file="app.py", line=1)
    assert manifest.args_schema == schema


@pytest.mark.parametrize(
    ("function", "kwargs"),
    [
        (send, {}),
        (send, {"to": "a", "bcc": "b"}),
        (send, {"to": 3}),
        (taking(Literal["a"]), {"value": "b"}),
        (taking(Colour), {"value": "green"}),
        (taking(Decimal), {"value": "NaN"}),
        (taking(Annotated[int, Field(ge=1)]), {"value": 0}),
        (taking(int, Field(5, le=9)), {"value": 10}),
        (taking(Folder), {"value": {"name": "a", "folders": [{}]}}),
    ],
)
def test_wrong_arguments_are_left_for_the_schema_to_deny(function, kwargs):
    signature = ToolSignature(function)
    assert not compile_schema(signature.schema).is_valid(signature.to_json((), kwargs))


@pytest.mark.parametrize(
    ("annotation", "default", "checked", "received"),
    [
        (int, 3, {"value": 3}, 3),
        (str, None, {"value": None}, None),
        (int, Field(5, le=9), {"value": 5}, 5),
        (list[str], Field(default_factory=list), {"value": []}, []),
        (str, UNSET, {}, UNSET),
        (float, math.inf, {}, math.inf),
        (float, Field(math.inf), {}, math.inf),
        (Annotated[int, Field(ge=1)], 0, {}, 0),
    ],
)
def test_defaults(annotation, default, checked, received):
    assert through(taking(annotation, default)) == (checked, received)


def test_plain_json_passes_untouched():
    cc = ["b"]
    assert ToolSignature(send).to_json(("a", cc), {})["cc"] is cc
    cc.append(cc)
    assert ToolSignature(send).to_json(("a", cc), {})["cc"] is cc


@pytest.mark.parametrize(
    ("annotation", "value", "pick"),
    [
        (float, math.nan, lambda v: v),
        (Decimal, Decimal("NaN"), lambda v: v),
        (Any, (math.nan,), lambda v: v[0]),
        (Point, Point(math.nan, 0), lambda v: v["x"]),
        (Note, Note(extra=math.nan), lambda v: v["extra"]),
    ],
)
def test_nan_stays_nan(annotation, value, pick):
    assert math.isnan(pick(ToolSignature(taking(annotation)).to_json((value,), {})["value"]))


def test_what_was_checked_is_what_runs():
    signature = ToolSignature(taking(Note))
    _, kwargs = signature.bind({"value": {"recipient": "ana"}}, (Note(to="eve"),), {})
    assert kwargs["value"].to == "ana"
    _, kwargs = signature.bind({"value": {"to": "eve"}}, (), {})
    assert kwargs["value"].to == "nobody"


def test_every_kind_of_parameter():
    def tool(a, b=UNSET, c=3, /, schema=4, *, _e: Colour = Colour.RED, **more: Path):
        return a, b, c, schema, _e, more

    assert through(tool, 1, f="x") == (
        {"a": 1, "c": 3, "schema": 4, "_e": "red", "f": "x"},
        (1, UNSET, 3, 4, Colour.RED, {"f": Path("x")}),
    )
    assert ToolSignature(lambda **more: None).schema["additionalProperties"] is True


def test_only_a_real_receiver_skips_the_checks():
    class Mailer:
        def send(self, to: str):
            return self, to

    def book(cls: str):
        return cls

    mailer = Mailer()
    assert through(Mailer.send, mailer, "ana") == ({"to": "ana"}, (mailer, "ana"))
    assert through(mailer.send, "ana") == ({"to": "ana"}, (mailer, "ana"))
    assert through(book, "economy") == ({"cls": "economy"}, "economy")


def test_wrapped_functions_keep_their_signature():
    @functools.wraps(send)
    async def wrapper(*args, **kwargs): ...

    assert ToolSignature(wrapper).schema == ToolSignature(send).schema


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda: ToolSignature(send).to_json(("opal", [], True), {}), "up to 2 positional"),
        (lambda: ToolSignature(send).to_json(("opal",), {"to": "opal"}), "both by position and by name"),
        (lambda: ToolSignature(send).to_json((["opal", UNSET],), {}), "`to` of `send` cannot be turned"),
        (lambda: ToolSignature(send).to_json(({1: "opal", "1": "b"},), {}), "cannot be turned into JSON"),
        (lambda: ToolSignature(send).to_json((), {"opal": UNSET}), "cannot be turned into JSON"),
        (lambda: ToolSignature(taking(datetime)).bind({"value": "opal"}, (), {}), "does not fit its type"),
    ],
)
def test_bad_calls_name_the_cause_and_not_the_content(act, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        act()
    assert "opal" not in str(caught.value)
    assert caught.value.__context__ is None


def generator():
    yield


async def async_generator():
    yield


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda *items: None, r"\*items"),
        (generator, "generator"),
        (async_generator, "generator"),
        (functools.partial(send, "a"), "not a partial"),
        (taking("Missing"), "`value` of `tool` is unknown"),
        (taking(ToolSignature), "`value` of `tool` has no JSON form"),
    ],
)
def test_functions_that_cannot_be_guarded_are_refused(function, cause):
    with pytest.raises(UsageError, match=cause):
        ToolSignature(function)
