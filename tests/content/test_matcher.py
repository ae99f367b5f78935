from checkrein.content import matcher
from checkrein.content.matcher import Matcher, Pattern

PATTERNS = [Pattern("cat", caseless=True), Pattern(r"\d{3}", track_start=True)]


def test_where_the_first_match_ends():
    matcher = Matcher(PATTERNS)
    assert [matcher.first_end(data) for data in (b"a cat, a cat", b"a dog", b"123")] == [5, None, 3]


def test_a_cached_or_damaged_database_gives_the_same_matches(tmp_path, monkeypatch):
    monkeypatch.setattr(matcher, "user_cache_path", lambda name: tmp_path)
    compiled, cached = (Matcher(PATTERNS).scan(b"a CAT 123") for _ in range(2))
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:40])
    assert compiled == cached == Matcher(PATTERNS).scan(b"a CAT 123") == [(0, 0, 5), (1, 6, 9)]
