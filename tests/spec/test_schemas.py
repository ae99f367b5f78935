import re
from itertools import product

import pytest

from checkrein.spec.schemas import compile_schema, missing_argument, schema_fault

FOLDER = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "folders": {"type": "array", "items": {"$ref": "#/$defs/f"}}},
    "required": ["name"],
}
SCHEMA = {
    "$defs": {"f": FOLDER},
    "properties": {
        "root": {"anyOf": [{"$ref": "#/$defs/f"}, {"type": "null"}]},
        "again": {"$ref": "#"},
        "free": {"type": "object"},
        "open": {"properties": {"owner": {}}, "additionalProperties": True},
    },
    "allOf": [{"properties": {"to": {"type": "string"}}}],
}


def test_a_recursive_schema_validates():
    validator = compile_schema(SCHEMA)
    assert validator.is_valid({"root": {"name": "a", "folders": [{"name": "b"}]}})
    assert not validator.is_valid({"root": {"name": "a", "folders": [{}]}})


@pytest.mark.parametrize(
    ("path", "missing"),
    [
        ("to", None),
        ("root.folders.folders.name", None),
        ("again.again.to", None),
        ("free.anything", None),
        ("open.anything", None),
        ("open.ownr", "ownr"),
        ("cc", "cc"),
        ("to.domain", "domain"),
        ("root.folders.title", "title"),
    ],
)
def test_dotted_paths(path, missing):
    found = missing_argument(SCHEMA, path)
    assert (found and found[0]) == missing


@pytest.mark.parametrize(
    ("draft", "schema", "good", "bad"),
    [
        ("04", {"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ("04", {"items": [{"pattern": "^(?!a)", "format": "email"}]}, ["b"], ["a"]),
        ("07", {"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ("07", {"$ref": "#/definitions/n", "definitions": {"n": {"type": "number"}}, "maximum": 1}, 1, 2),
        ("07", {"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
    ],
)
def test_earlier_drafts(draft, schema, good, bad):
    validator = compile_schema({"$schema": f"http://json-schema.org/draft-{draft}/schema#", **schema})
    assert (validator.is_valid(good), validator.is_valid(bad)) == (True, False)


@pytest.mark.parametrize(
    "pattern",
    [
        r"^(?!\.)(?!.*\.\.)([a-z.]*)[a-z]@[a-z]+$",
        r"^(?=.{1,3}$)(?=.*a|.*@)[a.@]+",
        r"^(?!^[-+.]*$)[)(a.]*$",
        r"^(?![)|])(?!\()(a|\.)",
        r"^(?!a)",
    ],
)
def test_leading_look_aheads_match_as_a_backtracking_engine_does(pattern):
    validator = compile_schema({"pattern": pattern})
    for text in ("".join(letters) for size in range(6) for letters in product("a.@()", repeat=size)):
        assert validator.is_valid(text) == bool(re.search(pattern, text)), text


@pytest.mark.parametrize(
    "pattern", ["(?=a)", "^(?=a)b|c", "^(?=a)?b", "^a(?=b)", "^(?=(?!a))", "^(?=a", r"^(a)\1"]
)
def test_other_look_around_is_refused(pattern):
    assert "look-around" in schema_fault({"properties": {"a": {"pattern": pattern}}}).suggestion
