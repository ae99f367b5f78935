"""What a rule sees of an HTTP request's headers and body."""

import gzip
import json

import pytest

from checkrein import UsageError

URL = "https://api.example.org/refunds"
JSON, FORM = ({"Content-Type": f"application/{kind}"} for kind in ("json", "x-www-form-urlencoded"))


def truth(load, condition, headers=None, body=None, url=URL):
    run = load(f"deny :- {condition}.").run()
    reasons = run.check_request("POST", url, headers=headers, body=body).reasons
    assert {reason.code for reason in reasons} <= {"policy.deny"}
    return bool(reasons) and (None if "unknown" in reasons[0].message else True)


@pytest.mark.parametrize(
    ("condition", "headers", "body", "expected"),
    [
        ('request.headers["x-tenant"] = "acme"', {"X-Tenant": "acme"}, None, True),
        ('request.headers["X-Tenant"] = "acme"', {"x_tenant": " acme"}, None, True),
        ('H = "X-Tenant", has(request.headers[H])', {"x-tenant": "acme"}, None, True),
        ('request.headers.x_tenant = "a, b"', {"X-Tenant": "a", "X_Tenant": "b"}, None, True),
        ('request.headers.host = "api.example.org"', {"Host": "other.example"}, None, True),
        ('H in keys(request.headers), starts_with(H, "x-")', {"X-Debug": "1"}, None, True),
        ("has(request.headers.cookie)", None, None, False),
        ('request.headers.cookie = "a"', None, None, None),
        ("request.body.amount > 100", None, {"amount": 200}, True),
        ("request.body.amount > 100", JSON, '\ufeff {"amount": 20}\r\n', False),
        ("request.body.amount > 100", {"content-type": "text/plain"}, b'{"amo\\u0075nt": 200}', True),
        ("request.body.amount > 100", {"content-type": 'a/b+json; charset="UTF-8"'}, {"amount": 20}, False),
        ("request.body.amount > 100", None, None, None),
        ("has(request.body)", JSON, b"", False),
        ('request.body.to = "a b", "2" in request.body.n', FORM, "to=a+b&n=1&%6e=2", True),
        ('request.body = "Hello"', None, "Hello", True),
        ('contains(request.text, "merger")', None, {"note": "the merger"}, True),
        ('contains(request.text, "merger")', None, None, False),
    ],
)
def test_conditions(load, condition, headers, body, expected):
    assert truth(load, condition, headers, body) is expected


UNREADABLE = {
    "repeated key": (JSON, '{"a": {"admin": true}, "a": {}}'),
    "cut off": (None, '{"admin": true'),
    "not JSON": (JSON, "admin"),
    "NaN": (JSON, '{"admin": NaN}'),
    "deep": (JSON, "[" * 100 + "]" * 100),
    "very deep": (JSON, "[" * 100_000 + "]" * 100_000),
    "large": (JSON, json.dumps({"admin": "x" * 2**22})),
    "UTF-16": (None, '{"admin": true}'.encode("utf-16-le")),
    "other charset": ({"content-type": "text/plain; charset=utf-7"}, "+AHs-"),
    "compressed": (JSON | {"Content-Encoding": "gzip"}, gzip.compress(b'{"admin": true}')),
    "multipart": ({"content-type": "multipart/form-data; boundary=a"}, "--a--"),
    "form or JSON": (FORM, '{"a": "&admin=1&"}'),
    "form that is not UTF-8": (FORM, "admin=%ff"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_a_body_that_cannot_be_read_is_not_known_to_lack_a_field(load, case):
    assert truth(load, "has(request.body.admin)", *UNREADABLE[case]) is None
    assert truth(load, "not has(request.body.admin)", *UNREADABLE[case]) is None


def test_a_websockets_messages_are_unknown(load):
    assert truth(load, 'contains(request.text, "merger")', url="wss://api.example.org/") is None


def test_such_a_rule_concerns_requests_only(load):
    run = load("large :- request.body.amount > 100. deny :- large.").run()
    assert [run.check("act", {}).verdict, run.check_prompt("small").verdict] == ["allow", "allow"]


@pytest.mark.parametrize(
    "given",
    [{"headers": ["a"]}, {"headers": {"a": 1}}, {"body": iter([b"a"])}],
    ids=["list", "number", "stream"],
)
def test_unusable_content(load, given):
    with pytest.raises(UsageError, match=next(iter(given))):
        load("deny.").run().check_request("POST", URL, **given)
