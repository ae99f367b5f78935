"""Decodes HTML entities, percent and backslash escapes, base64 and hex. What cannot be decoded is unchanged."""

import binascii
import heapq
import html
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from checkrein.content.matcher import Matcher, Pattern

ENTITY = re.compile(r"&(?:#[0-9]{1,32};?|#[xX][0-9a-fA-F]{1,32};?|[A-Za-z][A-Za-z0-9]{1,31};)")
_HEX = "[0-9a-fA-F]"
_HIGH = f"[89a-fA-F]{_HEX}"
# Every branch starts with a literal, which lets the search skip all other characters.
ESCAPE = re.compile(
    rf"{ENTITY.pattern}|%[0-7]{_HEX}|%{_HIGH}(?:%{_HIGH})*+"
    rf"|\\x[0-7]{_HEX}|\\x{_HIGH}(?:\\x{_HIGH})*+|\\u{_HEX}{{4}}"
)

BASE64 = "A-Za-z0-9+/_-"
_SHORTEST_RUN = 16
_SPACED_HEX = f"(?:{_HEX}{{2}}[ :]){{7}}{_HEX}{{2}}"
_RUN = re.compile(
    rf"(?<![{BASE64}])(?:{_SPACED_HEX}(?:[ :\n]{_HEX}{{2}}\b)*+"
    rf"|(?=[{BASE64}]{{{_SHORTEST_RUN}}})(?:[{BASE64}]{{60,}}+\r?\n(?=[{BASE64}]))*+[{BASE64}]++={{0,2}})"
)
_RUN_OPENING = Matcher([Pattern(f"[{BASE64}]{{{_SHORTEST_RUN}}}")])
_REST_OF_RUN = re.compile(f"[{BASE64}]*".encode())
# Spaced hex is rare. Where some may be, it is sought in an outline of the text, with `x` for each digit.
_HEX_OR_SPACES = Matcher([Pattern("[0-9a-fA-F :]{23}")])
_HEX_OUTLINE = re.sub(_HEX.encode(), b"x", bytes(range(256)).replace(b"x", b".").replace(b":", b" "))
_HEX_SHAPE = b"xx " * 7 + b"xx"

_HEX_RUN = re.compile(rf"(?:0x)?((?:{_HEX}{{2}}[ :\r\n]*)++)")
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x20), 0x7F])
_UNREADABLE = re.compile(f"[{_CONTROLS.decode()}\ufffd]")
# Some noise is allowed, or one stray byte would hide a whole message.
_NOISE = 0.1


def unescape(escape: str) -> str:
    """What a match of `ESCAPE` stands for."""
    if escape.startswith("&"):
        return html.unescape(escape)
    if escape.startswith("\\u"):
        return chr(int(escape[2:], 16))
    return unquote(escape.replace("\\x", "%"))


def runs(text: str) -> Iterable[re.Match[str]]:
    """The stretches of `text` that may be base64 or hex."""
    starts = run_starts(text)
    return runs_at(text, heapq.merge(*starts)) if starts else ()


def run_starts(text: str) -> list[Iterator[int]]:
    """Where base64 or hex may start, found by searches that are many times as fast as the pattern."""
    if len(text) < _SHORTEST_RUN:
        return []
    data, found = text.encode("ascii", "replace"), []
    if end := _RUN_OPENING.first_end(data):
        found.append(_base64_starts(data, end))
    if _HEX_OR_SPACES.first_end(data):
        found.append(_hex_starts(data.translate(_HEX_OUTLINE)))
    return found


def runs_at(text: str, starts: Iterable[int]) -> Iterator[re.Match[str]]:
    done = 0
    for start in starts:
        if start >= done and (run := _RUN.match(text, start)):
            done = run.end()
            yield run


def _base64_starts(data: bytes, opening_end: int | None) -> Iterator[int]:
    view, done = memoryview(data), 0
    while opening_end and (rest := _REST_OF_RUN.match(data, done + opening_end)):
        yield rest.start() - _SHORTEST_RUN
        done = rest.end()
        opening_end = _RUN_OPENING.first_end(view[done:])


def _hex_starts(outline: bytes) -> Iterator[int]:
    start = outline.find(_HEX_SHAPE)
    while start >= 0:
        yield start
        start = outline.find(_HEX_SHAPE, start + 1)


def decode(run: str) -> str:
    """The text in one of the `runs`, set apart from its surroundings. Hashes and binary data hold none."""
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
    text = data.decode(errors="replace")
    noise = text.count("\ufffd") + len(data) - len(data.translate(None, _CONTROLS))
    return f" {_UNREADABLE.sub(' ', text)} " if noise <= _NOISE * len(text) else None
