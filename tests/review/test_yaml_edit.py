import pytest

from checkrein.core.errors import UsageError
from checkrein.review.yaml_edit import rewritten, values_of

LAYOUTS = {
    "block": "# top\ntools:\n  a:  # one\n    intent:\n      - pay  # two\n"
    "    targets:\n      x: k  # three\n      y: k\n# end\n",
    "flow": "# top\ntools: {a: {intent: [pay], targets: {x: k, y: k,}}}  # one\n",
    "flow over lines": "tools:\n  a: {\n    intent: [pay],  # one\n    targets: {x: k, y: k}  # two\n  }\n",
    "json": '{"tools": {"a": {"intent": ["pay"], "targets": {"x": "k", "y": "k"}}}}',
    "windows": "\ufeff# é😀\r\ntools:\r\n    a:\r\n        intent:\r\n        - pay\r\n        targets: {x: k, y: k}",
    "markers": "---\ntools:\n  a:\n    intent: [pay]\n    targets: {x: k, y: k}\n"
    "    description: |\n      Text.\n\n...\n",
    "anchor": "tools:\n  a: &same  # one\n    intent: [pay]\n    targets: {x: k, y: k}\n  b: *same  # two\n",
    "alias": "tools:\n  b: &same  # one\n    intent: [pay]\n    targets: {x: k, y: k}\n  a: *same  # two\n",
    "merge": "tools:\n  b: &same {intent: [pay], targets: {x: k, y: k}}\n  a:\n    <<: *same  # one\n",
}
EDITS = {
    "add a key": lambda values: values["tools"]["a"].update(returns={"no": {"kind": "1e3"}, "*.x": {}}),
    "add a section": lambda values: values.update(agents={"desk": {"grants": [{"tool": "a"}]}}),
    "append": lambda values: values["tools"]["a"]["intent"].extend(["book", {"x: y": "#"}]),
    "empty a list": lambda values: values["tools"]["a"].update(intent=[]),
    "drop a key": lambda values: values["tools"]["a"]["targets"].pop("x"),
    "empty a mapping": lambda values: values["tools"]["a"].update(targets={}),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_change_and_comments_stay(layout, edit):
    text = LAYOUTS[layout]
    EDITS[edit](wanted := values_of(text, "a.yaml"))
    edited = rewritten(text, wanted, "Why.", "a.yaml")
    assert values_of(edited, "a.yaml") == wanted
    assert [
        word
        for word in ("top", "one", "two", "three", "end", "é😀")
        if (f"# {word}" in text) > (f"# {word}" in edited)
    ] == []
    assert edited.startswith("\ufeff") == text.startswith("\ufeff")
    assert edited.count("\r\n") == (edited.count("\n") if "\r\n" in text else 0)


def test_an_addition_leaves_every_line_as_it_was():
    text = "tools:\n    a:   {effect: 'read'}   # mine\n\n# last\n"
    edited = rewritten(text, {"tools": {"a": {"effect": "read"}, "b": {"effect": "read"}}}, "Why.", "a.yaml")
    assert (
        edited
        == "tools:\n    a:   {effect: 'read'}   # mine\n    # Why.\n    b:\n      effect: read\n\n# last\n"
    )


def test_what_cannot_be_edited_is_refused():
    with pytest.raises(UsageError, match=r"a\.yaml is laid out"):
        rewritten("<<: {a: 1}\nb: 2\n", {"b": 2}, "Why.", "a.yaml")
