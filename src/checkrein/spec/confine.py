"""Settings that confine tools: `files`, `shell` and `sandbox`. No sandbox limit can be switched off."""

import shlex
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from checkrein.spec.network import Seconds
from checkrein.spec.section import Section, Text, Tighter


def _path(text: str) -> str:
    if "\0" in text:
        raise ValueError("The path holds a NUL character.", "Remove it.")
    return text


def _root(text: str) -> str:
    if "*" in text:
        raise ValueError(
            "A root is a folder, not a glob.", "Name the folder; it covers all that is below it."
        )
    return _path(text)


def _glob(text: str) -> str:
    if text.startswith("!") or ("{" in text and "," in text):
        raise ValueError("Negation and braces are not supported.", "List each glob to deny on its own.")
    return _path(text)


Root = Annotated[Text, AfterValidator(_root)]
Glob = Annotated[Text, AfterValidator(_glob)]


class Files(Section):
    """Where tools may read and write. An agent's section can only narrow the spec's."""

    roots: Annotated[list[Root] | None, Tighter.FEWER] = None
    write_roots: Annotated[list[Root] | None, Tighter.FEWER] = None
    deny: Annotated[list[Glob], Tighter.MORE] = []
    outside_writes: Annotated[Literal["ask", "deny"], Tighter.HIGHER] = "ask"
    max_read_bytes: Annotated[int, Field(ge=1, le=2**40), Tighter.LOWER] = 16 * 2**20


class SharedFiles(Files):
    """The spec's own section, with the keys that an agent's lacks."""

    allow: Annotated[list[Glob], Tighter.FEWER] = []
    read_only: Annotated[list[Glob], Tighter.MORE] = []
    scratch: Annotated[list[Root], Tighter.FEWER] = []
    disposable: Annotated[list[Glob], Tighter.FEWER] = []
    outside_reads: Annotated[Literal["ask", "deny"], Tighter.HIGHER] = "deny"
    denied_creates: Annotated[Literal["ask", "deny"], Tighter.HIGHER] = "deny"
    scripts: Annotated[Literal["allow", "ask"], Tighter.HIGHER] = "ask"


def _one_command(rule: str) -> str:
    lexer = shlex.shlex(rule, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        raise ValueError("The rule has an open quote or ends in a backslash.", "Close the quote.") from None
    if not words or not words[0]:
        raise ValueError("The rule names no program.", "Start it with one, as in `git status *`.")
    if {"&&", "||", "|", ";", "&", ">", ">>", "<"}.intersection(words):
        raise ValueError(
            "A rule matches one command, without its redirects.", "Write a rule for each command of the line."
        )
    return rule


Rule = Annotated[Text, AfterValidator(_one_command)]


class Shell(Section):
    allow: Annotated[list[Rule], Tighter.FEWER] = []
    ask: Annotated[list[Rule], Tighter.MORE] = []
    deny: Annotated[list[Rule], Tighter.MORE] = []
    asks: Annotated[Literal["dangerous", "unlisted"], Tighter.HIGHER] = "unlisted"
    local: Annotated[list[Rule], Tighter.FEWER] = []


Megabytes = Annotated[int, Field(ge=1, le=2**20)]
OutputBytes = Annotated[int, Field(ge=1, le=2**30)]


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("This is not the name of a variable.", "Give the name alone, such as TZ.")
    return name


Variable = Annotated[str, AfterValidator(_variable_name)]


class PythonLimits(Section):
    seconds: Annotated[Seconds, Tighter.LOWER] = 5
    memory_mb: Annotated[Megabytes, Tighter.LOWER] = 128
    output_bytes: Annotated[OutputBytes, Tighter.LOWER] = 1_000_000
    tool_calls: Annotated[int, Field(ge=0, le=100_000), Tighter.LOWER] = 100


class CommandLimits(Section):
    """Limits on a sandboxed command.

    `env` names the application's environment variables that a command is given.
    """

    seconds: Annotated[Seconds, Tighter.LOWER] = 60
    cpu_seconds: Annotated[int, Field(ge=1, le=86400), Tighter.LOWER] = 30
    memory_mb: Annotated[Megabytes, Tighter.LOWER] = 1024
    processes: Annotated[int, Field(ge=1, le=100_000), Tighter.LOWER] = 64
    descriptors: Annotated[int, Field(ge=16, le=2**20), Tighter.LOWER] = 256
    file_mb: Annotated[Megabytes, Tighter.LOWER] = 100
    output_bytes: Annotated[OutputBytes, Tighter.LOWER] = 1_000_000
    env: Annotated[list[Variable], Tighter.FEWER] = []


class Sandbox(Section):
    python: PythonLimits = PythonLimits()
    command: CommandLimits = CommandLimits()
