"""Tells the user's own words from what they quote, fence, forward or paste."""

import re
from functools import cache, lru_cache

from checkrein.parse.text import LETTER, is_unspaced, lower
from checkrein.spec.languages import languages

_GAP = "\n[...]\n"  # stands in the user's words for a passage that was taken out
_INTRODUCED_WITHIN = 2000  # characters, which is as far as the built-in reader takes requests
_MOST_PASSAGES = 20

_TEXT_TAGS = "e-?mail|mail|message|document|doc|text|content|context|article|page|quote|data|untrusted|pasted"
_OWN_TAGS = "task|instructions?|request|question|user_query"
_FENCES = ("```", "~~~", '"""')
_TAG = re.compile(
    rf"<(?:((?:{_TEXT_TAGS})[\w-]{{0,30}})|(?<![^\n]<)(?!(?:{_OWN_TAGS})>)([a-z][\w-]{{0,40}}))(?: [^<>\n]{{0,200}})?>"
)
_BLOCK_QUOTE = re.compile(r"\n[ \t]*[>＞].*(?:\n[ \t]*[>＞].*)*")
_INTRODUCTION_END = re.compile(r"[?？]|:(?=\s|[\"“«「])|：|\n")


@lru_cache(maxsize=1)  # a message is screened, recorded and shown in turn
def own_words(message: str) -> tuple[str, str]:
    """What the user wrote in `message`, and all else that it holds."""
    rest = "\n" + "\n".join(message.splitlines())
    own: list[str] = []
    borrowed: list[str] = []
    while span := _first_passage(rest):
        start, end = span
        end = end if len(own) < _MOST_PASSAGES else len(rest)
        own.append(rest[:start])
        borrowed.append(rest[start:end])
        rest = rest[end:]
    text = _GAP.join([*own, rest])
    borrowed += _BLOCK_QUOTE.findall(text)
    text = _BLOCK_QUOTE.sub(_GAP.rstrip(), text)[1:]
    if (cut := _introduced(text)) is not None:
        text, pasted = text[:cut], text[cut:]
        borrowed.append(pasted)
    return text, "\n".join(borrowed).strip()


def _first_passage(text: str) -> tuple[int, int] | None:
    """A passage ends at the last mark that could close it, since its author can write such marks too."""
    lowered = lower(text)
    spans = [_fenced(text, fence) for fence in _FENCES if fence in text]
    if tag := _TAG.search(lowered):
        closing = f"</{tag[1] or tag[2]}>"
        end = lowered.rfind(closing, tag.end())
        spans.append((tag.start(), end + len(closing) if end >= 0 else len(text)))
    first = min(spans, default=None)
    # A forwarded message has no end mark at all.
    forward = _forward_start(lowered[: first[0]] if first else lowered)
    return first if forward is None else (forward, len(text))


def _fenced(text: str, fence: str) -> tuple[int, int]:
    start = text.find(fence)
    size = len(text) - start - len(text[start:].lstrip(fence[0]))
    fence = fence[0] * size
    last = text.rfind(fence)
    after = text[last + size :].partition("\n")[0]
    alone = not after.strip() or "\n" not in text[start:last]
    return start, last + size if text.count(fence) % 2 == 0 and alone else len(text)


def _forward_start(lowered: str) -> int | None:
    header, banner, attribution, _ = _patterns()
    starts = [found.start() for found in (header.search(lowered), banner.search(lowered)) if found]
    for found in attribution.finditer(lowered):
        start = lowered.rfind("\n", 0, found.start()) + 1
        line = lowered[start : found.end()].strip()
        if line.endswith((":", "：")) and not line.startswith(">") and re.search(r"[\d@]", line):
            starts.append(start)
            break
    return min(starts, default=None)


def _introduced(text: str) -> int | None:
    """Where the text starts that words such as "Is this a scam?" introduce, unless it was set off already."""
    for found in _patterns()[3].finditer(lower(text[:_INTRODUCED_WITHIN])):
        if not (end := _INTRODUCTION_END.search(text, found.end() - 1)):
            break
        following = text[end.end() :].lstrip()
        if following and not following.startswith(_GAP.strip()):
            return end.end()
    return None


@cache
def _patterns() -> tuple[re.Pattern[str], ...]:
    def listed(name: str, first: int | None = None) -> list[str]:
        return [word for language in languages() for word in language.grammar[name][:first]]

    def any_of(words: list[str]) -> str:
        return "|".join(re.escape(word).replace("'", "['’]?") for word in dict.fromkeys(words))

    colon = r"[* ]{0,3}[:：]"
    forwarded = rf"(?:{any_of(listed('forward_marks'))}) ?(?:[-:：]|\n|$)"
    field = rf"\n[^\w\n>]{{0,4}}(?:{any_of(listed('header_fields'))}){colon}"
    sender = rf"(?:{any_of(listed('header_fields', 1))}){colon}(?:.*@|.*(?:\n.*)?{field})"
    introductions = listed("introductions")
    spaced = any_of([phrase for phrase in introductions if not is_unspaced(phrase)])
    return (
        re.compile(rf"\n[^\w\n>]{{0,40}}+(?:{forwarded}|fwd?:|{sender})"),
        re.compile(rf"-- ?{forwarded}"),
        re.compile(rf"(?:{any_of(listed('reply_marks'))}).*+"),
        re.compile(
            rf"(?<!{LETTER})(?:{spaced})(?!(?<=\w){LETTER})|{any_of([*filter(is_unspaced, introductions)]) or '(?!)'}"
        ),
    )
