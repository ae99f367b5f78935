import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest


def test_the_module_prints_its_version_without_loading_the_runtime():
    command = [sys.executable, "-X", "importtime", "-m", "checkrein", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"checkrein {version('checkrein')}\n"
    assert not [name for name in ("sqlalchemy", "pydantic", "cryptography") if name in done.stderr]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nonsense"], "No such command"),
        (["check"], "TOOL"),
        (["check", "x", "--spec", "absent.yaml"], "absent.yaml"),
        (["check", "x", "--spec", "bad.yaml"], "bad.yaml:3"),
        (["replay", "absent.json"], "absent.json: No such file"),
        (["replay", "."], "Is a directory"),
        (["replay", "bad.yaml"], "bad.yaml:1: Not valid JSON"),
        (["init", "--from", "bad.yaml"], "bad.yaml:1: Not valid JSON"),
        (["init", "--spec", "bad.yaml/inner.yaml"], "bad.yaml"),
        (["audit", "verify", "--state", "absent"], "absent"),
        (["audit", "list", "--limit", "-1"], "--limit"),
    ],
)
def test_what_cannot_run_exits_2_with_its_cause(cli, arguments, cause):
    Path("bad.yaml").write_text("version: 1\ntools:\n  x: {effect: raed}\n")
    outcome = cli(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
    assert [path.name for path in Path().iterdir()] == ["bad.yaml"]
