import hmac
import json
import subprocess
import sys
import threading
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

import pytest

from checkrein import ApprovalRequired, Guard, SpecError
from checkrein.runtime.announce import courier, endings
from checkrein.server import chores
from checkrein.server.app import create_app
from checkrein.server.service import Service
from checkrein.spec.load import load_spec
from checkrein.spec.retention import Retention
from checkrein.store import Store
from checkrein.store.pruning import Pruning
from checkrein.store.retention import delete_run
from tests.server.conftest import listening

EVERY = ["waiting", "answered", "expired"]
KEY = bytes(range(32))
SECRET = "whsec_" + b64encode(KEY).decode()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.put((self.headers, self.rfile.read(int(self.headers["content-length"]))))
        self.server.answering.wait(20)
        if status := self.server.statuses.pop(0) if self.server.statuses else 204:
            with suppress(OSError):
                self.send_response(status)
                self.send_header("location", "/elsewhere")
                self.end_headers()

    def log_message(self, *args):
        pass


class Rig:
    def __init__(self, stack, statuses=(), secret=SECRET, excepted=True, **settings):
        self.server = server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Receiver))
        server.received, server.statuses, server.answering = Queue(), list(statuses), threading.Event()
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        hook = {
            "url": f"http://hooks.test:{server.server_port}/in",
            "secret": "hook",
            "retry_seconds": [0, 0],
        }
        spec = {
            "version": 1,
            "approvals": {"webhook": hook | settings},
            "network": {"exceptions": {"hooks": {"hosts": ["hooks.test"]}} if excepted else {}},
        }
        self.spec, self.stack, self.ahead = spec, stack, 0
        self.guard = self.replica()
        stack.callback(server.answering.set)
        if secret:
            self.guard.secrets.set("hook", secret)

        @self.guard.tool(effect="write", risk="critical", targets={})
        def wipe(name: str) -> str:
            return "done"

        self.wipe = wipe
        self.run = stack.enter_context(self.guard.run("Wipe the ledger.", tenant="acme"))

    def replica(self, spec=None):
        store = Store()
        guard = Guard(
            load_spec(spec or self.spec),
            store,
            clock=lambda: store.now() + self.ahead,
            resolver=lambda host, port: ["127.0.0.1"],
        )
        self.stack.callback(guard.close)
        return guard

    def events(self):
        return [(headers["webhook-id"], json.loads(body)) for headers, body in self.received()]

    def expiries(self):
        return [record for record in self.guard.store.audit.records() if record["type"] == "expiry"]

    def ask(self, name="ledger"):
        with pytest.raises(ApprovalRequired) as caught:
            self.wipe(name)
        return caught.value

    def received(self):
        for thread in threading.enumerate():
            if thread.name == "checkrein-courier":
                thread.join(20)
        return list(self.server.received.queue)


@pytest.fixture
def rig():
    with ExitStack() as stack:
        yield lambda *args, **options: Rig(stack, *args, **options)


def test_an_approval_is_announced_once_signed_and_without_content(rig):
    rig = rig()
    asked = rig.ask()
    rig.ask()
    [(headers, body)] = rig.received()
    signed = f"{asked.approval_id}.{headers['webhook-timestamp']}.".encode() + body
    assert headers["webhook-id"] == asked.approval_id
    assert headers["webhook-signature"] == "v1," + b64encode(hmac.digest(KEY, signed, "sha256")).decode()
    event = json.loads(body)
    assert event["type"] == "approval.waiting"
    assert event["data"].pop("expires").endswith("Z")
    assert event["data"] == {
        "id": asked.approval_id,
        "tool": "wipe",
        "run_id": rig.run.id,
        "tenant": "acme",
        "reasons": sorted({reason.code for reason in asked.decision.objections}),
    }
    assert b"ledger" not in body


@pytest.mark.parametrize(
    ("options", "requests", "warning"),
    [
        ({"statuses": [503, 429]}, 3, None),
        ({"statuses": [None]}, 2, None),
        ({"statuses": [500] * 9}, 3, "answered 500"),
        ({"statuses": [410]}, 1, "answered 410"),
        ({"statuses": [307]}, 1, "answered 307"),
        ({"secret": None}, 0, "hook"),
        ({"secret": "not a base64 key"}, 0, "24 random bytes"),
        ({"secret": "whsec_c2hvcnQ="}, 0, "24 random bytes"),
        ({"excepted": False}, 0, "loopback"),
    ],
)
def test_a_failure_is_retried_or_logged_and_changes_no_decision(rig, caplog, options, requests, warning):
    rig = rig(**options)
    id = rig.ask().approval_id
    assert [headers["webhook-id"] for headers, _ in rig.received()] == [id] * requests
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])
    rig.guard.approvals.approve(id, by="sam")
    assert rig.wipe("ledger") == "done"


def test_a_stalled_receiver_holds_up_no_call_and_the_queue_is_bounded(rig, caplog, monkeypatch):
    monkeypatch.setattr(courier, "MAX_WAITING", 2)
    rig = rig()
    rig.server.answering.clear()
    rig.ask()
    rig.server.received.get(timeout=20)
    ids = [rig.ask(name).approval_id for name in "abc"]
    assert len(rig.guard.approvals.pending()) == 4
    rig.server.answering.set()
    assert [headers["webhook-id"] for headers, _ in rig.received()] == ids[:2]
    assert ids[2] in caplog.text


def test_a_retry_holds_up_nothing_and_closing_tries_it_once_more(rig):
    rig = rig([503], retry_seconds=[3600])
    ids = [rig.ask(name).approval_id for name in "ab"]
    assert [rig.server.received.get(timeout=20)[0]["webhook-id"] for _ in ids] == ids
    rig.guard.close()
    assert [headers["webhook-id"] for headers, _ in rig.received()] == ids[:1]


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "hooks.test/in"},
        {"url": "wss://hooks.test"},
        {"url": "https://user:word@hooks.test"},
        {"secret": SECRET},
        {"events": []},
        {"events": ["approved"]},
        {"retry_seconds": [1] * 11},
    ],
)
def test_bad_settings_do_not_load(settings):
    hook = {"url": "https://hooks.test/in", "secret": "hook"} | settings
    with pytest.raises(SpecError) as caught:
        Guard.load({"version": 1, "approvals": {"webhook": hook}})
    assert next(iter(settings)) in str(caught.value)
    assert SECRET not in str(caught.value)


def test_a_receiver_that_asked_for_no_more_hears_only_of_waiting_calls(rig):
    rig = rig()
    answered, left = (rig.ask(name).approval_id for name in "ab")
    rig.guard.approvals.reject(answered, by="sam")
    rig.ahead = 4000
    rig.guard.catch_up()
    assert [id for id, _ in rig.events()] == [answered, left]


def test_an_answer_from_the_command_line_is_posted_without_its_note(rig, monkeypatch):
    monkeypatch.setattr(endings, "POLL_SECONDS", 0.02)
    rig = rig(events=EVERY)
    id = rig.ask().approval_id
    waiting = json.loads(rig.server.received.get(timeout=20)[1])
    command = ["approvals", "reject", id, "--by", "sam", "--note", "Not the ledger."]
    subprocess.run([sys.executable, "-m", "checkrein", *command], check=True, capture_output=True)
    headers, body = rig.server.received.get(timeout=20)
    signed = f"{id}_answered.{headers['webhook-timestamp']}.".encode() + body
    assert headers["webhook-signature"] == "v1," + b64encode(hmac.digest(KEY, signed, "sha256")).decode()
    assert headers["webhook-id"] == f"{id}_answered"
    assert json.loads(body)["type"] == "approval.answered"
    assert json.loads(body)["data"] == waiting["data"] | {"answer": "rejected", "approver": "sam"}


def test_an_answer_is_posted_though_its_run_has_ended_and_its_guard_closes(rig):
    rig = rig(events=["answered"])
    rig.guard.approvals.approve(rig.ask().approval_id, by="sam")
    assert rig.wipe("ledger") == "done"
    rig.run.close()
    rig.guard.close()
    assert [event["data"]["answer"] for _, event in rig.events()] == ["approved"]


def test_among_replicas_each_ending_is_posted_and_recorded_once(state, rig):
    rig = rig(events=["answered", "expired"])
    rig.ahead = -4000
    ids = [rig.ask(str(number)).approval_id for number in range(12)]
    for id in ids[:6]:
        rig.guard.approvals.approve(id, by="sam", args={"name": "draft"})
    rig.ahead = 0
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Guard.catch_up, [rig.replica() for _ in range(4)]))
    rig.guard.close()
    assert sorted((id, event["data"].get("answer")) for id, event in rig.events()) == sorted(
        [*((f"{id}_answered", "edited") for id in ids[:6]), *((f"{id}_expired", None) for id in ids[6:])]
    )
    assert sorted(record["approval"] for record in rig.expiries()) == sorted(ids[6:])


def test_an_event_waits_for_a_process_that_knows_its_receiver(rig, monkeypatch):
    monkeypatch.setattr(chores, "APPROVAL_SECONDS", 0.02)
    rig = rig(events=["answered"])
    id = rig.ask().approval_id
    rig.guard.close()
    hook = rig.spec["approvals"]["webhook"]
    other = rig.replica(rig.spec | {"approvals": {"webhook": hook | {"url": f"{hook['url']}/other"}}})
    other.approvals.approve(id, by="sam")
    other.catch_up()
    assert rig.events() == []

    direct = {"url": hook["url"].replace("hooks.test", "127.0.0.1")}
    spec = {
        "approvals": {"webhook": hook | direct},
        "network": {"exceptions": {"hooks": {"hosts": ["127.0.0.1"]}}},
        "tools": {"refund": {"effect": "spend", "approval": "always"}},
    }
    agent = rig.replica(spec)
    with pytest.raises(ApprovalRequired) as waiting:
        agent.run().call("refund", {}, lambda: None)
    agent.close()
    other.approvals.approve(waiting.value.approval_id, by="sam")
    with closing(Service(spec)) as service, listening(create_app(service)):
        assert rig.server.received.get(timeout=20)[0]["webhook-id"] == f"{waiting.value.approval_id}_answered"


def test_a_request_that_goes_with_its_run_is_posted_as_expired_when_its_time_is_up(rig):
    rig = rig(events=["expired"])
    id = rig.ask().approval_id
    rig.run.close()
    rig.guard.catch_up()
    assert rig.events() == []
    rig.ahead = 4000
    rig.guard.catch_up()
    [(sent, event)] = rig.events()
    assert (sent, event["type"]) == (f"{id}_expired", "approval.expired")
    assert event["timestamp"] == event["data"]["expires"]


@pytest.mark.parametrize(
    "remove",
    [
        lambda rig, id: rig.guard.catch_up(),
        lambda rig, id: rig.run.close(),
        lambda rig, id: rig.guard.approvals.withdraw(id),
        lambda rig, id: delete_run(rig.guard.store, rig.run.id, by="sam"),
        lambda rig, id: (
            (one := Pruning(rig.guard.store, Retention(), time.time)).begin(only_if_due=False) and one.run()
        ),
    ],
)
def test_an_expiry_is_recorded_whatever_removes_the_request(rig, remove):
    rig = rig()
    rig.ahead = -4000
    id, answered = (rig.ask(name).approval_id for name in "ab")
    rig.guard.approvals.approve(answered, by="sam")
    rig.guard.close()
    rig.ahead = 0
    remove(rig, id)
    [record] = rig.expiries()
    assert [record[key] for key in ("approval", "tool", "tenant", "run")] == [id, "wipe", "acme", rig.run.id]
    rig.guard.catch_up()
    assert rig.expiries() == [record]
