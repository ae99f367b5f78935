import pytest

from checkrein import ApprovalRequired, Denied, explain

MARKER = "quokka7731"


def test_a_proof_names_the_rules_facts_and_events(load):
    run = load(
        """secret("plan").
        seen(P) :- earlier(E), result(E, "fetch"), P = E.args.path.
        deny "No." :- call("act"), seen(P), secret(P).
        ask :- args.n > 1."""
    ).run()
    run.adopt("fetch", {"path": "menu"}, "")
    event = run.adopt("fetch", {"path": "plan"}, "")
    trace = run.trace("act", {})
    denial, doubt = trace.proofs
    assert [(step.text, step.location) for step in denial.steps] == [
        ('call("act")', None),
        ('seen("plan")', "policy.dl:2"),
        ('secret("plan")', None),
    ]
    assert (denial.location, denial.unknown, doubt.unknown) == ("policy.dl:3", None, "args.n")
    assert f"<event {event}: result fetch>" in str(trace)
    assert run.last == event


def test_near_misses_come_closest_first(load):
    run = load(
        """allow :- call("act"), role("manager"), args.n < 5.
        allow :- call("act"), args.n < 100, args.ok = 1.
        allow :- call("fetch").""",
        default="deny",
    ).run()
    assert [(miss.location, miss.lacks) for miss in run.trace("act", {"n": 9}).near_misses] == [
        ("policy.dl:2", ("args.ok = 1",)),
        ("policy.dl:1", ("args.n < 5", 'role("manager")')),
    ]
    allowed = run.trace("act", {"n": 9, "ok": 1})
    assert ([proof.location for proof in allowed.proofs], allowed.near_misses) == (["policy.dl:2"], ())


@pytest.mark.parametrize(("tool", "args"), [("act", {}), ("unlisted", {}), ("act", "{")])
def test_nothing_to_prove(load, tool, args):
    run = load('deny :- call("fetch").').run()
    trace = run.trace(tool, args)
    assert (trace.decision, str(trace)) == (run.check(tool, args), "No policy rule fired.")


def test_a_proof_through_a_cycle_ends(load):
    text = "e(1, 2). e(2, 1). r(X, Z) :- r(X, Y), r(Y, Z). r(X, Y) :- e(X, Y). deny :- r(args.n, 1)."
    assert "e(1, 2)" in str(load(text).run().trace("act", {"n": 1}))


@pytest.mark.parametrize("control", ["\x1b", "\n", "\x9b", "\u202e"])
def test_a_value_stays_text_in_a_trace(load, control):
    shown = str(load("deny :- has(args.x).").run().trace("act", {"x": f"a{control}b"}))
    assert "has(args.x)" in shown
    assert f"a{control}b" not in shown


@pytest.mark.parametrize(
    "rule",
    [
        "deny :- X in args.x, args[X] > 1.",
        'ask :- result(E, "fetch"), E.text = args.x.',
        'ask :- result(E, "fetch"), sum { E.args.x : earlier(E) } > args.x.',
        'deny :- matches("a", args.pattern).',
    ],
)
def test_content_stays_out_of_reasons_records_and_reprs(load, rule):
    guard = load(rule)
    run, args = guard.run(MARKER), {"x": MARKER, "pattern": f"({MARKER}"}
    run.adopt("fetch", args, MARKER)
    with pytest.raises((Denied, ApprovalRequired)) as raised:
        run.begin("act", args)
    shown = [raised.value.decision, explain(raised.value), run.trace("act", args)]
    records = list(guard.store.audit.records())
    assert records[-1]["reasons"][0]["code"] in ("policy.deny", "policy.ask")
    assert MARKER not in repr([shown, records])


NEAR = """allow "Only reads." :- tool.effect = "destroy".
allow "Managers, up to 500." :- call("act"), role("manager"), args.n <= 500, args.n > 100.
allow "Look the order up first." hint "Call `lookup`." :-
    call("act"), args.n <= 100, result(E, "lookup"), E.args.id = args.id.
allow :- call("act"), args.n = 900, args.id = 0, args.ok.
allow "Pages only." :- call("fetch"), args.id = 7.
allow "Small ones." :- prompt("small").
allow "Local ones." :- prompt("local")."""


@pytest.mark.parametrize(
    ("tool", "args", "message", "line"),
    [
        ("act", {"n": 50, "id": 1}, " Look the order up first.", 3),
        ("act", {"n": 200, "id": 1}, " Managers, up to 500.", 2),
        ("act", {"n": 900, "id": 0}, "", None),
        ("fetch", {}, " Pages only.", 6),
        ("lookup", {}, " Only reads.", 1),
    ],
)
def test_the_allow_rule_that_came_closest_speaks(load, tool, args, message, line):
    run = load(NEAR, default="deny").run()
    [reason] = run.check(tool, args).reasons
    assert (reason.code, reason.message) == ("policy.no_allow", f"No policy rule allows this.{message}")
    assert reason.location == (line and f"policy.dl:{line}")
    assert (reason.suggestion == "Call `lookup`.") == (line == 3)
    assert run.trace(tool, args).near_misses[0].message == message.strip()
    with pytest.raises(Denied) as raised:
        run.begin(tool, args)
    assert str(raised.value).endswith(reason.message)


def test_rules_that_tie_all_speak(load):
    [reason] = load(NEAR, default="deny").run().check_prompt("large").reasons
    assert reason.message == "No policy rule allows this. Small ones. Local ones."


def test_a_failure_in_finding_the_closest_rule_changes_no_reason(load):
    text = 'allow "A." :- has(args.n), even(args.x). allow "B." :- has(args.m).'
    run = load(text, default="deny", predicates={"even": lambda x: x % 2 == 0}).run()
    [reason] = run.check("act", {"x": None}).reasons
    assert (reason.code, reason.message) == ("policy.no_allow", "No policy rule allows this.")
