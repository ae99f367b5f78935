import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from checkrein import ApprovalRequired, Denied, UsageError
from checkrein.confine.sandbox import run_python
from checkrein.core.decision import ALLOWED
from checkrein.spec.confine import Sandbox

# Like every hog here, it ends by itself if no limit ends it.
SPIN = "import time\nend = time.time() + 8\nwhile time.time() < end:\n    pass\n"


def run(code, tools=None, inputs=None, **limits):
    return run_python(code, Sandbox(python=limits), inputs=inputs or {}, tools=tools or {})


def caught(code, then="'caught'"):
    body = "".join(f"    {line}\n" for line in code.splitlines())
    return f"try:\n{body}except BaseException as error:\n    result = {then}\nresult"


def workers():
    """Those that are left after Monty, which reaps in the background, has had a moment."""
    for _ in range(300):
        left = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                left += re.findall(rf"^(\d+) \(monty\) . {os.getpid()} ", path.read_text())
        if not left:
            break
        time.sleep(0.01)
    return left


def test_a_program_gives_its_value_and_what_it_printed():
    output = run("print('héllo')\n{'sum': sum(numbers)}", inputs={"numbers": [1, 2]})
    assert (output.value, output.stdout, output.exit_code, output.stopped) == ({"sum": 3}, "héllo\n", 0, None)
    assert "llo" not in repr(output)


@pytest.mark.parametrize("code", ["1 + 1", "\ufeff1 + 1", "x = 1\r\n\r\nx + 1\r\n"])
def test_code_as_people_save_it(code):
    assert run(code).value == 2


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("def", "SyntaxError"),
        ("unknown(x=1)", "NameError"),
        ("import subprocess", "ModuleNotFoundError"),
        ("class A: pass\nA()", "plain data"),
    ],
)
def test_a_fault_of_the_program_is_in_the_output(code, error):
    output = run(code)
    assert (output.exit_code, output.stopped) == (1, None)
    assert error in output.stderr


def test_there_are_no_files_and_no_environment(tmp_path, monkeypatch):
    (tmp_path / "note").write_text("private")
    monkeypatch.setenv("NOTE", "private")
    for code in (f"open({str(tmp_path / 'note')!r}).read()", "import os\nos.getenv('NOTE')"):
        assert run(code).value is None


@pytest.mark.parametrize(
    ("code", "limits", "stopped"),
    [
        (SPIN, {"seconds": 0.2}, "time"),
        (caught(SPIN), {"seconds": 0.2}, "time"),
        ("import time\ntime.sleep(3)", {"seconds": 0.2}, "time"),
        ("len([str(n) * 1_000_000 for n in range(60)])", {"memory_mb": 16}, "memory"),
        ("for n in range(10_000): print('x' * 100)", {"output_bytes": 500}, "output"),
        (caught("for n in range(10_000): print('x' * 100)"), {"output_bytes": 500}, "output"),
        ("'x' * 1000", {"output_bytes": 500}, "output"),
        ("x = [1]\nfor n in range(16): x = [x, x]\nx", {"output_bytes": 500}, "output"),
        ("len('x' * 1_000_000)", {"memory_mb": 16, "output_bytes": 500}, None),
    ],
)
def test_limits(code, limits, stopped):
    output = run(code, **limits)
    assert output.stopped == stopped
    assert (output.value is None) == (stopped is not None)
    assert len(output.stdout) <= 500
    assert workers() == []


@pytest.mark.parametrize("code", ["add(a=1, b=2)", "f = add\nf(a=1, b=2)", "[f(a=1, b=2) for f in [add]][0]"])
def test_tools_are_called_by_keyword(code):
    assert run(code, {"add": lambda a, b: a + b}).value == 3


@pytest.mark.parametrize("code", ["tool(1)", "tool(x=open)"])
def test_a_bad_call_does_not_reach_the_tool(code):
    calls = []
    assert "TypeError" in run(code, {"tool": lambda *a, **k: calls.append(1)}).stderr
    assert calls == []


@pytest.mark.parametrize(
    "refusal", [Denied.because("a.b", "No.", suggestion=""), ApprovalRequired(ALLOWED, "1")]
)
def test_a_refusal_cannot_be_caught(refusal):
    def refuse():
        raise refusal

    calls = []
    code = "try:\n    refuse()\nexcept BaseException:\n    after()\nfinally:\n    after()"
    with pytest.raises(type(refusal)) as raised:
        run(code, {"refuse": refuse, "after": lambda: calls.append(1)})
    assert raised.value is refusal
    assert calls == workers() == []


def test_a_failure_shows_only_its_class():
    assert run(caught("tool()", "str(error)"), {"tool": lambda: {}["private"]}).value == "KeyError"


@pytest.mark.parametrize(("wanted", "made", "stopped"), [(3, 3, None), (9, 3, "tool_calls")])
def test_tool_calls_are_limited(wanted, made, stopped):
    calls = []
    code = "result = 0\n" + caught(f"for n in range({wanted}): tool()")
    output = run(code, {"tool": lambda: calls.append(1)}, tool_calls=3)
    assert (len(calls), output.stopped) == (made, stopped)


def test_an_input_must_be_data():
    with pytest.raises(UsageError, match="plain data"):
        run("x", inputs={"x": object()})


def test_without_monty_nothing_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(Denied) as refused:
        run("1")
    assert "pip install 'pydantic-monty>=" in refused.value.decision.reasons[0].suggestion
