"""Facts for a run that is opened over HTTP."""

from contextlib import closing

import pytest

from checkrein import Guard
from checkrein.store.retention import delete_run
from tests.server.test_api_runs import codes, post

RULES = """
deny :- call("fetch"), not may_read(args.page).
deny :- call("count"), frozen(principal).
deny :- call("again"), result(E, "count"), watched(E.args.page).
"""
TOOLS = {name: {"effect": "read", "egress": False} for name in ("fetch", "count", "again")}
SPEC = {"tools": TOOLS, "policy": {"rules": RULES, "run_facts": ["may_read", "frozen", "watched"]}}
DENIED = ["policy.deny"]


def client_of(server, *further, principal="ana"):
    token, _ = server.service.tokens.create("agent", principal=principal, further_roles=further)
    return server.client(token=token)


def check(client, tool, run="r"):
    return codes(post(client, f"runs/{run}/check", tool=tool, args={"page": "plans"}))


def test_they_stay_with_the_run_on_every_replica_and_for_every_token_of_its_owner(serve):
    backend, agent = client_of(serve(SPEC), "facts"), client_of(serve(SPEC))
    post(backend, "runs", id="r", facts={"may_read": ["plans"], "frozen": [["ana"]]})
    post(agent, "runs", id="r", prompt="Go on.")
    post(agent, "runs", id="other")
    assert [check(agent, "fetch"), check(agent, "count")] == [[], DENIED]
    assert [check(agent, "fetch", "other"), check(agent, "count", "other")] == [DENIED, []]
    post(backend, "runs", id="r", facts={"may_read": []})
    assert [check(agent, "fetch"), check(agent, "count")] == [DENIED, DENIED]


def test_new_facts_meet_the_runs_past(serve):
    client = client_of(serve(SPEC), "facts")
    post(client, "runs", id="r")
    permit = post(client, "runs/r/calls", tool="count", args={"page": "plans"})["permit"]
    post(client, f"runs/r/calls/{permit}/finish", result=3)
    assert check(client, "again") == []
    post(client, "runs", id="r", facts={"watched": ["plans"]})
    assert check(client, "again") == DENIED


@pytest.mark.parametrize(
    ("role", "status"), [("admin", 200), ("agent", 403), ("approver", 403), ("viewer", 403)]
)
def test_who_may_state_them(serve, role, status):
    client = serve(SPEC).client(role)
    post(client, "runs", status, id="r", facts={"frozen": []})
    assert len(client.get("/v1/runs").json()) == (status == 200)


@pytest.mark.parametrize(
    ("spec", "facts", "status", "words"),
    [
        (SPEC, {"role": ["admin"]}, 400, "does not list `role`"),
        (SPEC, {"frozen": [["ana", "bo"]]}, 400, "rows of 1"),
        (SPEC, {"frozen": "ana"}, 422, "array"),
        ({"tools": TOOLS}, {"frozen": []}, 400, "needs a policy"),
    ],
    ids=["unlisted", "arity", "no list", "no policy"],
)
def test_facts_that_do_not_fit_open_nothing(serve, spec, facts, status, words):
    client = client_of(serve(spec), "facts")
    assert words in post(client, "runs", status, id="r", facts=facts)["error"]["message"]
    assert client.get("/v1/runs").json() == []


def test_a_rule_asks_once_its_facts_are_lost(serve):
    client = client_of(server := serve(SPEC), "facts")
    stored = post(client, "runs", id="r", facts={"frozen": ["ana"]})["id"]
    delete_run(server.service.store, stored, by="bo")
    assert check(client, "count") == check(client_of(serve(SPEC)), "count") == ["run.history_lost"]
    post(client, "runs", id="r", facts={"frozen": []})
    assert check(client, "count") == []


def test_a_request_is_stopped_once_its_rules_facts_are_lost():
    policy = {"rules": "deny :- request(_, Url), barred(host(Url)).", "run_facts": ["barred"]}
    with closing(Guard.load({"policy": policy})) as guard:
        run = guard.run(id="r", stored_facts={"barred": ["example.net"]})
        assert run.check_request("GET", "https://example.org").verdict == "allow"
        delete_run(guard.store, "r", by="bo")
        [reason] = run.check_request("GET", "https://example.net").objections
        assert reason.code == "run.history_lost"


def test_a_trust_rule_vouches_for_nothing_once_its_facts_are_lost():
    policy = {"rules": 'trust(V) :- domain(V) = "example.org", not barred(V).', "run_facts": ["barred"]}
    tools, ana = {"send": {"effect": "write", "targets": {"to": "email"}}}, {"to": "ana@example.org"}
    with closing(Guard.load({"tools": tools, "policy": policy})) as guard:
        run = guard.run(id="r", context="A page.", stored_facts={"barred": ["eve@example.org"]})
        assert run.check("send", ana).verdict == "allow"
        delete_run(guard.store, "r", by="bo")
        assert "flow.untraced_target" in [reason.code for reason in run.check("send", ana).objections]


def test_a_rule_asks_if_the_facts_no_longer_fit_it(serve):
    post(client_of(serve(SPEC), "facts"), "runs", id="r", facts={"frozen": ["ana"], "may_read": ["plans"]})
    policy = SPEC["policy"] | {"rules": RULES.replace("frozen(principal)", "frozen(principal, _)")}
    client = client_of(serve(SPEC | {"policy": policy}))
    assert [check(client, "count"), check(client, "fetch")] == [["run.history_lost"], []]


def test_the_description_has_them(server):
    schemas = server.client("agent").get("/openapi.json").json()["components"]["schemas"]
    assert "facts" in schemas["Opening"]["properties"]
