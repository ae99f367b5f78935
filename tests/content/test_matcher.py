from checkrein.content import matcher
from checkrein.content.matcher import Matcher, Pattern

PATTERNS = [Pattern("cat", caseless=True), Pattern(r"\d{3}", track_start=True)]


def test_whether_anything_matches():
    matcher = Matcher(PATTERNS)
    assert [matcher.matches(data) for data in (b"a cat, a cat", b"a dog", b"123")] == [True, False, True]


def test_a_cached_or_damaged_database_gives_the_same_matches(tmp_path, monkeypatch):
    monkeypatch.setattr(matcher, "user_cache_path", lambda name: tmp_path)
    compiled, cached = (Matcher(PATTERNS).scan(b"a CAT 123") for _ in range(2))
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:40])
    assert compiled == cached == Matcher(PATTERNS).scan(b"a CAT 123") == [(0, 0, 5), (1, 6, 9)]
