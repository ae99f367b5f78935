import pytest

from checkrein.parse.url import parse_url


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Example.ORG/a/../b", ("https", "example.org", "", "/b")),
        ("example.org:8080/a@b", ("https", "example.org", "8080", "/a@b")),
        ("http://example.org:80", ("http", "example.org", "", "/")),
        ("https://example.org@example.net", None),
        ("https://example.org\\.example.net", None),
        ("https://exam\nple.org", None),
        ("https:example.org", None),
        ("mailto:ana", None),
        ("/a/b", None),
        ("", None),
    ],
)
def test_a_url_has_one_reading_or_none(text, expected):
    url = parse_url(text)
    assert (url and url[:4]) == expected


def test_credentials_are_refused_after_any_number_of_slashes():
    assert parse_url("http:////ana@example.org/") is None
