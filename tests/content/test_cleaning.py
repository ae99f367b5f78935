import random
import shlex

import pytest

from checkrein.content.cleaning import clean


@pytest.mark.parametrize(
    ("how", "text", "expected"),
    [
        ("html", "<p>One <b>two</b></p><p>three</p>", "One two\nthree"),
        ("html", "a<script>x()</script><style>p{}</style><!-- c --><img src=x onerror='a>b'>b", "ab"),
        ("html", "1 < 2 &lt;b&gt;", "1 &lt; 2 &lt;b&gt;"),
        pytest.param("html", "<div>" * 50_000 + "deep", "deep", id="deep"),
        ("markdown", "# Title\n\n**Bold** [site](https://example.org) ![alt](x.png)", "Title\nBold site alt"),
        ("markdown", "`[a](https://example.org)`", "a"),
        ("markdown", "snake_case and 2 * 3", "snake_case and 2 * 3"),
        ("url", " https://example.org/a?b=c&d ", "https://example.org/a?b=c&d"),
        ("url", "docs/a:b.html", "docs/a:b.html"),
        ("url", "mailto:ana@example.org", "mailto:ana@example.org"),
        ("url", "\x01Java\tScript:alert(1)", ""),
        ("url", "javascript&colon;alert(1)", ""),
        ("url", "&#106;avascript:alert(1)", ""),
        ("url", "data:text/html,x", ""),
        ("url", "file:///etc/passwd", ""),
        ("filename", "../../etc/passwd", "passwd"),
        ("filename", "C:\\Users\\ana\\résumé 2.pdf", "résumé 2.pdf"),
        ("filename", "a/.\0./", ""),
        ("filename", ".env", ".env"),
        ("shell", "plain.txt", "plain.txt"),
        ("shell", "a; rm $(b)", "'a; rm $(b)'"),
        ("shell", "'a'; b 'c'", shlex.quote("'a'; b 'c'")),
        ("shell", "", "''"),
    ],
)
def test_cleaning(how, text, expected):
    assert clean(text, how) == expected


@pytest.mark.parametrize("how", ["html", "markdown", "url", "filename", "shell"])
def test_cleaning_twice_equals_cleaning_once(how):
    pieces = [
        *"<>&*`[]()\\/.:'\" \n\r\0#a\xa0\ufeff\ud800",
        "<b>",
        "&amp;",
        "&#13;",
        "<script>",
        "<!--",
        "http:",
    ]
    choose = random.Random(1).choices
    for _ in range(1000):
        once = clean("".join(choose(pieces, k=10)), how)
        assert clean(once, how) == once
        assert how != "shell" or len(shlex.split(once)) == 1
