"""Work that a release left under way can be finished by this version."""

import json
from decimal import Decimal

import pytest

from checkrein.store.tokens import Tokens
from checkrein.testing import ScriptedModel
from tests.durability.make_store import OWNER, open_guard
from tests.durability.make_unfinished_store import REFUND_TURN, UNFINISHED
from tests.durability.shop import attempt, effect, effects
from tests.durability.test_old_stores import copy_of


@pytest.fixture(params=sorted(UNFINISHED.iterdir()), ids=lambda folder: folder.name)
def kept(request):
    return request.param


@pytest.fixture
def held(kept):
    """What the release's clients still hold."""
    return json.loads((kept / "held.json").read_text())


@pytest.fixture(params=[False, True], ids=["its key", "a new key"])
def replaced(request):
    return request.param


@pytest.fixture
def guard(kept, tmp_path, monkeypatch, replaced):
    with open_guard(copy_of(kept, tmp_path / "state", monkeypatch, replaced)) as guard:
        yield guard


def approve(guard, order):
    (request,) = [request for request in guard.approvals.pending() if request.args == {"order": order}]
    guard.approvals.approve(request.id, by="bo")


def test_the_log_the_secret_and_the_token_stand(guard, held, replaced):
    assert guard.store.audit.verify(held["checkpoint"]) == json.loads(held["checkpoint"])["seq"] + replaced
    assert guard.secrets.get("greeting") == "good morning"
    token = Tokens(guard.store).verify("_".join(held["token"]))
    assert (token.role, token.tenant, token.principal) == ("agent", "acme", "ana")


def test_the_run_knows_what_it_knew(guard):
    run = guard.run(**OWNER)
    assert run.last == 4
    assert run.check("send", {"to": "ana@example.org"}).verdict == "allow"
    assert run.check("send", {"to": "eve@stranger.example"}).verdict == "ask"


def test_the_open_permit_is_finished_once(guard, held):
    run = guard.run(**OWNER)
    assert attempt(run, "pay", {"order": 1}) == "idempotency.running"
    assert run.permit(held["permit"]).finish({"receipt": "R-1"}) == {"receipt": "R-1"}
    assert run.permit(held["permit"]) is None
    assert run.call("pay", {"order": 1}, effect) == {"receipt": "R-1"}
    assert effects() == []
    spent = {balance.holder.get("tenant"): balance.used for balance in guard.budgets.balances()}
    assert spent["acme"] == Decimal(2)


def test_the_waiting_call_can_be_approved_and_the_rejected_one_stays_rejected(guard):
    run = guard.run(**OWNER)
    approve(guard, 2)
    assert [attempt(run, "refund", {"order": order}) for order in (2, 3)] == ["ran", "approval.rejected"]


def test_a_chat_goes_on_with_what_its_user_said(guard, held):
    run, model = guard.run(id="chat"), ScriptedModel("You are welcome.")
    messages = [*held["messages"], {"role": "user", "content": "Thank you."}]
    assert run.chat(model, model="scripted", messages=messages).text == "You are welcome."
    assert [one["content"] for one in model.requests[0]["messages"][1:]] == [
        one["content"] for one in messages
    ]
    assert run.check("send", {"to": "ana@example.org"}).verdict == "allow"
    assert run.check("send", {"to": "eve@stranger.example"}).verdict == "ask"


def test_a_paused_chat_resumes_and_repeats_no_call(guard):
    approve(guard, 7)
    tools = {"pay": effect, "refund": effect}
    reply = guard.run(id="paused").chat(
        ScriptedModel("Done."), model="scripted", messages=REFUND_TURN, tools=tools
    )
    assert (reply.text, effects()) == ("Done.", [{"order": 7}])
