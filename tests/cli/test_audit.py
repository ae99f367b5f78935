import json
from contextlib import closing
from pathlib import Path

import pytest

from checkrein import ApprovalRequired, Denied, Guard
from checkrein.store import Store
from checkrein.store.audit_index import BLOCK_RECORDS, terms
from checkrein.store.schema import audit


@pytest.fixture
def state(state):
    """Two runs: an allowed call with its outcome, then a denial."""
    with closing(Guard.load({"version": 1, "tools": {"ping": {"effect": "read"}}})) as guard:
        guard.run("Ping", tenant="acme", principal="dana").call("ping", {}, lambda: "pong")
        with pytest.raises(Denied):
            guard.run("Ping").call("wipe\x1b[2J", {}, lambda: None)
    return state


def change(state, statement):
    with closing(Store(state)) as store:
        store.write(lambda session: session.connection.execute(statement))


def rewrite_second_record(state, body):
    change(state, audit.update().where(audit.c.seq == 2).values(body=body))


def lines(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_the_three_commands_filter_alike(cli, state):
    first, _, last = records = cli("audit", "list", "--json").json
    for options, expected in [
        (["--run", last["run"]], records[2:]),
        (["--tenant", "acme"], records[:2]),
        (["--tenant", "acme", "--run", last["run"]], []),
        (["--tool", "ping"], records[:2]),
        (["--tool", "ping", "--type", "outcome"], records[1:2]),
        (["--verdict", "deny"], records[2:]),
        (["--principal", "dana"], records[:2]),
        (["--agent", "absent"], []),
        (["--since", last["time"]], records[2:]),
        (["--since", first["time"], "--until", last["time"].removesuffix("+00:00")], records[:2]),
        (["--until", "2020-01-01"], []),
    ]:
        assert cli("audit", "list", "--json", *options).json == expected
        assert lines(cli("audit", "export", *options)) == expected
        assert cli("audit", "verify", "--json", *options).json["matching"] == len(expected)
    unclear = cli("audit", "export", "--since", "yesterday")
    assert (unclear.status, "2026-03-01" in unclear.err) == (2, True)
    unclear = cli("audit", "list", "--verdict", "denied")
    assert (unclear.status, "'deny'" in unclear.err) == (2, True)


def test_an_agent_s_approvals_are_found_with_its_calls(cli, state):
    spec = {
        "tools": {"pay": {"effect": "spend", "approval": "always"}},
        "agents": {"billing": {"tools": ["pay"]}},
    }
    with closing(Guard.load(spec)) as guard:
        run = guard.run("Pay", id="bills", agent="billing", principal="dana")
        with pytest.raises(ApprovalRequired) as asked:
            run.call("pay", {}, dict)
        guard.approvals.reject(asked.value.approval_id, by="bo")
    filters = ["--agent", "billing", "--run", "bills", "--tool", "pay", "--principal", "dana"]
    assert [one["type"] for one in cli("audit", "list", "--json", *filters).json] == ["decision", "approval"]


def test_a_switch_s_line_says_what_was_stopped(cli, state):
    with closing(Guard.load({})) as guard:
        for target in ({"tool": "ping"}, {"agent": "billing"}, {"tenant": "acme"}, {"everything": True}):
            guard.switches.stop(**target, by="bo")
        guard.switches.resume(agent="billing", by="bo")
    assert [
        " ".join(line.split()[4:]) for line in cli("audit", "list", "--type", "switch").out.splitlines()
    ] == [
        "stop tool ping by=bo",
        "stop agent billing by=bo",
        "stop tenant acme by=bo",
        "stop everything by=bo",
        "resume agent billing by=bo",
    ]


def test_a_changed_index_hides_nothing_from_export_and_verify(cli, state):
    with closing(Store(state)) as store:
        store.write(lambda _: [store.audit.append({}) for _ in range(BLOCK_RECORDS)])
    assert len(cli("audit", "list", "--json", "--tenant", "acme").json) == 2
    change(state, terms.delete())
    assert cli("audit", "list", "--json", "--tenant", "acme").json == []
    assert len(lines(cli("audit", "export", "--tenant", "acme"))) == 2
    assert cli("audit", "verify", "--json", "--tenant", "acme").json["matching"] == 2


def test_export_objects_to_a_broken_chain(cli, state):
    assert cli("audit", "export").status == 0
    rewrite_second_record(state, b"{}")
    exported = cli("audit", "export")
    assert (exported.status, len(lines(exported)), "at record 2" in exported.err) == (1, 3, True)
    assert (cli("audit", "checkpoint").status, cli("audit", "checkpoint").out) == (1, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_checkpoint_shows_truncation(cli, state, encoding):
    Path("mark").write_text(cli("audit", "checkpoint").out + "\n", encoding=encoding, newline="\r\n")
    assert cli("audit", "verify", "--checkpoint", "mark", "--json").json["checkpoint"] == "matches"
    change(state, audit.delete().where(audit.c.seq == 3))
    assert cli("audit", "verify").status == 0
    cut = cli("audit", "verify", "--checkpoint", "mark", "--json")
    assert (cut.status, cut.json["broken_at"]) == (1, 3)


def test_verify_says_what_was_pruned(cli, state):
    Path("mark").write_text(cli("audit", "checkpoint").out)
    with closing(Store()) as store:
        store.audit.append({})
        store.audit.prune(float("inf"))
    chain = cli("audit", "verify", "--checkpoint", "mark", "--json").json
    assert (chain["records"], chain["pruned"], chain["checkpoint"]) == (0, 4, "pruned")


def test_an_unusable_checkpoint_file_is_not_a_pass(cli, state):
    Path("empty").touch()
    assert [cli("audit", "verify", "--checkpoint", name).status for name in ("empty", "absent")] == [2, 2]


def test_list_filters(cli, state):
    def numbers(*options):
        return [record["seq"] for record in cli("audit", "list", "--state", state, "--json", *options).json]

    first_run = cli("audit", "list", "--state", state, "--json").json[0]["run"]
    assert (numbers(), numbers("--limit", 2), numbers("--run", first_run)) == ([1, 2, 3], [2, 3], [1, 2])


def test_list_as_text(cli, state, monkeypatch):
    monkeypatch.setenv("CHECKREIN_STATE", str(state))
    lines = cli("audit", "list").out.splitlines()
    assert [line.split()[3:5] for line in lines] == [
        ["decision", "allow"],
        ["outcome", "ok"],
        ["decision", "deny"],
    ]
    assert all(map(str.isprintable, lines))
    assert cli("audit", "list", "--run", "absent").out == "No records.\n"


def test_verify_names_the_first_bad_record(cli, state):
    intact = cli("audit", "verify", "--state", state)
    assert (intact.status, intact.out) == (0, "The chain of 3 records is intact.\n")
    rewrite_second_record(state, b'{"type": "outcome"}')
    broken = cli("audit", "verify", "--state", state, "--json")
    assert (broken.status, broken.json["intact"], broken.json["broken_at"]) == (1, False, 2)


@pytest.mark.parametrize(("body", "status"), [(b"junk", 1), (b'{"reasons": [5]}', 0), (b'{"reasons": 5}', 0)])
def test_list_survives_an_edited_record(cli, state, body, status):
    rewrite_second_record(state, body)
    assert cli("audit", "list", "--state", state).status == status
