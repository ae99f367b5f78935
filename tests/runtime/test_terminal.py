import os
import pty
import select
import subprocess
import sys

import pytest

from checkrein.parse.text import visible
from checkrein.runtime.terminal import quoted

PROGRAM = r"""
import json, sys
from concurrent.futures import ThreadPoolExecutor
from checkrein import ApprovalRequest, Decision, Origin, Reason, terminal_approver

def ask(tool):
    reason = Reason.ask("flow.untraced_target", "`to` does not come from the user.", suggestion="")
    origin = Origin("to", "email", "eve@example.net", "text", "the text of read_inbox", False)
    args = {"to": "eve@example.net", "body": "\x1b[2J\u202e[bold]" + "x" * 5000 + "END"}
    request = ApprovalRequest("a1", "r1", tool, args, Decision.of([reason]), (origin,), agent="mailer")
    answer = terminal_approver(request)
    return f"{tool} approved={answer.approved} remember={answer.remember}"

with ThreadPoolExecutor() as pool:
    print(*pool.map(ask, sys.argv[1:]), sep="\n")
"""
QUESTION = b"for this run: "


class Terminal:
    def __init__(self, *tools, typeahead=b""):
        self.master, slave = pty.openpty()
        os.write(self.master, typeahead)
        command = [sys.executable, "-c", PROGRAM, *tools]
        self.process = subprocess.Popen(command, stdin=slave, stderr=slave, stdout=subprocess.PIPE, text=True)
        os.close(slave)

    def answer(self, keys):
        """Wait for the question, type `keys`, and return what was on the screen."""
        screen = b""
        while not screen.endswith(QUESTION):
            assert select.select([self.master], [], [], 60)[0], screen
            screen += os.read(self.master, 65536)
        os.write(self.master, keys)
        return screen.decode()

    def finish(self):
        output = self.process.communicate(timeout=60)[0]
        os.close(self.master)
        return output.splitlines()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ([b"y\n"], "approved=True remember=False"),
        ([b" YES \n"], "approved=True remember=False"),
        ([b"r\n"], "approved=True remember=True"),
        ([b"n\n"], "approved=False remember=False"),
        ([b"\n"], "approved=False remember=False"),
        ([b"\x04"], "approved=False remember=False"),
        ([b"y\x04\x04"], "approved=False remember=False"),
        ([b"yes please\n", b"no\n"], "approved=False remember=False"),
    ],
)
def test_answers(typed, expected):
    terminal = Terminal("send_email")
    for keys in typed:
        terminal.answer(keys)
    assert terminal.finish() == [f"send_email {expected}"]


def test_shows_the_whole_call_as_text():
    terminal = Terminal("send\x07_email")
    screen = terminal.answer(b"n\n")
    terminal.finish()
    assert r"Approval needed: send\x07_email" in screen
    assert "for agent mailer" in screen
    assert r'"body": "\u001b[2J\u202e[bold]' + "x" * 5000 + 'END"' in screen
    assert '"eve@example.net" in `to` does not trace (the text of read_inbox).' in screen
    assert "`to` does not come from the user. [flow.untraced_target]" in screen
    assert not set(screen) & {"\x1b", "\x07", "\u202e"}


def test_a_yes_typed_in_advance_approves_nothing():
    terminal = Terminal("send_email", typeahead=b"y\n")
    terminal.answer(b"\n")
    assert terminal.finish() == ["send_email approved=False remember=False"]


def test_concurrent_prompts_take_turns_and_each_answer_reaches_its_own_call():
    tools = ["tool_a", "tool_b", "tool_c"]
    terminal, expected = Terminal(*tools), []
    for keys in (b"n\n", b"y\n", b"n\n"):
        screen = terminal.answer(keys)
        (shown,) = [tool for tool in tools if tool in screen]
        expected.append(f"{shown} approved={keys.startswith(b'y')} remember=False")
    assert terminal.finish() == sorted(expected)


def test_a_piped_yes_is_not_a_person():
    command = [sys.executable, "-c", PROGRAM, "send_email"]
    done = subprocess.run(command, input="y\n", capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("send_email approved=False remember=False\n", "")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Grüße, 世界 [red]x[/red]", "Grüße, 世界 [red]x[/red]"),
        ("a\nb\rc\td", r"a\nb\rc\td"),
        ("\x1b]0;title\x07\x9b\x7f", r"\x1b]0;title\x07\x9b\x7f"),
        ("a\u200bb\u202ec\u2028d\xa0", r"a\u200bb\u202ec\u2028d\xa0"),
        ("\U000e0041\ufe0f\u3164\ud800", r"\U000e0041\ufe0f\u3164\ud800"),
    ],
)
def test_visible(text, shown):
    assert visible(text) == shown


def test_a_real_escape_and_its_spelling_look_different():
    assert (quoted("\u200b"), quoted(r"\u200b")) == (r'"\u200b"', r'"\\u200b"')


def test_where_a_second_person_is_needed_the_login_name_answers(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ana")
    program = PROGRAM.replace('agent="mailer"', "second_person=True").replace("answer.remember", "answer.by")
    monkeypatch.setitem(globals(), "PROGRAM", program.replace("remember=", "by="))
    terminal = Terminal("send")
    terminal.answer(b"y\n")
    assert terminal.finish() == ["send approved=True by=ana"]
