"""Sanitises text as HTML, Markdown, a URL, a file name or a shell word. Each sanitiser is idempotent."""

import html
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from checkrein.content.characters import HIDDEN
from checkrein.spec.content import Cleaning

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_SAFE_START = re.compile(r"(?:https?|mailto|tel):|[^:&/?#]*+(?:[/?#]|\Z)", re.IGNORECASE | re.ASCII)
_TAG_NAME = re.compile(r"</?(?!(?:script|style)[\s/>])([a-z][^\s/<>]*)", re.IGNORECASE | re.ASCII)
_BLOCK = re.compile(r"p|div|br|hr|li|t[rdh]|h[1-6]|pre|blockquote|section|article|title", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_MARKDOWN_ROUNDS = 6


def clean(text: str, how: Cleaning) -> str:
    return _CLEANERS[how](text)


@cache
def markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("strikethrough")


def _strip_html(text: str) -> str:
    """Remove all tags. `<`, `>` and `&` come out escaped, so the result is never markup."""
    import nh3

    # The parser is quadratic in the depth of nesting, so each tag becomes one that cannot have children.
    flat = _TAG_NAME.sub(lambda tag: "\n<wbr" if _BLOCK.fullmatch(tag[1]) else "<wbr", text)
    stripped = nh3.clean(flat.encode(errors="replace").decode(), tags=set())
    lines = stripped.replace("\ufeff", "").splitlines()
    return "\n".join(line for line in lines if line.strip()).strip()


def _flatten_markdown(text: str) -> str:
    """Reduce Markdown to plain text, repeatedly, since code spans and escapes may hold more Markdown."""
    for _ in range(_MARKDOWN_ROUNDS):
        flat = "".join(_plain(markdown().parse(text))).strip()
        if flat == text:
            return text
        text = flat
    return " ".join(_WORD.findall(text))


def _plain(tokens: Iterable["Token"]) -> Iterator[str]:
    for token in tokens:
        if token.type in ("softbreak", "hardbreak"):
            yield "\n"
        elif token.type == "html_block":
            yield html.unescape(_strip_html(token.content))
        elif token.children:
            yield from _plain(token.children)
        elif token.type != "html_inline":
            yield token.content
        if token.block and token.content:
            yield "\n"


def _safe_url(text: str) -> str:
    """The URL, or empty if its scheme is unsafe. An early `&` may be an entity that hides a scheme."""
    url = HIDDEN.sub("", text).strip()
    return url if _SAFE_START.match(url) else ""


def _base_name(text: str) -> str:
    """The file's name without any folder, or empty. A colon ends a Windows drive or starts a stream."""
    name = re.split(r"[/\\:]", "".join(filter(str.isprintable, text)).rstrip("/\\ "))[-1].strip()
    return name if name.strip(". ") else ""


def _quote_for_shell(text: str) -> str:
    """One word for a POSIX shell."""
    text = text.replace("\0", "")
    already_quoted = shlex.quote(text[1:-1].replace("'\"'\"'", "'")) == text
    return text if already_quoted else shlex.quote(text)


_CLEANERS: dict[Cleaning, Callable[[str], str]] = {
    "html": _strip_html,
    "markdown": _flatten_markdown,
    "url": _safe_url,
    "filename": _base_name,
    "shell": _quote_for_shell,
}
