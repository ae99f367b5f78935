"""A copy of each release's store opens, and all that it holds still counts."""

import re
import shutil
from decimal import Decimal

import pytest

from checkrein.store.audit_index import BLOCK_RECORDS
from checkrein.store.key_replacement import replace_key
from tests.durability.make_store import MASTER_KEY, OWNER, STORES, open_guard
from tests.durability.shop import attempt, effect, effects

each_store = pytest.mark.parametrize("kept", sorted(STORES.iterdir()), ids=lambda folder: folder.name)
each_key = pytest.mark.parametrize("replaced", [False, True], ids=["its key", "a new key"])


def copy_of(kept, folder, monkeypatch, replaced):
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", MASTER_KEY)
    shutil.copytree(kept, folder)
    if replaced:
        monkeypatch.setenv("CHECKREIN_NEW_MASTER_KEY", MASTER_KEY[::-1])
        assert replace_key(str(folder), by="bo").unreadable == 0
        monkeypatch.setenv("CHECKREIN_MASTER_KEY", MASTER_KEY[::-1])
    return folder


@each_store
@each_key
def test_it_opens_whole(kept, tmp_path, monkeypatch, replaced):
    checkpoint = (kept / "checkpoint.txt").read_text()
    with open_guard(copy_of(kept, tmp_path / "state", monkeypatch, replaced)) as guard:
        audit = guard.store.audit
        assert audit.verify(checkpoint) == 7 + replaced
        assert [record.get("verdict") or record["outcome"] for record in audit.records(run="orders")] == [
            *["allow", "ok"] * 2,
            "ask",
        ]
        assert guard.secrets.get("greeting") == "good morning"
        assert attempt(guard.run("Read.", tenant="closed"), "read", {}) == "switch.stopped"

        run = guard.run(**OWNER)
        assert run.last == 5
        assert run.check("send", {"to": "ana@example.org"}).verdict == "allow"
        assert run.check("send", {"to": "eve@stranger.example"}).verdict == "ask"

        assert run.call("pay", {"order": 1}, effect) == {"receipt": "R-1"}
        assert [balance.used for balance in guard.budgets.balances()] == [Decimal(2)]
        assert [attempt(run, "pay", {"order": order}) for order in (3, 4)] == ["ran", "budget.money"]

        (request,) = guard.approvals.pending()
        guard.approvals.approve(request.id, by="bo")
        assert [attempt(run, "refund", request.args) for _ in range(2)] == ["ran", "approval.required"]
        assert effects() == [{"order": 3}, {"order": 2}]
        assert audit.verify(checkpoint) == 17 + replaced

        orders = list(audit.records(run="orders"))
        guard.store.write(lambda _: [audit.append({}) for _ in range(BLOCK_RECORDS)])
        audit.update_index()
        assert list(audit.records(run="orders")) == orders


@each_store
def test_it_holds_no_key_and_no_path(kept):
    assert sorted(file.name for file in kept.iterdir()) == ["checkpoint.txt", "checkrein.db"]
    content = (kept / "checkrein.db").read_bytes()
    assert MASTER_KEY.encode() not in content
    assert re.findall(rb"/[a-z]{3,}/[a-z]+", content) == []
