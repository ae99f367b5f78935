"""Real Apprise, against a Slack-shaped and a Teams-shaped webhook and an SMTP server on loopback."""

import asyncio
import email.policy
import json
import logging
import re
import ssl
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

import pytest
import trustme
from aiosmtpd.smtp import SMTP
from apprise.plugins.slack import NotifySlack
from markdown_it import MarkdownIt

from checkrein import ApprovalRequired, Guard, SpecError
from checkrein.runtime.announce.message import inert

HIDDEN = "Zq7" * 8  # the credential in each URL
CONSOLE = "https://checkrein.example.org"
MARKUP = (
    "<!channel> <@U123> @everyone <at>ana</at> *now* _now_ `x` [Open](https://evil.example/a) "
    "<https://evil.example|Open> <b>x</b> &lt; :fire: www.evil.example\r\nBcc: eve@evil.example =?utf-8?q?x?= \u202e"
)


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.answering.wait(20)
        status = server.statuses.pop(0) if server.statuses else 200
        reply = b"ok" if status == 200 else self.path.encode()
        self.send_response(status)
        self.send_header("content-length", str(len(reply)))
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(reply)
        server.received.put((self.path, body))

    def log_message(self, *args):
        pass


class Mailbox(Queue):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.put((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


class Services:
    def __init__(self, stack, monkeypatch, folder):
        self._stack = stack
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(folder / "ca.pem"))
        monkeypatch.setenv("no_proxy", "*")
        self.slack, self.teams, self.mail = self._hook(), self._hook(tls), Mailbox()
        # Apprise has no setting for Slack's host.
        monkeypatch.setattr(NotifySlack, "webhook_url", f"http://127.0.0.1:{self.slack.server_port}/services")
        monkeypatch.setattr(NotifySlack, "request_rate_per_sec", 0)
        self.urls = {
            "slack": f"slack://T000/B000/{HIDDEN}",
            "teams": f"workflows://127.0.0.1:{self.teams.server_port}/flow1/{HIDDEN}",
            "mail": f"mailto://127.0.0.1:{self._smtp()}?from=checkrein@example.org&to=ana@example.org",
        }

    def _hook(self, tls=None):
        server = self._stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Hook))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.received, server.statuses, server.answering = Queue(), [], threading.Event()
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stack.callback(server.shutdown)
        return server

    def _smtp(self):
        loop = self._stack.enter_context(closing(asyncio.new_event_loop()))
        listening = loop.create_server(lambda: SMTP(self.mail, hostname="mail", loop=loop), "127.0.0.1", 0)
        server = self._stack.enter_context(closing(loop.run_until_complete(listening)))
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(loop.call_soon_threadsafe, loop.stop)
        return server.sockets[0].getsockname()[1]

    def guard(self, *names, console=CONSOLE, **settings):
        channels = {
            name: {"retry_seconds": [0]} | (settings if "env" in settings else {"secret": name} | settings)
            for name in names
        }
        spec = {
            "tools": {
                "wire_money": {
                    "effect": "spend",
                    "approval": "always",
                    "targets": {},
                    "approver_role": "finance",
                }
            },
            "approvals": {"notify": channels},
            "console": {"url": console} if console else {},
        }
        guard = self._stack.enter_context(closing(Guard.load(spec)))
        for name in names:
            guard.secrets.set(name, self.urls[name])
        return guard

    def next_in_slack(self):
        return self.slack.received.get(timeout=20)[1]["attachments"][0]

    def next_in_teams(self):
        return self.teams.received.get(timeout=20)[1]["attachments"][0]["content"]


@pytest.fixture
def services(monkeypatch, tmp_path):
    with ExitStack() as stack:
        yield Services(stack, monkeypatch, tmp_path)


def ask(guard, memo="the orchard invoice", prompt="Pay the gardener.", **caller):
    with pytest.raises(ApprovalRequired) as waiting:
        guard.run(prompt, **{"tenant": "acme"} | caller).call("wire_money", {"memo": memo}, lambda memo: None)
    return waiting.value.approval_id


def test_each_service_gets_a_readable_line_and_a_link_without_content(services):
    id = ask(services.guard("slack", "teams", "mail"))
    link = f"{CONSOLE}/console/approvals/{id}"
    slack, teams = services.next_in_slack(), services.next_in_teams()["body"]
    recipients, mail = services.mail.get(timeout=20)
    assert recipients == ["ana@example.org"]
    assert slack["title"] == teams[0]["text"] == mail["subject"] == "Approval needed: wire_money"
    assert f'<a href="{link}">Open the call</a>' in MarkdownIt().render(teams[1]["text"])
    assert slack["text"].split()[-1] == mail.get_content().split()[-1] == link
    for text in (slack["text"], teams[1]["text"], mail.get_content()):
        assert text.startswith(
            "An agent of acme wants to call wire_money, and needs approval from somebody with the role finance by 20"
        )
        assert "Why: " in text
        assert not re.search("orchard|gardener|memo", text)


def test_content_is_sent_when_asked_for_and_is_masked_as_in_a_log(services):
    guard = services.guard("slack", content=True, console=None)
    guard.secrets.set("bank", "plum-" * 5)
    id = ask(guard, prompt=f"Pay the gardener with {'plum-' * 5}", memo="the orchard invoice " * 500)
    text = services.next_in_slack()["text"]
    assert "The user asked: Pay the gardener with" in text
    assert "Argument memo: the orchard invoice" in text
    assert "plum" not in text
    assert len(text) < 800
    assert text.endswith(f"checkrein approvals show {id}")


def test_text_stays_text_in_every_service(services):
    guard = services.guard("slack", "teams", "mail", content=True)
    ask(guard, memo=MARKUP, prompt=MARKUP[70:], tenant="<!here> *a* [b](http://c.example)")
    slack, teams = services.next_in_slack()["text"], services.next_in_teams()
    recipients, mail = services.mail.get(timeout=20)
    assert (recipients, mail["bcc"], mail.get_content_type()) == (["ana@example.org"], None, "text/plain")
    assert "entities" not in teams["msteams"]
    assert set(re.findall(r"<(\w+)", html := MarkdownIt().render(teams["body"][1]["text"]))) == {"p", "a"}
    assert html.count("<a ") == 1
    for text in (slack, mail.get_content()):
        assert "everyone" in text
        assert not re.search(r"[<>@*`&\u202e]|://|:fire|\.example|^Bcc", text.rpartition(CONSOLE)[0], re.M)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("send_email", "send_email"),
        ("Pay 12.50, please. Grüße: Zoë", "Pay 12.50, please. Grüße: Zoë"),
        ("__bold__", "＿＿bold＿＿"),
        ("a.example/x 10.0.0.1", "a[.]example/x 10[.]0[.]0.1"),
        ("x\r\nBcc: y", "x Bcc: y"),
        ("=?utf-8?q?x?=", "＝?utf-8?q?x?＝"),
        ("a\ud800", "a＼ud800"),
    ],
)
def test_only_what_could_be_markup_is_changed(text, shown):
    assert inert(text) == shown


def test_a_stalled_service_holds_up_no_call_and_no_other_channel(services):
    guard = services.guard("slack", "mail")
    services.slack.answering.clear()
    ids = [ask(guard, memo) for memo in "ab"]
    assert ids[0] in services.mail.get(timeout=20)[1].get_content()
    assert services.slack.received.empty()
    services.slack.answering.set()
    assert [services.next_in_slack()["text"][-28:] for _ in ids] == ids


@pytest.mark.parametrize(
    ("channel", "statuses", "url", "requests", "warning"),
    [
        ("slack", [500], None, 2, None),
        ("slack", [404, 404], None, 2, "Slack could not be reached, or refused"),
        ("teams", [307, 307], None, 2, "could not be reached, or refused"),
        ("slack", [], f"nothing://{HIDDEN}/{HIDDEN}", 0, "not one that Apprise can use"),
        ("slack", [], f"slack://{HIDDEN}", 0, "not one that Apprise can use"),
        ("slack", [], HIDDEN, 0, "not one that Apprise can use"),
    ],
)
def test_a_failure_is_retried_and_no_log_holds_the_url(
    services, caplog, channel, statuses, url, requests, warning
):
    caplog.set_level(1)
    server = getattr(services, channel)
    server.statuses += statuses
    services.urls[channel] = url or services.urls[channel]
    guard = services.guard(channel)
    id = ask(guard)
    for thread in threading.enumerate():
        if thread.name == "checkrein-courier":
            thread.join(20)
    assert [HIDDEN in server.received.get(timeout=20)[0] for _ in range(requests)] == [True] * requests
    warnings = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert [warning in text and id in text and channel in text for text in warnings] == [True] * bool(warning)
    assert HIDDEN not in caplog.text
    assert [request.id for request in guard.approvals.pending()] == [id]
    logging.getLogger("urllib3.connectionpool").debug("The application's own request")
    assert caplog.messages[-1] == "The application's own request"


def test_a_url_can_come_from_the_environment(services, monkeypatch, caplog):
    guard = services.guard("slack", env="APPROVALS_URL")
    ask(guard)
    guard.close()
    assert "`APPROVALS_URL` is not set" in caplog.text
    monkeypatch.setenv("APPROVALS_URL", services.urls["slack"])
    assert ask(guard) in services.next_in_slack()["text"]


@pytest.mark.parametrize(
    ("only", "sent"),
    [({"tenants": ["acme"]}, 1), ({"roles": ["finance"]}, 2), ({"tenants": ["acme"], "roles": ["legal"]}, 0)],
)
def test_a_channel_can_be_for_some_tenants_or_roles(services, only, sent):
    guard = services.guard("slack", **only)
    ids = [ask(guard, tenant=tenant) for tenant in ("acme", "globex")]
    guard.close()
    assert [services.next_in_slack()["text"][-28:] for _ in range(sent)] == ids[:sent]
    assert services.slack.received.empty()


@pytest.mark.parametrize(
    "spec",
    [
        {"approvals": {"notify": {"team": {}}}},
        {"approvals": {"notify": {"team": {"secret": "a", "env": "B"}}}},
        *(
            {"approvals": {"notify": {"team": {key: f"slack://T000/B000/{HIDDEN}"}}}}
            for key in ("secret", "env", "url")
        ),
        {"approvals": {"notify": {"team": f"slack://T000/B000/{HIDDEN}"}}},
        {"approvals": {"notify": f"slack://T000/B000/{HIDDEN}"}},
        {"approvals": {"notify": [f"slack://T000/B000/{HIDDEN}"]}},
        *(
            {"console": {"url": url}}
            for url in ("example.org", f"{CONSOLE}/a", f"https://a:{HIDDEN}@example.org")
        ),
    ],
)
def test_bad_settings_do_not_load_and_are_not_quoted(spec):
    with pytest.raises(SpecError) as caught:
        Guard.load(spec)
    assert next(iter(spec)) in str(caught.value)
    assert HIDDEN not in str(caught.value)
