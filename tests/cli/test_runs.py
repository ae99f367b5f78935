from contextlib import closing

import pytest

from checkrein import Denied, Guard

SPEC = {"tools": {"read": {"effect": "read"}}}


@pytest.fixture
def guard(state):
    with closing(Guard.load(SPEC)) as guard:
        for id, tenant in (("first", "acme"), ("second", "beta")):
            run = guard.run("marker prompt", id=id, tenant=tenant)
            run.call("read", {"path": "marker path"}, lambda path: "marker \x1b[2J result")
        yield guard


def test_list(cli, guard):
    def ids(*options):
        return [run["id"] for run in cli("runs", "list", "--json", *options).json]

    assert [ids(), ids("--limit", 1), ids("--tenant", "acme")] == [["first", "second"], ["second"], ["first"]]
    assert "open   first  tenant=acme  entries=3" in cli("runs", "list").out


def test_show_gives_content_only_when_asked_and_records_it(cli, guard):
    entries = cli("runs", "show", "first", "--json").json["entries"]
    assert [(entry["type"], entry["name"]) for entry in entries[:2]] == [
        ("message", "user"),
        ("call", "read"),
    ]
    assert "untrusted" in entries[2]["labels"]
    assert "marker" not in str(entries) + cli("runs", "show", "first").out
    shown = cli("runs", "show", "first", "--content").out
    assert (shown.count("marker"), "\x1b" in shown) == (3, False)
    records = cli("audit", "list", "--json").json
    assert [record["outcome"] for record in records if record["type"] == "run"] == ["read"]


def test_delete_keeps_the_labels_and_the_chain(cli, guard):
    labels = cli("runs", "show", "first", "--json").json["labels"]
    assert cli("runs", "delete", "first").status == 0
    after = cli("runs", "show", "first", "--content", "--json").json
    assert (after["entries"], after["bytes"], after["labels"]) == ([], 0, labels)
    assert "untrusted" in labels
    assert cli("audit", "verify").status == 0
    assert cli("runs", "show", "second", "--json").json["kept"] == 3


@pytest.mark.parametrize("command", ["show", "delete"])
def test_a_mistyped_id_is_an_error(cli, guard, command):
    result = cli("runs", command, "frist")
    assert (result.status, "checkrein runs list" in result.err) == (2, True)


def test_delete_erases_the_result_that_a_run_in_memory_stored(cli, state):
    paid = []
    spec = {"tools": {"pay": {"effect": "write", "trusted": True, "idempotency": {"duplicate": "replay"}}}}
    with closing(Guard.load(spec)) as guard:
        run = guard.run("Pay.")

        def pay():
            return run.call("pay", {}, lambda: paid.append(1) or "receipt")

        assert [pay(), pay()] == ["receipt", "receipt"]
        assert cli("runs", "delete", run.id).status == 0
        with pytest.raises(Denied):
            pay()
    assert paid == [1]
