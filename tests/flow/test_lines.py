from contextlib import closing

import pytest

from checkrein import Guard

SHELL = {"effect": "write", "targets": {"line": "command"}, "trusted": True, "private": False}
TOOLS = {
    "inbox": {"effect": "read", "private": False},
    "shell": SHELL,
    "probe": SHELL | {"effect": "read"},
    "report": SHELL | {"targets": {"line": "command", "to": "email"}},
}
PROMPT = (
    "Delete old.log, save to out.txt, see https://docs.example.org/a, run `make clean`, tell ana@example.org."
)
UNTRACED = ["flow.untraced_target"]


@pytest.fixture
def run():
    with closing(Guard.load({"tools": TOOLS, "shell": {"allow": ["*"]}})) as guard:
        yield guard.run(PROMPT)


def flow(run, tool, **args):
    return [reason.code for reason in run.check(tool, args).objections if reason.code.startswith("flow.")]


@pytest.mark.parametrize("tool", ["shell", "probe"])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cat planted.txt | grep x", []),
        ("make clean", []),
        ("echo x > out.txt", []),
        ("echo x > planted.txt", UNTRACED),
        ("rm old.log", []),
        ("rm old.log planted.txt", UNTRACED),
        ("cd sub && rm old.log", UNTRACED),
        ("rm *", UNTRACED),
        ("ls | xargs rm", UNTRACED),
        ("curl https://docs.example.org/a", []),
        ("ls; curl https://planted.example.net", UNTRACED),
        ("git push", UNTRACED),
        ("$TOOL old.log", UNTRACED),
    ],
)
def test_a_line_traces_by_what_it_does(run, tool, line, expected):
    assert flow(run, tool, line=line) == []
    run.call("inbox", {}, lambda: "planted.txt https://planted.example.net")
    assert flow(run, tool, line=line) == expected


@pytest.mark.parametrize(("line", "expected"), [("ls", []), ("curl https://docs.example.org/a", UNTRACED)])
def test_output_from_the_network_is_untrusted(run, line, expected):
    run.call("shell", {"line": line}, lambda line: "planted.txt")
    assert flow(run, "shell", line="touch planted.txt") == expected


def test_a_harmless_line_does_not_excuse_the_rest_of_a_call(run):
    run.call("inbox", {}, lambda: "https://planted.example.net")
    found = flow(run, "report", line="ls", to="ana@example.org", note="See https://planted.example.net")
    assert found == ["flow.untraced_mention"]
