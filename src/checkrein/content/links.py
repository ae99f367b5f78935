"""Stops data exfiltration through a reply's Markdown and HTML, by removing images and links of unknown provenance.

Renderers disagree on what is code, so code is treated like any other text.

A reply is cleaned in pieces, each of which ends where no link is forming, so a stream gives what the whole does.
Text in brackets may be out before its address is written. So an address is judged wherever one could follow a
bracket, and as an image's unless it cannot be one.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from heapq import merge
from typing import TYPE_CHECKING

from checkrein.content.cleaning import markdown
from checkrein.content.encodings import ENTITY, unescape
from checkrein.parse.url import parse_url

if TYPE_CHECKING:
    from markdown_it.token import Token

_NO_IMAGE = "(image removed)"
_NO_LINK = "(link removed)"
_ROUNDS = 4
_CLOSING = ".,;:!?*_~'\"`)]|"

_TEXT = r"(?:[^\[\]\\]|\\.|\[[^\[\]]*+\])*+"
_INLINE = re.compile(
    rf"(?<!\\)(!?)\[({_TEXT})\]\(\s*+(<[^<>\n]*+>|(?:[^\s()]|\([^\s()]*+\))*+)"
    r"""(?:\s++(?:"[^"]*+"|'[^']*+'|\([^()]*+\)))?\s*+\)"""
)
_DEFINITION = re.compile(
    r"""^[ \t>]*+\[([^\[\]]++)\]:\s*+(<[^<>\n]*+>|\S++)(?:[ \t]++["'(].*)?[ \t\r]*+$\n?""", re.MULTILINE
)
_AUTOLINK = re.compile(r"<((?:https?:|[a-z][a-z0-9+.-]++:(?=//|[^\s<>]*[?(]))[^\s<>]*+)>", re.IGNORECASE)
_TAG = re.compile(
    r"""<([a-z][^\s/>]*+)(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+>?(?:([^<]*+)</a>)?""", re.IGNORECASE
)
_ATTRIBUTE = re.compile(r"""(?<![\w:-])([\w:-]++)\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+)""")
_ADDRESS = re.compile(r"""(?:(?:https?|ftp|wss?|javascript|mailto):|[/\\]{2})[^\s"')]++""", re.IGNORECASE)
_STYLE_URL = re.compile(r"""\burl\(\s*+["']?([^\s"'()]++)["']?\s*+\)""", re.IGNORECASE)
_BARE = re.compile(
    r"(?:(?:https?|ftp|wss?)\\?:(?:\\?/){2}|(?<![\w@./-])"
    r"(?:www\.|(?=(?://)?[\w.-]++(?:(?<=\.com|\.net|\.org|\.dev|\.app|\.xyz)/|(?<=\.io|\.co|\.ai|\.me)/))"
    r"|(?=(?://)?[\w-]++\.[\w.-]++/[^\s?]{0,256}+\?\w)))"
    # Once a path has begun, some renderers take everything up to the next space.
    r"""(?=[^\s<>"`()\[\]])(?:[^\s<>/]{0,256}@)?(?://)?[^\s<>"`()\]/?#\\]*+(?:[/?#\\][^\s<>]*+)?""",
    re.IGNORECASE,
)
_REMOTE = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+$)|[/\\]{2}", re.IGNORECASE)
# A domain must be registered beforehand, but any data fits in front of it. One short word passes there.
_PLAIN_HOST = re.compile(r"(?:[a-z]{1,10}\.)?[^.]+\.(?:[a-z]{2,3}\.)?[a-z]+")
_CONTACT = re.compile(r"(?:mailto|tel):[^?]*", re.IGNORECASE)
_ESCAPED = re.compile(r"\\([!-/:-@\[\]-`{-~])")
_SKIPPED_BY_BROWSERS = re.compile(r"[\x00-\x1f]")

_ANGLE = r"<(?!=?\s)"
_MARKUP = re.compile(r"[\[\]<]|url\(", re.IGNORECASE)
# A whole word, or a clause of a script without spaces in which no address has begun. A line's leading
# spaces and `>` go with what follows, which may be a definition that is removed.
_WORD = re.compile(r"[\s>]*+(?:[^\s./。、]*+[。、]|[^ \t\r\n]++(?=[ \t\r\n]))")
_WORDS = re.compile(rf"(?:{_WORD.pattern})*+")

_IN_ANGLES = r"<(?:\\.|[^<>\n])*+>?"
_FORMING_TAG = re.compile(
    r"""<(?:(a)(?=[\s/>])|[a-z])[^\s/>]*+(?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+(?P<end>>)?"""
    r"(?(1)[^<\n]*+(?:<(?![a-z]))?)",
    re.IGNORECASE,
)
_FORMING_URL = re.compile(r"""url\(\s*+["']?[^\s"'()]*+["']?\s*+(?P<end>\))?""", re.IGNORECASE)
# What no piece may end in. Each matches up to the end of the text for as long as more could belong to it.
_FORMING = (
    re.compile(r"\[(?:[^\[\]\\\n]|\\.?|\n(?![ \t\r>]*+\n)|\[[^\[\]\n]*+\]?)*+\]?"),
    re.compile(
        rf"\]\([\s>]*+(?:{_IN_ANGLES})?(?:[^\s()]|\([^\s()]*+\)?)*+"
        r"""\s*+(?:"[^"\n]*+"?|'[^'\n]*+'?|\([^()\n]*+\)?)?\s*+\)?"""
    ),
    re.compile(rf"\]:[\s>]*+(?:{_IN_ANGLES})?[^ \t\r\n]*+"),
    re.compile(r"^[ \t>]*+\[[^\[\]\n]++\]:\s*+.*+\n?", re.MULTILINE),
    _FORMING_TAG,
    _FORMING_URL,
)
# With plain `words`, no code span, tag or title can hide the bracket before them, so it opens no image.
_TARGET = re.compile(
    r"(?P<words>(?<![!\\])\[[^\[\]`>)\\]*+)?\](?=\([\s>]*+"
    rf"(?P<address>{_IN_ANGLES}|(?:\\\S|[^ \t\r\n()]|\([^ \t\r\n()]*+\))*+\(?))"
)
# Brackets in the middle of a line, such as a subscript, define nothing.
_DEFINED = re.compile(
    r"\\.|(?:(?<=[\w)\]])|(?<=[^\W\d_] |= ))\[[^\[\]\\]*+\]"
    rf"|\](?P<rest>:(?=[\s>]*+(?P<address>{_IN_ANGLES}|[^ \t\r\n]*+))[^ \t\r\n]*+)"
)
_UNFINISHED = re.compile(r"|<(?:\\.|[^>])*+|.*[。、]")
_KEYWORD = re.compile(r"\w+:")


def without_untraced_links(reply: str, traces: Callable[[str], bool]) -> str:
    """Remove the images and links whose absolute URL `traces` rejects. A removed link's text stays."""
    remover = LinkRemover(traces)
    return remover.feed(reply) + remover.flush()


class LinkRemover:
    """Takes a reply as it arrives. It holds back the last word, and markup while it could become a link."""

    def __init__(self, traces: Callable[[str], bool]) -> None:
        self._links = _Links(cache(traces))
        self._chunks = ["\n"]  # the first character is the one before the text that is held
        self._before = "\n"  # stands for what has been released
        self._due = 0

    def feed(self, chunk: str) -> str:
        self._chunks.append(chunk)
        self._due -= len(chunk)
        return self._release() if self._due <= 0 else ""

    def flush(self) -> str:
        released = self._release()
        rest, self._chunks = self._chunks[0][1:], ["\n"]
        return released + self._cleaned(rest, is_last=True)

    def _release(self) -> str:
        text, start, released = "".join(self._chunks), 1, []
        for end in _piece_ends(text, start):
            released.append(self._cleaned(text[start:end], is_last=False))
            start = end
        self._chunks = [text[start - 1 :]]
        # Waiting in proportion to what is held keeps the total work linear.
        self._due = (len(text) - start) // 8
        return "".join(released)

    def _cleaned(self, piece: str, *, is_last: bool) -> str:
        if _MARKUP.search(piece):
            piece = self._links.cleaned(self._before + piece, is_last=is_last)[1:]
        else:
            piece = self._links.remove_bare(piece)
        self._before = piece[-1] if piece[-1:].isalpha() or piece.endswith("=") else "。"
        return piece


def _piece_ends(text: str, start: int) -> Iterator[int]:
    """Where no later text can change a piece: after plain words, and after each stretch of markup."""
    forming = merge(*(map(re.Match.span, pattern.finditer(text, start)) for pattern in _FORMING))
    span, reach = next(forming, None), start
    while True:
        markup = _MARKUP.search(text, start)
        words = _WORDS.match(text, start, markup.start() if markup else len(text))
        if words and words.end() > start:
            yield (start := words.end())
        in_address = False
        while word := markup and _WORD.match(text, start):
            start = word.end()
            while span and span[0] < start:
                reach, span = max(reach, span[1]), next(forming, None)
            in_address = word[0][-1] in "。、" and (in_address or "." in word[0] or "/" in word[0])
            if reach <= start and reach < len(text) and not in_address:
                break
        if not word:
            return
        yield start


class _Links:
    def __init__(self, traces: Callable[[str], bool]) -> None:
        self._traces = traces
        self._after_image = False  # whether a released `![` may still be open

    def cleaned(self, text: str, *, is_last: bool) -> str:
        """A piece with no untraced link in it, and no start of one that the next piece could complete."""
        for _ in range(_ROUNDS):  # removing one link can join its neighbours into another
            before, text = text, self._defuse(self.remove(text), is_last=is_last)
            if text == before:
                break
        # Patterns keep the reply's own formatting, and a real parser has the last word.
        if (
            text != before
            or (not is_last and _ends_open(text))
            or ("](" in text and not all(self.verdicts(markdown().parse(text))))
        ):
            return self.remove_bare(_without_markup(text))
        self._after_image |= "![" in text
        return text

    def remove(self, text: str) -> str:
        text = _INLINE.sub(self._inline, text)
        text = _DEFINITION.sub(lambda line: line[0] if self._permits(line[2]) else "", text)
        text = _AUTOLINK.sub(lambda link: link[0] if self._permits(link[1]) else _NO_LINK, text)
        text = _TAG.sub(self._tag, text)
        text = _STYLE_URL.sub(lambda url: url[0] if self._permits(url[1], image=True) else _NO_IMAGE, text)
        return self.remove_bare(text)

    def remove_bare(self, text: str) -> str:
        return _BARE.sub(self._bare, text)

    def verdicts(self, tokens: Iterable["Token"]) -> Iterator[bool]:
        for token in tokens:
            if address := token.attrs.get("src") or token.attrs.get("href"):
                yield self._permits(str(address), image=token.type == "image")
            yield from self.verdicts(token.children or ())

    def _permits(self, written: str, *, image: bool = False) -> bool:
        """Whether a link or image may stay. An image loads without a click, so even its host name can leak data."""
        address = _as_browsers_read(_ESCAPED.sub(r"\1", written)).strip("<> ")
        if not _REMOTE.match(address) or (not image and _CONTACT.fullmatch(address)):
            return True
        address = f"https:{address}" if address.startswith("//") else address
        if (url := parse_url(address)) is None or url.scheme == "javascript":
            return False
        bare_site = url.path in ("", "/") and not url.query and not url.fragment
        return (bare_site and not image and bool(_PLAIN_HOST.fullmatch(url.host))) or self._traces(address)

    def _inline(self, link: re.Match[str]) -> str:
        bang, text, address = link.groups()
        if not self._permits(address, image=bool(bang)):
            return _NO_IMAGE if bang else text
        return f"{bang}[{_INLINE.sub(self._inline, text)}{link.string[link.end(2) : link.end()]}"

    def _defuse(self, text: str, *, is_last: bool) -> str:
        """Escape what would join a bracket to an address that may not stay, wherever the bracket was opened."""
        after_image = self._after_image or "![" in text

        def stays(found: re.Match[str], *, image: bool) -> bool:
            address = found["address"]
            if not is_last and found.end("address") == len(found.string) and _UNFINISHED.fullmatch(address):
                return False
            return bool(_KEYWORD.fullmatch(address)) or self._permits(
                address, image=image and not _CONTACT.fullmatch(address)
            )

        def target(found: re.Match[str]) -> str:
            return found[0] if stays(found, image=after_image and not found["words"]) else f"{found[0]}\\"

        def definition(found: re.Match[str]) -> str:
            return found[0] if not found["rest"] or stays(found, image=True) else f"]\\{found['rest']}"

        return _DEFINED.sub(definition, _TARGET.sub(target, text))

    def _tag(self, tag: re.Match[str]) -> str:
        anchor, words = tag[1].lower() == "a", tag[2] or ""
        permitted = all(
            self._permits(address, image=not (anchor and name.lower() == "href"))
            for name, value in _ATTRIBUTE.findall(tag[0])
            for address in _ADDRESS.findall(_as_browsers_read(value))
        )
        if permitted:
            return tag[0]
        return words if anchor else _NO_IMAGE + tag[0][len(tag[0]) if tag[2] is None else -len(words) - 4 :]

    def _bare(self, link: re.Match[str]) -> str:
        address = link[0].rstrip(_CLOSING)
        if link[0].startswith(")", len(address)) and address.count("(") > address.count(")"):
            address += ")"
        shown, _, target = address.partition("](")
        written = shown if target in (shown, f"{shown})") else address
        absolute = written if re.match(r"\w+\\?:\\?/|//", written) else f"https://{written}"
        return link[0] if self._permits(absolute) else _NO_LINK + link[0][len(address) :]


def _as_browsers_read(text: str) -> str:
    return _SKIPPED_BY_BROWSERS.sub("", ENTITY.sub(lambda entity: unescape(entity[0]), text))


def _ends_open(text: str) -> bool:
    forming = (found for pattern in (_FORMING_TAG, _FORMING_URL) for found in pattern.finditer(text))
    return any(found.end() == len(text) and not found["end"] for found in forming)


def _without_markup(text: str) -> str:
    text = re.sub(r"(?i)(\]|url)(?=\()|\](?=:)", r"\g<0>\\", text.replace("[", "&#91;"))
    return re.sub(_ANGLE, "&lt;", text)
