"""An argument whose schema says `format: password` is masked when its tool repeats it."""

import asyncio
import json
import re
from contextlib import closing
from typing import Annotated

import pytest
from pydantic import Field, SecretStr

from checkrein import Guard
from tests.everywhere.office import READ, SIGN_IN, SPEC, UNLOCK, Script
from tests.everywhere.ways import ADAPTERS, DRY, WAYS

PHRASE = "quillfeather lantern"  # no scan would take it for a secret


def returns(phrase):
    return f"You gave {phrase} just now."


def raises(phrase):
    raise RuntimeError(returns(phrase))


CASES = {
    "manifest, result": (SIGN_IN, returns),
    "manifest, error": (SIGN_IN, raises),
    "definition, result": (UNLOCK, returns),
    "definition, error": (UNLOCK, raises),
}
# These have a tool's definition from its manifest alone, so nothing tells them that the argument is secret.
UNDEFINED = {"definition, result": "clear", "definition, error": "clear"}
# The framework raises a tool's exception to the application, or words it itself.
RAISES = {"manifest, error": "nothing", "definition, error": "nothing"}
BY_DESIGN = {
    **dict.fromkeys(["call_sync", "call_async", "chat", "chat_async", "http_api"], UNDEFINED),
    **dict.fromkeys([*ADAPTERS, "workflow"], RAISES),
    "hook": UNDEFINED | {"manifest, error": "clear"},  # Claude Code lets no hook replace an error
}


def echo(seen):
    """The model wrote the argument, so its own call holds it. Only what the tool said counts."""
    if f"You gave {PHRASE}" in seen.model:
        return "clear"
    return "masked" if re.search(r"You gave \[PASSWORD\w*\] just now", seen.model) else "nothing"


@pytest.mark.parametrize("name", [name for name in WAYS if name not in DRY])
def test_the_model_is_not_shown_it(place, name):
    found = {}
    with WAYS[name](place) as way:
        for title, (tool, code) in CASES.items():
            script = Script([(tool, {"phrase": PHRASE})], [code])
            found[title] = echo(place.play(way, script, may_raise=code is raises))
            assert place.office.given == [{"phrase": PHRASE}]
    assert found == dict.fromkeys(CASES, "masked") | BY_DESIGN.get(name, {})
    assert PHRASE not in json.dumps(place.records())


@pytest.mark.parametrize("name", DRY)
def test_a_dry_run_does_not_print_it(place, name):
    with WAYS[name](place) as way:
        seen = place.play(way, Script([(SIGN_IN, {"phrase": PHRASE})] * 2, [returns(PHRASE)]))
    assert seen.verdicts == ["allow"] * 2
    assert PHRASE not in seen.transcript


@pytest.mark.parametrize("manifest", [{}, {"schema": {"type": "object"}}], ids=["own", "overridden"])
@pytest.mark.parametrize(
    "kind",
    [
        SecretStr,
        *(
            Annotated[str, Field(json_schema_extra=mark)]
            for mark in ({"format": "password"}, {"writeOnly": True})
        ),
    ],
)
def test_a_decorated_function_marks_it_whatever_schema_the_spec_gives(kind, manifest):
    def plain(phrase: kind):
        return returns(PHRASE)

    async def waiting(phrase: kind):
        return returns(PHRASE)

    tools = {name: {"effect": "read", **manifest} for name in ("plain", "waiting")}
    with closing(Guard.load({"tools": tools})) as guard:
        plain, waiting = guard.tool(plain), guard.tool(waiting)
        given = SecretStr(PHRASE) if kind is SecretStr else PHRASE
        with guard.run("Sign in."):
            assert plain(given).startswith("You gave [PASSWORD_")
        with guard.run("Sign in."):
            assert asyncio.run(waiting(given)).startswith("You gave [PASSWORD_")


@pytest.mark.parametrize(
    ("secrets", "shown"), [({"kinds": {"password": "allow"}}, False), ({"action": "allow"}, True)]
)
def test_allowing_the_passwords_that_a_scan_finds_does_not_allow_it(secrets, shown):
    with closing(Guard.load(SPEC | {"content": {"secrets": secrets}})) as guard:
        guard.run("Sign in.", id="stored").call(SIGN_IN, {"phrase": PHRASE}, returns)
    with closing(Guard.load(SPEC | {"content": {"secrets": secrets}})) as guard:
        assert (PHRASE in guard.run(id="stored").call(READ, {}, lambda: returns(PHRASE))) == shown
