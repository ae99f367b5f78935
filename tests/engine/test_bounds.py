import pytest

TOOLS = {
    "get": {"effect": "read", "targets": {"it": "url"}},
    "post": {"effect": "write", "targets": {"it": "url"}, "egress": ["a.example.org"]},
    "look": {"effect": "read"},
    "search": {"effect": "read", "egress": False},
    "open": {"effect": "read", "targets": {"it": "path"}},
    "save": {"effect": "write", "targets": {"it": "path"}},
    "shell": {"effect": "write", "targets": {"it": "command"}},
}


@pytest.mark.parametrize(
    ("tool", "value", "expected"),
    [
        ("get", "b.example.org/page", []),
        ("get", "https://example.net", ["network.host"]),
        ("get", ["a.example.org", "example.net"], ["network.host"]),
        ("get", "https://ana:pw@a.example.org", ["network.url"]),
        ("post", "https://a.example.org", []),
        ("post", "https://b.example.org", ["network.host"]),
        ("look", " HTTPS://example.net/x", ["network.host"]),
        ("look", "https://example.net/a b", ["network.host"]),
        ("look", "https://example.net?q=a b", ["network.host"]),
        ("look", "https://a.example.org @example.net/", ["network.url"]),
        ("look", "https://a.example.org/a b@example.net", []),
        ("look", "https://a.example.org, and its history", []),
        ("look", "https:// or http://", []),
        ("look", "Who runs https://example.net", []),
        ("search", "https://example.net/x", []),
        ("open", "a.txt", []),
        ("open", "../a.txt", ["files.outside_roots"]),
        ("open", ["a.txt", "a.key"], ["files.denied"]),
        ("open", "a\0", ["files.invalid_path"]),
        ("save", "../a.txt", ["files.outside_write"]),
        ("shell", "git status", []),
        ("shell", "git status && git push", ["shell.denied"]),
        ("shell", ["git status", "cat a.txt"], []),
        ("shell", ["git", "push"], ["shell.denied"]),
        ("shell", "cat a.key", ["files.denied"]),
        ("shell", "curl https://example.net", ["network.host"]),
        ("shell", "checkrein approve 1", ["shell.administrative"]),
    ],
)
def test_targets_meet_the_bounds(load, codes, tmp_path, tool, value, expected):
    guard = load(
        tools=TOOLS,
        network={"allow": ["*.example.org"]},
        files={"roots": [str(tmp_path)], "deny": ["*.key"]},
        shell={"allow": ["*"], "deny": ["git push *"]},
    )
    assert codes(guard.run("Work.").check(tool, {"it": value})) == expected


def test_observing_records_the_objection_and_runs_the_call(load, trail, handler):
    guard = load(tools=TOOLS, mode="observe", files={"deny": ["*.key"]})
    assert guard.run("Work.").call("open", {"it": "a.key"}, handler) == "done"
    assert trail(guard) == ["deny", "ok"]
