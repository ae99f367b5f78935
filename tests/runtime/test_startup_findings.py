import re
import runpy
from contextlib import closing
from pathlib import Path

import pytest

from checkrein import Guard, SpecError
from checkrein.gateway.hooks.workspaces import Workspaces
from checkrein.runtime.mcp.operations import declare_operations

LOOSE = {"tools": {"save": {"effect": "write"}}}


def logged(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "checkrein.doctor"]


@pytest.mark.parametrize(
    ("doctor", "codes"),
    [
        ({}, ["no_targets"]),
        ({"from_severity": "note"}, ["no_targets", "unpinned_tools", "trifecta"]),
        ({"startup": "off"}, []),
        ({"startup": "fail", "from_severity": "error"}, []),
        ({"startup": "fail", "acknowledged": {"no_targets": {"save": "It has one place."}}}, []),
    ],
)
def test_start_up_warns_once(caplog, doctor, codes):
    guard = Guard.load(LOOSE | {"doctor": doctor})
    assert logged(caplog) == []
    guard.run("One")
    guard.run("Two")
    assert [re.search(r"\[(\w+)", line)[1] for line in logged(caplog)] == codes
    assert not guard.store.exists()


def test_every_run_fails_until_a_decorator_supplies_the_targets():
    Path("checkrein.yaml").write_text("doctor: {startup: fail}\ntools:\n  save: {effect: write}\n")
    guard = Guard.load()
    for _ in range(2):
        with pytest.raises(SpecError, match=r"checkrein.yaml:3: tools.save: .*no_targets"):
            guard.run("Save it")
    guard.tool(lambda: None, name="save", targets={})
    guard.run("Save it")


def test_a_later_tool_is_examined_without_repeating_the_rest(caplog):
    guard = Guard.load(LOOSE)
    guard.run("One")
    guard.tool(lambda: None, name="post", effect="write")
    guard.run("Two")
    assert [line.split("`")[1] for line in logged(caplog)] == ["save", "post"]


def test_observe_mode_only_warns(caplog):
    Guard.load(LOOSE | {"mode": "observe", "doctor": {"startup": "fail"}}).run("Save it")
    assert len(logged(caplog)) == 1


def test_the_log_is_bounded(caplog):
    Guard.load({"tools": {f"save_{number}": {"effect": "write"} for number in range(25)}}).run("Save it")
    assert logged(caplog)[10:] == ["Checkrein: `checkrein doctor` lists 15 more findings."]


def test_the_gateways_own_operations_need_no_pin_to_start():
    servers = {"servers": {"git": {"command": ["git-server"]}}}
    guard = Guard.load({"mcp": servers, "require": {"digests": True}, "doctor": {"startup": "fail"}})
    declare_operations(guard)
    guard.run("Look")


def test_the_first_example_is_quiet(caplog):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", readme, re.S)[1])
    runpy.run_path("example.py")["guard"].close()
    assert caplog.messages == []


def test_the_coding_pack_is_quiet(caplog, tmp_path):
    with closing(Workspaces(None, None)) as workspaces:
        workspaces.get((str(tmp_path),)).guard.run("Fix the test")
    assert caplog.messages == []
