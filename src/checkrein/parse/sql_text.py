"""Splits SQL into statements, if PostgreSQL, MySQL, SQLite and SQL Server agree on what is quoted or a comment.

Nothing says which database will run a text, and what one takes for a string another may run.
"""

import re

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*+|/\*.*?\*/)
    |(?P<quoted>'(?:[^']|'')*+'|"(?:[^"]|"")*+"|`[^`]*+`)
    |(?P<unclear>/\*|['"`\0]|\$\w*+\$|\b(?:u&|n?q)['"])
    |(?P<mark>[;\[\]\#]|//)""",
    re.S | re.X | re.I,
)
# MySQL runs `/*! … */` and reads `--1` as arithmetic. PostgreSQL nests comments, and ends a line at a lone CR.
_UNCLEAR_COMMENT = re.compile(r"--++[^ \t\r\n]|--.*\r.|/\*(?:M?!|(?s:.*)/\*)")
_HEADING = re.compile(r"--[\w \t.,:?-]*\r?")  # no statement starts with arithmetic
_UNCLEAR_BACKTICKS = re.compile(r"""[;'"]|--|/\*""")


def split_statements(text: str) -> list[str] | None:
    """Each statement without its comments, or None if databases would disagree."""
    statements, parts, end = list[str](), list[str](), 0
    in_brackets = after_hash = has_begun = False
    for token in _TOKEN.finditer(text):
        found, kind, between = token[0], token.lastgroup, text[end : token.start()]
        end = token.end()
        has_begun |= bool(between.strip())
        is_heading = not has_begun and _HEADING.fullmatch(found)
        has_begun = found != ";" and (has_begun or kind != "comment")
        after_hash &= "\n" not in between
        if (
            kind == "unclear"
            or (kind == "comment" and _UNCLEAR_COMMENT.match(found) and not is_heading)
            or (kind == "quoted" and _may_end_elsewhere(found, text, end))
            # `[` opens a name or an array, and `#` and `//` a comment or an operator.
            or (in_brackets and (kind == "comment" or found == ";" or (kind == "quoted" and "]" in found)))
            or (after_hash and "\n" in found)
        ):
            return None
        in_brackets = found == "[" or (in_brackets and found != "]")
        after_hash |= found in ("#", "//")
        parts += [between, " " if kind == "comment" or found == ";" else found]
        if found == ";":
            statements.append("".join(parts))
            parts.clear()
    statements.append("".join(parts) + text[end:])
    return [stripped for statement in statements if (stripped := statement.strip())]


def has_hash(statement: str) -> bool:
    """Whether MySQL would take part of it for a comment."""
    return any(token[0] == "#" for token in _TOKEN.finditer(statement))


def _may_end_elsewhere(quoted: str, text: str, end: int) -> bool:
    quote = quoted[0]
    if quote == "`":
        return bool(_UNCLEAR_BACKTICKS.search(quoted))
    # Where a backslash escapes the last quote of all, as in `ESCAPE '\'`, the text does not run.
    unescaped = quoted.replace("\\\\", "")
    escape = f"\\{quote}"
    return escape in unescaped[:-1] or (unescaped.endswith(escape) and text.find(quote, end) >= 0)
