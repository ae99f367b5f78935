"""What is known of a shell line without running it."""

from dataclasses import dataclass
from typing import Literal

Effect = Literal["read", "write", "destroy", "network"]


@dataclass(frozen=True, slots=True)
class Command:
    """One command, with its wrappers taken off and its quoting resolved.

    `program` is a base name, and `subcommand` what follows any global options, as `push` in `git -C x push`.
    A program that is not known writes. `unknown` says that some of what it does cannot be known statically.
    """

    program: str
    subcommand: str | None
    words: tuple[str, ...]
    effects: frozenset[Effect]
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    destroys: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    unknown: bool = False


@dataclass(frozen=True, slots=True)
class ShellLine:
    """Every command in a line. `unknown` is set if any of them is, or if the line does not parse."""

    commands: tuple[Command, ...]
    unknown: bool

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset().union(*(command.effects for command in self.commands))
