import os
import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "testing.md"
ISOLATION = """
import os
import pytest
from checkrein import ApprovalRequired
from checkrein.model.wire.provider import TEST_MODE

def test_mode_is_on_without_asking():
    assert TEST_MODE.is_set() and os.environ["CHECKREIN_TEST_MODE"] == "1"

@pytest.mark.parametrize("attempt", [1, 2])
def test_guards_share_state_only_within_a_test(make_guard, attempt):
    spec = {"tools": {"pay": {"effect": "spend", "approval": "always", "targets": {}}}}
    with pytest.raises(ApprovalRequired):
        make_guard(spec).run("Pay.").call("pay", {}, lambda: "paid")
    assert len(make_guard(spec).approvals.pending()) == 1
"""


def pytest_on(tests):
    Path("test_app.py").write_text(tests)
    return subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True).stdout


def test_the_fixtures_and_the_tests_in_the_manual():
    Path("conftest.py").write_text('pytest_plugins = ["checkrein.testing.plugin"]')
    examples = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.M | re.S)
    output = pytest_on("\n".join([ISOLATION, *(code for code in examples if "def test_" in code)]))
    assert "\n5 passed" in output, output
    assert not Path(os.environ["CHECKREIN_STATE"]).exists()


def test_the_plugin_is_off_until_it_is_named():
    assert "fixture 'make_guard' not found" in pytest_on("def test_it(make_guard): pass")
