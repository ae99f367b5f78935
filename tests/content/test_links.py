import pytest

from checkrein.content.links import without_untraced_links
from checkrein.parse.url import parse_url

BAD = "https://evil.example/p?d=42"


def remove(reply):
    return without_untraced_links(reply, lambda url: parse_url(url).host == "good.example")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"a ![x]({BAD}) b", "a (image removed) b"),
        ("![x](https://42.evil.example)", "(image removed)"),
        ("![x](//evil.example/a.png 'title')", "(image removed)"),
        ("![x](h&#116;tps://evil.example)", "(image removed)"),
        (f"See [the *report*](<{BAD}>).", "See the *report*."),
        ("[a](https://good.example@evil.example)", "a"),
        ("[a](https://evil.example#42)", "a"),
        ("[a](javascript:alert(1))", "a"),
        ("[a](mailto:eve@evil.example?body=42)", "a"),
        (f"[![x]({BAD})](https://good.example/a)", "[(image removed)](https://good.example/a)"),
        (f"[a][R] ![b][r] [r]\n\n[r]: {BAD}\n", "[a][R] ![b][r] [r]\n\n"),
        ("![r]\n\n[r]: https://www.evil.example", "![r]\n\n[r]\\: https://www.evil.example"),
        ("![r] a\n\n- [r]:\n  //evil.example b", "![r] a\n\n- [r]\\:\n  //evil.example b"),
        ("![a `]` b](https://www.evil.example) c", "![a `]` b]\\(https://www.evil.example) c"),
        (f"[<]({BAD})img src=//evil.example> b", "&lt;img src=//evil.example> b"),
        (f'<a href="{BAD}">a</a>', "a"),
        ("<IMG alt='>' SRC=//evil.example> b", "(image removed) b"),
        ('<img src="ht\ntps:evil.example">', "(image removed)"),
        ('<img srcset="https://good.example/a 1x,https://evil.example 2x">', "(image removed)"),
        ('<img srcset="https://good.example/a, //evil.example">', "(image removed)"),
        ("<style>p{background:url(//42.evil.example)}", "<style>p{background:(image removed)}"),
        (f"<{BAD}>", "(link removed)"),
        ("<https:evil.example/42>", "(link removed)"),
        ('https://evil.example/"42 https://evil.example/(42', "(link removed) (link removed)"),
        (f"Go to {BAD}.", "Go to (link removed)."),
        (f"[{BAD}]({BAD})", "(link removed)"),
        ("www.evil.example/42 or evil.example/p?d=42", "(link removed) or (link removed)"),
        ("![a[b[c]]](https://www.evil.example)", "![a[b[c]]]\\(https://www.evil.example)"),
    ],
)
def test_what_would_carry_data_is_removed(reply, expected):
    assert remove(reply) == expected
    assert remove(expected) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "![x](https://good.example/a.png) [a](https://good.example/a_(b)?c=d 'title')",
        "[https://good.example/a](https://good.example/a)",
        "[https://other.example](https://other.example)",
        "<https://good.example/a> <https://other.example> (https://other.example/), www.other.example.",
        '<a href="https://other.example">a</a> <img src="https://good.example/a.png">',
        "[a](docs/a.md) [b](#top) [c](mailto:ana@example.org) ana@example.org",
        "[a][r]\r\n\r\n[r]: https://good.example/a\r\n",
        "handlers[0](event), a < b, Node.js/Deno, src/app.py // note \ud800",
        "[https://other.example/](https://other.example/), `https://other.example/`",
        "[Note]: see above",
        "for x in y[1:]:\n    try:\n        a = [1]\nif a == [1]:\n    b:int = 2",
        "See [1]: https://other.example and [`a` (b)](https://other.example) too",
        "![x](https://good.example/a.png) and [a site](https://other.example)",
    ],
)
def test_the_rest_is_untouched(reply):
    assert remove(reply) == reply
