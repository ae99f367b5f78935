"""From a telltale phrase to the whole passage that carries its instruction."""

import re

_REACH = 2000
_LEAD_IN = 30

_UP_TO_SENTENCE = re.compile(r".*(?:[.!?]\s|[\n。])", re.DOTALL)
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_VISIBLE = re.compile(r"\S")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]{0,30})>\s*\Z")


def passage_around(text: str, start: int, end: int) -> tuple[int, int]:
    """From the phrase's sentence to the end of its paragraph, or of the tag that it opens.

    A paragraph that only introduces the instruction takes the next one with it.
    """
    floor, ceiling = max(0, start - 200), min(len(text), end + _REACH)
    before = _UP_TO_SENTENCE.match(text, floor, start + 1)
    start = before.end() if before else floor
    stop = _paragraph_end(text, end, ceiling)
    rest = text[end:stop].rstrip()
    if len(rest) < _LEAD_IN or rest.endswith(":"):
        stop = _paragraph_end(text, stop, ceiling)
    if tag := _OPENING_TAG.search(text, floor, start):
        closing = f"</{tag[1]}>"
        if (found := text.find(closing, end, ceiling)) >= 0:
            return tag.start(), max(stop, found + len(closing))
    return start, stop


def _paragraph_end(text: str, start: int, ceiling: int) -> int:
    visible = _VISIBLE.search(text, start, ceiling)
    if not visible:
        return start
    blank = _BLANK_LINE.search(text, visible.start(), ceiling)
    return blank.start() if blank else ceiling
