"""Walks every route of the server, whoever added it."""

import re

import pytest
from starlette.routing import Route

from checkrein import UsageError
from checkrein.server import api
from checkrein.server.app import create_app
from checkrein.server.routing import PUBLIC, endpoint
from tests.server.conftest import ROLES

POLICY = {"name": "hushed.dl", "text": 'deny "Not this." :- call("fetch"), args.hushed == 1.'}
CALL = {"tool": "fetch", "args": {}}
BODIES = {
    "check_call": CALL,
    "begin_call": CALL,
    "finish_call": {"result": 1},
    "fail_call": {"error": "No."},
    "record_message": {"role": "user", "content": "Hello."},
    "mask_in_run": {"value": "Hello."},
}


def routes(server):
    return [(verb, route) for route in server.app.routes for verb in route.verbs]


def visit(client, verb, route, ids=lambda name, route: "nothing"):
    path = re.sub(r"{(\w+)}", lambda found: ids(found[1], route), route.path_format)
    body = {} if verb == "GET" or route.path.startswith("/console") else {"json": BODIES.get(route.name, {})}
    return client.request(verb, path, **body)


def is_turned_away(reply):
    return reply.status_code == 401 or reply.headers.get("location", "").startswith("/console/sign-in")


def test_only_health_metadata_and_sign_in_need_no_token(server):
    revoked, token = server.service.tokens.create("admin")
    server.service.tokens.revoke(token.id)
    mistyped = server.tokens["admin", None][:-8] + "0" * 8
    for client in (server.client(), server.client(token=revoked), server.client(token=mistyped)):
        let_in = {
            route.path for verb, route in routes(server) if not is_turned_away(visit(client, verb, route))
        }
        assert let_in == {
            "/v1/health",
            "/",
            "/console/",
            "/console/sign-in",
            "/console/sign-in/start",
            "/console/sign-in/callback",
            "/console/static/{name}",
            "/.well-known/oauth-protected-resource{path:path}",
        }


@pytest.mark.parametrize("role", ROLES)
def test_each_role_gets_in_where_its_routes_say(server, role):
    client, let_in = server.client(role, None), set()
    for verb, route in routes(server):
        if route.operation.roles != PUBLIC:
            reply = visit(client, verb, route)
            assert reply.status_code < 500, (verb, route.path)
            assert (reply.status_code != 403) == (role in route.operation.roles), (verb, route.path)
            let_in |= {(verb, route.path)} if reply.status_code != 403 else set()
    changes = {path for verb, path in let_in if verb != "GET"} - {"/console/sign-out"}
    if role == "agent":
        assert not [path for path in changes if re.search("approv|polic|reload", path)]
        assert not [path for _, path in let_in if re.search("^/console|audit|metrics", path)]
    elif role != "admin":
        assert {"approvals" in path for path in changes} == ({True} if role == "approver" else set())


@pytest.mark.parametrize("role", ROLES)
def test_another_tenants_ids_look_as_if_they_did_not_exist(server, role):
    owner, admin = server.client("agent"), server.client("admin")
    run = owner.post("/v1/runs", json={"id": "hushed-run", "prompt": "hushed words"}).json()["id"]
    permit = owner.post(f"/v1/runs/{run}/calls", json=CALL).json()["permit"]
    waiting = owner.post(f"/v1/runs/{run}/calls", json={"tool": "refund", "args": {"to": "hushed"}}).json()
    real = {
        "run": run,
        "permit": permit,
        "approval": waiting["approval"],
        "decision": waiting["decision"]["id"],
    }
    real["digest"] = admin.post("/v1/policies", json=POLICY).json()["digest"]
    unreal = {name: value[:-6] + "abcdef" for name, value in real.items()}

    def among(ids):
        def find(name, route):
            if name == "id":
                name = "run" if "/runs/" in route.path else "approval"
            return ids[name] if name not in ("host", "name", "path") else "nothing"

        return find

    def state():
        paths = ("audit?limit=1000", "approvals", "policies", f"runs/{run}", f"runs/{run}/events")
        return [admin.get(f"/v1/{path}").json() for path in paths]

    before, stranger = state(), server.client(role, "globex")
    for verb, route in routes(server):
        reply = visit(stranger, verb, route, among(real))
        assert reply.status_code < 500, (verb, route.path)
        assert not [text for text in ("hushed", "acme", *real.values()) if text in reply.text], route.path
        if route.param_convertors:
            other = visit(stranger, verb, route, among(unreal))
            assert reply.status_code in (403, 404), (verb, route.path)
            assert (reply.status_code, reply.text) == (other.status_code, other.text), (verb, route.path)
    assert state() == before
    assert owner.post(f"/v1/runs/{run}/calls/{permit}/finish", json={"result": 1}).is_success


def test_a_route_cannot_be_added_without_roles(server, monkeypatch):
    with pytest.raises(UsageError, match="roles"):
        endpoint("GET", "/v1/open", roles=(), summary="Open")(print)
    monkeypatch.setattr(api, "ROUTES", [Route("/v1/open", print)])
    with pytest.raises(UsageError, match="roles"):
        create_app(server.service)
