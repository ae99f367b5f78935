"""Signing in to the console: with a real OpenID Connect provider, with a token, and from a link."""

import html
import re
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
import yaml
from playwright.sync_api import expect

from checkrein import ApprovalRequired, Guard, SpecError
from checkrein.server.app import create_app
from checkrein.server.console import session
from checkrein.server.service import Service
from tests.identity_provider import USERS
from tests.server.conftest import listening

GROUPS = [
    {"group": "admins", "role": "admin", "all_tenants": True},
    {"group": "staff", "role": "approver"},
    {"group": "treasury", "also_roles": ["finance"]},
]
PEOPLE = USERS | {"dev": USERS["ben"] | {"email": "dev@example.org", "groups": ["staff", "treasury"]}}
PEOPLE["cleo"] = USERS["cleo"] | {"email_verified": True}
TOOLS = {"refund": {"effect": "spend", "approval": "always", "approver_role": "finance", "targets": {}}}


class Site:
    """Two replicas, which take turns behind one address. It is another site than the provider's."""

    def __init__(self, stack, provider, groups=GROUPS, claims=(), public=False, **sign_in):
        self.provider, self._stack, apps = provider, stack, []

        async def balance(scope, receive, send):
            if scope["type"] == "http":
                apps.reverse()
                await apps[0](scope, receive, send)

        self.url = stack.enter_context(listening(balance)).replace("127.0.0.1", "localhost")
        provider.configure(users=PEOPLE)
        kind = {"token_endpoint_auth_method": "none"} if public else {}
        client = provider.register(f"{self.url}/console/sign-in/callback", **kind)
        sign_in |= {"client_id": client["client_id"], "groups": groups}
        self.spec = {
            "version": 1,
            "tools": TOOLS,
            "identity": {
                "issuer": provider.issuer,
                "claims": dict(claims) or {"principal": "email", "tenant": "tenant"},
            },
            "console": {"url": self.url, "sign_in": sign_in | ({} if public else {"client_secret": "oidc"})},
            "network": {"exceptions": {"provider": {"hosts": ["127.0.0.1"], "surfaces": ["identity"]}}},
        }
        self.replicas = [stack.enter_context(closing(Service(self.spec))) for _ in range(2)]
        apps += map(create_app, self.replicas)
        self.service = self.replicas[0]
        if not public:
            self.service.guard.secrets.set("oidc", client["client_secret"])

    def reload(self):
        for service in self.replicas:
            service.reload(by="test")

    def browser(self):
        return self._stack.enter_context(httpx2.Client(base_url=self.url, trust_env=False, verify=False))

    def leave(self, browser, wanted="/console"):
        return browser.get("/console/sign-in/start", params={"next": wanted}).headers["location"]

    def sign_in(self, user, wanted="/console"):
        browser = self.browser()
        reply = browser.get(self.provider.sign_in(self.leave(browser, wanted), user))
        return SimpleNamespace(browser=browser, reply=reply, text=html.unescape(reply.text))

    def waiting(self, tenant="acme"):
        with pytest.raises(ApprovalRequired) as caught:
            self.service.guard.run("Refund it.", tenant=tenant).begin("refund", {})
        return caught.value.approval_id

    def records(self, kind):
        return [one for one in self.service.store.audit.records() if one["type"] == kind]


@pytest.fixture
def site(identity_provider):
    with ExitStack() as stack:
        yield lambda **settings: Site(stack, identity_provider, **settings)


def follow_from_another_site(page, link):
    async def chat(scope, receive, send):
        if scope["type"] == "http":
            await send(
                {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/html")]}
            )
            await send({"type": "http.response.body", "body": f'<a href="{link}">Open the call</a>'.encode()})

    with listening(chat) as url:
        page.goto(url)
        page.get_by_role("link").click()
        page.wait_for_url(link)


def csrf(reply):
    return re.search(r'name="csrf" value="(\w+)"', reply.text)[1]


@pytest.mark.parametrize("state", ["postgresql"], indirect=True)
def test_a_link_leads_through_the_provider_to_the_call_and_the_answer_names_the_person(state, site, phone):
    site, page = site(), phone
    id = site.waiting()
    link = f"{site.url}/console/approvals/{id}#main"
    follow_from_another_site(page, link)
    page.get_by_role("link", name="Sign in with 127.0.0.1").tap()
    page.get_by_label("User").fill("dev")
    page.get_by_role("button").tap()
    page.wait_for_url(link)
    with page.expect_response(lambda response: response.request.method == "POST"):
        page.get_by_role("button", name="Approve once").click()
    assert [one["approver"] for one in site.records("approval")] == ["dev@example.org"]
    [record] = site.records("sign_in")
    granted = [record[key] for key in ("principal", "role", "tenant", "further_roles")]
    assert granted == ["dev@example.org", "approver", "acme", ["finance"]]

    follow_from_another_site(page, f"{site.url}/console/approvals/{site.waiting()}")
    expect(page.get_by_role("button", name="Approve once")).to_be_visible()
    assert [cookie["name"] for cookie in page.context.cookies(link) if "sign_in" in cookie["name"]] == []


def test_somebody_in_no_mapped_group_is_told_so_and_a_token_still_leads_to_the_link(site, new_page):
    site, page = site(), new_page(java_script_enabled=False)
    link = f"{site.url}/console/activity?tool=a%2Fb&verdict=deny"
    follow_from_another_site(page, link)
    page.get_by_role("link", name="Sign in with").click()
    page.get_by_label("User").fill("cleo")
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("cleo@example.net, but none of your groups has access")
    assert [(one["principal"], one["outcome"]) for one in site.records("sign_in")] == [
        ("cleo@example.net", "refused")
    ]
    for token in ("crt_mistyped", site.service.tokens.create("viewer")[0]):
        page.get_by_label("Token").fill(token)
        page.get_by_label("Token").press("Enter")
        page.wait_for_url(f"{site.url}/console/sign-in" if token == "crt_mistyped" else link)
    for path in ("/", "/console/"):
        page.goto(site.url + path)
        assert page.url == f"{site.url}/console"


def test_groups_give_the_role_the_tenant_and_the_approvers_roles(site):
    site = site(public=True)
    ours, theirs = site.waiting("acme"), site.waiting("globex")

    def approve(user, id):
        browser = site.sign_in(user).browser
        form = {"action": "approve", "csrf": csrf(browser.get("/console"))}
        return browser.post(f"/console/approvals/{id}", data=form).status_code

    assert site.sign_in("ana").browser.get(f"/console/approvals/{theirs}").status_code == 200
    assert [approve("dev", theirs), approve("ben", ours), approve("dev", ours)] == [404, 403, 303]
    assert site.sign_in("ana").browser.get("/v1/approvals").status_code == 401


def test_the_first_group_with_a_role_decides_and_others_do_not_widen_it(site):
    site = site(
        groups=[
            {"group": "treasury", "tenant": "acme", "also_roles": ["legal"]},
            {"group": "treasury", "role": "viewer", "tenant": "globex", "agents": ["helper"]},
            {"group": "staff", "role": "admin", "also_roles": ["finance"]},
        ],
        claims={"principal": "sub"},
    )
    for user in ("dev", "ben"):
        site.sign_in(user)
    keys = ("principal", "role", "tenant", "agents", "further_roles")
    assert [[one.get(key) or None for key in keys] for one in site.records("sign_in")] == [
        ["dev", "viewer", "globex", ["helper"], None],
        ["ben", "admin", None, None, ["finance"]],
    ]


def test_claims_that_the_id_token_lacks_come_from_the_userinfo_endpoint(site):
    site = site()
    site.provider.configure(thin_id_tokens=True)
    assert "ben@example.org" in site.sign_in("ben").browser.get("/console").text
    assert "/me" in [event["path"] for event in site.provider.events()]


def test_a_sign_in_that_fails_says_why(site, caplog):
    site = site()
    ben = USERS["ben"]
    users = {"unverified": ben | {"email_verified": False}, "odd": ben | {"groups": [["staff"]]}}
    site.provider.configure(users=users | {"homeless": {key: ben[key] for key in ("email", "groups")}})
    for user, said in (
        ("nobody", "access_denied"),
        ("unverified", "is not verified"),
        ("odd", "must hold printable names"),
        ("homeless", "gave ben@example.org no <code>tenant"),
    ):
        tried = site.sign_in(user)
        assert (tried.reply.status_code, said in tried.text) == (403, True), user
        assert tried.browser.get("/console").status_code == 401
    site.service.guard.secrets.set("oidc", "out-of-date")
    assert "invalid_client" in site.sign_in("odd").text
    site.spec["network"] = {}
    site.reload()
    assert site.browser().get("/console/sign-in/start").status_code == 503
    assert "outside the network rules" in caplog.text


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(site):
    site = site()
    browser, other = site.browser(), site.browser()
    first, second = (site.leave(browser, wanted) for wanted in ("/console/runs", "/console/spend"))
    asked = parse_qs(urlsplit(first).query)
    assert asked["code_challenge_method"] == ["S256"]
    assert asked["scope"] == ["openid profile email groups"]
    back = site.provider.sign_in(first, "ben")
    [state] = parse_qs(urlsplit(site.leave(other)).query)["state"]
    assert other.get(back).status_code == 400
    assert "invalid_grant" in other.get(back.replace(asked["state"][0], state)).text  # by PKCE
    assert other.get("/console").status_code == 401

    assert browser.get(site.provider.sign_in(second, "ben")).headers["location"] == "/console/spend"
    assert browser.get(site.provider.sign_in(first, "ben")).headers["location"] == "/console/runs"
    assert browser.get(back).status_code == 400
    renonced = re.sub(r"nonce=\w+", "nonce=another", site.leave(other))
    assert "another sign-in" in other.get(site.provider.sign_in(renonced, "ben")).text
    for _ in range(9):
        site.leave(other)
    assert len([name for name in other.cookies if "sign_in" in name]) == 4


def test_a_session_ends_with_its_time_a_reset_a_revocation_or_the_mapping(site, monkeypatch):
    site = site(session_seconds=600)
    browser, tokens = site.sign_in("ben").browser, site.service.tokens

    def statuses():
        return {browser.get("/console").status_code for _ in site.replicas}

    assert statuses() == {200}
    with monkeypatch.context() as later:
        for service in site.replicas:
            later.setattr(service.store, "now", lambda: time.time() + 601)
        assert statuses() == {401}
    [entry] = tokens.all()
    tokens.revoke(entry.id)
    assert statuses() == {401}
    assert "has revoked the access of ben@example.org" in site.sign_in("ben").text
    tokens.reset(entry.id)
    assert statuses() == {401}
    browser = site.sign_in("ben").browser
    assert statuses() == {200}
    site.spec["console"]["sign_in"]["groups"] = GROUPS[:1]
    site.reload()
    assert statuses() == {401}


def test_signing_in_leads_only_to_a_page_of_the_console(site):
    site = site()
    token, browser = site.service.tokens.create("viewer")[0], site.browser()
    elsewhere = ["//example.org", "https://example.org/console", "/\\example.org", "/console.example.org"]
    unusable = [
        "/console/\r\nx: y",
        "/console/\\",
        "/console/é",
        "/console/sign-out",
        "/console/" + "a" * 3000,
    ]
    kept = ["/console/runs/a%2Fb?step=4#step-4", "/console?next=//example.org"]
    for wanted in (*elsewhere, *unusable, *kept):
        form = {"token": token, "next": wanted, "csrf": csrf(browser.get("/console/sign-in"))}
        assert browser.post("/console/sign-in", data=form).headers["location"] == (
            wanted if wanted in kept else "/console"
        )
    assert site.sign_in("ben", elsewhere[0]).reply.headers["location"] == "/console"
    turned_away = site.browser().post(
        "/console/approvals/x", headers={"Referer": f"{site.url}/console/runs?a=1"}
    )
    assert 'name="next" value="/console/runs?a=1"' in turned_away.text


def test_behind_a_proxy_the_consoles_own_address_is_served_with_secure_cookies(serve):
    client = serve({"console": {"url": "https://console.example.org/console/"}}).client()
    assert "Secure" in client.get("/console", headers={"Host": "console.example.org"}).headers["set-cookie"]
    assert "Secure" not in client.get("/console").headers["set-cookie"]
    assert session.SESSION not in client.get("/console/sign-in/start").headers["set-cookie"]


IDENTITY = {"identity": {"issuer": "https://id.example.org"}}


def console(*groups, url="https://console.example.org"):
    return {"console": {"url": url, "sign_in": {"client_id": "console", "groups": list(groups)}}}


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (console(*GROUPS), "identity.issuer"),
        ({"mcp": {"identity": {"resource": "https://mcp.example.org"}}}, "identity.issuer"),
        (IDENTITY | console(*GROUPS, url="http://console.example.org"), "HTTPS"),
        (IDENTITY | console(), "groups"),
        (IDENTITY | console({"group": "staff"}), "needs a `role`"),
        (IDENTITY | console({"group": "staff", "role": "agent"}), "viewer"),
        (IDENTITY | console({"group": "staff", "also_roles": ["admin"]}), "not a further role"),
        (IDENTITY | console(GROUPS[0] | {"tenant": "acme"}), "contradict"),
    ],
)
def test_bad_settings_do_not_load(spec, said):
    with pytest.raises(SpecError, match=said):
        Guard.load(spec)


def test_a_managed_gateway_keeps_its_provider():
    managed = {"managed_only": True, "identity": {"resource": "https://mcp.example.org"}}
    Path("base.yaml").write_text(yaml.safe_dump({"version": 1, "mcp": managed} | IDENTITY))
    assert Guard.load({"extends": ["base.yaml"]} | console(*GROUPS)).spec.settings.console.sign_in
    with pytest.raises(SpecError, match="managed_only"):
        Guard.load({"extends": ["base.yaml"], "identity": {"issuer": "https://other.example.org"}})
