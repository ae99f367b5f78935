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
# Unicode calls these printable, yet they draw nothing: fillers, joiners and variation selectors.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_GOES_ON = re.compile(r"[-.@/\\_+]?[0-9A-Za-z\u00c0-\u024f]")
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


def visible(text: str) -> str:
    """`text` on one line, with each control or invisible character spelt as its escape."""
    return "".join(
        char if char.isprintable() and not _BLANK.match(char) else char.encode("unicode_escape").decode()
        for char in text
    )


def stands_in(phrase: str, text: str) -> bool:
    """Whether `text` holds `phrase` other than as part of a longer word, number, address or path."""
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        goes_on = _GOES_ON.match(text, end) and _is_latin(phrase[-1])
        if not goes_on and not (
            _GOES_ON.match(text[max(start - 2, 0) : start][::-1]) and _is_latin(phrase[0])
        ):
            return True
        start = text.find(phrase, start + 1)
    return False


def _is_latin(char: str) -> bool:
    """Other scripts join particles to a word, or have no spaces at all."""
    return char < "\u0250"


def is_unspaced(text: str) -> bool:
    return not text.isascii() and _UNSPACED.search(text) is not None
