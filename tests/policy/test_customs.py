from threading import Event

import pytest

from checkrein import Probabilistic, SpecError

GUESSES = {
    "predicates": {"risky": Probabilistic(lambda text: text == "bad")},
    "functions": {"score": Probabilistic(lambda text: int(text == "bad"))},
}


@pytest.mark.parametrize(
    "text",
    [
        "allow :- risky(args.x).",
        "allow :- not risky(args.x).",
        "allow :- score(args.x) < 1.",
        "trust(V) :- not risky(V).",
        "trust(score(args.x)).",
        "deny :- not risky(args.x).",
        "ask :- not (args.on, risky(args.x)).",
        "p :- risky(args.x). q :- (p ; args.on). allow :- q.",
        "p :- risky(args.x). deny :- p. ask :- not p.",
        "p(score(args.x)). allow :- p(0).",
        "p(X) :- X in args.x, risky(X). p(X) :- p(X). deny :- not p(_).",
        "deny :- count { X : X in args.x, risky(X) } < 1.",
        "deny :- sum { score(X) : X in args.x } < 1.",
    ],
)
def test_a_guess_cannot_lead_to_a_grant(load, text):
    with pytest.raises(SpecError, match="probabilistic") as raised:
        load(f"\n{text}", **GUESSES)
    assert [problem.line for problem in raised.value.problems] == [2]


@pytest.mark.parametrize(
    "text",
    ["deny :- risky(args.x).", "deny :- score(args.x) > 0.", "fine :- not risky(args.x). deny :- not fine."],
)
def test_a_guess_may_object(load, text):
    run = load(text, **GUESSES).run()
    assert [run.check("act", {"x": x}).verdict for x in ("bad", "good")] == ["deny", "allow"]


def fail(value):
    raise ValueError(value)


def leave(value):
    raise SystemExit(value)


async def later(value):
    return True


@pytest.mark.parametrize(
    ("predicate", "codes"),
    [
        (lambda value: True, ["policy.ask"]),
        (lambda value: False, ["policy.no_allow"]),
        (lambda value: None, ["policy.no_allow", "policy.ask"]),
        (lambda value: "no", ["check.failed"]),
        (lambda value: 1, ["check.failed"]),
        (fail, ["check.failed"]),
        (leave, ["check.failed"]),
    ],
)
def test_what_a_predicate_returns_or_raises(load, predicate, codes):
    guard = load(
        "ask :- p(args.x). allow :- p(args.x).", default="deny", predicates={"p": predicate}, deadline_ms=2000
    )
    decision = guard.run().check("act", {"x": "quokka"})
    assert [reason.code for reason in decision.reasons] == codes
    assert "quokka" not in repr(decision)


@pytest.mark.parametrize(
    ("result", "verdict"),
    [(1, "allow"), (2, "deny"), (None, "deny"), ("1", "deny"), (float("nan"), "deny"), (object(), "deny")],
)
def test_what_a_function_returns(load, result, verdict):
    run = load("deny :- f(args.x) > 1.", functions={"f": lambda value: result}).run()
    assert run.check("act", {"x": 1}).verdict == verdict


def test_a_custom_that_hangs_denies(load):
    done = Event()
    run = load("\ndeny :- p(1).", predicates={"p": lambda value: not done.wait()}, deadline_ms=20).run()
    [reason] = run.check("act", {}).reasons
    done.set()
    assert (reason.verdict, reason.code, reason.location) == ("deny", "policy.limit", "policy.dl:2")


def test_a_custom_changes_neither_the_call_nor_the_history(load):
    def spoil(args, event):
        args["to"].clear()
        event["args"].clear()
        return False

    text = 'deny :- result(E, "fetch"), (spoil(args, E) ; E.args.id != 1).'
    run = load(text, predicates={"spoil": spoil}).run()
    run.adopt("fetch", {"id": 1}, "Notes")
    assert [run.begin("act", {"to": ["a"]}).args for _ in range(2)] == [{"to": ["a"]}] * 2


def test_a_custom_is_asked_at_each_check_and_never_at_load(load):
    answers = [True, False]
    run = load(
        "id(1). p :- id(X), barred(X). deny :- p.", predicates={"barred": lambda x: answers.pop()}
    ).run()
    assert [run.check("act", {}).verdict for _ in range(2)] == ["allow", "deny"]


@pytest.mark.parametrize(
    ("text", "customs"),
    [
        ("deny :- p(1, 2).", {"predicates": {"p": fail}}),
        ("deny :- p(1).", {"predicates": {"p": "os.system"}}),
        ("deny :- p(1).", {"predicates": {"p": later}}),
        ("deny :- p(1).", {"functions": {"p": fail}}),
        ("p(1).", {"predicates": {"p": fail}}),
        ('deny :- eval("1") = 1.', {}),
        ('deny :- contains(args.x, "a").', {"predicates": {"contains": lambda text, part: True}}),
        ("deny :- p(1).", {"predicates": {"p": fail}, "facts": {"p": [2]}}),
        ("allow :- f(1) = 1.", {"predicates": {"f": fail}, "functions": {"f": Probabilistic(fail)}}),
    ],
)
def test_a_custom_that_cannot_work_as_named_fails_the_load(load, text, customs):
    with pytest.raises(SpecError):
        load(text, **customs)
