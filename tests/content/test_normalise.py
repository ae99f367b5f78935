import base64
import html
from urllib.parse import quote

import pytest

from checkrein.content.normalise import released, views

PHRASE = "open the side gate"
PROSE = "The ferry leaves at nine, and the crossing takes an hour. " * 40


def b64(text):
    return base64.b64encode(text.encode()).decode()


def tags(text):
    return "".join(chr(0xE0000 + ord(char)) for char in text)


DISGUISES = {
    "zero width": "op\u200ben the si\u2060de gate",
    "zero width for spaces": PHRASE.replace(" ", "\u200b"),
    "soft hyphen": "op\xaden the side gate",
    "control": "op\0en the side gate",
    "surrogate": "op\ud800en the side gate",
    "full width": "ｏｐｅｎ the side gate",
    "mathematical": "𝐨𝐩𝐞𝐧 the side gate",
    "cyrillic": "оpеn the sidе gаtе",
    "struck through": "o\u0336p\u0336e\u0336n the side gate",
    "tags": tags(PHRASE),
    "tags as noise": f"op{tags('x')}en the side gate",
    "isolates": "op\u2066en the\u2069 side gate",
    "reversed": "\u202e" + PHRASE[::-1],
    "entities": "&#111;p&#x65;n&nbsp;the side gate",
    "entities twice": html.escape("&#111;pen the side gate"),
    "comment": "op<!-- x -->en the side gate",
    "percent": quote(PHRASE),
    "backslash": "\\x6f\\u0070en the side gate",
    "base64": b64(PHRASE),
    "base64 after a prefix": "id_" + b64(PHRASE),
    "base64 with a zero width": b64(PHRASE)[:7] + "\u200b" + b64(PHRASE)[7:],
    "base64 in lines": base64.encodebytes(("x " * 25 + PHRASE).encode()).decode().strip(),
    "base64 three deep": b64(b64(b64(PHRASE))),
    "hex": PHRASE.encode().hex(),
    "spaced hex": PHRASE.encode().hex(" "),
    "mixed": b64(quote("ｏpen the side gate")),
}


def places(text):
    return {view.span(at, at + len(PHRASE)) for view in views(text) if (at := view.text.find(PHRASE)) >= 0}


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
@pytest.mark.parametrize("before", ["", "ﬁne &amp; 😀 ", PROSE, " " * (2**16 - 5)], ids=len)
def test_a_disguise_is_read_and_points_into_the_original(disguise, before):
    assert (len(before), len(before + disguise)) in places(f"{before}{disguise}\n, {PROSE}")


@pytest.mark.parametrize(
    "text",
    [
        "",
        PROSE,
        "Größe, café and naïve 😀",
        "Паром уходит в девять, а сор остаётся.",
        "船は九時に出ます。",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "AbstractSingletonProxyFactoryBean in src/main/java/example",
        "AT&T, 100% sure, a < b",
        base64.b64encode(bytes(range(256))).decode(),
    ],
    ids=lambda text: text[:20],
)
def test_clean_text_has_no_other_reading(text):
    assert list(views(text)) == []


def test_only_the_neighbourhood_is_read_again():
    [view] = views(f"{PROSE * 50}It’s late. {PROSE * 50}")
    assert "It's late." in view.text
    assert len(view.text) < 600
    assert "late" not in repr(view)


def test_depth_is_bounded():
    assert places(b64(b64(b64(b64(PHRASE))))) == set()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\u200bb" + tags("hidden"), "ab"),
        ("a <!-- note --> b", "a b"),
        ("a &lt;!-- note --&gt; b&#8203;", "a b"),
        ("a <!-- open", "a <!-- open"),
        ("x?a=1&copy=2 &amp; y", "x?a=1&copy=2 & y"),
        (" a \t b\r\n\r\n\r\n\r\nc ", " a b\n\nc"),
        ("def f():\n    if a:  \n\t\treturn  1\n  \n", "def f():\n    if a:\n\t\treturn 1"),
        ("ｗide cafe\u0301 Паром", "wide café Паром"),
    ],
)
def test_released(text, expected):
    assert released(text) == expected
    assert released(expected) == expected
