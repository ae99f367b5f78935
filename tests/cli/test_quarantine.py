import time
from contextlib import closing

import pytest

from checkrein.store import Store, quarantine

TEXT = "marker \x1b[2J [bold]\u202e\nsecond\rline"


@pytest.fixture
def ids(state):
    def put(session, run, tenant, age):
        about = {"run": run, "tenant": tenant, "tool": "read", "now": time.time() - age}
        return quarantine.put(session, **about, content=TEXT.encode() + b"\xff", seconds=3600)

    rows = [("first", "acme", 20), ("second", None, 10), ("expired", None, 7200)]
    with closing(Store(state)) as store:
        return store.write(lambda session: [put(session, *row) for row in rows])


def audited(cli):
    records = cli("audit", "list", "--json").json
    assert "marker" not in str(records)
    return [(record["type"], record["outcome"], record["item"]) for record in records]


def test_list_gives_no_content(cli, ids):
    def listed(*options):
        return [item["id"] for item in cli("quarantine", "list", "--json", *options).json]

    assert [listed(), listed("--tenant", "acme"), listed("--run", "second")] == [ids[:2], ids[:1], ids[1:2]]
    out = cli("quarantine", "list").out
    assert (f"{ids[0]}  run=first  tenant=acme  tool=read" in out, "marker" in out) == (True, False)


def test_show_prints_text_as_text_and_is_audited(cli, ids):
    lines = cli("quarantine", "show", ids[0]).out.splitlines()
    assert lines[1:] == [r"| marker \x1b[2J [bold]\u202e", r"| second\rline\xff"]
    assert cli("quarantine", "show", ids[1], "--json").json["content"] == TEXT + r"\xff"
    assert audited(cli) == [("quarantine", "read", id) for id in ids[:2]]


def test_delete(cli, ids):
    assert cli("quarantine", "delete", ids[0]).status == 0
    assert [item["id"] for item in cli("quarantine", "list", "--json").json] == [ids[1]]
    assert audited(cli) == [("quarantine", "deleted", ids[0])]


def test_an_unknown_or_expired_id_is_an_error(cli, ids):
    for command, id in (("show", "typo"), ("delete", "typo"), ("show", ids[2])):
        result = cli("quarantine", command, id)
        assert (result.status, "checkrein quarantine list" in result.err) == (2, True)
