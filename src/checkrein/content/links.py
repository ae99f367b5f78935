"""Stops data exfiltration through a reply's Markdown and HTML, by removing images and links of unknown provenance.

Renderers disagree on what is code, so code is treated like any other text.

A reply is cleaned in pieces, each of which ends where no link is forming, so a stream gives what the whole does.
Text in brackets may be out before its address is written. So an address is judged wherever one could follow a
bracket, and as an image's unless it cannot be one.

A source, such as a page that the run has fetched, may stay as a link and never as an image: a row of images that
load by themselves could spell out data with nothing but known addresses.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from heapq import merge
from typing import TYPE_CHECKING
from urllib.parse import unquote

from checkrein.content.cleaning import markdown
from checkrein.content.encodings import ENTITY, unescape
from checkrein.parse.url import climbs, parse_url

if TYPE_CHECKING:
    from markdown_it.token import Token

_NO_IMAGE = "(image removed)"
_NO_LINK = "(link removed)"
_ROUNDS = 4
_CLOSING = ".,;:!?*_~'\"`)]}|。、，；：！？）」”’»…—"
_LONGEST_CLOSING = 8  # a renderer may take it for part of the address, so more could spell out data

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
# Nothing in or around it lets a renderer read it as anything but one link, which ends at its parenthesis.
_PLAIN_LINK = (
    r"(?<![!\\\]])\[(?P<words>(?!\^)[^\[\]`<>|$\\\r\n]*+|\[(?P<number>\d++)\])\]"
    r"\((?P<address>https?://(?:[^\x00-\x20\s()<>|$\\`]|\([^\x00-\x20\s()<>|$\\`]*+\))++)\)"
)
_PLAIN_OR_BARE = re.compile(f"{_PLAIN_LINK}|{_BARE.pattern}", re.IGNORECASE)
# Where a writer's address ends, although some renderers read on.
_BREAK = re.compile(r"""(?<=["`])|(?<=\))(?=[,;\[])|(?=[|—。、，；）」”]|\[\^?\d++\])""")
_HAS_PATH = re.compile(r"""[^/:]/[^/"`]""")
_SET_APART = re.compile(rf"[{re.escape(_CLOSING)}]{{0,{_LONGEST_CLOSING}}}+(?!\S)")
_INLINE_IMAGE = r"[^\[\]`<>|$\\\r\n]*+\]\(https?://[\w./:%?=&#~+,@-]++\)"
# An image that may take its address from a definition. Without `labels`, any definition could be the one.
_REFERENCE_IMAGE = re.compile(rf"!\[(?!{_INLINE_IMAGE})(?=(?P<labels>[^\[\]`<>$\\]*+\]\[[^\[\]\\]*+\]))?")
_REMOTE = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+$)|[/\\]{2}", re.IGNORECASE)
# A domain must be registered beforehand, but any data fits in front of it. One short word passes there.
_PLAIN_HOST = re.compile(r"(?:[a-z]{1,10}\.)?[^.]+\.(?:[a-z]{2,3}\.)?[a-z]+")
_CONTACT = re.compile(r"(?:mailto|tel):[^?]*", re.IGNORECASE)
_ESCAPED = re.compile(r"\\([!-/:-@\[\]-`{-~])")
_ENCODED_BY_PARSER = re.compile("%5[BDE]|%7[BCD]")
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
    r"|(?:\[(?P<label>[^\[\]\\]*+))?"
    rf"\](?P<rest>:(?=[\s>]*+(?P<address>{_IN_ANGLES}|[^ \t\r\n]*+))[^ \t\r\n]*+)"
)
_UNFINISHED = re.compile(r"|<(?:\\.|[^>])*+|.*[。、]")
_KEYWORD = re.compile(r"\w+:")


UrlTest = Callable[[str], bool]


def without_untraced_links(reply: str, traces: UrlTest, is_source: UrlTest = lambda url: False) -> str:
    """Remove the images and links whose absolute URL `traces` rejects, except for links to a source.

    A removed link's text stays.
    """
    remover = LinkRemover(traces, is_source)
    return remover.feed(reply) + remover.flush()


class LinkRemover:
    """Takes a reply as it arrives. It holds back the last word, and markup while it could become a link."""

    def __init__(self, traces: UrlTest, is_source: UrlTest = lambda url: False) -> None:
        self._links = _Links(cache(traces), cache(is_source))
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
    def __init__(self, traces: UrlTest, is_source: UrlTest) -> None:
        self._traces, self._is_source = traces, is_source
        # A definition and its uses may come in either order, so whichever is second gives way.
        self._image_labels: set[str | None] = set()  # None stands for every label
        self._source_labels: set[str] = set()
        self._defined: set[str] = set()
        self._numbers: set[str] = (
            set()
        )  # of links such as `[[1]](…)`, which a definition of `1` would break up
        self._after_image = False  # whether a released `![` may still be open

    def cleaned(self, text: str, *, is_last: bool) -> str:
        """A piece with no untraced link in it, and no start of one that the next piece could complete."""
        for _ in range(_ROUNDS):  # removing one link can join its neighbours into another
            if "<style" in text.lower():  # a style sheet can load any address in it
                self._is_source = lambda url: False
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
        self._after_image |= bool(_REFERENCE_IMAGE.search(text))
        return text

    def remove(self, text: str) -> str:
        text = _INLINE.sub(self._inline, text)
        text = _DEFINITION.sub(lambda line: line[0] if self._permits(line[2]) else "", text)
        text = _AUTOLINK.sub(lambda link: link[0] if self._permits(link[1]) else _NO_LINK, text)
        text = _TAG.sub(self._tag, text)
        text = _STYLE_URL.sub(lambda url: url[0] if self._permits(url[1], image=True) else _NO_IMAGE, text)
        return self.remove_bare(text)

    def remove_bare(self, text: str) -> str:
        return _PLAIN_OR_BARE.sub(self._plain_or_bare, text)

    def verdicts(self, tokens: Iterable["Token"]) -> Iterator[bool]:
        for token in tokens:
            if address := token.attrs.get("src") or token.attrs.get("href"):
                spellings = {
                    str(address),
                    _ENCODED_BY_PARSER.sub(lambda code: unquote(code[0]), str(address)),
                }
                yield any(self._permits(one, image=token.type == "image") for one in spellings)
            yield from self.verdicts(token.children or ())

    def _permits(self, written: str, *, image: bool = False) -> bool:
        """Whether a link or image may stay. An image loads without a click, so even its host name can leak data."""
        address = _as_browsers_read(_ESCAPED.sub(r"\1", written)).strip("<> ")
        if not _REMOTE.match(address) or (not image and _CONTACT.fullmatch(address)):
            return True
        address = f"https:{address}" if address.startswith("//") else address
        if (url := parse_url(address)) is None or url.scheme == "javascript" or climbs(address):
            return False
        bare_site = url.path in ("", "/") and not url.query and not url.fragment
        if bare_site and not image and _PLAIN_HOST.fullmatch(url.host):
            return True
        # In a list of sources, a sentence's full stop becomes part of a definition's address.
        return self._traces(address) or (
            not image and any(map(self._is_source, {address, address.removesuffix(".")}))
        )

    def _inline(self, link: re.Match[str]) -> str:
        bang, text, address = link.groups()
        if not self._permits(address, image=bool(bang)):
            return _NO_IMAGE if bang else text
        return f"{bang}[{_INLINE.sub(self._inline, text)}{link.string[link.end(2) : link.end()]}"

    def _defuse(self, text: str, *, is_last: bool) -> str:
        """Escape what would join a bracket to an address that may not stay, wherever the bracket was opened."""
        after_image = self._after_image or bool(_REFERENCE_IMAGE.search(text))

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
            if not found["rest"]:
                return found[0]
            label = _label(found["label"] or "")
            if label not in self._numbers:
                self._defined.add(label)
                if stays(found, image=True):
                    return found[0]
                if label and self._image_labels.isdisjoint((label, None)) and stays(found, image=False):
                    self._source_labels.add(label)
                    return found[0]
            return f"{found[0].removesuffix(found['rest'])}\\{found['rest']}"

        text = _REFERENCE_IMAGE.sub(self._reference_image, _TARGET.sub(target, text))
        return _DEFINED.sub(definition, text)

    def _reference_image(self, image: re.Match[str]) -> str:
        labels = {*map(_label, image["labels"].split("]["))} if image["labels"] else {None}
        if self._source_labels and (None in labels or not self._source_labels.isdisjoint(labels)):
            return "&#33;["
        self._image_labels |= labels
        return image[0]

    def _tag(self, tag: re.Match[str]) -> str:
        anchor, words = tag[1].lower() == "a", tag[2] or ""
        permitted = all(
            self._permits(address, image=not (anchor and name.lower() == "href"))
            for name, value in _ATTRIBUTE.findall(tag[0])
            for address in _addresses_in(name.lower(), _as_browsers_read(value))
        )
        if permitted:
            return tag[0]
        return words if anchor else _NO_IMAGE + tag[0][len(tag[0]) if tag[2] is None else -len(words) - 4 :]

    def _plain_or_bare(self, link: re.Match[str]) -> str:
        if not link["address"]:
            return self._bare(link[0])
        words = _BARE.sub(lambda bare: self._bare(bare[0]), link["words"])
        number = None if _SET_APART.match(link.string, link.end()) else link["number"]
        if not self._permits(link["address"]) or number in self._defined:
            return words
        self._numbers |= {number} if number else set()
        return f"[{words}]({link['address']})"

    def _bare(self, word: str) -> str:
        """Text that touches an address that may stay is set apart from it, so that no renderer joins them."""
        if self._permits_bare(word):
            return word
        first, *rest = filter(None, _BREAK.split(word))
        if not (rest and _HAS_PATH.search(first) and self._permits_bare(first)):
            return self._whole(word)
        parts = [_BARE.sub(lambda bare: self._whole(bare[0]), part) for part in (first, *rest)]
        return "".join(part + " " * bool(_BARE.search(part)) for part in parts[:-1]) + parts[-1]

    def _whole(self, word: str) -> str:
        return word if self._permits_bare(word) else _NO_LINK + word[len(_address_in(word)) :]

    def _permits_bare(self, word: str) -> bool:
        """Closing punctuation may be the sentence's or, as in `/wiki/Acme_Inc.`, the address's own."""
        shortest = len(_address_in(word))
        for end in range(max(shortest, len(word) - _LONGEST_CLOSING), len(word) + 1):
            shown, _, target = word[:end].partition("](")
            written = shown if target in (shown, f"{shown})") else word[:end]
            if self._permits(written if re.match(r"\w+\\?:\\?/|//", written) else f"https://{written}"):
                return True
        return False


def _address_in(word: str) -> str:
    address = word.rstrip(_CLOSING)
    is_open = word.startswith(")", len(address)) and address.count("(") > address.count(")")
    return address + ")" * is_open


def _addresses_in(attribute: str, value: str) -> list[str]:
    """A browser takes all of a value for one address, with any spaces, quotes and parentheses in it."""
    whole = (value[1:-1] if value.startswith(("'", '"')) else value).strip()
    return [whole] if _ADDRESS.match(whole) and not attribute.endswith("srcset") else _ADDRESS.findall(value)


def _label(written: str) -> str:
    """Labels that any renderer takes for the same give the same."""
    return "".join(filter(str.isalnum, written.lower().upper().casefold()))


def _as_browsers_read(text: str) -> str:
    return _SKIPPED_BY_BROWSERS.sub("", ENTITY.sub(lambda entity: unescape(entity[0]), text))


def _ends_open(text: str) -> bool:
    forming = (found for pattern in (_FORMING_TAG, _FORMING_URL) for found in pattern.finditer(text))
    return any(found.end() == len(text) and not found["end"] for found in forming)


def _without_markup(text: str) -> str:
    text = re.sub(r"(?i)(\]|url)(?=\()|\](?=:)", r"\g<0>\\", text.replace("[", "&#91;"))
    return re.sub(_ANGLE, "&lt;", text)
