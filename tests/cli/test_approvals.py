from contextlib import closing

import pytest

from checkrein import ApprovalRequired, Denied, Guard

ARGS = {"memo": "\x1b[2Jtulip"}


@pytest.fixture
def waiting(state):
    spec = {"tools": {"pay": {"effect": "spend", "approval": "always", "approver_role": "manager"}}}
    with closing(Guard.load(spec)) as guard:
        run = guard.run(id="r", tenant="acme")
        with pytest.raises(ApprovalRequired) as asked:
            run.begin("pay", ARGS)
        yield run, asked.value.approval_id


def test_list_show_and_approve(cli, waiting):
    run, id = waiting
    assert cli("approvals", "list").out == f"{id}  pay  run r  approval.required\n"
    assert cli("approvals", "list", "--tenant", "other", "--json").json == []
    assert '"\\u001b[2Jtulip"' in cli("approvals", "show", id).out
    assert cli("approvals", "show", id, "--json").json["args"] == ARGS
    refused = cli("approvals", "approve", id, "--by", "kim")
    assert (refused.status, "`manager`" in refused.err) == (2, True)
    assert cli("approvals", "approve", id, "--by", "kim", "--role", "manager").out == f"{id} is approved.\n"
    assert cli("approvals", "reject", id, "--by", "lee").status == 2
    assert run.begin("pay", ARGS).args == ARGS


def test_edit_then_reject(cli, waiting):
    run, id = waiting
    edit = ("approvals", "approve", id, "--by", "kim", "--role", "manager", "--args")
    assert cli(*edit, "{").status == 2
    assert cli(*edit, '{"memo": "plain"}', "--json").json == {"id": id, "answer": "edited"}
    with pytest.raises(ApprovalRequired) as asked:
        run.begin("pay", ARGS)
    assert (
        cli("approvals", "reject", asked.value.approval_id, "--by", "kim", "--note", "Not today.").status == 0
    )
    with pytest.raises(Denied, match="Not today"):
        run.begin("pay", ARGS)
