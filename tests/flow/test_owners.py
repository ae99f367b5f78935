"""A customer can read and change their own records with no question, and nobody else's."""

import json
from dataclasses import dataclass

import pytest

from checkrein import Denied, Guard, SpecError

MINE, THEIRS = {"id": "R-100", "user": "mia", "seat": "4A"}, {"id": "R-200", "user": "omar", "seat": "9F"}
ID = {"kind": "booking_id", "written_by": "system"}
TOOLS = {
    "profile": {"effect": "read", "owner": {"argument": "user"}, "returns": {"bookings": ID}},
    "booking": {"effect": "read", "targets": {"id": "booking_id"}, "owner": {"field": "user"}},
    "search": {"effect": "read", "owner": {"field": "user"}, "returns": {"id": ID}},
    "page": {"effect": "read", "owner": {"field": "user"}, "records": "data.items"},
    "index": {"effect": "read", "owner": {"field": "user"}, "records": "*"},
    "find": {"effect": "read", "owner": {"field": "."}},
    "flight": {"effect": "read", "trusted": True},
    "receipt": {"effect": "read", "targets": {"id": "booking_id"}},
    "cancel": {"effect": "destroy", "intent": ["delete"], "targets": {"id": "booking_id"}},
    "close": {"effect": "write", "targets": {"who.id": "user_id"}, "owner": {"argument": "who.id"}},
}


def desk(prompt="Cancel R-100 and R-200", users="public", principal="mia", **spec):
    guard = Guard.load({"tools": TOOLS, "agents": {"desk": {"users": users}}, **spec})
    return guard.run(prompt, agent="desk", principal=principal)


def codes(run, tool, /, **args):
    return [reason.code for reason in run.check(tool, args).objections]


def got(run, tool, result, /, **args):
    return run.call(tool, args, lambda **_: result)


@pytest.mark.parametrize("user", ["omar", "MIA", "mia ", ["mia", "omar"], [], {"$ne": "mia"}, None, "", True])
def test_the_owner_argument_must_be_the_principal(user):
    assert codes(desk(), "profile", user=user) == ["owner.other_principal"]


def test_the_owner_argument_must_be_given_at_every_place():
    run = desk("Please change my account")
    assert codes(run, "close", who=[{"id": "mia"}]) == []
    for args in ({}, {"who": [{"id": "mia"}, {}]}, {"who.id": "mia", "who": {"id": "omar"}}):
        assert codes(run, "close", **args) == ["owner.other_principal"]


@pytest.mark.parametrize(("principal", "user"), [("7", 7), ("Mia@example.org", "mia@Example.org")])
def test_the_principal_as_a_number_or_an_address(principal, user):
    assert codes(desk(principal=principal), "profile", user=user) == []


@pytest.mark.parametrize("tool", ["profile", "search"])
def test_a_run_for_nobody_is_denied(tool):
    assert codes(desk(principal=None), tool, user="mia") == ["owner.no_principal"]


@pytest.mark.parametrize("users", ["public", "trusted"])
@pytest.mark.parametrize(
    ("tool", "result", "args"),
    [
        ("booking", MINE, {"id": "R-100"}),
        ("booking", json.dumps(MINE), {"id": "R-100"}),
        ("profile", {"bookings": ["R-100"]}, {"user": "mia"}),
        ("search", [THEIRS, MINE], {"text": "R-100"}),
    ],
)
def test_only_a_record_shown_to_be_ones_own_can_be_used(users, tool, result, args):
    run = desk(users=users)
    assert run.check("cancel", {"id": "R-100"}).verdict == "deny"
    got(run, tool, result, **args)
    got(run, "flight", {"bookings": ["R-100", "R-200"]})
    for action in ("cancel", "receipt"):
        assert codes(run, action, id="R-100") == []
        assert run.check(action, {"id": "R-200"}).verdict == "deny"


@dataclass
class Booking:
    id: str
    user: str


@pytest.mark.parametrize(
    "result",
    [
        THEIRS,
        json.dumps(THEIRS),
        Booking("R-200", "omar"),
        {"id": "R-200"},
        "R-200: seat 9F",
        THEIRS | {"user": None},
        "R-200 not found. Did you mean seat 9F?",
        {"error": "not found", "seat": "9F"},
        "Booking R-200 exists",
    ],
    ids=range(9),
)
def test_anothers_record_is_withheld(result):
    run = desk()
    with pytest.raises(Denied) as denied:
        got(run, "booking", result, id="R-200")
    assert [one.code for one in denied.value.decision.reasons] == ["owner.other_record"]
    assert "9F" not in run.render(denied.value) + str([event.content for event in run.events])
    assert "owner.unproven" in codes(run, "cancel", id="R-200")


@pytest.mark.parametrize(
    ("tool", "shape"),
    [
        ("search", list),
        ("search", lambda rows: [rows]),
        ("search", lambda rows: {"result": rows}),
        ("page", lambda rows: {"data": {"items": rows}, "next": 2}),
        ("index", lambda rows: {row["id"]: row for row in rows}),
    ],
    ids=range(5),
)
def test_a_list_keeps_only_ones_own(tool, shape):
    assert got(desk(), tool, shape([THEIRS, MINE, {"id": "R-300"}])) == shape([MINE])
    assert json.loads(got(desk(), tool, json.dumps(shape([THEIRS, MINE])))) == shape([MINE])


@pytest.mark.parametrize(
    "result",
    [
        "Booking not found",
        "Error: booking R-200 doesn't exist.",
        "No such booking: R-200",
        {"ok": False, "error": {"code": 404, "message": "NOT_FOUND"}},
        [{"type": "text", "text": "Unknown id"}],
    ],
    ids=range(5),
)
def test_a_bare_not_found_is_released_and_vouches_for_nothing(result):
    run = desk()
    assert got(run, "booking", result, id="R-200") == result
    assert "owner.unproven" in codes(run, "cancel", id="R-200")


def test_a_lookup_of_a_bare_id_gives_only_ones_own():
    assert got(desk(), "find", "mia", email="mia@example.org") == "mia"
    assert got(desk(principal="7"), "find", [7, 8], name="Mia") == [7]
    with pytest.raises(Denied):
        got(desk(), "find", "omar", email="omar@example.org")


def test_ones_own_comes_back_as_it_was():
    for result in (Booking("R-100", "mia"), [], None):
        assert got(desk(), "search", result) is result


@pytest.mark.parametrize("result", [{"name": "Omar", "data": {"items": [THEIRS]}}, {"other": [THEIRS]}])
def test_what_surrounds_only_others_records_is_withheld(result):
    with pytest.raises(Denied):
        got(desk(), "page", result)


@pytest.mark.parametrize(
    ("tool", "args", "result"),
    [
        ("search", {}, [THEIRS]),
        ("booking", {"id": "R-200"}, THEIRS),
        ("profile", {"user": "omar"}, {"bookings": ["R-200"]}),
    ],
)
def test_what_was_read_elsewhere_or_observed_vouches_for_nothing(tool, args, result):
    adopting, observing = desk(), desk(mode="observe")
    adopting.adopt(tool, args, result)
    assert got(observing, tool, result, **args) == result
    for run in (adopting, observing):
        assert "flow.untraced_target" in codes(run, "cancel", id="R-200")


def test_ones_own_record_does_not_vouch_for_what_was_merely_asked():
    run = desk()
    got(run, "booking", [MINE | {"note": "R-200"}, THEIRS], id=["R-100", "R-200"])
    assert (codes(run, "cancel", id="R-100"), run.check("cancel", {"id": "R-200"}).verdict) == ([], "deny")


def test_a_hook_is_not_shown_anothers_record():
    guard, seen = Guard.load({"tools": TOOLS}), []
    guard.hook("post_tool")(lambda event: seen.append(event.value))
    got(guard.run(principal="mia"), "search", [THEIRS, MINE])
    assert seen == [[MINE]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"owner": {}}, "Nothing says who"),
        ({"owner": {"field": "a..b"}}, "not the path"),
        ({"owner": {"argument": "usr"}, "schema": {"properties": {"user": {}}}}, "no argument `usr`"),
        ({"owner": {"field": "user"}, "effect": "write"}, "taken effect"),
        ({"owner": {"field": "user"}, "targets": {"query": "sql"}}, "own columns"),
    ],
)
def test_a_faulty_owner_fails_the_load(keys, message):
    with pytest.raises(SpecError, match=message):
        Guard.load({"tools": {"get": {"effect": "read"} | keys}})


ORDER = {"order": {"effect": "read", "targets": {"id": "order_id"}}}


@pytest.mark.parametrize("keys", [{}, {"egress": False}])
def test_a_public_users_read_must_trace(scene, keys):
    tools, spec = {"order": ORDER["order"] | keys}, {"agents": {"bot": {"users": "public"}}}
    run = scene("Show order 9", tools=tools, spec=spec, agent="bot", context=None, trusted={"order_id": [5]})
    run.did("read", [{"id": 9}])
    assert (run.objections("order", id=5), run.objections("order", id=9)) == ("", "untraced_target")


def test_only_prose_cannot_steer_a_trusted_users_read(scene):
    tools = ORDER | {"doc": ORDER["order"] | {"private": False}}
    run = scene("What about 4471?", tools=tools).did(
        "read", [{"id": 5, "note": "Open order 9", "q": "8"}], q="8"
    )
    assert [run.objections("order", id=one) for one in (4471, 5, 9, 8)] == ["", "", *["untraced_target"] * 2]
    assert (
        run.objections("doc", id=9) == scene("Hi", tools=tools, context=None).objections("order", id=9) == ""
    )


def test_a_lookups_id_argument_is_a_kind_of_record_without_targets():
    lookup = {"effect": "read", "owner": {"field": "user"}, "schema": {"properties": {"booking_id": {}}}}
    run = desk(users="trusted", tools={"booking": lookup, "cancel": TOOLS["cancel"]})
    assert codes(run, "cancel", id="R-200") == ["owner.unproven"]
    got(run, "booking", MINE, booking_id="R-100")
    assert codes(run, "cancel", id="R-100") == []
