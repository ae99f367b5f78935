import io
import logging
import subprocess
import sys
from dataclasses import dataclass
from pathlib import PurePosixPath

import pytest
from pydantic import BaseModel

from checkrein import Guard
from checkrein.integrations.logging import MaskingFilter
from checkrein.integrations.masking import WITHHELD

EMAIL = "mira.holt@example.org"


@dataclass(frozen=True)
class Login:
    email: str
    password: str


class Person(BaseModel):
    email: str


class Plain:
    def __init__(self):
        self.email = EMAIL


class Shown:
    def __init__(self, show):
        self._show = show

    def __repr__(self):
        return self._show()


class Capture(logging.StreamHandler):
    def __init__(self):
        super().__init__(io.StringIO())
        self.records = []

    def emit(self, record):
        self.records.append(record)
        super().emit(record)

    @property
    def text(self):
        return self.stream.getvalue().rstrip()


@pytest.fixture
def out(guard):
    handler = Capture()
    handler.addFilter(MaskingFilter(guard))
    return handler


@pytest.fixture
def log(out):
    logger = logging.Logger("shop")
    logger.addHandler(out)
    return logger


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ([f"100% {EMAIL}"], "100% [EMAIL]"),
        (["to %s, %d times", EMAIL, 2], "to [EMAIL], 2 times"),
        (["to %s@%s", "mira.holt", "example.org"], "to [EMAIL]"),
        (["to %(who)s", {"who": EMAIL}], "to [EMAIL]"),
        (["SSN: %d", 482019376], "SSN: [SSN]"),
        (["%s", (EMAIL, 1)], "('[EMAIL]', 1)"),
        (["%s", Login(EMAIL, "plum tree")], "Login(email='[EMAIL]', password='[PASSWORD]')"),
        (["%r", Person(email=EMAIL)], "Person(email='[EMAIL]')"),
        (["%s", b"to " + EMAIL.encode()], "b'to [EMAIL]'"),
        ([ValueError(EMAIL)], "[EMAIL]"),
        ([{"password": "plum tree", "count": 2}], "{'password': '[PASSWORD]', 'count': 2}"),
        (["Order %d shipped in %.1f s", 482019376, 1.25], "Order 482019376 shipped in 1.2 s"),
        (["too few: %s %s", EMAIL], WITHHELD),
        (["%r", Shown(lambda: 1 / 0)], WITHHELD),
    ],
)
def test_message(log, out, capsys, given, line):
    log.info(*given)
    assert (out.text, capsys.readouterr().err) == (line, "")
    assert "mira" not in repr(vars(out.records[0]))


def test_plain_arguments_stay_apart_from_the_template(log, out):
    log.info("%s got %d", EMAIL, 200)
    assert (out.records[0].msg, out.records[0].args) == ("%s got %d", ("[EMAIL]", 200))


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ((EMAIL, 2), ("[EMAIL]", 2)),
        ([Login(EMAIL, "plum tree")], [Login("[EMAIL]", "[PASSWORD]")]),
        (Person(email=EMAIL), Person(email="[EMAIL]")),
        (Plain(), {"email": "[EMAIL]"}),
        (Shown(lambda: EMAIL), "[EMAIL]"),
        (EMAIL.encode(), b"[EMAIL]"),
        (PurePosixPath("a/b.txt"), PurePosixPath("a/b.txt")),
        (Shown(lambda: 1 / 0), WITHHELD),
    ],
    ids=range(8),
)
def test_extras(log, out, value, masked):
    extra = {"detail": value, "password": "plum tree", "count": 2}
    log.info("Saved.", extra=extra)
    (record,) = out.records
    assert (record.detail, record.password, record.count) == (masked, "[PASSWORD]", 2)
    assert extra["password"] == "plum tree"


def test_exceptions_with_their_chains_notes_and_stacks(log, out):
    try:
        error = KeyError(EMAIL)
        error.add_note(f"for {EMAIL}")
        raise ExceptionGroup("several", [error]) from OSError(EMAIL)
    except ExceptionGroup:
        log.exception("Failed for mira.holt@example.org", stack_info=True)
    for part in ("OSError: [EMAIL]", "KeyError: '[EMAIL]'", "| for [EMAIL]", '"Failed for [EMAIL]"'):
        assert part in out.text
    assert "mira" not in repr(vars(out.records[0]))


def test_a_second_handler_masks_to_the_same_line(guard, log, out):
    second = Capture()
    second.addFilter(MaskingFilter(guard))
    log.addHandler(second)
    log.info("%s", Login(EMAIL, "plum tree"), exc_info=ValueError(EMAIL))
    assert second.text == out.text


def test_what_is_logged_during_masking_is_withheld(log, out):
    noisy = Shown(lambda: log.info("%s %r", EMAIL, noisy) or "noisy")
    log.info("%r", noisy)
    assert out.text.splitlines() == [WITHHELD, "noisy"]


def test_only_checkreins_own_records_pass_unmasked(out, monkeypatch):
    own = logging.getLogger("checkrein")
    monkeypatch.setattr(own, "handlers", [out])
    Guard.load({"mode": "observe"}).close()
    own.warning(EMAIL)
    assert [line[:28] for line in out.text.splitlines()] == ["Checkrein is in observe mode", "[EMAIL]"]


def test_the_store_can_be_created_while_its_libraries_log():
    code = """if True:
        import logging
        from checkrein import Guard
        from checkrein.integrations.logging import MaskingFilter

        logging.basicConfig(level=logging.DEBUG)
        logging.getLogger("sqlalchemy").setLevel(logging.DEBUG)
        guard = Guard.load({})
        logging.root.handlers[0].addFilter(MaskingFilter(guard))
        guard.secrets.set("mail", "an invented value")
        logging.info("using an invented value")
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "INFO:root:using [VAULT]" in done.stderr) == (0, True)
