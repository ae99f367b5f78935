"""The result of analysing a shell line: its commands, and their paths, URLs and effects."""

from dataclasses import dataclass, field
from typing import Literal, get_args

Effect = Literal["read", "write", "destroy", "network"]
# What a command does, from the mildest to the worst. docs/programs.md describes each.
Kind = Literal[
    "reads", "edits", "builds", "queries", "fetches", "connects", "transfers",
    "unknown", "changes", "sends", "prompts", "destroys",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
Words = tuple[str, ...]

MAX_LENGTH = 100_000
MAX_DEPTH = 40
MAX_WORDS = 2_000

# Stands in a word for text that only the running shell will know. No real argument can hold it.
UNKNOWN = "\0"


class Glob(str):
    """A word or a path that the shell will expand against the file system."""

    __slots__ = ()


@dataclass(slots=True)
class Command:
    """One command, with its wrappers taken off and its quoting resolved.

    `program` is a base name, and `subcommand` what follows any global options, as `push` in `git -C x push`.
    A program that is not known writes. `unknown` says that some of what it does cannot be known statically.
    An assignment, or a redirect that belongs to no one program, has an empty `program`.
    """

    program: str
    subcommand: str | None = field(repr=False)
    words: Words = field(repr=False)
    effects: frozenset[Effect]
    reads: Words = field(default=(), repr=False)
    writes: Words = field(default=(), repr=False)
    destroys: Words = field(default=(), repr=False)
    urls: Words = field(default=(), repr=False)
    unknown: bool = False
    runs: Words = field(default=(), repr=False)  # scripts
    mentions: Words = field(default=(), repr=False)  # arguments that may be paths, put to an unknown use
    names: Words = field(default=(), repr=False)  # paths whose content it neither shows nor changes
    arguments: Words = field(default=(), repr=False)  # what follows the subcommand, else the program
    wrappers: tuple[Words, ...] = field(
        default=(), repr=False
    )  # each with all that follows it, and what it starts
    front: Words = field(default=(), repr=False)  # wrappers and variables that change what runs
    powers: Words = field(default=(), repr=False)  # text that an allow rule must spell out
    hides: bool = False  # more is unknown than the values of its arguments and its `code`
    code: str | None = field(default=None, repr=False)  # an inline Python or Node program
    input: str | None = field(default=None, repr=False)  # its here-document
    kind: Kind = field(default="unknown", repr=False)


@dataclass(frozen=True, slots=True)
class ShellLine:
    """Every command in a line. `unknown` is set if any of them is, or if the line does not parse.

    `too_large` says that the line is past a limit, and was not read to its end.
    `administers` says that it runs one of Checkrein's own administrative commands.
    """

    commands: tuple[Command, ...]
    unknown: bool
    too_large: bool = False
    administers: bool = False
    hides: bool = False  # it may run what none of its commands shows
    doubtful: bool = False  # Bash may read it otherwise
    text: str = field(default="", repr=False)

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset().union(*(command.effects for command in self.commands))
