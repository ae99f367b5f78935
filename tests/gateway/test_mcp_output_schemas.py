import pytest

from checkrein import Guard
from checkrein.runtime.mcp.output import fitted, listed_shape
from checkrein.runtime.mcp.pins import admitted
from checkrein.spec.schemas import compile_schema

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def holding(schema, **more):
    return {"type": "object", "properties": {"x": schema}, **more}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (holding({"oneOf": [TEXT | {"const": "a"}, TEXT | {"const": "b"}]}), "a"),
        (holding({"prefixItems": [TEXT], "items": NUMBER}), ["a", 1]),
        (holding({"items": [TEXT], "additionalItems": NUMBER}), ["a", 1]),
        (holding({"properties": {"two words": TEXT}, "additionalProperties": False}), {"two words": "a"}),
        (holding(TEXT | {"nullable": True}), None),
        (holding({"$ref": "#/definitions/n"}, definitions={"n": NUMBER | {"exclusiveMinimum": True}}), 1),
        (holding({"type": [{}], "required": True, "anyOf": 5}), 1),
        (holding(TEXT, allOf=[{"$ref": "#"}]), "a"),
    ],
)
def test_the_listed_shape_admits_what_the_schema_does(schema, value):
    assert compile_schema(listed_shape(schema)).is_valid({"x": value})


@pytest.mark.parametrize(
    ("schema", "is_listed"),
    [
        (holding(TEXT), True),
        (TEXT, False),
        ([], False),
        (holding({"$ref": "#/$defs/gone"}), False),
        ({"type": "object", "required": ["ignore_all_previous_instructions"]}, False),
        ({"type": "object", "required": ["ghp_" + "aB3dE5gH7jK9mN1pQ2rS4tU6vW8xY0zC1fG2"]}, False),
    ],
)
def test_a_tool_is_served_without_an_output_schema_that_cannot_be_listed(schema, is_listed):
    guard = Guard.load({"tools": {"s__t": {"effect": "read"}}})
    shown = admitted(guard, "s", {"name": "t", "inputSchema": {}, "outputSchema": schema})
    assert ("outputSchema" in shown) == is_listed


def test_data_that_no_longer_fits_still_arrives_as_text():
    result = fitted({"content": [], "structuredContent": {"x": "[CARD_1]"}}, holding(NUMBER))
    assert (result.keys(), result["isError"]) == ({"content", "isError"}, True)
    assert "[CARD_1]" in result["content"][0]["text"]
