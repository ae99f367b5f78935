"""Each example passes its own cases, which fire every rule, and gives `policy check` nothing to report."""

import json
import runpy
from pathlib import Path

import pytest
import yaml

from checkrein.cli import main

FOLDERS = sorted(path.parent for path in (Path(__file__).parent.parent / "examples").glob("*/policy.dl"))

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
