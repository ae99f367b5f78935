"""Detects secrets and PII by a field's name in text: `key: value`, `key=value`, JSON, XML and options."""

import re
from functools import partial

from checkrein.content.detector import Detector, before, starting_at, walk_back
from checkrein.content.fields import holds_real_value, kind_of_field, names_a_password
from checkrein.content.matcher import Pattern
from checkrein.content.rewriting import Span
from checkrein.core.finding import Category

# The last letters of the names in fields.py, which has the last word.
_ENDINGS: dict[Category, dict[str, str]] = {
    "secret": {
        "authorization": "authorization",
        "password": "pass(?:word|wd|wort|code)?|phrase|pwd|secret|token|key(?:_base)?",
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
    r"""(?x) (?:(?<=[:=])[=>](?=[ ])|\*\*(?=[ ]))? [ \t]{0,8} (?:(?:str|string)[ ]=[ ])?
    (?: \\"(?P<escaped>[^\s"\\]*+|[^\n"\\]{1,100})\\"
      | b?"(?P<double>(?:[^\s"\\]|\\.)*+|(?:[^\n"\\]|\\.){1,100})"
      | b?'(?P<single>[^\s']*+|[^\n']{1,100})'
      | (?<=>)(?P<element>[^\n<]{1,100})</
      | (?<!>)(?P<bare>(?:(?i:bearer|basic|token|bot)[ ])?"""
    + f"{_BARE}{{1,64}}+))"
)
_REST_OF_FIELD = re.compile(r"[^\n\r\"{}|;=]{1,100}(?![^\n\r\"{}|;])")
_NUMBER = re.compile(r"[+(]{0,2}[A-Z]{0,2}\d(?:[ ()./-]{0,2}\d){2,33}(?!\w)")
_NAME = re.compile(r"[^\W\da-z_][^\W\d_]{0,30}(?:[ '-][^\W\da-z_][^\W\d_]{0,30}){0,2}(?![\w(\[=]|\.\w)")
_CODE = re.compile(
    r"[-=*&!(\[{\\:~]*(?:[A-Za-z_][\w.]*+[(\[<]|[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w*)+$)|[(\[{=:]"
)
_VARIABLE = re.compile(r"[A-Za-z_-]+")
_TYPE = re.compile(
    r"(?i).*(?:str|string|bytes|type|field|pass|password|pwd|callable|boolean|object|integer|value)"
)
_NAMED_LIKE_A_SECRET = re.compile(r"[A-Za-z]\w*(?:Key|Token|Secret|Types?|_key|_token|_secret|_password)")
_END_OF_SETTING = re.compile(r"[ \t]{0,8}(?:[\r\n&;\"']|\\n|\Z)")


def field_detectors(category: Category) -> list[Detector]:
    detectors = [
        Detector(kind, Pattern(f"(?:{endings}){_CLOSING}[:=>]", caseless=True), partial(_read, kind))
        for kind, endings in _ENDINGS[category].items()
    ]
    return [*detectors, _STATED_PASSWORD] if category == "secret" else detectors


def _read(kind: str, text: str, start: int, end: int) -> Span | None:
    name = _name_before(kind, text, walk_back(_REVERSED_SIGN, text, end, 16))
    match = _VALUE.match(text, end) if name else None
    if not (name and match and match.lastgroup):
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


def _bare_value(kind: str, name: str, match: re.Match[str]) -> Span | None:
    """The span of an unquoted value, unless it reads as source code or as a sentence."""
    text, start = match.string, match.start("bare")
    value = match["bare"].rstrip(",;:.)]}")
    if not value or _CODE.match(match["bare"]) or _CODE.match(value):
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


_STATED_PASSWORD = starting_at(
    "password",
    r"(?:[Pp]ass(?:word|phrase|code) is:?|--password) \S",
    r"""\S+ (?:is:? )?["'`]?(?P<value>[^\s"'`]{5,128}[^\s"'`.,;)])""",
    lambda match: re.search(r"[\d!@#]", match["value"]) and holds_real_value("password", match["value"]),
)
