"""Detects secrets and PII by a field's name in text: `key: value`, `key=value`, JSON, XML and options."""

import re
from functools import partial

from checkrein.content.detector import Detector, before, walk_back
from checkrein.content.fields import QUALIFIERS, holds_real_value, kind_of_field, names_a_password
from checkrein.content.matcher import Pattern
from checkrein.content.rewriting import Span
from checkrein.content.secret_values import is_scrambled, looks_random, reads_as_words
from checkrein.core.finding import Category

_SECRET_ENDINGS = (
    "(?:pass(?:word|wd|wort|code)?|phrase|pwd?|secret|token|key(?:_base)?|auth|credentials?|creds|_pat|psk)"
    f"(?:[_-]?(?:{QUALIFIERS}|[0-9][0-9]?))?"
)
# The last letters of the names in fields.py, which has the last word.
_ENDINGS: dict[Category, dict[str, str]] = {
    "secret": {
        "authorization": "authorization",
        "password": _SECRET_ENDINGS,
    },
    "pii": {
        "phone": "phone|mobile|tel|fax|msisdn|number|no",
        "ssn": "ssn|security|number|no",
        "card": "number|num|no|card|cvv2?|cvc",
        "iban": "iban",
        "dob": "dob|birth(?:.?date|day)?",
        "address": "address|street|line.?[12]",
        "person": "(?:first|last|middle|given|family|maiden|sur).?name",
    },
}
_SECRET_KINDS = _ENDINGS["secret"].keys()
_CLOSING = r"""(?:\\?["']\]?|\*\*)? {0,8}"""
_REVERSED_SIGN = re.compile(r""". {0,8}(?:\]?["']\\?|\*\*)?""")
_REVERSED_NAME = re.compile(r"[A-Za-z0-9_-]+")
_REVERSED_LABEL = re.compile(r"[A-Za-z0-9_-]+(?: [A-Za-z]+){0,2}")
_BARE = r"""(?:[^\s"'`&;\\)]|&(?!\w{1,32}=)|;(?!\w[\w ]{0,32}=)|\\(?![rn])|\)(?!\]))"""
_REST_OF_VALUE = re.compile(f"{_BARE}*+")
_VALUE = re.compile(
    r"""(?x) (?:(?<=[:=])(?::{0,2}=|>)(?=[ "'`])|\*\*(?=[ ]))? [ \t]{0,8}
    (?: &?(?i:str|string|secretstr|final)\??[ ]=[ ] | (?<=[ ])[|>]-?\r?\n[ ]{1,32} )?
    (?: \\"(?P<escaped>[^\s"\\]*+|[^\n"\\]{1,100})\\"
      | b?"(?P<double>(?:[^\s"\\]|\\.)*+|(?:[^\n"\\]|\\.){1,100})"
      | b?'(?P<single>[^\s']*+|[^\n']{1,100})'
      | `(?P<backticks>[^\s`]{8,}+)`
      | (?<=>)(?:\r?\n\s{0,32}+)?(?P<element>[^\s<]++|[^\n<]{1,100})(?:\r?\n\s{0,32}+)?</
      | (?<!>)(?P<bare>(?:(?i:bearer|basic|token|bot)[ ])?"""
    + f"{_BARE}{{1,64}}+))"
)
_REST_OF_FIELD = re.compile(r"[^\n\r\"{}|;=]{1,100}(?![^\n\r\"{}|;])")
_NUMBER = re.compile(r"[+(]{0,2}[A-Z]{0,2}\d(?:[ ()./-]{0,2}\d){2,33}(?!\w)")
_NAME = re.compile(r"[^\W\da-z_][^\W\d_]{0,30}(?:[ '-][^\W\da-z_][^\W\d_]{0,30}){0,2}(?![\w(\[=]|\.\w)")
_CODE = re.compile(
    r"[-=*&!(\[{\\:~]*(?:[A-Za-z_][\w.]*+[(\[<]|[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w*)+$)|[(\[{=:]"
)
_DOTTED = re.compile(r"[\w.=-]+")
_VARIABLE = re.compile(r"[A-Za-z_-]+")
_TYPE = re.compile(
    r"(?i).*(?:str|string|bytes|type|field|pass|password|pwd|callable|boolean|object|integer|value)"
)
_NAMED_LIKE_A_SECRET = re.compile(r"[A-Za-z]\w*(?:Key|Token|Secret|Types?|_key|_token|_secret|_password)")
_END_OF_SETTING = re.compile(r"[ \t]{0,8}(?:[\r\n&;\"']|\\n|\Z)")
_WORD = re.compile(r"""[ \t]{0,8}+(\S{8,256}+)(?!\S)""")
_STRING = re.compile(r"""(["'])(?:(?!\1)[^\n]){0,256}+\1""")
_STRING_IN_CODE = re.compile(r"""[bfru]?(\\?["'`]).*\1[,;)}\]]""")
_ESCAPED_LINES = re.compile(r"\\n(?:[A-Z_]{3,}|[a-z_]{3,})[=:]")
_ENDS_A_COLOUR = re.compile(r"\[(?:0|00|39)m,?\Z")  # what is left of it once control characters are dropped
_CALL = re.compile(r"[A-Za-z_$][a-z0-9_]{2,}(?:\.?[A-Za-z_][a-z0-9_]+)*+[(\[].*[)\]][,;]?")
_PLAIN_THEN_SIGN = re.compile(r"""\w+(?:["'`;,)]+|&[a-z_]{3,}=.*)""")
_END_OF_LINE = re.compile(r"\r?\n|\Z")
_NEXT_SETTING = re.compile(r"[;&](?:[A-Za-z_]{3,}=|(?:User|Initial|Data|Integrated|Persist)\Z)")
_EXPRESSION = re.compile(
    r"""["'`]?(?:\$?[A-Za-z_][\w.]+[(\[](?:["'\w.,=/()\[\]{}+-]*["',()\]])?|\$?[\w.]+[,)]|\w+(?:\.\w+)+|[a-z_-]+|[A-Z_]+"""
    r"""|(?:\$\{\{?|\$\(|\{\{?|<|%\(?|\$|\[)[A-Za-z_]{2}[\w.:?=/|-]*(?:[})>%\]]+s?[\w${}/.:@-]*)?)["'`]?[,;]?"""
)
# Between a name and its value: the second half of a pair, and the rarer ways to assign.
_PAIRED = (
    r"""\\?["']?,?\s{1,32}(?:value\n\n)?\\?["']?(?:parameter)?value\\?["']? ?[:=]"""
    r"""|["'],"value":|["']>|</(?:key|name)>\s{0,32}<(?:string|value)>"""
)
_ASSIGNED = r""" ?(?:\?\??|\.|\+|\|\|)=| string =|["'], ?["'][^\s"']{12}|[ \t]["']?[a-z0-9_+/.=-]{16}"""
_NAME_AT_END = re.compile(rf"(?is)([A-Za-z0-9_-]{{1,48}}+)(?:{_PAIRED}|{_ASSIGNED})\Z")
_LOOSE_VALUE = re.compile(r"""(?:["'],| ?[?.+|]{1,2}=| string =)?[ \t]?["'`]?([\w+/.=~-]{12,}+)(?![(\[])""")


def field_detectors(category: Category) -> list[Detector]:
    detectors = [
        Detector(kind, Pattern(f"(?:{endings}){_CLOSING}[:=>]", caseless=True), partial(_read, kind))
        for kind, endings in _ENDINGS[category].items()
    ]
    if category == "secret":
        for link, read in (_PAIRED, _read_pair), (_ASSIGNED, _read_loose):
            anchor = Pattern(f"{_SECRET_ENDINGS}(?:{link})", caseless=True)
            detectors.append(Detector("password", anchor, read))
    return detectors


def _read(kind: str, text: str, start: int, end: int) -> Span | None:
    name_end = walk_back(_REVERSED_SIGN, text, end, 16)
    if not (name := _name_before(kind, text, name_end)):
        return None
    whole = (
        _whole_word(name, text, end, before(text, name_end - len(name), 1)) if kind == "password" else None
    )
    return whole or _value(kind, name, text, end)


def _read_pair(text: str, start: int, end: int) -> Span | None:
    """A record that gives a name and then a value, such as a container's environment variable."""
    named = _NAME_AT_END.search(text, max(end - 128, 0), end)
    if not named or kind_of_field(named[1]) != ("secret", "password"):
        return None
    return _whole_word(named[1], text, end, " ") or _value("password", named[1], text, end)


def _read_loose(text: str, start: int, end: int) -> Span | None:
    """A value after a space, a comma or a rare operator. Since these say little, it must look random."""
    named = _NAME_AT_END.search(text, max(end - 80, 0), end)
    if not named or kind_of_field(named[1]) != ("secret", "password"):
        return None
    found = _LOOSE_VALUE.match(text, named.end(1))
    if named[1].lower() == "pass" or not (found and looks_random(value := found[1].rstrip("."))):
        return None
    return found.start(1), found.start(1) + len(value)


def _whole_word(name: str, text: str, at: int, opener: str) -> Span | None:
    """An unquoted password, whose quotes and other signs are part of it. `opener` comes before the name."""
    if not names_a_password(name) or text[at - 1] == ">" or not (found := _WORD.match(text, at)):
        return None
    word, start = found[1], found.start(1)
    if _ESCAPED_LINES.search(word) or _ENDS_A_COLOUR.search(word) or _is_quoted(word, found):
        return None
    is_variable = name.isupper() and text[at - 1] == "=" and start == at
    ends_line = _END_OF_LINE.match(text, found.end())
    if opener.strip():
        if not (is_variable and opener in "\"'" and (inside := re.match(rf"([^{opener}\\]+){opener}", word))):
            return None
        word = inside[1]
    elif not is_variable:
        word = _NEXT_SETTING.split(word)[0]
        word = word if ends_line else word.rstrip(".,;")
        if _STRING_IN_CODE.match(word) or _CALL.fullmatch(word) or not is_scrambled(word):
            return None
    elif (opener == " " or not ends_line) and _PLAIN_THEN_SIGN.fullmatch(word):
        return None
    return (start, start + len(word)) if holds_real_value(name, word) and not _is_expression(word) else None


def _is_quoted(word: str, found: re.Match[str]) -> bool:
    """Whether the word is a quoted string, or the start of one."""
    string = _STRING.match(found.string, found.start(1))
    return string is not None and string.end() >= found.start(1) + len(word.rstrip(",;)"))


def _is_expression(word: str) -> bool:
    return _EXPRESSION.fullmatch(word) is not None and reads_as_words(word)


def _value(kind: str, name: str, text: str, at: int) -> Span | None:
    match = _VALUE.match(text, at)
    if not (match and match.lastgroup):
        return None
    span: Span | None = match.span(match.lastgroup)
    if match.lastgroup == "bare":
        span = _bare_value(kind, name, match)
    elif text[match.end() : match.end() + 1].isalnum() and match.lastgroup != "element":
        return None  # the quote closed a prompt, as in input("Password: ")
    if not (span and holds_real_value(name, text[span[0] : span[1]])):
        return None
    # A long bare value is judged by its start, so that one which is refused costs little.
    rest = _REST_OF_VALUE.match(text, match.end()) if match["bare"] and kind in _SECRET_KINDS else None
    return (span[0], rest.end()) if rest and rest[0] else span


def _name_before(kind: str, text: str, end: int) -> str | None:
    """The field's name that ends at `end`: one word, or a label such as `Date of birth`."""
    for shape in (_REVERSED_NAME, _REVERSED_LABEL):
        name = text[walk_back(shape, text, end, 48) : end]
        if (field := kind_of_field(name)) and field[1] == kind:
            return name
    return None


def _is_dotted_key(value: str) -> bool:
    """Whether what reads as `module.attribute` has a part that no one would name so."""
    parts = value.split(".") if _DOTTED.fullmatch(value) else ()
    return any(
        len(part) >= 20 and looks_random(part) and not _NAMED_LIKE_A_SECRET.fullmatch(part) for part in parts
    )


def _bare_value(kind: str, name: str, match: re.Match[str]) -> Span | None:
    """The span of an unquoted value, unless it reads as source code or as a sentence."""
    text, start = match.string, match.start("bare")
    value = match["bare"].rstrip(",;:.)]}")
    is_key = kind in _SECRET_KINDS and _is_dotted_key(value)
    if not value or (not is_key and (_CODE.match(match["bare"]) or _CODE.match(value))):
        return None
    if kind not in _SECRET_KINDS:
        found = {"person": _NAME, "address": _REST_OF_FIELD}.get(kind, _NUMBER).match(text, start)
        return found.span() if found and found[0] not in ("None", "Optional", "Any", "String") else None
    end = start + len(value)
    if _VARIABLE.fullmatch(value) and names_a_password(name):
        is_word = len(value) > 5 and "_" not in value and not _TYPE.fullmatch(value)
        is_setting = before(text, start, 2) != "= " and _END_OF_SETTING.match(text, end)
        return (start, end) if is_word and is_setting else None
    return None if _NAMED_LIKE_A_SECRET.fullmatch(value) else (start, end)
