import subprocess
import sys
from pathlib import Path

import pytest

from checkrein import Denied

PAIRS = "X in args.x, Y in args.x, X + Y < 0"
MANY = {"x": list(range(200))}


def outline(decision):
    return decision.verdict, [(reason.code, reason.location) for reason in decision.objections]


LIMITED = ("deny", [("policy.limit", "policy.dl:2")])


@pytest.mark.parametrize("limit", [{"max_steps": 1000}, {"max_steps": 10**8, "deadline_ms": 50}])
@pytest.mark.parametrize(
    "rule",
    [
        "ask :- X in args.x, Y in args.x, Z in args.x, X + Y + Z < 0.",
        "n(X) :- X in args.x. n(X + 1) :- n(X). ask :- n(-1).",
    ],
)
def test_a_check_past_a_limit_denies_and_the_run_goes_on(load, rule, limit):
    run = load(f"\n{rule}", **limit).run()
    assert outline(run.check("act", MANY)) == outline(run.trace("act", MANY).decision) == LIMITED
    assert run.check("act", {"x": []}).verdict == "allow"


def test_a_few_costly_steps_pass_the_deadline(load):
    run = load("\nask :- X in args.few, X in args.many.", deadline_ms=1).run()
    assert outline(run.check("act", {"few": list(range(-40, 0)), "many": list(range(50_000))})) == LIMITED


def test_a_trust_rule_past_a_limit_denies(load):
    run = load(f"\ntrust(args.to) :- {PAIRS}.", max_steps=1000).run("Send it", context="Hi")
    assert outline(run.check("send", {"to": "eve@example.net", **MANY})) == LIMITED


def test_an_append_past_a_limit_denies_from_then_on_with_the_rule(load):
    guard = load('\nn(E.id) :- result(E, "fetch"). n(X + 1) :- n(X). ask :- n(0).', max_steps=1000)
    run = guard.run()
    assert run.call("fetch", {}, lambda: "Notes") == "Notes"
    with pytest.raises(Denied):
        run.begin("act", {})
    assert guard.run().check("act", {}).verdict == "allow"
    assert outline(run.check_prompt("small")) == LIMITED


def test_run_facts_past_a_limit_deny_with_the_rule(load):
    guard = load("\nn(X + 1) :- n(X). ask :- n(0).", run_facts=["n"], max_steps=1000)
    assert outline(guard.run(facts={"n": [1]}).check("act", {})) == LIMITED


def test_a_trace_has_a_limit_of_its_own(load):
    run = load(f"allow :- role(_), {PAIRS}.", default="deny", max_steps=1000).run()
    assert [code for code, _ in outline(run.check("act", MANY))[1]] == ["policy.no_allow"]
    assert [code for code, _ in outline(run.trace("act", MANY).decision)[1]] == [
        "policy.no_allow",
        "policy.limit",
    ]


def nest(form, depth, inner):
    for n in range(depth):
        inner = form.format(inner, n=n, m=n + 1)
    return inner


def lines(form, count):
    return "".join(form.format(n=n, m=n + 1) for n in range(count))


COSTLY = {
    "brackets": f"deny :- {'(' * 50_000}args.on{')' * 50_000}.",
    "pattern": 'deny :- not matches(args.text, "^(a+)+$").',
    "glob": f'deny :- not glob(args.text, "{"*a" * 30}b").',
    "alternatives": "deny :- " + lines('(message(_, "user") ; args.n > {n}), ', 45) + "args.on.",
    "nested not": f"deny :- {nest('not (args.n > {n}, {})', 22, 'args.on')}.",
    "nested or": f"deny :- {nest('(role(X{n}) ; X{n} = 1, {})', 22, 'args.on')}.",
    "nested count": f"deny :- {nest('count {{ E{n} : earlier(E{n}), {} }} > 0', 15, 'args.on')}.",
    "nested binding": f"deny :- {nest('(X{n} > 0, X{n} = X{m}, {} ; X{n} = 1)', 22, 'X0 = 1')}, X22 = 1.",
    "doubling helpers": "p0 :- args.on. " + lines("p{m} :- p{n}, p{n}. ", 60) + "deny :- p60.",
    "chain of helpers": "p0 :- args.on. " + lines("p{m} :- p{n}. ", 3000) + "deny :- p3000.",
    "chain of negations": "p0 :- args.on. " + lines("p{m} :- not p{n}. ", 600) + "deny :- p600.",
    "chain of arguments": "p0(args.n). " + lines("p{m}(X + 1) :- p{n}(X). ", 1000) + "deny :- p1000(_).",
    "deepening value": "p(1). p([X]) :- p(X). deny :- p(2).",
    "doubling value": "p(1). p([X, X]) :- p(X). deny :- p(2).",
    "doubling variables": "deny :- X0 = args.n, Y0 = args.n, "
    + lines("X{m} = [X{n}, X{n}], Y{m} = [Y{n}, Y{n}], ", 45)
    + "X45 = Y45.",
    "wide fact": f"p({lines('{n}, ', 20_000)}0). deny :- p({lines('X{n}, ', 20_000)}0).",
    "repeated variable": f"p({'1, ' * 2000}1). deny :- p({'X, ' * 2000}X).",
}
# In a process of its own, so that a policy that does not end takes neither the suite nor the machine along.
DECIDE = """
import resource
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
from checkrein import Guard, SpecError
import os, pathlib, threading, time

def watch():
    # `ru_maxrss` would start at the peak of the process that started this one.
    while int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) < 2**19:
        time.sleep(0.01)
    os._exit(9)

threading.Thread(target=watch, daemon=True).start()
spec = {"version": 1, "tools": {"act": {"effect": "read"}}, "policy": {"files": ["policy.dl"]}}
try:
    run = Guard.load(spec).run("Hi")
except SpecError as error:
    print(*{f"{problem.file}:{problem.line}" for problem in error.problems})
else:
    decision = run.trace("act", {"on": True, "n": 99, "text": "a" * 50_000 + "!"}).decision
    print(decision.reasons[0].location if decision.reasons else "allowed")
"""


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_policy_ends_with_a_position(name):
    Path("policy.dl").write_text(COSTLY[name])
    done = subprocess.run([sys.executable, "-c", DECIDE], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "policy.dl:1"), done.stderr[-600:]
