from pathlib import Path

import pytest

from checkrein.policy.custom import Customs
from checkrein.review.policy.lint import lint
from checkrein.spec.load import load_spec


def tool(*names, **keys):
    return {"effect": "write", "schema": {"properties": {name: {} for name in names}}, **keys}


TOOLS = {
    "pay": tool("id", "amount", "limit", "force"),
    "approve": tool("id", "amount"),
    "send": tool("to", "body"),
    "read": tool("path", data_class="medical"),
    "old": tool("id", enabled=False),
}


def findings(text, tools=TOOLS, **policy):
    Path("rules.dl").write_text(text)
    spec = load_spec({"tools": tools, "policy": {"files": ["rules.dl"], "default": "deny", **policy}})
    found = lint(spec, Customs())
    assert all(finding.file == "rules.dl" and finding.suggestion for finding in found)
    return found


def codes(text, **policy):
    return [(finding.code, finding.line) for finding in findings(text, **policy)]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('deny :- call("sned").', "`send`"),
        ('deny :- call(T), T in ["pay", "sned"].', "`send`"),
        ('deny :- tool.name = "sned".', "`send`"),
        ('deny :- not attempt(_, "aprove").', "`approve`"),
        ('deny :- call("pay"), args.amout > 5.', "`amount`"),
        ('deny :- call("send"), args.amount > 5.', "body, to"),
        ("deny :- args.amout > 5.", "`amount`"),
        ('deny :- (call("pay") ; call("approve")), has(args.path).', "amount"),
        ('deny :- result(E, "read"), E.args.paht = "a".', "`path`"),
        ('deny :- sum { E.args.amout : attempt(E, "pay") } > 9.', "`amount`"),
        ('deny :- earlier(E), E.agnet = "a".', "`agent`"),
        ('deny :- earlier(E), label(E, "medcal").', "`medical`"),
        ('big :- args.amount > 5. deny :- call("send"), big.', "body, to"),
        ('mail :- call("send"). deny :- mail, args.amount > 5.', "body, to"),
        ('got(E) :- result(E, "read"). deny :- got(E), E.args.id = 1.', "path"),
    ],
)
def test_unknown_name(text, advice):
    [finding] = findings(text)
    assert (finding.code, finding.line) == ("unknown", 1)
    assert advice in finding.suggestion


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("load", "deny :- nothing(1)."),
        ("load", "deny :- X > 1."),
        ("load", "deny :- call("),
        ("unreachable", 'idle(T) :- call(T), role("a").'),
        ("unreachable", 'deny :- call("old").'),
        ("unreachable", 'deny :- call("pay"), call("send").'),
        ("unreachable", 'deny :- call("pay"), prompt(_).'),
        ("contradictory", 'deny :- role("a"), not role("a").'),
        ("contradictory", "deny :- role(R), not role(_)."),
        ("contradictory", "deny :- args.id = 1, 2 = args.id."),
        ("contradictory", "deny :- X = args.id, X = 1, X = 2."),
        ("contradictory", "deny :- args.force, not args.force."),
        ("contradictory", "deny :- args.amount > 5, args.amount <= 5."),
        ("contradictory", "deny :- args.amount > 5, not args.amount > 3."),
        ("contradictory", 'deny :- args.id in ["a", "b"], args.id = "c".'),
        ("contradictory", "deny :- args.amount > args.limit, args.amount <= args.limit."),
        ("contradictory", 'deny :- result(E, "pay"), result(E, "send").'),
        ("cost", 'deny :- count { E.args.id : earlier(E), result(E, "pay") } > 2.'),
        ("cost", 'deny :- call("send"), result(E, "read"), contains(args.body, E.result).'),
        ("cost", 'deny :- call("pay"), earlier(E), result(E, "approve"), E.args.amount < args.amount.'),
        ("cost", 'deny :- call("pay"), count { E : attempt(E, "pay"), E.args.amount > args.amount } > 2.'),
    ],
)
def test_faulty_rule(code, text):
    assert codes(f"% A comment.\n{text}") == [(code, 2)]


@pytest.mark.parametrize(
    ("code", "first", "second"),
    [
        ("redundant", 'deny "a" :- X in args.to, role(X).', 'deny "b" :- role(Y), Y in args.to.'),
        ("redundant", "ask :- args.amount > 5.", "ask :- N = args.amount, 5 < N."),
        ("redundant", 'ask :- role("a") ; role("b").', 'ask :- role("b") ; role("a").'),
        (
            "redundant",
            'ask :- count { E : attempt(E, "pay") } > 2.',
            'ask :- count { F : attempt(F, "pay") } > 2.',
        ),
        ("subsumed", 'deny :- call("pay").', 'deny :- call("pay"), role("a").'),
        ("subsumed", "deny :- args.amount > 100.", 'deny :- call("pay"), args.amount >= 500.'),
        ("subsumed", "deny :- args.amount >= 5.", "deny :- args.amount in [5, 6]."),
        ("subsumed", 'deny :- call("pay").', 'ask :- call("pay").'),
        ("subsumed", "deny :- role(_).", 'allow :- role("a").'),
        ("subsumed", 'deny :- call(T), T in ["pay", "send"].', 'deny :- call("pay").'),
    ],
)
def test_overlap(code, first, second):
    assert codes(f"{first}\n{second}") == [(code, 2)]
    assert codes(f"{second}\n{first}") == [(code, 2 if code == "redundant" else 1)]


@pytest.mark.parametrize(
    "text",
    [
        "deny :- args.amount > 500. ask :- args.amount > 100.",
        "deny :- args.amount > 5. ask :- args.amount >= 5.",
        "deny :- args.amount >= 5, args.amount <= 5.",
        'ask :- call("pay"). allow :- call("pay").',
        'deny :- call("pay"), not role(_). ask :- call("pay"), not role("a").',
        'deny :- role("a"), not role("b").',
        'deny :- call("pay") ; call("old").',
        'deny :- (role("a") ; role("b")), (not role("a") ; role("c")).',
        'deny :- (call("pay"), args.amount > 1 ; call("send"), args.to = "a").',
        'deny :- args.force ; role("a"). ask :- prompt(_), role("a").',
        "deny :- args.id = 1. deny :- args.id = true.",
        'deny :- count { E : attempt(E, _) } > 9. ask :- count { E : attempt(E, "pay") } > 9.',
        'deny :- call("send"), X in args.to, X.name = "a".',
        'deny :- call("pay"), attempt(E, "pay"), E.args.id = args.id.',
        'deny :- call("send"), earlier(E), label(E, "medical").',
        'deny :- call("pay"), sum { E.args.amount : attempt(E, "pay") } + args.amount > 900.',
        'deny :- count { E : earlier(E), result(E, "pay") } > 2.',
        'deny :- count { E.agent : earlier(E), result(E, "pay") } > 2.',
        'trust(V) :- call("send"), ends_with(V, "@example.org").',
    ],
)
def test_sound_rules(text):
    assert findings(text) == []


def test_a_policy_that_uses_most_of_the_language():
    text = """
        ours("example.org").
        sealed("hr/pay.csv").
        opened(File) :- earlier(E), result(E, "read"), File = E.args.path.
        deny :- call("send"), Address in args.to, not ours(domain(Address)), opened(F), sealed(F).
        ask :- call("pay"), args.amount > 90, not role("clerk").
        deny :- call("pay"), count { E : attempt(E, "pay") } >= 7.
        allow :- call("pay"), earlier(E), result(E, "approve"), E.agent = "auditor",
            E.args.id = args.id, E.args.amount = args.amount.
    """
    assert findings(text) == []


def test_allow_is_idle_under_default_allow():
    assert codes('allow :- call("pay").', default="allow") == [("unreachable", 1)]


def test_emptiness_spreads_unless_a_run_can_give_rows():
    text = "known(X) :- listed(X).\ndeny :- known(principal)."
    assert codes(text, facts={"listed": []}) == [("unreachable", 1), ("unreachable", 2)]
    assert codes(text, run_facts=["listed"]) == []


def test_a_tool_without_a_schema_takes_any_argument():
    assert findings('deny :- call("any"), args.x = 1.', tools={"any": {"effect": "read"}}) == []


def test_one_repeat_among_a_thousand_rules():
    rules = [f'deny :- call("pay"), args.amount > {n}, args.limit < {n}.' for n in (*range(999), 7)]
    assert codes("\n".join(rules)) == [("redundant", 1000)]
