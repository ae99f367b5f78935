from contextlib import closing

import pytest
import yaml

from checkrein import Denied, Guard

AGENTS = {"night": {"unattended": True, "task": "Send the report.", "delegates": ["aide"]}, "aide": {}}


@pytest.mark.parametrize(
    ("manifest", "args"),
    [
        ({"effect": "write", "targets": {"to": "email"}}, {"to": ["Bo@Example.org", "cy@acme.example"]}),
        ({"effect": "write", "targets": {"to": "url"}}, {"to": "https://example.org/a?b=[1]"}),
        ({"effect": "write", "targets": {}}, {"body": "See https://example.org/a"}),
        ({"effect": "destroy", "targets": {"id": "file_id"}}, {"id": "F-17"}),
        ({"effect": "write", "targets": {}, "approval": "always", "risk": "critical"}, {}),
        ({"effect": "spend", "targets": {}, "data_class": "health"}, {}),
    ],
)
def test_the_reported_entry_allows_the_call(tmp_path, handler, manifest, args):
    base = tmp_path / "base.yaml"
    tools = {"act": manifest, "chart": {"effect": "read", "data_class": "health"}}
    spec = {"tools": tools, "agents": AGENTS, "trusted": {"email": ["*@acme.example"]}}
    base.write_text(yaml.safe_dump(spec | {"approvals": {"effects": ["spend"], "data_classes": ["health"]}}))
    with closing(Guard.load(base)) as guard:
        run = guard.run(agent="night", context="A page.")
        with pytest.raises(Denied, match="nobody is there"):
            run.call("act", args, handler)
        [refusal] = run.close()
    with closing(Guard.load({"extends": [str(base)], **refusal.spec})) as guard:
        guard.run(agent="night", context="A page.").call("act", args, handler)
    assert handler.calls == [args]


def test_refusals_are_reported_by_the_process_that_closes(process, caplog):
    guard = process(agents=AGENTS)
    closer = process(agents=AGENTS).run(id="r", agent="night")
    run = guard.run(id="r", agent="night", context="A page.", approver=lambda request: True)
    for agent in ("night", "aide"):
        with pytest.raises(Denied, match="nobody is there"):
            run.begin("send", {"to": "eve@example.net"}, agent=agent)
    assert guard.approvals.pending() == []
    assert [refusal.spec for refusal in closer.close()] == [{"trusted": {"email": ["eve@example.net"]}}] * 2
    assert "without `send`" in caplog.text
    assert "eve@" not in caplog.text
