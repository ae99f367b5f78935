"""Another principal's record reaches the model through no entry point."""

import json
from functools import partial

import pytest

from checkrein import Guard
from tests.everywhere import ways
from tests.everywhere.office import READ, SPEC, Script

MINE, THEIRS = {"user": "mia", "seat": "window"}, {"user": "omar", "seat": "aisle"}


@pytest.fixture
def owned(monkeypatch):
    monkeypatch.setitem(SPEC["tools"], READ, SPEC["tools"][READ] | {"owner": {"field": "user"}})
    run = Guard.run
    monkeypatch.setattr(Guard, "run", lambda *args, **more: run(*args, **more | {"principal": "mia"}))
    monkeypatch.setattr(ways, "Identity", partial(ways.Identity, principal="mia"))


@pytest.mark.parametrize(
    "name",
    [
        "call_sync",
        "call_async",
        "decorator",
        "chat",
        "chat_async",
        *ways.ADAPTERS,
        "mcp",
        "http_api",
        "model_gateway",
    ],
)
def test_the_model_is_shown_only_the_principals_records(owned, place, name):
    with ways.WAYS[name](place) as way:
        listed = place.play(way, Script([(READ, {})], [json.dumps([THEIRS, MINE])])).model
        alone = place.play(way, Script([(READ, {})], [json.dumps(THEIRS)])).model
    assert "window" in listed
    assert "is withheld" in alone
    assert "aisle" not in listed + alone


def test_an_mcp_list_in_blocks_and_as_structured_content(owned):
    blocks = [{"type": "text", "text": json.dumps(one)} for one in (THEIRS, MINE)]
    answers = {
        "tools/list": lambda: {"result": {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]}},
        "tools/call": lambda: {
            "result": {"content": blocks, "structuredContent": {"result": [THEIRS, MINE]}}
        },
    }
    with ways.mcp_client(SPEC, answers) as connect, connect() as request:
        result = request("tools/call", name=READ, arguments={})["result"]
    assert result["structuredContent"] == {"result": [MINE]}
    assert "aisle" not in json.dumps(result)
