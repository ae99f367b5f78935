"""Changes to a JSON file that leave the rest of its text, comments included, as it was."""

import json
import re
from collections.abc import Sequence

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def without_comments(text: str) -> str:
    """Everything else keeps its position."""
    return _STRING_OR_COMMENT.sub(
        lambda found: found[0] if found[0][0] == '"' else re.sub(r"[^\n]", " ", found[0]), text
    )


def put(text: str, path: Sequence[str | int], value: object) -> str:
    """Replace the value at `path`, or add it to the end of the object or array that lacks it."""
    bare = without_comments(text)
    start, end = len(bare) - len(bare.lstrip()), len(bare.rstrip())
    for step in path[:-1]:
        start, end = _children(bare, start)[step]
    found = re.search(r'^[ \t]+(?=")', bare, re.M)
    unit = found[0] if found else "  "
    margin = "\n" + unit * len(path)
    written = json.dumps(value, indent=unit).replace("\n", margin)
    children = _children(bare, start)
    if span := children.get(path[-1]):
        return text[: span[0]] + written + text[span[1] :]
    name = f"{json.dumps(path[-1])}: " if isinstance(path[-1], str) else ""
    last = len(bare[: end - 1].rstrip())
    before = text[:last] + ("," if children else "") + text[last : end - 1].rstrip()
    return before + margin + name + written + margin.removesuffix(unit) + text[end - 1 :]


def remove(text: str, path: Sequence[str | int]) -> str:
    """Take the value at `path` out of its object or array, with its key and one comma. Comments beside it stay."""
    bare = without_comments(text)
    start = len(bare) - len(bare.lstrip())
    for step in path[:-1]:
        start = _children(bare, start)[step][0]
    spans = _children(bare, start)
    begin, end = spans[path[-1]]
    previous = max([start + 1, *(other for _, other in spans.values() if other <= begin)])
    begin = _skip(bare, previous)
    comma = bare.find(",", previous, begin) if previous > start + 1 else bare.find(",", end, _skip(bare, end))
    before = text[:begin] if text[previous:begin].strip(", \t\n") else text[:begin].rstrip()
    after = text[end:].lstrip() if len(spans) == 1 and before[-1] in "[{" else text[end:]
    if comma >= end:
        after = after[: comma - end] + after[comma - end + 1 :]
    elif comma >= 0:
        before = before[:comma] + before[comma + 1 :]
    return before + after


def _children(bare: str, start: int) -> dict[str | int, tuple[int, int]]:
    spans: dict[str | int, tuple[int, int]] = {}
    at = _skip(bare, start + 1)
    while bare[at] not in "]}":
        key: str | int = len(spans)
        if bare[start] == "{":
            key, at = _DECODER.raw_decode(bare, at)
            at = _skip(bare, at)
        spans[key] = at, _DECODER.raw_decode(bare, at)[1]
        at = _skip(bare, spans[key][1])
    return spans


def _skip(bare: str, at: int) -> int:
    gap = _GAP.match(bare, at)
    return gap.end() if gap else at
