"""PII detectors for national identifiers, passports and licences. `identifiers.toml` has their labels and checks."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module, resources

from checkrein.content.detector import Detector
from checkrein.content.matcher import Pattern
from checkrein.content.placeholders import in_placeholder
from checkrein.content.rewriting import Span

# A label no longer than this turns up inside other words.
_SHORT = 5
_REACH = 48

_NUMBER_WORDS = (
    "number|num|nummer|numéro|n[uú]mero|numer|numarası|no|nr|n[º°]|№|id|identifier|code|card|номер|серия"
)
_VERBS = "is|was|ist|lautet|est|es|è|é|är|er|jest"
_SIGNS = r"""[ \t_:=#"'`\\*()>|/：（）「“–—-]|\](?= ?=)|(?<=:)\r?\n"""
_UNSPACED_WORDS = "[号號码碼是为為はのがをで番証证]|번호|[는은가이]|เลขที่|หมายเลข|คือ"
_DIRECTLY = re.compile(
    rf"(?i)\.?(?:\([^\d()\n]{{1,24}}\)|{_SIGNS}|{_UNSPACED_WORDS}"
    rf"|(?:{_NUMBER_WORDS}|{_VERBS}|s?nummer)(?![a-z])(?!\d+[a-z])\.?|(?<![a-z])n\.|[ауе](?![а-я])){{0,24}}+"
)
_FURTHER = re.compile(rf"[^\d\n,;\"{{}}]{{0,{_REACH}}}?(?<![A-Za-z-])(?=[A-Za-z]{{0,6}}-?\d|[A-Z]{{1,3}} \d)")
_STATES = re.compile(rf"(?i)(?:\b(?:{_VERBS})|:) ?$")
_GROUP = r"[A-Za-z]{0,6}\d[A-Za-z\d]{0,24}+"
_VALUE = re.compile(
    rf"(?a)(?:[A-Z]{{1,4}}[ -]){{0,2}}{_GROUP}(?:[ ./+-]{_GROUP}|[ -][A-Z]{{1,3}}\b|-[a-z]\b){{0,7}}(?:\(\w\))?"
)
_ENDS = r"(?![A-Za-z\d_%@]|[,.:/-]\d)"
_AT_END = re.compile(_ENDS)
_OTHER_FIGURE = re.compile(
    r"\d{4}([-./])\d\d?\1\d\d?(?:\D.*)?|\d\d?([-./])\d\d?\2\d{2,4}(?: .*)?|\d+\.\d+|(?:19|20)\d\d[ /-](?:19|20)?\d\d"
    r"|0x.*|([\dXx])(?:\3|\W)*"
)


def is_valid(check: str, number: str, **options: bool) -> bool:
    """Ask the module of python-stdnum named `check`. It is slow to import, so that waits for a candidate."""
    return bool(import_module(f"stdnum.{check}").is_valid(number, **options))


@dataclass(frozen=True, slots=True)
class Identifier:
    kind: str
    labels: Sequence[str] = ()
    ambiguous: Sequence[str] = ()
    checks: Sequence[str] = ()
    shape: str = ""
    alone: str = ""

    def after_label(self, text: str, start: int, end: int, *, ambiguous: bool = False) -> Span | None:
        """The number that a label ending at `end` introduces.

        Right behind a clear label, it need not be valid: a mistyped number is personal data too.
        """
        span = self._after(text, end, ambiguous=ambiguous)
        return None if span and in_placeholder(text, *span) else span

    def _after(self, text: str, end: int, *, ambiguous: bool) -> Span | None:
        gap = _DIRECTLY.match(text, end)
        at = gap.end() if gap else end
        if span := self._checked(text, at) or self._shaped(text, at):
            return span
        if ambiguous:
            return None
        if (value := _VALUE.match(text, at)) and _could_identify(value):
            return value.span()
        if further := _FURTHER.match(text, end):
            at = further.end()
            return self._checked(text, at) or (self._shaped(text, at) if _STATES.search(further[0]) else None)
        return None

    def without_label(self, text: str, start: int, end: int) -> Span | None:
        alone = re.compile(rf"(?<![A-Za-z\d_])(?<![A-Za-z\d][-./]){self.alone}{_ENDS}")
        match = alone.search(text, max(end - 24, 0), end + 2)
        return match.span() if match and self._is_valid(match[0]) else None

    def _checked(self, text: str, at: int) -> Span | None:
        """Figures that follow a number look like more of its groups, so the check decides where it ends."""
        value = _VALUE.match(text, at) if self.checks else None
        number = value[0] if value else ""
        while len(number) >= 7:
            if _AT_END.match(text, at + len(number)) and self._is_valid(number):
                return at, at + len(number)
            number = number.rpartition(" ")[0]
        return None

    def _shaped(self, text: str, at: int) -> Span | None:
        match = self.shape and re.compile(rf"(?i:{self.shape}){_ENDS}(?! \d\d)").match(text, at)
        return match.span() if match and not _OTHER_FIGURE.fullmatch(match[0]) else None

    def _is_valid(self, number: str) -> bool:
        return not _OTHER_FIGURE.fullmatch(number) and any(is_valid(check, number) for check in self.checks)


def _could_identify(value: re.Match[str]) -> bool:
    digits, letters = sum(map(str.isdigit, value[0])), sum(map(str.isupper, value[0]))
    is_long = digits >= 6 or (digits >= 2 and digits + letters >= 7)
    return (
        is_long and not _OTHER_FIGURE.fullmatch(value[0]) and bool(_AT_END.match(value.string, value.end()))
    )


def _is_latin(label: str) -> bool:
    return any("a" <= letter <= "z" for letter in label)


def _spelt(label: str) -> str:
    """As the anchor sees it, where a letter with an accent is `?` unless it was typed without."""

    def letter(one: str) -> str:
        if one.isascii():
            return {" ": "[ _-]?", "-": "[ _-]?", "'": "['?_ ]?", ".": r"\. ?"}.get(one, one)
        plain = unicodedata.normalize("NFD", one)[0]
        return f"[?{plain}]" if plain.isascii() else "[?a-z]"

    return "".join(map(letter, label))


def _anchor(labels: Sequence[str]) -> Pattern:
    # `id` and `no` start many words, so a label that ends in one needs its edges as a short one does.
    short = [label for label in labels if len(label) <= _SHORT or len(label.split()[-1]) <= 2]
    forms = [_spelt(label) for label in labels if label not in short]
    if short:
        humps = "|".join(_spelt(label).title() for label in short if label.isalpha() and label.isascii())
        starts = rf"(?:\b|_)(?:{'|'.join(map(_spelt, short))})" + (
            f"|(?-i:[a-z](?:{humps}))" if humps else ""
        )
        forms.append(rf"(?:{starts})(?:number|nummer|num|no|nr)?(?:\b|_)")
    return Pattern("|".join(forms), caseless=True)


def _in_other_script(kind: str, labels: dict[str, Identifier]) -> Detector:
    """An anchor cannot see these labels, so it finds a number that follows their script."""
    forms = {
        form: one for label, one in labels.items() for form in (label, label.capitalize(), label.upper())
    }
    any_label = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))

    def read(text: str, start: int, end: int) -> Span | None:
        span, at = None, max(end - _REACH, 0)
        while label := any_label.search(text, at, end):
            span, at = forms[label[0]].after_label(text, *label.span()) or span, label.end()
        return span

    return Detector(kind, Pattern(r"\?[^\d?\n]{0,10}\d[\w ./-]{4}[\dA-Z -]", apart=True), read)


def _detectors() -> Iterator[Detector]:
    table = tomllib.loads(resources.files(__package__).joinpath("identifiers.toml").read_text("utf-8"))
    for kind, entries in table.items():
        identifiers = [Identifier(kind, **entry) for entry in entries]
        for one in identifiers:
            if latin := [*filter(_is_latin, one.labels)]:
                yield Detector(kind, _anchor(latin), one.after_label)
            if one.ambiguous:
                yield Detector(kind, _anchor(one.ambiguous), partial(one.after_label, ambiguous=True))
            if one.alone:
                tail = re.sub(r"^\[A-Z\]\{\d\}", "", one.alone)  # an anchor that starts with letters is slow
                yield Detector(kind, Pattern(rf"{tail}\b"), one.without_label)
        if others := {label: one for one in identifiers for label in one.labels if not _is_latin(label)}:
            yield _in_other_script(kind, others)


NATIONAL_IDENTIFIERS = [*_detectors()]
