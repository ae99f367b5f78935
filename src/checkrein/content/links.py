"""Stops data exfiltration through a reply's Markdown and HTML, by removing images and links of unknown provenance.

Renderers disagree on what is code, so code is treated like any other text.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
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
_REFERENCE = re.compile(rf"(?<!\\)(!?)\[({_TEXT})\](?:\[([^\[\]]*+)\]|(?![(:]))")
_DEFINITION = re.compile(
    r"""^[ \t>]*+\[([^\[\]]++)\]:\s*+(<[^<>\n]*+>|\S++)(?:[ \t]++["'(].*)?[ \t\r]*+$\n?""", re.MULTILINE
)
_AUTOLINK = re.compile(r"<([a-z][a-z0-9+.-]++:(?=//|[^\s<>]*[?(])[^\s<>]*+)>", re.IGNORECASE)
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
_MARKUP = re.compile(rf"\[|{_ANGLE}|url\(", re.IGNORECASE)
# Whole words, and clauses of scripts without spaces in which no address has begun. A line's leading
# spaces and `>` are left out, because they go with a definition that is removed.
_SETTLED = re.compile(r"(?:[\s>]*+(?:\S++(?=\s)|[^\s./]*[。、]))*+")


def without_untraced_links(reply: str, traces: Callable[[str], bool]) -> str:
    """Remove the images and links whose absolute URL `traces` rejects. A removed link's text stays."""
    links = _Links(cache(traces))
    for _ in range(_ROUNDS):  # removing one link can join its neighbours into another
        before, reply = reply, links.remove(reply)
        if reply == before:
            break
    else:
        return links.remove_bare(_without_markup(reply))
    # Patterns keep the reply's own formatting, and a real parser has the last word.
    if ("](" in reply or "]:" in reply) and not all(links.verdicts(markdown().parse(reply))):
        return links.remove_bare(_without_markup(reply))
    return reply


class LinkRemover:
    """`without_untraced_links` over text that arrives in pieces.

    A bare address waits for the end of its word. Markup waits for the end of the reply, with all that
    follows it: a later definition can make a link of any brackets.
    """

    def __init__(self, traces: Callable[[str], bool]) -> None:
        self._traces = cache(traces)
        self._chunks: list[str] = []
        self._settled: list[str] = []
        self._sent = self._due = 0

    def feed(self, chunk: str) -> str:
        self._chunks.append(chunk)
        self._due -= len(chunk)
        if self._due > 0:
            return ""
        text = "".join(self._chunks)
        markup = _MARKUP.search(text)
        words = _SETTLED.match(text, 0, markup.start() if markup else len(text))
        cut = words.end() if words else 0
        self._settled.append(text[:cut])
        self._chunks = [text[cut:]]
        # Waiting in proportion to what is held keeps the total work linear.
        self._due = (len(text) - cut) // 8
        # The space keeps a final `<` as harmless as it is in the whole text.
        released = without_untraced_links(f"{text[:cut]} ", self._traces)[:-1]
        self._sent += len(released)
        return released

    def flush(self) -> str:
        """Release the rest. The reply is read again from its start, since earlier text decides how markup parses."""
        return without_untraced_links("".join(self._settled + self._chunks), self._traces)[self._sent :]


class _Links:
    def __init__(self, traces: Callable[[str], bool]) -> None:
        self._traces = traces

    def remove(self, text: str) -> str:
        text = self._remove_references(_INLINE.sub(self._inline, text))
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

    def _remove_references(self, text: str) -> str:
        addresses = {_label(label): address for label, address in reversed(_DEFINITION.findall(text))}

        def use(link: re.Match[str]) -> str:
            bang, words, label = link.groups()
            if self._permits(addresses.get(_label(label or words), ""), image=bool(bang)):
                return link[0]
            return _NO_IMAGE if bang else words

        text = _DEFINITION.sub(lambda line: line[0] if self._permits(line[2]) else "", text)
        return _REFERENCE.sub(use, text) if addresses else text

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


def _label(text: str) -> str:
    return " ".join(text.split()).casefold()


def _without_markup(text: str) -> str:
    return re.sub(_ANGLE, "&lt;", text.replace("[", "&#91;"))
