"""Each example passes its own cases, which fire every rule, and gives `policy check` nothing to report."""

import json
import runpy
from pathlib import Path

import pytest
import yaml

from checkrein.cli import main

EXAMPLES = Path(__file__).parent.parent / "examples"
FOLDERS = sorted(path.parent for path in EXAMPLES.glob("*/policy.dl"))

each_example = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def report(capsys, folder, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["policy", *arguments, "--spec", str(folder / "checkrein.yaml"), "--json"])
    return exit.value.code, json.loads(capsys.readouterr().out)


@each_example
def test_cases_pass(capsys, folder):
    path = folder / "cases.yaml"
    cases = yaml.safe_load(path.read_text())["cases"]
    assert {case["expect"] for case in cases} >= {"allow", "deny"}
    expected = {"passed": len(cases), "failures": [], "never_fired": []}
    assert report(capsys, folder, "test", str(path)) == (0, expected)


@each_example
def test_check_finds_nothing(capsys, folder):
    assert report(capsys, folder, "check") == (0, {"findings": []})


def test_the_research_agent_reads_ten_pages_and_keeps_its_citations(capsys):
    agent = runpy.run_path(str(Path(__file__).parent.parent / "examples/research/agent.py"))
    read = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Read ")]
    assert sorted(read) == sorted(f"Read {url}" for url in agent["WEB"])
    assert len(read) == 10
    assert all(url in agent["ANSWER"] for url in agent["WEB"])
    assert agent["reply"].text == f"{agent['ANSWER']}\n(image removed)"


def printed(capsys, name):
    runpy.run_path(str(EXAMPLES / name / "agent.py"))
    return capsys.readouterr().out


def test_the_support_desk_keeps_a_customer_to_her_own_orders(capsys, caplog):
    out = printed(capsys, "support_desk")
    assert "public_privileged" not in caplog.text
    assert "{'A-1001': 'cancelled', 'A-1002': 'open'}" in out
    assert ("kettle" in out, "telescope" in out, out.count("Denied")) == (True, False, 3)


def test_the_sql_agent_makes_only_the_users_change(capsys):
    out = printed(capsys, "text_to_sql")
    assert "Paid: [(1,), (2,)]" in out
    assert ("may only read" in out, out.count("Asked")) == (True, 1)
