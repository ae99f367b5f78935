"""The rules under `shell`. An allow rule is read narrowly, and a deny rule widely."""

import fnmatch
import re
import shlex
from collections.abc import Iterable, Iterator

from checkrein.parse.shell_line import Command, Words

# Ends each word, so that one quoted word cannot pass for two.
_END = "\x01"


def _joined(words: Iterable[str]) -> str:
    return _END.join((*words, ""))


def _pattern(words: Words) -> re.Pattern[str]:
    text = _joined(words[:-1]) + "*" if words[-1:] == ("*",) else _joined(words)
    return re.compile(fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", text)))


def _options(words: Words) -> set[str]:
    """`-rf` is `-r` and `-f`."""
    long = {word.partition("=")[0] for word in words if word[:2] == "--"}
    return long | {letter for word in words if word[:1] == "-" and word[:2] != "--" for letter in word[1:]}


def _operands(words: Words) -> Words:
    return tuple(word for word in words if word[:1] != "-")


def spellings(program: str, command: Command) -> Iterator[Words]:
    yield (program, *command.words[1:])
    if command.subcommand is not None and command.subcommand != command.words[1]:
        yield (program, command.subcommand, *command.arguments)


class Allowed:
    def __init__(self, rules: Iterable[str]) -> None:
        self._rules = [(rule, _pattern(tuple(shlex.split(rule)))) for rule in rules]

    def cover(self, command: Command) -> bool:
        for words in spellings(command.words[0], command) if command.words else [()]:
            text = _joined((*command.front, *words))
            for rule, pattern in self._rules:
                if pattern.match(text) and all(power in rule for power in command.powers):
                    return True
        return False


class DenyRule:
    def __init__(self, rule: str) -> None:
        program, *rest = shlex.split(rule)
        words = (program.rpartition("/")[2].lower(), *rest)
        self._program = _pattern(words[:1]) if "*" not in program else None
        self._whole, self._operands = _pattern(words), _pattern(_operands(words))
        self._options = _options(words)

    def matches(self, command: Command) -> bool:
        for words in (*spellings(command.program.lower(), command), *command.wrappers):
            if self._program and not self._program.match(words[0] + _END):
                continue
            if self._whole.match(_joined(words)):
                return True
            if self._options <= _options(words) and self._matches_operands(words, command):
                return True
        return False

    def _matches_operands(self, words: Words, command: Command) -> bool:
        if self._operands.match(_joined(_operands(words))):
            return True
        # With no subcommand known, or a global option that is not, a word after an option may be its value.
        if command.subcommand is not None and not command.powers:
            return False
        rest = [word for before, word in zip(("", *words), words, strict=False) if before[:1] != "-"]
        return len(_operands(tuple(rest))) > 1 and bool(self._operands.match(_joined(_operands(tuple(rest)))))
