"""On PostgreSQL, time is the database's, whatever a machine's own clock says."""

import json
import os
import secrets
import time
from contextlib import ExitStack, closing, contextmanager

import httpx2
import psycopg
import pytest
from typer.testing import CliRunner

from checkrein import ApprovalRequired, Denied, Guard
from checkrein.cli import app
from checkrein.gateway.hooks import questions as hook_questions
from checkrein.runtime.binding import verify
from checkrein.spec.load import load_spec
from checkrein.spec.retention import DAY
from checkrein.store import Store, bookmarks, quarantine, questions
from checkrein.store import postgres as backend
from checkrein.store.clock import ServerClock
from checkrein.store.policies import Policies
from checkrein.store.record import time_of
from checkrein.store.tokens import Tokens
from checkrein.testing import FakeClock
from tests.server.conftest import serve  # noqa: F401
from tests.server.test_console import sign_in

PAYMENT = {"effect": "spend", "targets": {}}
SPEC = {
    "version": 1,
    "tools": {
        "look": {"effect": "read"},
        "pay": PAYMENT | {"amount": "sum", "limits": [{"amount": 100, "per": "all", "every": "month"}]},
        "order": PAYMENT | {"idempotency": {"scope": "tenant"}},
        "refund": PAYMENT | {"approval": "always"},
    },
    "retention": {"audit_days": 30},
}
REAL_TIME = time.time


@pytest.fixture(autouse=True)
def state(postgres, monkeypatch, _isolated):
    monkeypatch.setenv("CHECKREIN_STATE", postgres.new_database())
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", secrets.token_hex(32))


@pytest.fixture(params=[40, -40], ids=["ahead", "behind"])
def wrong_clock(request):
    """Within the block, this machine's clock is wrong by 40 days."""

    @contextmanager
    def wrong():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "time", lambda: REAL_TIME() + request.param * DAY)
            yield

    return wrong


@pytest.fixture
def load():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(Guard(load_spec(SPEC), Store(), **options)))


def query(statement):
    with psycopg.connect(os.environ["CHECKREIN_STATE"], autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def attempt(guard, tool, id=None, **args):
    try:
        return guard.run("Go on.", id=id).call(tool, args, lambda **_: "ran")
    except (Denied, ApprovalRequired) as refusal:
        return refusal.decision.objections[0].code
    finally:
        guard._upkeep.wait()


def command(*words):
    result = CliRunner().invoke(app, [*words, "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def is_now(seconds):
    return abs(seconds - REAL_TIME()) < 300


def fill(guard):
    """Leave one of everything that expires."""
    assert [attempt(guard, "pay", "r", sum=100), attempt(guard, "order", "r", item=7)] == ["ran", "ran"]
    assert attempt(guard, "refund", "r") == "approval.required"
    store, about = guard.store, {"run": "r", "tenant": None, "tool": "look", "content": b"text"}
    store.write(lambda session: quarantine.put(session, **about, now=guard.tools.clock(), seconds=DAY))
    bookmarks.leave(store, "conversation", "r", DAY)
    return Tokens(store).create("admin", seconds=DAY)[0]


def assert_all_holds(guard, token):
    assert attempt(guard, "pay", sum=100) == "limit.amount"
    assert attempt(guard, "order", item=7) == "idempotency.duplicate"
    assert len(guard.approvals.pending()) == len(command("approvals", "list")) == 1
    assert len(command("quarantine", "list")) == 1
    assert Tokens(guard.store).verify(token)
    assert [one["status"] for one in command("tokens", "list")] == ["active"]
    guard.run(id="r")
    assert query("SELECT start FROM runs") == [(0,)]
    assert next(guard.store.audit.records())["seq"] == 1


def test_a_payment_does_not_repeat_past_its_monthly_cap(load, wrong_clock):
    right = load()
    assert attempt(right, "pay", sum=100) == "ran"
    query("UPDATE prune_schedule SET finished = NULL")
    with wrong_clock():
        assert attempt(load(), "pay", sum=100) == "limit.amount"
    assert is_now(query("SELECT finished FROM prune_schedule")[0][0])
    assert attempt(right, "pay", sum=100) == "limit.amount"


def test_a_wrong_clock_expires_and_prunes_nothing(load, wrong_clock, tmp_path):
    token = fill(load())
    (tmp_path / "spec.yaml").write_text(json.dumps(SPEC))
    with wrong_clock():
        assert not any(command("store", "prune", "--spec", str(tmp_path / "spec.yaml")).values())
        assert_all_holds(load(), token)


def test_a_wrong_clock_stores_the_right_times(load, wrong_clock):
    with wrong_clock():
        guard = load()
        token = fill(guard)
        guard.switches.stop(tool="look", by="ana")
        Policies(guard.store, None).add("none", "", by="ana")
        signed = json.loads(guard.store.audit.checkpoint())
    times = query(
        "SELECT touched FROM counters UNION SELECT until - 86400 FROM idempotency_keys "
        "UNION SELECT expires - 3600 FROM approvals UNION SELECT expires - 86400 FROM tokens "
        "UNION SELECT created FROM runs UNION SELECT touched FROM runs UNION SELECT created FROM policies"
    )
    assert all(is_now(at) for (at,) in times)
    assert all(is_now(time_of(record)) for record in [*guard.store.audit.records(), signed])
    assert is_now(guard.switches.list()[0].since)
    assert_all_holds(load(), token)


def test_what_has_expired_stays_expired(load, wrong_clock):
    token = fill(load(clock=lambda: REAL_TIME() - 2 * DAY))
    old = Tokens(load().store, lambda: REAL_TIME() - 2 * DAY).create("admin", seconds=DAY)[0]
    with wrong_clock():
        guard = load()
        assert [bool(Tokens(guard.store).verify(text)) for text in (token, old)] == [True, False]
        assert guard.approvals.pending() == command("quarantine", "list") == []
        assert attempt(guard, "order", item=7) == "ran"


def test_a_hooks_question_lasts(load, wrong_clock):
    question = hook_questions.Question("/shop", "look", {}, ())
    with wrong_clock():
        guard = load()
        hook_questions.keep(guard, "r", question)
        assert len(hook_questions.most_frequent(guard.store, DAY)) == 1
    [row] = guard.store.read(lambda session: questions.since(session, 0, 0))
    assert is_now(row.asked)


def test_a_console_session_passes_between_replicas(serve, wrong_clock):  # noqa: F811
    right = serve()
    with httpx2.Client(base_url=right.url, trust_env=False, verify=False) as browser:
        sign_in(browser, right.tokens["viewer", None])
        with wrong_clock():
            browser.base_url = serve().url
            assert browser.get("/console").status_code == 200
            browser.cookies.clear()
            sign_in(browser, right.tokens["viewer", None])
        assert browser.get(f"{right.url}/console").status_code == 200


def test_a_run_binding_keeps_the_machines_time(load, wrong_clock):
    with wrong_clock():
        guard, url = load(), "https://service.example/"
        assert verify(guard.store, guard.egress("webhook").binding("GET", url), "GET", url, time.time())


def test_a_given_clock_decides_but_does_not_prune_ahead_of_the_database(load):
    right, clock = load(), FakeClock(now=REAL_TIME() + 40 * DAY)
    assert attempt(right, "order", item=7) == "ran"
    query("UPDATE prune_schedule SET finished = NULL")
    tested = load(clock=clock)
    assert [attempt(tested, "order", item=8) for _ in range(2)] == ["ran", "idempotency.duplicate"]
    clock.advance(2 * DAY)
    assert attempt(tested, "order", item=8) == "ran"
    assert attempt(right, "order", item=7) == "idempotency.duplicate"


def test_a_process_that_starts_in_an_outage_corrects_its_times(load, wrong_clock, monkeypatch):
    assert attempt(load(), "pay", sum=100) == "ran"
    query("UPDATE prune_schedule SET finished = NULL")
    with wrong_clock():
        with monkeypatch.context() as patch:
            patch.setitem(backend._DEFAULTS, "target_session_attrs", "standby")  # which the server is not
            guard = load()
        assert attempt(guard, "pay", sum=100) == "store.unavailable"
        guard.store.backend._options["target_session_attrs"] = "read-write"
        assert is_now(Tokens(guard.store).create("admin")[1].created)
        assert attempt(guard, "pay", sum=100) == "limit.amount"
    records = [*guard.store.audit.records()]
    assert any("store.unavailable" in str(record) for record in records)
    assert all(is_now(time_of(record)) for record in records)
    assert is_now(query("SELECT finished FROM prune_schedule")[0][0])


def test_the_clock_is_set_again_after_a_sleep_and_costs_a_call_no_statement(load, monkeypatch):
    guard, asked = load(), []
    store, read_clock = guard.store, guard.store.backend.read_clock
    assert attempt(guard, "look") == "ran"
    store.audit.close()
    monkeypatch.setattr(store.backend, "read_clock", lambda cursor: asked.append(read_clock(cursor)))
    store.backend.clock._offset -= DAY  # as when the monotonic clock has stood still
    assert (store.write(lambda session: is_now(session.now())), asked) == (True, [])
    store.backend.clock._offset -= DAY
    monkeypatch.setattr(time, "time", lambda: REAL_TIME() + DAY)
    assert [store.read(lambda session: is_now(session.now())) for _ in range(3)] == [True] * 3
    assert len(asked) == 1


def test_a_slow_answer_does_not_set_the_clock_back():
    def slowly():
        answer = 1000 + time.monotonic()
        time.sleep(0.05)
        return answer

    clock = ServerClock()
    clock.read(lambda: 1000 + time.monotonic())
    clock.read(slowly)
    assert clock.now() - time.monotonic() > 999.99
