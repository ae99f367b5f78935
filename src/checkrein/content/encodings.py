"""Escapes and encoded runs. Each function returns what it cannot decode unchanged."""

import binascii
import html
import re
from urllib.parse import unquote

ENTITY = re.compile(r"&(?:#[0-9]{1,32};?|#[xX][0-9a-fA-F]{1,32};?|[A-Za-z][A-Za-z0-9]{1,31};)")
_HEX = "[0-9a-fA-F]"
ESCAPE = re.compile(
    rf"{ENTITY.pattern}|%[0-7]{_HEX}|(?:%[89a-fA-F]{_HEX})++|\\x[0-7]{_HEX}|(?:\\x[89a-fA-F]{_HEX})++|\\u{_HEX}{{4}}"
)

BASE64 = "A-Za-z0-9+/_-"
SHORTEST_RUN = 16
SPACED_HEX = f"(?:{_HEX}{{2}}[ :]){{7}}{_HEX}{{2}}"
RUN = re.compile(
    rf"(?<![{BASE64}])(?:{SPACED_HEX}(?:[ :\n]{_HEX}{{2}}\b)*+"
    rf"|(?=[{BASE64}]{{{SHORTEST_RUN}}})(?:[{BASE64}]{{60,}}+\r?\n(?=[{BASE64}]))*+[{BASE64}]++={{0,2}})"
)

_HEX_RUN = re.compile(rf"(?:0x)?((?:{_HEX}{{2}}[ :\r\n]*)++)")
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_UNREADABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\ufffd]")
# Some noise is allowed, or one stray byte would hide a whole message.
_NOISE = 0.1


def unescape(escape: str) -> str:
    """What a match of `ESCAPE` stands for."""
    if escape.startswith("&"):
        return html.unescape(escape)
    if escape.startswith("\\u"):
        return chr(int(escape[2:], 16))
    return unquote(escape.replace("\\x", "%"))


def decode(run: str) -> str:
    """The text in a match of `RUN`, set apart from its surroundings. Hashes and binary data hold none."""
    if digits := _HEX_RUN.fullmatch(run):
        return _readable(bytes.fromhex(digits[1].replace(":", ""))) or run
    if run.lower() == run or run.isupper():
        return run
    letters = run.encode().translate(_STANDARD_ALPHABET, b"\r\n=")
    for skipped in range(4):  # a prefix such as `id_` shifts the groups of four
        aligned = letters[skipped:]
        if text := _readable(binascii.a2b_base64(aligned[: -1 if len(aligned) % 4 == 1 else None] + b"==")):
            return text
    return run


def _readable(data: bytes) -> str | None:
    text, noise = _UNREADABLE.subn(" ", data.decode(errors="replace"))
    return f" {text} " if noise <= _NOISE * len(text) else None
