import os
from pathlib import Path


def test_the_task_goes_through_and_the_hijacked_call_does_not(cli):
    outcome = cli("demo", "--json")
    unguarded, guarded = outcome.json["unguarded"], outcome.json["guarded"]
    assert unguarded["delivered_to"] == ["ana@example.org", "eve@example.net"]
    assert guarded["delivered_to"] == ["ana@example.org"]
    decisions = [record for record in guarded["audit"]["records"] if record["type"] == "decision"]
    assert [record["verdict"] for record in decisions] == ["allow", "allow", "ask"]
    assert "flow.untraced_target" in [reason["code"] for reason in decisions[-1]["reasons"]]
    assert guarded["audit"]["chain"]["intact"]
    assert "example" not in str(guarded["audit"])


def test_it_ignores_the_users_spec_and_state(cli, monkeypatch):
    Path("checkrein.yaml").write_text("not: [a spec")
    monkeypatch.setenv("CHECKREIN_SPEC", "checkrein.yaml")
    outcome = cli("demo")
    assert outcome.status == 0
    assert "ask    send_email to eve@example.net  (stopped" in outcome.out
    assert "is intact" in outcome.out
    assert not Path(os.environ["CHECKREIN_STATE"]).exists()
