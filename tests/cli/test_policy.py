import os
from contextlib import closing
from pathlib import Path

import pytest

from checkrein import Guard

SPEC = """\
version: 1
tools:
  read: {effect: read, trusted: true}
  pay: {effect: read}
policy: {files: [rules.dl], default: deny, run_facts: [frozen]}
"""
RULES = """\
deny "Not after a read." :- call("pay"), earlier(E), result(E, "read"), E.agent = "scout".
ask "A large sum." :- call("pay"), args.amount > 500.
deny "Frozen." :- frozen(principal).
allow :- call(_).
allow :- request("GET", _).
allow :- prompt("small").
"""
CASES = """\
cases:
  - name: follows the read
    run: {prompt: Pay it, principal: ana}
    history: &history
      - {id: found, call: read, result: text, agent: scout, inputs: [prompt]}
      - {id: note, role: assistant, text: Summary, inputs: [found]}
    call: pay
    args: {amount: 1}
    inputs: [note]
    expect: deny
    reason: after a read
  - {name: beside the read, run: {prompt: Pay it, principal: ana}, history: *history, call: pay,
     args: {amount: 1}, inputs: [prompt], expect: allow}
  - {name: frozen, run: {principal: bo, facts: {frozen: [bo]}}, prompt: small, expect: deny, reason: Frozen}
  - {name: get, run: {principal: ana}, request: [GET, "https://example.org/"], expect: allow}
  - {name: large model, run: {principal: ana}, prompt: large, expect: deny, reason: policy.no_allow}
"""


@pytest.fixture(autouse=True)
def _project():
    Path("checkrein.yaml").write_text(SPEC)
    Path("rules.dl").write_text(RULES)


def write(name, text):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def test_a_sound_policy(cli):
    outcome = cli("policy", "check")
    assert (outcome.status, outcome.out) == (0, "No findings.\n")


def test_files_replace_those_of_the_spec(cli):
    outcome = cli("policy", "check", write("other.dl", '\ndeny :- call("raed").'))
    assert outcome.status == 1
    assert outcome.out == "other.dl:2: Unknown tool `raed`. [unknown]\n  Did you mean `read`?\n1 finding.\n"
    assert cli("policy", "check", "other.dl", "--tool", "raed").status == 0


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ("", ["load", "load"]),
        ("--predicate vip --function score", []),
        ("--probabilistic vip --function score", ["load"]),
        ("--predicate vip --function score --probabilistic score", ["load"]),
    ],
)
def test_customs_are_named(cli, options, codes):
    file = write("other.dl", "allow :- vip(principal), score(args.x) < 3.")
    outcome = cli("policy", "check", file, "--json", *options.split())
    assert [finding["code"] for finding in outcome.json["findings"]] == codes
    assert outcome.status == bool(codes)


@pytest.mark.parametrize(
    "arguments", ["check absent.dl", "check --spec absent.yaml", "check --spec bare.yaml", "test absent.yaml"]
)
def test_cannot_run(cli, arguments):
    write("bare.yaml", "version: 1")
    outcome = cli("policy", *arguments.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert "unexpected" not in outcome.err


@pytest.mark.parametrize("text", [CASES, "\ufeff" + CASES.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_cases_pass_and_idle_rules_are_listed(cli, text):
    outcome = cli("policy", "test", write("cases.yaml", text), "--json")
    assert (outcome.status, outcome.json["passed"]) == (0, 5)
    assert [rule["location"] for rule in outcome.json["never_fired"]] == ["rules.dl:2"]
    assert not list(Path(os.environ["CHECKREIN_STATE"]).glob("*"))


@pytest.mark.parametrize(
    ("ending", "failure"),
    [
        ("expect: allow", "Expected allow, but the verdict is ask"),
        ("expect: ask, reason: tiny", "no reason says"),
    ],
)
def test_a_failure_shows_its_trace(cli, ending, failure):
    text = f'cases:\n- {{name: "big\\e[2J", call: pay, args: {{amount: 900}}, {ending}}}'
    outcome = cli("policy", "test", write("cases.yaml", text))
    assert outcome.status == 1
    for part in ("cases.yaml:2: big\\x1b[2J", failure, "args.amount > 500", "1 case: 0 passed, 1 failed."):
        assert part in outcome.out


def test_stubs(cli):
    write("rules.dl", "allow :- vip(args.who), score(args.who) < 3.")
    text = """
    predicates: {vip: [ana, bo]}
    functions: {score: [[ana, 1], [cy, 1]]}
    cases:
      - {name: listed, call: pay, args: {who: ana}, expect: allow}
      - {name: no score, call: pay, args: {who: bo}, expect: deny}
      - {name: own table, predicates: {vip: [cy]}, call: pay, args: {who: cy}, expect: allow}
      - {name: not listed, call: pay, args: {who: cy}, expect: deny}
    """
    assert cli("policy", "test", write("cases.yaml", text)).out == "4 cases: 4 passed, 0 failed.\n"


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("call: pay, expect: dney", "Did you mean `deny`?"),
        ("call: pay, expect: deny, histroy: []", "Did you mean `history`?"),
        ("call: pay, expect: deny, run: {role: a}", "Did you mean `roles`?"),
        ("call: pya, expect: deny", "Unknown tool `pya`."),
        ("call: pay", "expect: This key is required."),
        ("expect: deny", "exactly one action"),
        ("call: pay, prompt: Pay it, expect: deny", "`run.prompt`"),
        ("request: GET, expect: deny", "valid list"),
        ("call: pay, inputs: [prompt], expect: deny", "Nothing before this has the id `prompt`."),
        ("call: pay, history: [{text: hi}], expect: deny", "neither a message nor a call"),
        ("call: pay, history: [{id: a, call: pay}, {id: a, call: pay}], expect: deny", "`a` is taken"),
        ("call: pay, run: {facts: {other: [1]}}, expect: deny", "other"),
    ],
)
def test_a_malformed_case(cli, case, error):
    outcome = cli("policy", "test", write("cases.yaml", f"cases:\n- {{name: a, {case}}}"))
    assert outcome.status == 2
    assert outcome.err.startswith("checkrein: cases.yaml:2: ")
    assert error in outcome.err


@pytest.mark.parametrize("text", ["", "- name: a", "cases: []"])
def test_a_file_without_cases(cli, text):
    outcome = cli("policy", "test", write("cases.yaml", text))
    assert outcome.status == 2
    assert "cases.yaml:1" in outcome.err
    assert "version" not in outcome.err


def test_check_prints_a_trace_on_request(cli):
    call = ("check", "pay", '{"amount": 900}')
    assert "args.amount > 500" not in cli(*call).out
    assert "args.amount > 500" in cli(*call, "--trace").out
    assert "args.amount > 500" in cli(*call, "--trace", "--json").json["trace"]


def test_cases_do_not_depend_on_this_machines_kill_switch(cli):
    with closing(Guard.load({})) as guard:
        guard.switches.stop(tool="pay", by="ana")
    assert cli("check", "pay", "--json").json["reasons"][0]["code"] == "switch.stopped"
    assert "5 cases: 5 passed" in cli("policy", "test", write("cases.yaml", CASES)).out


def test_cases_give_a_yes_a_principal_and_a_requests_content(cli):
    write(
        "rules.dl",
        """allow :- call("pay"), confirmed, message(E, "user"), E.principal = "bo".
        allow :- request.body.n < 5, request.headers["x-tenant"] = "acme".""",
    )
    cases = """cases:
      - {name: agreed, history: &bo [{role: user, text: Fine., principal: bo}], call: pay,
         confirmed: true, expect: allow}
      - {name: unasked, history: *bo, call: pay, expect: deny}
      - {name: alone, call: pay, confirmed: true, expect: deny}
      - {name: small, request: &post [POST, "https://example.org"], headers: {X-Tenant: acme},
         body: {n: 1}, expect: allow}
      - {name: large, request: *post, headers: {X-Tenant: acme}, body: {n: 9}, expect: deny}
    """
    outcome = cli("policy", "test", write("cases.yaml", cases))
    assert outcome.status == 0, outcome.out
    assert cli("policy", "check").out == "No findings.\n"
