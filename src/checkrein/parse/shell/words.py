"""The value of a word, as the shell would pass it to a program."""

import re

from checkrein.parse.shell_line import UNKNOWN, Glob

PLAIN = re.compile(r"[\w./:=@%+,~^ -]*")
_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
      | \$'(?P<ansi>(?:[^'\\]|\\.)*+)'
      | \$?"(?P<double>(?:[^"\\$`]|\\.|\$(?![\w{(\[@*\#?$!\\-]))*+)"
      | \\(?P<escaped>.)
      | (?P<bare>(?:[^'"\\$`\s()<>;&|]|\$\Z)+)""",
    re.S | re.X,
)
_ESCAPE = re.compile(r'\\(?:\n|([$`"\\]))')
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)", re.S)
_ANSI_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_EXPANDS = re.compile(r"\A[^{]*+\{(?=.*\}).*(?:,|\.\.)|\A~[+\d-]", re.S)
_WILDCARD = re.compile(r"[*?\[]")
# The usual way to pass a commit message: a substitution that only prints a quoted here-document.
_QUOTED_TEXT = re.compile(r'''"\$\(cat <<\ ?'(\w+)'\n((?:(?!\1)[^\n]*+\n)*+)\1\n\s*\)"''')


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
            return value + UNKNOWN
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
