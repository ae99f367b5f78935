"""Unicode obfuscation: invisible characters, tag characters (ASCII smuggling) and homoglyphs."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

TAGS = "\U000e0000-\U000e007f"
ZERO_WIDTH = "\u180e\u200b-\u200d\u2060-\u2064\ufeff"
INVISIBLE = (
    f"{TAGS}{ZERO_WIDTH}\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200e\u200f\u202a-\u202e\u2065-\u206f\u3164\ufe00-\ufe0f\uffa0\ufff9-\ufffb\ud800-\udfff"
    "\U0001d173-\U0001d17a\U000e0080-\U000e0fff"
)
_MARKS = "\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"
# The blocks whose compatibility forms are Latin letters, digits, punctuation and spaces, and half-width kana.
_COMPATIBLE = (
    "\xa0\xaa\xb2\xb3\xb9\xba\u0132\u0133\u017f\u01c4-\u01cc\u02b0-\u02b8\u02e1-\u02e3\u1d2c-\u1dbf\u2000-\u200a"
    "\u2024\u202f\u205f\u2070-\u209c\u2100-\u217f\u2460-\u24ea\u3000\ufb00-\ufb06\ufe50-\ufe6b\uff01-\uff9f"
    "\U0001d400-\U0001d7ff\U0001f110-\U0001f149\U0001fbf0-\U0001fbf9"
)


def _pairs(odd: str, plain: str) -> dict[str, str]:
    return dict(zip(odd, plain, strict=True))


# These are everyday letters in their own scripts, so they are odd only beside a Latin one.
_FOREIGN = (
    _pairs("аеорсухіјѕԁһԛԝӏкгпт", "aeopcyxijsdhqwlkrnt")
    | _pairs("АВЕКМНОРСТУХІЈЅԚԜӀ", "ABEKMHOPCTYXIJSQWI")
    | _pairs("αεικνορτυχγηϲϳ", "aeikvoptuxyncj")
    | _pairs("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABEZHIKMNOPTYX")
    | _pairs("օոսհց", "onuhg")
)
_IMITATIONS = (
    _pairs("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢɑɡɩ", "abcdefghijklmnoprstuvwyzagi")
    | _pairs("‘’ʼ“”‐‑‒–−∕⁄⧸ˋ‵", "'''\"\"-----///``")
    | _pairs("‹˂ᐸ❮⟨\u2329\u3008›˃ᐳ❯⟩\u232a\u3009", "<<<<<<<>>>>>>>")
)
_LOOK_ALIKES = str.maketrans(_FOREIGN | _IMITATIONS)
_ODD = f"{INVISIBLE}{_MARKS}{_COMPATIBLE}{''.join(_IMITATIONS)}"
_FOREIGN_LETTERS = "".join(_FOREIGN)
_SHORTEST_MESSAGE = 8

HIDDEN = re.compile(f"[{INVISIBLE}]+")
_ODD_RUN = re.compile(
    f"[{_ODD}{_FOREIGN_LETTERS}](?:(?<![{_FOREIGN_LETTERS}])|(?<=[A-Za-z].)|(?=[A-Za-z]))[{_ODD}]*"
)
_FOLDABLE = re.compile(
    f"[{TAGS}]+|[A-Za-z][{_MARKS}]+|[\uff66-\uff9d][\uff9e\uff9f]|[{_ODD}]"
    f"|(?<![\u0370-\u058f])[{_FOREIGN_LETTERS}]++(?![\u0370-\u058f])"
)
_TAG = re.compile(f"[{TAGS}]")
_UNREAD = re.compile(f"[{INVISIBLE}{_MARKS}]+")
_MARK_HIDDEN = bytes(ord("?") if HIDDEN.match(chr(code)) else code for code in range(256))
_MARKED_STRETCH = re.compile(rb"\?(?:[^?]{0,16}+\?++)*+")


def odd(text: str) -> Iterator[re.Match[str]]:
    """The runs of invisible or look-alike characters that call for a scan of the folded text."""
    return outside_plain_ascii(_ODD_RUN, text)


def foldable(text: str) -> Iterator[re.Match[str]]:
    return outside_plain_ascii(_FOLDABLE, text)


def outside_plain_ascii(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """`pattern.finditer`, skipping plain ASCII for speed. A match may reach one character into it."""
    for stretch in _MARKED_STRETCH.finditer(text.encode("ascii", "replace").translate(_MARK_HIDDEN)):
        yield from pattern.finditer(text, max(stretch.start() - 1, 0), stretch.end() + 1)


def fold(piece: str) -> str:
    """The plain spelling of a piece that is `foldable`."""
    if len(piece) == 1:
        return _fold_one(piece)
    plain = _fold(piece)
    # A message in tag characters is no part of the word that it hangs on.
    return f"\n{plain}\n" if len(piece) >= _SHORTEST_MESSAGE and _TAG.match(piece) else plain


def _fold(piece: str) -> str:
    untagged = _TAG.sub(lambda tag: chr(ord(tag[0]) & 0x7F), piece)
    # Only the first mark can be an accent, and sorting a long run of marks takes quadratic time.
    if _UNREAD.fullmatch(untagged, 2):
        untagged = untagged[:2]
    return _UNREAD.sub("", unicodedata.normalize("NFKC", untagged.translate(_LOOK_ALIKES))).translate(
        _LOOK_ALIKES
    )


_fold_one = lru_cache(maxsize=4096)(_fold)
