"""Splits text into words and tokens, in scripts with and without spaces."""

import re
import unicodedata

_HIRAGANA = "\u3040-\u309f"
_KATAKANA = "\u30a0-\u30fa\u30fc-\u30ff"
_HAN = "\u3005\u3400-\u9fff"
_SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
UNSPACED = _HIRAGANA + _KATAKANA + _HAN + _SOUTHEAST_ASIAN
LETTER = rf"[^\W{UNSPACED}]"

# An address, a path, a date or a file name is one token, so that no part of it passes as a word.
# Without spaces, a change of script is the nearest thing to the edge of a word.
TOKEN = re.compile(
    rf"{LETTER}+(?:(?:[-.@/\\:+=?&%#~]+|(?<=\d),(?=\d)|(?<=n)'(?=t\b)){LETTER}+)*"
    rf"|[{_HIRAGANA}]+|[{_KATAKANA}]+|[{_HAN}]+|[{_SOUTHEAST_ASIAN}]+"
)
_WORD = re.compile(rf"{LETTER}+|[{UNSPACED}]")
_ASCII_WORDS = bytes(ord(char.lower() if _WORD.match(char) else " ") for char in map(chr, range(128))) * 2
_UNSPACED = re.compile(f"[{UNSPACED}]")


def lower(text: str) -> str:
    """Lower case of the same length, so that positions carry over."""
    return text.replace("İ", "i").lower()


def normalise(text: str) -> str:
    """One spelling for full-width forms and typographic apostrophes."""
    return unicodedata.normalize("NFKC", text).replace("’", "'").replace("‘", "'")


def words(text: str) -> list[str]:
    """The lower-case words of `text`. Without spaces, each character counts as one."""
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return _WORD.findall(text.lower())


def is_unspaced(text: str) -> bool:
    return not text.isascii() and _UNSPACED.search(text) is not None
