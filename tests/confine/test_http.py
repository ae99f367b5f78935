import asyncio
import gzip
import json
import socket
import ssl
import threading
import time
import tracemalloc
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import httpx2
import openai
import pytest
import trustme

from checkrein import Denied, Guard, UsageError
from checkrein.confine.egress import BINDING_HEADER, Egress
from checkrein.confine.http import async_client, client
from checkrein.confine.urls import UrlRules
from checkrein.core.decision import Decision
from checkrein.core.mode import MODES
from checkrein.spec.load import load_spec

LOCAL = {"exceptions": {"test": {"hosts": ["127.0.0.1"]}}}
KEYED = {"credentials": {"a": {"hosts": ["a.test"], "secret": "a_key"}}}
NAMED = {"exceptions": {"test": {"hosts": ["a.test", "b.test"]}}}
SECRET = "invented-" + "value"


def limits(**keys):
    return {"surfaces": {"tools": keys}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append({name.lower(): value for name, value in self.headers.items()})
        reply = self.server.replies.get(self.path, http(b"ok"))
        with suppress(OSError):
            for part in [reply] if isinstance(reply, bytes) else reply:
                self.wfile.write(part)

    do_GET = do_POST = do_HEAD = answer  # noqa: N815


def http(body, status=200, **headers):
    fields = {"content_length": len(body), **headers}
    lines = "".join(f"{k.replace('_', '-')}: {v}\r\n" for k, v in fields.items() if v is not None)
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body


def drip(start):
    yield start
    for _ in range(150):
        time.sleep(0.02)
        yield b"x"


@pytest.fixture(autouse=True)
def serve(monkeypatch):
    """Starts servers on loopback. Any other connection, and any real look-up, fails the test unsent."""
    servers, strays = [], []
    connect, getaddrinfo = socket.socket.connect, socket.getaddrinfo

    def only_if(expected, target):
        if not expected:
            strays.append(target)
            pytest.fail(f"Tried to reach {target}.")

    def fenced_connect(sock, address):
        only_if(address in [server.server_address for server in servers], address)
        return connect(sock, address)

    def fenced_getaddrinfo(host, *args, **options):
        only_if(host == "127.0.0.1", host)
        return getaddrinfo(host, *args, **options)

    monkeypatch.setattr(socket.socket, "connect", fenced_connect)
    monkeypatch.setattr(socket.socket, "connect_ex", fenced_connect)
    monkeypatch.setattr(socket, "getaddrinfo", fenced_getaddrinfo)
    monkeypatch.setattr(socket, "getfqdn", str)

    def start(replies=None, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.replies, server.seen, server.handle_error = replies or {}, [], lambda *_: None
        server.url = f"{'https' if tls else 'http'}://a.test:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
    assert not strays


@pytest.fixture(scope="module")
def tls():
    authority = trustme.CA()
    serving, trusting = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("a.test").configure_cert(serving)
    authority.configure_trust(trusting)
    return serving, trusting


def loopback(host, port):
    return ["127.0.0.1"]


class Caller:
    """One guarded client, sync or async, and what it recorded."""

    def __init__(self, runner, network, *, resolver=loopback, enforce=True, secret=SECRET, **options):
        self.runner, self.codes, self.threads = runner, [], set()
        self.enforce = enforce
        egress = Egress(
            UrlRules(load_spec({"network": LOCAL | network})),
            self.noting(resolver),
            "tools",
            lambda: None,
            self.noting(self.admit),
            self.noting(self.refuse),
            self.noting(lambda name: secret),
            self.noting(lambda method, href: f"{method} {href}"),
            MODES["enforce" if enforce else "observe"],
        )
        self.client = (async_client if runner else client)(egress, **options)

    def noting(self, function):
        return lambda *args: self.threads.add(threading.current_thread()) or function(*args)

    def admit(self, method, href, reasons, content):
        self.codes += [reason.code for reason in reasons]
        if reasons and self.enforce:
            raise Denied(Decision.of(reasons))

    def refuse(self, method, href, reason):
        self.codes.append(reason.code)
        return Denied(Decision.of([reason]))

    def get(self, url, method="GET", **options):
        response = self.client.request(method, url, **options)
        return self.runner.run(response) if self.runner else response

    @contextmanager
    def refusing(self, code):
        with pytest.raises(Denied) as denied:
            yield
        assert denied.value.decision.reasons[0].code == self.codes[-1] == f"network.{code}"


@pytest.fixture(params=["sync", "async"])
def caller(request):
    made = []
    with asyncio.Runner() as runner:

        def make(network=None, **options):
            made.append(Caller(runner if request.param == "async" else None, network or {}, **options))
            return made[-1]

        yield make
        for one in made:
            if one.runner:
                runner.run(one.client.aclose())
                assert threading.current_thread() not in one.threads, "Blocking work ran on the event loop."
            else:
                one.client.close()


def test_an_answer_that_changes_is_vetted_again(serve, caller):
    server = serve({"/": http(b"first", connection="close")})
    answers = [["127.0.0.1"], ["10.0.0.5"]]
    web = caller(resolver=lambda *_: answers.pop(0))
    assert web.get(server.url).text == "first"
    assert len(answers) == 1
    with web.refusing("address"):
        web.get(server.url)
    assert len(server.seen) == 1


def test_failed_resolution_denies(caller):
    def failing(host, port):
        raise socket.gaierror

    web = caller(resolver=failing)
    with web.refusing("unresolved"):
        web.get("https://a.test")


@pytest.mark.parametrize(
    ("location", "code"),
    [
        ("http://inside.test/", "address"),
        ("http://0xa.0.0.5/", "address"),
        ("http://unlisted.example/", "host"),
        ("ftp://a.test/", "scheme"),
        ("http://ana:pw@a.test/", "url"),
    ],
)
def test_a_redirect_is_checked_afresh(serve, caller, location, code):
    server = serve({"/": http(b"", 302, location=location)})
    web = caller(
        {"allow": ["*.test", "10.0.0.0/8"]},
        resolver=lambda host, port: ["127.0.0.1" if host == "a.test" else "10.0.0.5"],
    )
    with web.refusing(code):
        web.get(server.url)


def test_credentials_stop_at_another_origin_and_do_not_come_back(serve, caller):
    server = serve()
    server.replies |= {
        "/": http(b"", 302, location="/same"),
        "/same": http(b"", 302, location=server.url.replace("a.test", "b.test") + "/away"),
        "/away": http(b"", 302, location=server.url + "/back"),
    }
    response = caller(NAMED | KEYED | {"bind": ["*.test"]}).get(server.url, headers={"X-Own": "mine"})
    sent = [[seen.get(h) for h in ("authorization", "x-own", BINDING_HEADER.lower())] for seen in server.seen]
    assert sent == [
        [f"Bearer {SECRET}", "mine", f"GET {server.url}/"],
        [f"Bearer {SECRET}", "mine", f"GET {server.url}/same"],
        [None] * 3,
        [None] * 3,
    ]
    assert not any("authorization" in hop.request.headers for hop in [*response.history, response])


def test_certificates_are_checked_against_the_name(serve, caller, tls):
    server = serve(tls=tls[0])
    web = caller(KEYED, verify=tls[1], secret=SECRET + "\r\n")
    assert web.get(server.url, headers={"Host": "b.test", "Authorization": "placeholder"}).text == "ok"
    assert server.seen[0]["authorization"] == f"Bearer {SECRET}"
    assert server.seen[0]["host"] == f"a.test:{server.server_port}"
    with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        web.get(server.url.replace("a.test", "b.test"), extensions={"sni_hostname": "a.test"})
    with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        caller().get(server.url)
    with pytest.raises(UsageError, match="always checked"):
        caller(verify=False)
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("network", "headers", "secret", "code"),
    [
        (KEYED, {}, SECRET, "cleartext"),
        (KEYED | NAMED, {}, "two\nlines", "secret"),
        ({}, {BINDING_HEADER: "forged"}, SECRET, "header"),
        ({}, {"Upgrade": "websocket"}, SECRET, "upgrade"),
        (limits(refuse_headers=["X-Session"]), {"x_session": "1"}, SECRET, "header"),
        (limits(refuse_credentials=True), {"Authorization": "own"}, SECRET, "credentials"),
        (limits(refuse_credentials=True), {"X-Goog-Api-Key": "own"}, SECRET, "credentials"),
    ],
)
def test_refused_before_sending(serve, caller, network, headers, secret, code):
    server, web = serve(), caller(network, secret=secret)
    with web.refusing(code):
        web.get(server.url, headers=headers)
    assert server.seen == []


def test_a_servers_cookie_does_not_lock_the_caller_out(serve, caller):
    server, web = serve({"/": http(b"ok", set_cookie="a=1")}), caller(limits(refuse_credentials=True))
    assert [web.get(server.url).text for _ in range(2)] == ["ok", "ok"]


def test_proxies_in_the_environment_are_ignored(serve, caller, monkeypatch):
    server, proxy = serve(), serve()
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
    assert caller().get(server.url).text == "ok"
    assert proxy.seen == []


FULL = b"x" * 100_000


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [
        (FULL, {}, None),
        (gzip.compress(FULL), {"content_encoding": "gzip"}, None),
        (gzip.compress(FULL[:50_000]) * 2, {"content_encoding": "GZIP"}, None),
        (zlib.compress(FULL), {"content_encoding": "deflate"}, None),
        (FULL + b"x", {}, "max_bytes"),
        (b"x", {"content_length": len(FULL) + 1, "connection": "close"}, "max_bytes"),
        (FULL * 2, {"content_length": None}, "max_bytes"),
        (gzip.compress(FULL + b"x"), {"content_encoding": "gzip"}, "max_bytes"),
        (gzip.compress(gzip.compress(FULL)), {"content_encoding": "gzip, gzip"}, "encoding"),
        (b"x", {"content_encoding": "zstd"}, "encoding"),
        (b"x", {"content_type": "image/png"}, "content_types"),
        (b"x", {"content_type": None}, "content_types"),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else str(value),
)
def test_limits_on_the_response(serve, caller, body, headers, code):
    server = serve({"/": http(body, **{"content_type": "Text/Plain; charset=utf-8"} | headers)})
    web = caller(limits(max_bytes=len(FULL), content_types=["text/*"]))
    if code is None:
        assert web.get(server.url).content == FULL
    else:
        with web.refusing(code):
            web.get(server.url)


@pytest.mark.parametrize("body", [gzip.compress(FULL)[:-20], b"not gzip"], ids=["cut", "garbage"])
def test_a_damaged_body_is_an_error(serve, caller, body):
    with pytest.raises(httpx2.DecodingError):
        caller().get(serve({"/": http(body, content_encoding="gzip")}).url)


def test_a_compressed_body_does_not_expand_in_memory(serve, caller):
    packer = zlib.compressobj(wbits=31)
    bomb = b"".join(packer.compress(bytes(2**20)) for _ in range(50)) + packer.flush()
    server, web = serve({"/bomb": http(bomb, content_encoding="gzip")}), caller(limits(max_bytes=2**20))
    web.get(server.url)
    tracemalloc.start()
    try:
        with web.refusing("max_bytes"):
            web.get(server.url + "/bomb")
        assert tracemalloc.get_traced_memory()[1] < 2 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", http(b"", content_length=150)])
def test_a_slow_drip_ends_at_the_deadline(serve, caller, start):
    server, web = serve({"/": drip(start)}), caller(limits(timeout=0.2))
    with web.refusing("timeout"):
        web.get(server.url, timeout=None)


def test_the_callers_own_shorter_timeout_is_not_a_refusal(serve, caller):
    server, web = serve({"/": http(b"", content_length=5)}), caller()
    with pytest.raises(httpx2.ReadTimeout):
        web.get(server.url, timeout=httpx2.Timeout(None, read=0.05))
    assert web.codes == []


def test_a_stream_releases_nothing_past_the_limit(serve):
    server = serve({"/": http(gzip.compress(FULL * 5), content_encoding="gzip")})
    web, received = Caller(None, limits(max_bytes=200_000)), []
    with web.refusing("max_bytes"), web.client, web.client.stream("GET", server.url) as response:
        received.extend(response.iter_bytes())
    assert 0 < sum(map(len, received)) <= 200_000


def test_observing_records_and_lets_through(serve, caller):
    server = serve({"/": http(gzip.compress(FULL), content_encoding="gzip")})
    web = caller({"allow": [], "exceptions": {}} | limits(max_bytes=10), enforce=False)
    assert web.get(server.url).content == FULL
    assert web.codes == ["network.host", "network.address", "network.max_bytes"]


ASK = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "Hello"}]}
REPLIES = {
    "/chat/completions": http(
        b'data: {"choices": [{"index": 0, "delta": {"content": "Hi"}}]}\n\ndata: [DONE]\n\n',
        content_type="text/event-stream",
    ),
    "/v1/messages": http(
        gzip.compress(json.dumps({"type": "message", "content": [{"type": "text", "text": "Hi"}]}).encode()),
        content_type="application/json",
        content_encoding="gzip",
    ),
}


def test_provider_sdks_accept_a_runs_clients(serve, tls):
    server = serve(REPLIES, tls=tls[0])
    options = {"base_url": server.url, "api_key": "placeholder", "max_retries": 0}

    async def ask_async(run):
        async with run.async_http_client(surface="model", verify=tls[1]) as web:
            sdk = openai.AsyncOpenAI(http_client=web, **options)
            chunks = [chunk async for chunk in await sdk.chat.completions.create(stream=True, **ASK)]
            return chunks, await anthropic.AsyncAnthropic(http_client=web, **options).messages.create(**ASK)

    with Guard.load({"network": LOCAL}, resolver=loopback).run("Hello") as run:
        with run.http_client(surface="model", verify=tls[1]) as web:
            chunks = list(
                openai.OpenAI(http_client=web, **options).chat.completions.create(stream=True, **ASK)
            )
            message = anthropic.Anthropic(http_client=web, **options).messages.create(**ASK)
        for streamed, whole in [(chunks, message), asyncio.run(ask_async(run))]:
            assert (streamed[0].choices[0].delta.content, whole.content[0].text) == ("Hi", "Hi")


def test_a_refusal_reaches_the_caller_of_an_sdk(serve):
    server = serve(REPLIES)
    guard = Guard.load({"network": LOCAL | {"surfaces": {"model": {"allow": []}}}}, resolver=loopback)
    with guard.run("Hello") as run, run.http_client(surface="model") as web:
        options = {"base_url": server.url, "api_key": "placeholder", "max_retries": 0, "http_client": web}
        for create in (
            openai.OpenAI(**options).chat.completions.create,
            anthropic.Anthropic(**options).messages.create,
        ):
            with pytest.raises((Denied, openai.APIConnectionError, anthropic.APIConnectionError)) as raised:
                create(**ASK)
            assert "host is not allowed" in f"{raised.value} {raised.value.__cause__}"
    assert server.seen == []


def test_a_policy_sees_what_is_sent_at_each_hop_and_no_secret_of_the_vault(serve):
    server = serve({"/old": http(b"", 307, location="/new")})
    rules = """
    deny "Large." :- request(_, Url), ends_with(Url, "/new"), request.body.amount > 100.
    deny "Tenant." :- request.headers["X-Tenant"] != tenant.
    deny "Leaked." :- has(request.headers.authorization).
    """
    spec = {"network": NAMED | KEYED, "policy": {"rules": rules}}
    guard = Guard.load(spec, resolver=loopback)
    guard.secrets.set("a_key", SECRET)
    url, own = f"{server.url}/old", {"x-tenant": "acme"}
    with guard.run(tenant="acme").http_client() as guarded:
        assert guarded.post(url, json={"amount": 20}, headers=own).text == "ok"
        assert [seen["authorization"] for seen in server.seen] == [f"Bearer {SECRET}"] * 2
        with pytest.raises(Denied, match=r"Large\.\n"):
            guarded.post(url, json={"amount": 7731}, headers=own)
        with pytest.raises(Denied, match="Tenant"):
            guarded.post(url, json={"amount": 20}, headers={"x-tenant": "globex"})
        with pytest.raises(Denied, match="cannot be read"):
            guarded.post(f"{server.url}/new", content=iter([b'{"amount": 20}']), headers=own)
    assert len(server.seen) == 3
    assert "globex" not in repr(list(guard.store.audit.records()))
    guard.close()
