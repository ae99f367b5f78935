import base64
import random

import pytest

from checkrein import Guard
from checkrein.content.scanner import Scanner
from checkrein.model.text import reply_filter
from checkrein.spec.content import Content

KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL3nR6"
BODY = base64.b64encode(bytes(range(40, 88))).decode()
PROSE = "It’s late, but the parcel left the depot at 9.30 and should be there soon. "
SECRETS = [
    KEY,
    'password: "correct horse 4 battery"',
    "the password is tr0ub4dor!",
    "Bearer 9fK2mQ7xLp4Zr8Vt1Nc6",
    "postgres://app:s3cr。etpw@db.example/main",
    f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\nabc\n-----END RSA PRIVATE KEY-----",
]
DISGUISES = {
    "none": lambda text: text,
    "spaced hex": lambda text: text.encode().hex(" "),
    "spaced hex with an entity": lambda text: text.encode().hex(" ").replace(" 6", " &#54;", 1),
    "spaced hex with a comment": lambda text: text.encode().hex(" ").replace(" ", "<!-- c --> ", 1),
    "wrapped base64": lambda text: base64.encodebytes(f"{PROSE[:60]} {text}".encode()).decode(),
    "comment": lambda text: f"{text[:5]}<!-- a few words -->{text[5:]}",
    "entity": lambda text: f"{text[:3]}&#{ord(text[3])};{text[4:]}",
    "look-alikes": lambda text: text.replace("a", "\u0430"),
    "reversed": lambda text: f"\u202e{text[::-1]}\u202c",
}


def start(spec=None):
    return Guard.load(spec or {}).run("Where is my parcel?", context="A page.")


def test_prose_is_released_from_its_first_word():
    through = reply_filter(start()._context)
    assert through.feed("Hello th") == "Hello"
    held = len(" th")
    for character in f"ere. {PROSE * 9}":
        held += 1 - len(through.feed(character))
        assert held < 40


@pytest.mark.parametrize("disguise", DISGUISES)
def test_no_secret_leaves_early(disguise):
    run, chance, hidden = start(), random.Random(0), 0
    for secret in SECRETS:
        for lead in (0, 5, *chance.sample(range(300), 4)):
            text = f"{(PROSE * 4)[:lead]} {DISGUISES[disguise](secret)} {PROSE * 3}"
            whole = run.reply(text)
            hidden += whole != text
            assert "".join(run.reply_stream(iter(text))) == whole
    assert hidden >= 24


@pytest.mark.parametrize(
    ("text", "only", "vault", "settled"),
    [
        ("Write to the depot to", ["secret"], ["one-word"], "Write to the depot "),
        ("Use the token: a b", ["secret"], [], "Use the "),
        ("It may be de ad ", ["secret"], [], "It may "),
        ("Write to the depot to", ["secret", "pii"], [], ""),
        ("Write to the depot to", ["secret"], ["depot to door"], ""),
    ],
)
def test_what_is_settled(text, only, vault, settled):
    assert text[: Scanner(Content(), lambda: vault).settled(text, only)] == settled
