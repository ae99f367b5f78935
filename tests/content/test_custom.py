"""Kinds that the spec defines."""

import base64
import json

import pytest

from checkrein import Denied, Guard

BADGE = {"patterns": [r"\bEMP-\d{6}\b", r"badge (?P<value>\d{4})"], "fields": ["staff_number", "工号"]}
TOOLS = {
    "read": {"effect": "read"},
    "look_up": {"effect": "write", "targets": {}, "restores": {"who": ["badge"]}},
}


def load(**pii):
    secrets = {"custom": {"door_code": {"patterns": [r"door \d+ \d+"], "fields": ["pin"]}}}
    return Guard.load(
        {"tools": TOOLS, "content": {"pii": {"custom": {"badge": BADGE}} | pii, "secrets": secrets}}
    )


def read(run, value):
    return run.call("read", {}, lambda: value)


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("Größe \ud800 ", "EMP-204817", "."),
        ("Her badge ", "2048", " expired"),
        ("", "EMP-204\u200b817", ""),
        ("See ", base64.b64encode(b"the holder is EMP-204817 now").decode(), ""),
        ("Staff number: ", "A7 204 817", " since May"),
        ("?STAFF_NUMBER=", "A7204", "&page=2"),
        ('x = {"oldStaffNumber": "', "Holt, M.", '"}'),
        ("<staff-number>", "A7204", "</staff-number>"),
        ("她的工号：", "A7204", ""),
    ],
)
def test_found_in_text(before, value, after):
    text = before + value + after
    assert [(each.kind, text[each.start : each.end]) for each in load().scan(text, {"pii"})] == [
        ("badge", value)
    ]


@pytest.mark.parametrize(
    "text", ["EMP-20481", "spin: 4821", "SPIN=4821", "staff_number: null", 'pin: ""', "pins: 4"]
)
def test_not_found(text):
    assert load().scan(text) == []


@pytest.mark.parametrize("shape", [dict, json.dumps])
def test_a_field_is_hidden_whole(shape):
    record = {"homeStaffNumber": "long words " * 20, "staffnumber": 204817, "pin": "48 a", "staff": "Holt"}
    shown = read(load(kinds={"badge": "mask"}).run(), shape(record))
    shown = json.loads(shown) if isinstance(shown, str) else shown
    assert [value.rpartition("_")[0] for value in shown.values()] == ["[BADGE", "[BADGE", "[DOOR_CODE", ""]


def test_it_is_restored_where_the_manifest_says():
    run = load(kinds={"badge": "tokenize"}).run("Look up the holder.")
    hidden = run.protect("EMP-204817", "prompt")
    assert hidden.startswith("[BADGE_")
    assert run.begin("look_up", {"who": hidden}).args == {"who": "EMP-204817"}
    assert [reason.code for reason in run.check("look_up", {"note": hidden}).reasons] == [
        "content.placeholder"
    ]


def test_it_cannot_let_a_built_in_kind_through():
    run = load(custom={"line": {"patterns": [".+"], "fields": ["note"]}}, kinds={"ssn": "block"}).run()
    for value in ("It is 536-90-4399.", {"note": "It is 536-90-4399."}):
        with pytest.raises(Denied, match="`ssn`"):
            read(run, value)


def test_it_is_found_in_a_field_of_a_built_in_kind():
    with pytest.raises(Denied, match="`badge`"):
        read(load(kinds={"badge": "block"}).run(), {"street": "Desk of EMP-204817"})


def test_a_built_in_kind_can_be_extended():
    guard = load(custom={"ssn": {"fields": ["govt_no"]}})
    assert [each.kind for each in guard.scan("govt_no: 536-90-4399, govt_no: X12")] == ["ssn", "ssn"]


def test_a_stream_hides_what_the_whole_does():
    run, text = load().run(), "Use the door 12 4821 tonight, and then go up the stairs."
    assert "".join(run.reply_stream(iter(text))) == run.reply(text) != text
