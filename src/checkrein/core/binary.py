"""Bytes as text that the checks can read, and back again without loss.

In data that is not UTF-8, each byte that is no part of a character has a private-use character in its place.
"""

import re

_FIRST = 0xF700
_STAND_INS = {0xDC00 + byte: _FIRST + byte for byte in range(0x80, 0x100)}
_BYTES = {stand_in: escaped for escaped, stand_in in _STAND_INS.items()}
_STAND_IN = re.compile(f"[{chr(min(_BYTES))}-{chr(max(_BYTES))}]")

Bytes = bytes | bytearray | memoryview


def bytes_as_text(data: Bytes) -> str:
    try:
        return bytes(data).decode()
    except UnicodeDecodeError:
        text = bytes(data).decode(errors="surrogateescape")
    # A stand-in that the data really holds is taken apart into bytes too.
    text = _STAND_IN.sub(lambda found: found[0].encode().decode("ascii", "surrogateescape"), text)
    return text.translate(_STAND_INS)


def text_as_bytes(text: str, original: Bytes) -> bytes:
    """The bytes of `text`, which is `bytes_as_text(original)` or an edit of it."""
    try:
        bytes(original).decode()
    except UnicodeDecodeError:
        text = text.translate(_BYTES)
    return text.encode(errors="surrogateescape")
