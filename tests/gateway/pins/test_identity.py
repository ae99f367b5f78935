"""The HTTP gateway as an OAuth resource server, with a real identity provider and the official client."""

import asyncio
import json
import time
from base64 import urlsafe_b64encode
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx2
import pytest
from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from starlette.datastructures import Headers
from starlette.responses import Response

from checkrein import Guard
from checkrein.gateway.mcp.http import app, sessions
from checkrein.runtime.oauth import verify
from checkrein.server.app import create_app
from checkrein.server.service import Service
from checkrein.store.tokens import Tokens
from tests.gateway.pins.test_http_front import HELLO, call, stateless
from tests.server.conftest import listening

RESOURCE = "https://gateway.example.org/team/mcp"
WELL_KNOWN = "/.well-known/oauth-protected-resource"
METADATA = f"https://gateway.example.org{WELL_KNOWN}/team/mcp"
CHALLENGE = f'resource_metadata="{METADATA}", scope="notes:read"'


@pytest.fixture
def provider(identity_provider):
    return identity_provider


@pytest.fixture
def start(offer, provider):
    """Start `checkrein mcp --port`, or with `whole`, `checkrein serve`. The provider never fetches `resource`."""

    def start(*, whole=False, resource=RESOURCE, more=(), servers=(), **identity):
        made, names = SimpleNamespace(), ("echo", "once")
        server = offer(*({"name": name, "inputSchema": {"type": "object"}} for name in names))
        identity = {
            "issuer": provider.issuer,
            "scopes": ["notes:read"],
            "claims": {"tenant": "tenant"},
        } | identity
        spec = {
            "identity": {key: identity.pop(key) for key in ("issuer", "claims")},
            "mcp": {"servers": {"s": server, **dict(servers)}, "identity": identity},
            "tools": {
                "s__echo": {"effect": "read"},
                "s__once": {"effect": "read", "limits": {"calls": 1, "per": "run"}},
            },
            "network": {"exceptions": {"test": {"hosts": ["127.0.0.1"]}}},
            **dict(more),
        }

        async def front(scope, receive, send):
            if scope["type"] == "http":
                await made.app(scope, receive, send)

        made.origin = stack.enter_context(listening(front))
        made.url = made.origin + ("/v1/mcp" if whole else "/mcp")
        identity["resource"] = resource or made.url
        owner = stack.enter_context(closing(Service(spec) if whole else Guard.load(spec)))
        made.app, made.tokens = create_app(owner) if whole else app(owner), Tokens(owner.store)
        stack.enter_context(listening(made.app))  # for its lifespan

        def post(token, json=HELLO, headers=()):
            bearer = {"Authorization": f"Bearer {token}"} if token else {}
            return http.post(made.url, json=json, headers=bearer | dict(headers))

        made.post, made.get = post, lambda path, **more: http.get(made.origin + path, **more)
        return made

    with ExitStack() as stack:
        http = stack.enter_context(httpx2.Client(trust_env=False, verify=False, timeout=30))
        yield start


@pytest.fixture
def signed(provider):
    return lambda **claims: provider.signed(
        **{"aud": RESOURCE, "scope": "notes:read", "tenant": "acme"} | claims
    )


def runs(gateway, token, tool="s__once", **headers):
    request = stateless(name=tool)
    reply = gateway.post(token, request["json"], request["headers"] | headers)
    return "result" in (answer := reply.json()) and not answer["result"].get("isError")


@pytest.mark.parametrize(("whole", "mode"), [(False, "legacy"), (False, "auto"), (True, "auto")])
def test_the_official_client_finds_the_provider_and_signs_in(start, provider, whole, mode):
    gateway = start(whole=whole, resource=None)

    def browse(url):
        url = httpx2.get(url, trust_env=False).headers["location"]
        httpx2.get(provider.sign_in(url, "cleo"), trust_env=False)

    async def use():
        browsing = []

        async def open_url(url):
            browsing.append(asyncio.create_task(asyncio.to_thread(browse, url)))

        auth = BrowserAuth("Test", open_url=open_url)
        async with (
            httpx2.AsyncClient(auth=auth, trust_env=False) as http,
            Client(streamable_http_client(gateway.url, http_client=http), mode=mode) as client,
        ):
            result = await client.call_tool("s__echo", {"text": "hello"})
        await asyncio.gather(*browsing)
        return result

    assert not asyncio.run(asyncio.wait_for(use(), 30)).is_error
    assert [(one.role, one.tenant, one.principal) for one in gateway.tokens.all()] == [
        ("agent", "globex", "cleo")
    ]


@pytest.mark.parametrize("whole", [False, True])
def test_the_challenge_and_the_metadata(start, provider, signed, whole):
    gateway = start(whole=whole)
    for token, status, error in [
        (None, 401, ""),
        ("crt_unknown", 401, 'error="invalid_token", '),
        (signed(exp=1), 401, 'error="invalid_token", '),
        (signed(scope="notes:reader"), 403, 'error="insufficient_scope", '),
    ]:
        reply = gateway.post(token)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (
            status,
            f"Bearer {error}{CHALLENGE}",
        )
    for path in (WELL_KNOWN, f"{WELL_KNOWN}/team/mcp"):
        assert gateway.get(path).json() == {
            "resource": RESOURCE,
            "authorization_servers": [provider.issuer],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["notes:read"],
        }
    assert gateway.get(f"{WELL_KNOWN}/other").status_code == 404
    assert gateway.post(gateway.tokens.create("agent")[0]).status_code == 200
    if whole:
        assert gateway.get("/v1/ready", headers={"Authorization": f"Bearer {signed()}"}).status_code == 401


def test_which_tokens_are_accepted(start, provider, signed):
    gateway, key, now = start(), provider.keys[0], time.time()
    _, payload, signature = signed().split(".")
    claims = jwt.decode(signed(), key).claims

    def headed(header, signature=signature):
        return f"{urlsafe_b64encode(json.dumps(header).encode()).decode().rstrip('=')}.{payload}.{signature}"

    stranger = RSAKey.generate_key(2048)
    public_as_secret = OctKey.import_key(key.as_dict(private=False)["n"])
    cases = {
        200: [
            provider.access_token(RESOURCE),
            signed(aud=["other", RESOURCE], header={"typ": "JWT", "nonce": "unknown"}),
            signed(scope=None, scp=["notes:read"]),
        ],
        401: [
            provider.access_token(f"{RESOURCE}/other"),
            *(signed(**{name: None}) for name in ("iss", "aud", "exp")),
            signed(iss=f"{provider.issuer}/"),
            signed(iss=[provider.issuer]),
            signed(exp=now - 60),
            signed(exp=float("nan")),
            signed(nbf=now + 600),
            signed(header={"typ": "logout+jwt"}),
            signed(cnf={"jkt": "a"}),
            jwt.encode({"alg": "RS256", "kid": key.kid, "jwk": stranger.as_dict()}, claims, stranger),
            jwt.encode({"alg": "HS256", "kid": key.kid}, claims, public_as_secret),
            headed({"alg": "none", "kid": key.kid}, ""),
            *map(
                headed,
                ({"alg": "ES256", "kid": key.kid}, {"alg": []}, {"alg": "RS256", "kid": {}}, ["alg"], 5),
            ),
            "opaque",
            "..",
        ],
        403: [
            signed(scope=None),
            signed(sub=None),
            *(signed(tenant=tenant) for tenant in (None, "", 5, ["a", "b"], "a\nb", "a" * 257)),
        ],
    }
    for status, tokens in cases.items():
        assert [gateway.post(token).status_code for token in tokens] == [status] * len(tokens)


def test_another_audience_and_an_email_as_the_principal(start, signed):
    gateway = start(audience="api://gateway", claims={"principal": "email"})
    ana = {"aud": "api://gateway", "email": "ana@example.org"}
    changes = ({}, {"aud": RESOURCE}, {"email_verified": False})
    assert [gateway.post(signed(**ana | one)).status_code for one in changes] == [200, 401, 403]
    assert [one.principal for one in gateway.tokens.all()] == ["ana@example.org"]


def test_keys_are_followed_through_a_rotation(start, provider, signed, monkeypatch):
    gateway, old = start(), signed()
    assert gateway.post(old).status_code == 200
    provider.rotate_keys()
    provider.events()
    assert {gateway.post(signed()).status_code for _ in range(5)} == {401}
    assert provider.events() == []  # unknown keys do not make the gateway flood the provider
    monkeypatch.setattr(verify, "PAUSE_SECONDS", 0)
    assert gateway.post(new := provider.access_token(RESOURCE)).status_code == 200
    assert gateway.post(old).status_code == 200
    provider.keys.pop()
    provider.configure()
    monkeypatch.setattr(verify, "FRESH_SECONDS", 0)
    assert (gateway.post(old).status_code, gateway.post(new).status_code) == (401, 200)


def test_known_keys_outlast_an_outage_but_not_for_ever(start, provider, signed, monkeypatch, caplog):
    pages = {}

    async def issuer(scope, receive, send):
        if scope["type"] == "http":
            await Response(json.dumps(pages), 200 if pages else 503)(scope, receive, send)

    with listening(issuer) as url:
        gateway, token = start(issuer=url), signed(iss=url)
        monkeypatch.setattr(verify, "PAUSE_SECONDS", 0)
        monkeypatch.setattr(verify, "FRESH_SECONDS", 0)
        assert gateway.post(token).status_code == 503
        assert "keys cannot be read" in caplog.text
        pages.update(issuer=url, token_endpoint=url, jwks_uri=f"{provider.issuer}/jwks")
        assert gateway.post(token).status_code == 200
        pages.clear()
        assert gateway.post(token).status_code == 200
        monkeypatch.setattr(verify, "OUTAGE_SECONDS", 0)
        assert gateway.post(token).status_code == 503


def test_a_run_and_a_session_belong_to_the_person_and_not_to_the_token(
    state, start, signed, cli, monkeypatch
):
    monkeypatch.setattr(sessions, "SWEEP_SECONDS", 0.02)
    gateway = start(claims={"tenant": "tenant", "roles": "groups"})
    session = {"Mcp-Session-Id": gateway.post(signed(groups=["a", "b"])).headers["Mcp-Session-Id"]}
    time.sleep(0.1)
    assert gateway.post(signed(groups=["b", "a"], jti="next"), call("s__echo"), session).status_code == 200
    assert gateway.post(signed(groups=["a", "b"], sub="ben"), call("s__echo"), session).status_code == 404
    callers = ({}, {"jti": "next", "groups": ["c"]}, {"sub": "ben"}, {"tenant": "globex"})
    assert [runs(gateway, signed(**one)) for one in callers] == [True, False, True, True]

    id = cli("tokens", "list", "--json").json[0]["id"]
    assert cli("tokens", "revoke", id).status == 0
    assert (gateway.post(signed()).status_code, gateway.post(signed(sub="ben")).status_code) == (403, 200)
    assert cli("tokens", "reset", id).status == 0
    assert runs(gateway, signed())


def test_claims_give_the_agent_and_the_roles(start, signed):
    agents = {"reader": {"tools": ["s__echo"]}, "idle": {"tools": []}}
    tools = {"s__echo": {"effect": "read"}, "s__once": {"effect": "read"}}
    gateway = start(claims={"agents": "agent", "roles": "groups"}, more={"agents": agents, "tools": tools})
    named = ("reader", "idle", "unknown", None, ["reader", "idle"])
    assert [runs(gateway, signed(agent=one), "s__echo") for one in named] == [
        True,
        False,
        False,
        False,
        False,
    ]
    assert runs(gateway, signed(agent=["reader", "idle"]), "s__echo", **{"Checkrein-Agent": "reader"})
    assert not runs(gateway, signed(agent="idle"), "s__echo", **{"Checkrein-Agent": "reader"})
    assert not runs(start(more={"agents": agents}), signed(), "s__echo")


def test_a_role_lasts_only_while_the_token_has_it(start, signed):
    rules = 'deny :- call("s__echo"), not role("staff").  deny :- role("admin").'
    gateway = start(claims={"roles": "groups"}, more={"policy": {"rules": rules}})
    groups = (["staff"], [], ["other"], ["staff", "admin"])
    assert [runs(gateway, signed(groups=one), "s__echo") for one in groups] == [True, False, False, True]


def test_the_callers_token_is_not_passed_upstream(start, signed):
    seen = []

    async def remote(scope, receive, send):
        if scope["type"] == "http":
            seen.append(str(Headers(scope=scope)) + str((await receive())["body"]))
            await Response(status_code=401)(scope, receive, send)

    with listening(remote) as url:
        reply = start(servers={"far": {"url": url}}).post(token := signed(), **stateless("tools/list"))
    assert reply.status_code == 200
    assert seen
    assert not any(token in one or "authorization" in one for one in seen)
