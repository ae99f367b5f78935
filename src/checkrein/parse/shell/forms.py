"""Forms: patterns over a program's operands and options, such as `compose down -v|--volumes`.

A form that makes a command harmless is read narrowly, and one that makes it dangerous widely.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from checkrein.parse.shell.options import Option
from checkrein.parse.shell_line import KINDS, Kind

_END = "\x01"
_DANGEROUS = frozenset({"changes", "sends", "prompts", "destroys"})


class Arguments(NamedTuple):
    """A word after an option that is not known may be that option's value, or an operand."""

    words: Sequence[str]
    options: Sequence[Option]
    operands: Sequence[str]
    certain: int  # how many operands come before any such word
    others: Sequence[str]  # the operands without such words

    @classmethod
    def of(cls, words: Sequence[str], options: Sequence[Option], operands: Sequence[str]) -> "Arguments":
        doubtful = {one.position for one in options if one.role is None and one.value is None}
        # `+nightly` picks a toolchain.
        kept = [(index, word.lower()) for index, word in enumerate(operands) if index or word[:1] != "+"]
        first = min(doubtful, default=len(operands))
        return cls(
            words,
            options,
            [word for _, word in kept],
            sum(index < first for index, _ in kept),
            [word for index, word in kept if index not in doubtful],
        )

    def after(self, subcommand: str, before: Sequence[Option]) -> "Arguments":
        """With the subcommand in front, and the options that come `before` it."""
        options, operands = [*before, *self.options], [subcommand.lower(), *self.operands]
        if any(one.role is None and one.value is None for one in before):
            return Arguments(self.words, options, operands, 0, self.others)
        return Arguments(self.words, options, operands, self.certain + 1, [operands[0], *self.others])


def _choices(text: str) -> str:
    return "(?:" + "|".join(map(_glob, text.split("|"))) + ")"


def _glob(text: str) -> str:
    """Each part between stars is taken where it first stands, so that matching takes linear time."""
    first, *parts = map(re.escape, text.split("*"))
    between = "".join(f"(?>[^{_END}]*?{part})" for part in parts[:-1])
    return f"{first}{between}[^{_END}]*{parts[-1]}" if parts else first


def _joined(words: Iterable[str]) -> str:
    return _END.join((*words, ""))


class Form:
    def __init__(self, kind: Kind, text: str) -> None:
        self.kind = kind
        words = text.split()
        self.operands = [word for word in words if word[0] != "-"]
        self.options = [word.partition("=")[::2] for word in words if word[0] == "-"]
        spelled = sum(word not in ("*", "...") for word in words) + sum(bool(one[1]) for one in self.options)
        self.rank = (spelled, KINDS.index(kind))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        special = {"...": f"(?:[^{_END}]*+{_END})*", "$": r"\Z"}
        return re.compile("".join(special.get(word) or _choices(word) + _END for word in self.operands), re.I)

    def matches(self, given: Arguments) -> bool:
        if not all(self._has(given, names.split("|"), value) for names, value in self.options):
            return False
        found = self._pattern.match(_joined(given.operands))
        if self.kind in _DANGEROUS:
            return bool(found or ("$" not in self.operands and self._pattern.match(_joined(given.others))))
        return found is not None and found[0].count(_END) <= given.certain

    def _has(self, given: Arguments, names: list[str], value: str) -> bool:
        values = [one.value or "" for one in given.options if one.name in names]
        if value:
            return any(re.fullmatch(_choices(value), one, re.I) for one in values)
        # A flag may have been taken for the value of the option before it.
        return bool(values) or (
            self.kind in _DANGEROUS and any(word.partition("=")[0] in names for word in given.words)
        )


class Forms:
    def __init__(self, table: Mapping[Kind, Sequence[str]]) -> None:
        forms = [Form(kind, text) for kind, texts in table.items() for text in texts]
        forms.sort(key=lambda form: form.rank, reverse=True)
        self.flags = [name for form in forms for names, _ in form.options for name in names.split("|")]
        heads = [(form, _first_words(form)) for form in forms]
        self._open = [form for form, words in heads if not words]
        self._by_first_word = {
            word: [form for form, words in heads if not words or word in words]
            for word in {word for _, words in heads for word in words}
        }

    def matching(self, given: Arguments) -> list[Kind]:
        """The kinds of the forms that match, from the one that spells out most. A tie goes to the worse."""
        firsts = {*given.operands[:1], *given.others[:1]} or {""}
        found = [
            form
            for word in firsts
            for form in self._by_first_word.get(word, self._open)
            if form.matches(given)
        ]
        return [form.kind for form in sorted(found, key=lambda form: form.rank, reverse=True)]


def _first_words(form: Form) -> frozenset[str]:
    """Nothing, if the form may start with any word."""
    first = form.operands[0] if form.operands else "*"
    return frozenset(() if "*" in first or first in ("...", "$") else first.lower().split("|"))
