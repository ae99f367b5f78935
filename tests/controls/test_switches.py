import json
import time

import pytest

from checkrein import Denied, UsageError
from checkrein.cli import main
from checkrein.controls.switches import REFRESH_SECONDS


def switch(*arguments):
    with pytest.raises(SystemExit) as exit:
        main(["switch", *arguments])
    return exit.value.code


def test_a_switch_stops_only_what_it_names(load, attempt):
    guard = load()
    run = guard.run("Pay", agent="clerk", tenant="acme")
    for target, expected in [
        ({"tool": "pay"}, "switch.stopped"),
        ({"agent": "clerk"}, "switch.stopped"),
        ({"tenant": "acme"}, "switch.stopped"),
        ({"everything": True}, "switch.stopped"),
        ({"tool": "acme"}, "ran"),
        ({"agent": "pay"}, "ran"),
        ({"tenant": "globex"}, "ran"),
    ]:
        assert guard.switches.stop(**target, by="ops")
        assert attempt(run) == expected, target
        assert guard.switches.resume(**target, by="ops")
        assert attempt(run) == "ran"


def test_the_command_reaches_a_running_replica_and_is_audited(load, attempt, capsys):
    guard = load()
    run = guard.run("Pay")
    assert attempt(run) == "ran"
    assert switch("stop", "--all", "--by", "ops") == switch("stop", "--all", "--by", "other") == 0
    time.sleep(REFRESH_SECONDS)
    assert attempt(run) == "switch.stopped"
    with pytest.raises(Denied, match="stopped all calls"):
        run.reserve(money=1)
    capsys.readouterr()
    assert switch("list", "--json") == 0
    assert [(one["kind"], one["by"]) for one in json.loads(capsys.readouterr().out)] == [
        ("everything", "ops")
    ]
    assert [switch("resume", "--tool", "pay", "--by", "ops"), switch("resume", "--all", "--by", "lee")] == [
        1,
        0,
    ]
    time.sleep(REFRESH_SECONDS)
    assert attempt(run) == "ran"
    records = [record for record in guard.store.audit.records() if record["type"] == "switch"]
    assert [(record["outcome"], record["by"]) for record in records] == [("stop", "ops"), ("resume", "lee")]


def test_a_switch_ends_retries(load, attempt):
    guard, calls = load({"idempotent": True, "retries": 5}), []

    def pay():
        calls.append(guard.switches.stop(tool="pay", by="ops"))
        raise ConnectionError

    assert (attempt(guard.run("Pay"), handler=pay), calls) == ("ConnectionError", [True])


def test_an_unclear_target_is_refused(load):
    switches = load().switches
    for target in (
        {},
        {"tool": " "},
        {"tool": "a\0"},
        {"tool": "a", "agent": "b"},
        {"tool": "a", "everything": True},
    ):
        with pytest.raises(UsageError):
            switches.stop(**target, by="ops")
    assert switches.list() == []


def test_the_command_refuses_a_store_that_does_not_exist(capsys):
    assert switch("stop", "--all", "--by", "ops") == 2
    assert "There is no store" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "name", "said"),
    [
        ("tool", "Pay", "Did you mean the tool `pay`?"),
        ("tool", "pay ", "ends with a space. Did you mean the tool `pay`?"),
        ("tool", "search", "the tool `docs__search` or the tool `wiki__search`?"),
        ("tool", "mcp__docs__search", "Did you mean the tool `docs__search`?"),
        ("tool", "docs.search", "Did you mean the tool `docs__search`?"),
        ("tool", "wiki", "Did you mean the tool `wiki__search`?"),
        ("tool", "clerk", "Did you mean the agent `clerk`?"),
        ("agent", "clrek", "Did you mean the agent `clerk`?"),
        ("tenant", "ACME", "Did you mean the tenant `acme`?"),
        ("tenant", "initech", "No tenant named `initech` is known here"),
        ("tool", "docs__search", None),
        ("agent", "clerk", None),
        ("tenant", "acme", None),
    ],
)
def test_an_unknown_name_is_stopped_with_a_warning(load, attempt, caplog, kind, name, said):
    guard = load(tools={"docs__search": {}, "wiki__search": {}})
    assert attempt(guard.run("Pay", agent="clerk", tenant="acme")) == "ran"
    assert guard.switches.stop(**{kind: name}, by="ops")
    assert [one.name for one in guard.switches.list()] == [name]
    assert [said in message for message in caplog.messages] == ([True] if said else [])


def test_the_command_warns_of_an_unknown_name_and_needs_no_spec(load, attempt, capsys, tmp_path):
    assert attempt(load().run("Pay")) == "ran"
    spec = tmp_path / "spec.yaml"
    spec.write_text("version: 1\ntools: {lookup: {effect: read}}")
    for name, path, said in [
        ("pay", spec, ""),
        ("Pay", spec, "Did you mean the tool `pay`?"),
        ("Lookup", spec, "Did you mean the tool `lookup`?"),
        ("lookup", tmp_path / "missing.yaml", "The switch is set, but its name could not be checked."),
    ]:
        assert switch("stop", "--tool", name, "--spec", str(path), "--json") == 0
        out, err = capsys.readouterr()
        assert (json.loads(out)["changed"], said in err, bool(err)) == (True, True, bool(said))
