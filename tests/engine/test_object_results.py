"""Ordinary objects are released as they are, unless they hold something that must be masked."""

import secrets
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import httpx
import httpx2
import pytest
import requests
from pydantic import BaseModel, Field

from checkrein import Guard

LOGIN = {"type": "object", "properties": {"word": {"type": "string", "format": "password"}}}
TOOLS = {"read": {"effect": "read"}, "login": {"effect": "read", "schema": LOGIN}}


@dataclass
class Note:
    title: str
    _body: object


class Row(BaseModel):
    title: str
    body: str = Field(exclude=True)


class Rows(BaseModel):
    rows: list[Row]


class Client:
    def __init__(self):
        self.lock = threading.Lock()


def requests_response(text):
    response = requests.Response()
    response.status_code, response._content = 200, text.encode()
    return response


PRIVATE = {
    "dataclass": lambda text: Note("Notes", text),
    "nested": lambda text: {"found": [Note("Notes", {"pages": (Note("Page", text),)})]},
    "cache": lambda text: SimpleNamespace(title="Notes", _cache={1: text}, _client=Client()),
    "excluded": lambda text: Rows(rows=[Row(title="Notes", body=text)]),
}
PUBLIC = {
    "with a client": lambda text: SimpleNamespace(title=text, _client=Client(), _lock=threading.Lock()),
    "with a function": lambda text: {"title": text, "key": len},
    "httpx": lambda text: httpx.Response(200, text=text, request=httpx.Request("GET", "http://localhost/")),
    "httpx2": lambda text: httpx2.Response(200, json={"note": text}),
    "requests": requests_response,
}
ALL = PRIVATE | PUBLIC


@pytest.fixture
def run():
    return Guard.load({"tools": TOOLS}).run("Read my notes")


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
def test_a_harmless_object_is_released_as_it_is(run, make):
    value = make("the minutes")
    assert run.call("read", {}, lambda: value) is value


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
def test_a_secret_anywhere_in_it_is_not_released(run, make):
    key = "ghp_" + secrets.token_hex(18)
    released = run.call("read", {}, lambda: make(key))
    assert type(released) is dict
    assert key not in repr(released)


@pytest.mark.parametrize("make", ALL.values(), ids=ALL)
def test_nor_is_a_secret_argument_that_it_repeats(run, make):
    released = run.call("login", {"word": "marmalade"}, lambda word: make(word))
    assert type(released) is dict
    assert "marmalade" not in repr(released)


@pytest.mark.parametrize("make", PRIVATE.values(), ids=PRIVATE)
def test_a_model_is_not_shown_private_data(run, make):
    shown = run.render(run.call("read", {}, lambda: make("the minutes")))
    assert "Notes" in shown
    assert "minutes" not in shown


def test_a_charset_does_not_hide_a_response_body(run):
    key = "ghp_" + secrets.token_hex(18)
    response = httpx.Response(
        200, content=key.encode(), headers={"content-type": "text/plain; charset=cp037"}
    )
    assert type(run.call("read", {}, lambda: response)) is dict
