import pytest

from checkrein.spec.schemas import compile_schema, missing_argument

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
