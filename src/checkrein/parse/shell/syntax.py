"""Bash syntax: a line's tree, the places where Bash reads it differently, and the unquoted value of a word."""

import re
import threading
import time
from collections.abc import Iterable

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from checkrein.parse.shell_line import MAX_LENGTH, MAX_WORDS, UNKNOWN, Glob

_BASH = Language(tree_sitter_bash.language())
_threads = threading.local()
_CHUNK = 1024
_MAX_PARSE_SECONDS = 0.25

# The grammar takes these for spaces where Bash takes them for part of a word.
_MISREAD = re.compile(
    r"[\x00-\x08\x0b-\x1f\x85\u1680\u2000-\u200a\u2028\u2029\u205f\u3000\ufeff]|(?<![\w.])\\[ \t]|\\\s#"
)
# The grammar joins a line that starts with a backslash to the line before, unless a space comes first.
_LEADING_BACKSLASH = re.compile(r"(?<!\\)\n(?=\\)")
_DELIMITER = re.compile(r"""(['"]?)([\w.-]+)\1|\\(\w+)""")
_BACKTICKS = re.compile(r"\\.|`((?:[^`\\]|\\.)*+)`", re.S)

PLAIN = re.compile(r"[\w./:=@%+,~^ -]*")
_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
      | \$'(?P<ansi>(?:[^'\\]|\\.)*+)'
      | \$?"(?P<double>(?:[^"\\$`]|\\.|\$(?![\w{(\[@*\#?$!\\-]))*+)"
      | \\(?P<escaped>.)
      | (?P<bare>(?:[^'"\\$`\s()<>;&|]|\$\Z)+)""",
    re.S | re.X,
)
_OPEN_QUOTE = re.compile(r'"((?:[^"\\$`]|\\.)*+)', re.S)
_ESCAPE = re.compile(r'\\(?:\n|([$`"\\]))')
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", re.S)
_ANSI_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_EXPANDS = re.compile(r"\A[^{]*+\{(?=.*\}).*(?:,|\.\.)|\A~[+\d-]", re.S)
_WILDCARD = re.compile(r"[*?\[]")
# The usual way to pass a commit message: a substitution that only prints a quoted here-document.
_QUOTED_TEXT = re.compile(r'''"\$\(cat <<\ ?'(\w+)'\n((?:(?!\1)[^\n]*+\n)*+)\1\n\s*\)"''')


class TooLargeError(Exception):
    pass


def _parse(text: bytes) -> Node:
    """The parser takes quadratic time over some broken lines, so it is fed only while it keeps pace."""
    if not hasattr(_threads, "parser"):
        _threads.parser = Parser(_BASH)
    parser: Parser = _threads.parser
    if len(text) <= _CHUNK:
        return parser.parse(text).root_node
    deadline = time.thread_time() + _MAX_PARSE_SECONDS
    tree = parser.parse(
        lambda start, _: text[start : start + _CHUNK] if time.thread_time() < deadline else b""
    )
    if time.thread_time() >= deadline:
        raise TooLargeError
    return tree.root_node


class ShellSource:
    """A line and its tree. `doubtful` says that Bash may read it otherwise."""

    __slots__ = ("_bytes", "doubtful", "root")

    def __init__(self, line: str) -> None:
        # A long pipeline that breaks off is slow after its last byte is read, where `_parse` cannot stop it.
        if len(line) > MAX_LENGTH or line.count("|") > MAX_WORDS:
            raise TooLargeError
        unusual = "\\" in line or not line.isprintable()
        self._bytes = (_LEADING_BACKSLASH.sub("\n ", line) if unusual else line).encode(errors="replace")
        self.root = _parse(self._bytes)
        self.doubtful = self.root.has_error or (unusual and bool(_MISREAD.search(line)))

    def text(self, node: Node) -> str:
        return self._between(node.start_byte, node.end_byte)

    def _between(self, start: int, end: int) -> str:
        return self._bytes[start:end].decode(errors="replace")

    def words(self, nodes: Iterable[Node]) -> list[tuple[str, list[Node]]]:
        """Each word as written, with its nodes. The grammar splits some words that Bash keeps whole."""
        words: list[tuple[str, list[Node]]] = []
        end = 0
        for node in nodes:
            gap = self._between(end, node.start_byte).replace("\\\n", "")
            if words and not gap:
                written, parts = words.pop()
                words.append((written + self.text(node), [*parts, node]))
            else:
                self.doubtful |= bool(words) and "\n" in gap
                words.append((self.text(node), [node]))
            end = node.end_byte
        return words

    def expanding_text(self, here_document: Node) -> str:
        """The body of a here-document, if Bash expands it."""
        parts = {child.type: child for child in here_document.children}
        start, body, end = (parts.get(f"heredoc_{part}") for part in ("start", "body", "end"))
        delimiter = start and _DELIMITER.fullmatch(self.text(start))
        if not (start and delimiter and end):
            self.doubtful = True
            return ""
        # Bash ends it at the first line that holds the delimiter alone.
        tabs = b"\t*" if "<<-" in parts else b""
        last_line = re.compile(b"^%b%b$" % (tabs, re.escape((delimiter[2] or delimiter[3]).encode())), re.M)
        found = last_line.search(self._bytes, start.end_byte)
        self.doubtful |= found is None or found.end() != end.end_byte
        return self.text(body) if body and delimiter[0] == delimiter[2] else ""

    def input_text(self, here_document: Node) -> str:
        """A here-document's body as written, with the first line's indentation, which the tree leaves out."""
        body = next((child for child in here_document.children if child.type == "heredoc_body"), None)
        if body is None:
            return ""
        return self._between(self._bytes.rfind(b"\n", 0, body.start_byte) + 1, body.end_byte)


def lines_in_backticks(text: str) -> list[str]:
    """The grammar misses backticks in several places, and does not nest them."""
    return [re.sub(r"\\([`$\\])", r"\1", line) for line in _BACKTICKS.findall(text) if line]


def value_of(written: str) -> str:
    """The word without its quoting. From the first expansion on, it is `UNKNOWN`."""
    if " " not in written and written[:1] != "~" and PLAIN.fullmatch(written):
        return written
    if quoted := _QUOTED_TEXT.fullmatch(written):
        return quoted[2].rstrip("\n")
    value, unquoted, position = "", "", 0
    while position < len(written):
        piece = _PIECE.match(written, position)
        if piece is None:
            opening = _OPEN_QUOTE.match(written, position)
            return value + (_ESCAPE.sub(r"\1", opening[1]) if opening else "") + UNKNOWN
        value += _unquote(piece)
        unquoted += piece["bare"] or ("" if piece[0] == "\\\n" else "_")
        position = piece.end()
    if _EXPANDS.match(unquoted):
        return UNKNOWN
    return Glob(value) if _WILDCARD.search(unquoted) else value


def _unquote(piece: re.Match[str]) -> str:
    text = piece[piece.lastgroup or 0]
    match piece.lastgroup:
        case "double":
            return _ESCAPE.sub(r"\1", text)
        case "ansi":
            return _ANSI_ESCAPE.sub(_ansi_character, text)
        case "escaped":
            return text.strip("\n")
    return text


def _ansi_character(escape: re.Match[str]) -> str:
    code = escape[1]
    if code == "x" or code[0] not in "x01234567":
        return _ANSI_LETTERS.get(code, UNKNOWN)
    number = int(code[1:], 16) if code[0] == "x" else int(code, 8)
    return chr(number) if number < 128 else UNKNOWN
