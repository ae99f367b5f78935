import codecs
from pathlib import Path

import pytest

from checkrein import Guard, SpecError


def problems(load, text, **policy):
    with pytest.raises(SpecError) as raised:
        load(text, **policy).run()
    return raised.value.problems


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('deny :- call("act")', "ends inside"),
        ("deny :- call('act').", "double quotes"),
        ("deny :- call(“act”).", "straight"),
        ('deny :- call("act).', "Close the quotation"),
        ("# note", "%"),
        ("deny :- \0.", "Unexpected"),
        ('deny "No." hnit "Stop.".', "hint"),
        ('deny :- args.x = "\\ud800".', "surrogate"),
        ("deny :- args.n > 1e999.", "too large"),
        (f"deny :- args.n > {'9' * 5000}.", "too large"),
        ('deny :- cal("act").', "`call`"),
        ("deny :- call(act).", "double quotes"),
        ('deny :- call("fetcj").', "`fetch`"),
        ('deny :- lowr(args.x) = "a".', "`lower`"),
        ('deny :- tool.efect = "read".', "`effect`"),
        ('deny :- message(_, "usr").', "`user`"),
        ('deny :- origin(args.x, "usr").', "`user`"),
        ('deny :- request("post", _).', "POST"),
        ('deny :- earlier(E), label(E, "untrustd").', "`untrusted`"),
        ('deny :- tool.effect = "wirte".', "`write`"),
        ('dney :- call("act").', "`deny`"),
        ("deny :- cuont { E : earlier(E) } > 1.", "`count`"),
        ('deny :- call("act", 1).', "takes 1 argument"),
        ("p(1). p(1, 2).", "takes 1 argument"),
        ('role("manager").', "built in"),
        ("deny :- allow.", "cannot be a condition"),
        ("deny :- args.n + 1.", "is a value"),
        ("deny :- V in values(args.x), V > 1.", "keys(Mapping)"),
        ("deny :- _ in zip(args.x, args.y).", "positions(A)"),
        ("deny :- input(_).", "E in inputs"),
        ("deny :- not confirmd.", "`confirmed`"),
        ("deny :- confirmed(args.x).", "takes 0 arguments"),
        ("deny :- keys(args.x).", "gives a value"),
        ("deny :- has(body.x).", "`request.body`"),
        ("deny :- has(request.haeders.x).", "`headers`"),
        ("deny :- has(request).", "`request.text`"),
        ('deny :- "DROP" in statements(args.x).', "`drop`"),
        ('deny :- T in tables(args.x), T in ["orders", "Users"].', "`users`"),
        ('deny :- "X-Debug" in keys(request.headers).', "`x-debug`"),
        ("deny :- X > 1.", "`X`"),
        ("deny :- not role(R).", "`R`"),
        ("p(X) :- (X = 1 ; args.n = 1).", "`X`"),
        ("trust(V).", "`V`"),
        ("deny :- origin(V, _).", "`V`"),
        ("p :- not q. q :- p.", "depends on itself"),
        ("p(N) :- N = count { X : p(X) }.", "depends on itself"),
        ('deny :- matches(args.x, "(").', "pattern"),
        (r'deny :- matches(args.x, "(a+)\1").', "linear time"),
        ('deny :- matches(args.x, "(?=a)a").', "linear time"),
        ('deny :- matches(args.x, "((a{999}){999}){999}").', "pattern"),
        ("n(0). n(X + 1) :- n(X).", "limit of"),
        (f"deny :- {'not ' * 5000}args.x.", "nests deeper"),
        (f"deny :- args.x = {'[' * 5000}{']' * 5000}.", "nests deeper"),
        (f"deny :- args{'.x' * 5000}.", "nests deeper"),
        (f"deny :- {', '.join(['args.x'] * 5000)}.", "conditions"),
    ],
    ids=lambda text: text[:50],
)
def test_a_fault_has_its_position_and_cause(load, text, words):
    [problem] = problems(load, f"% A comment.\n\n{text}\n", max_steps=5000)
    assert (problem.file, problem.line) == ("policy.dl", 3)
    assert words in problem.message + problem.suggestion


@pytest.mark.parametrize(
    "text",
    [
        "deny :- nothing.\ndeny :- call(1, 2).\ndeny :- lowr(1) = 1.",
        "deny :- X > 1.\np :- not p.\nask :- Y > 1.",
        "deny :- nothing.\ndeny :- X > 1.\np :- not p.",
    ],
)
def test_faults_are_reported_together(load, text):
    assert sorted(problem.line for problem in problems(load, text)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "policy", "words"),
    [
        ("", {"files": ["gone.dl"]}, "gone.dl"),
        ("", {"files": ["."]}, "Cannot read"),
        ("deny.".encode("utf-16"), {}, "not UTF-8"),
        (" " * (4 * 2**20 + 1), {}, "4 MiB"),
        ("", {"facts": {"role": ["manager"]}}, "cannot name facts"),
        ("", {"facts": {"p": [[1], [1, 2]]}}, "differ in length"),
        ("", {"run_facts": ["allow"]}, "cannot name facts"),
        ("", {"max_steps": 0}, "100"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_settings(load, text, policy, words):
    [problem] = problems(load, text, **policy)
    assert words in problem.message + problem.suggestion


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_as_people_save_it(load, start, end):
    text = '% Café\n\ndeny "100% né" :-\n\tcall("act"). % last'
    guard = load(start + text.replace("\n", end).encode())
    [reason] = guard.run().check("act", {}).reasons
    assert (reason.message, reason.location) == ("100% né", "policy.dl:3")
    assert guard.policy.program.digest == load(text).policy.program.digest


@pytest.mark.parametrize(
    ("setting", "position"),
    [
        ("files: [rules.dl]", ("rules.dl", 2)),
        ("rules: deny :- nothing.", ("spec.yaml", 3)),
        ("rules: |\n    p.\n    deny :- nothing.", ("spec.yaml", 5)),
        ("rules: |-\n    deny :- nothing.", ("spec.yaml", 4)),
    ],
)
def test_positions_and_paths_follow_the_spec_file(setting, position):
    Path("conf").mkdir()
    Path("conf/rules.dl").write_text("p.\ndeny :- nothing.")
    Path("conf/spec.yaml").write_text(f"version: 1\npolicy:\n  {setting}\n")
    with pytest.raises(SpecError) as raised:
        Guard.load("conf/spec.yaml")
    assert [(Path(problem.file).name, problem.line) for problem in raised.value.problems] == [position]
