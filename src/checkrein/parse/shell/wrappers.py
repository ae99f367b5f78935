"""Programs that start another command."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from checkrein.parse.shell.classify import note_program_path
from checkrein.parse.shell.options import Option, roles, split
from checkrein.parse.shell.programs import (
    INTERPRETERS,
    OTHER,
    SHELLS,
    WORDS,
    known_program,
    read_data,
    table_name,
)
from checkrein.parse.shell.uses import Uses
from checkrein.parse.shell_line import UNKNOWN, Command, Words


class Wrapper(NamedTuple):
    kind: str
    options: Mapping[str, str]  # any other makes the command unknown
    skips: int  # operands before the command
    separated: bool  # the command follows `--`, if there is one


_WRAPPERS = {
    name: Wrapper(
        entry.get("kind", "plain"),
        roles(**entry.get("options", {})),
        entry.get("skips", 0),
        entry.get("separated", False),
    )
    for entry in read_data("wrappers")["wrapper"]
    for name in entry["names"]
}
_GROUPS = {name.rsplit(" ", cut)[0] for name in _WRAPPERS for cut in (1, 2) if " " in name}
_STARTERS = {name.split()[0] for name in _WRAPPERS} | SHELLS | {"python", "eval", "su", "trap"}
_SHELL_FLAGS = frozenset({"-c", "-e", "-u", "-x", "-l", "-o", "--noprofile", "--norc"})
_PYTHON_MODULE = re.compile(r"-[BIOPSEbdqsuv]*m(.*)", re.S)


def unwrap(words: Words, uses: Uses) -> Words | str | None:
    """The command that `words` starts, or the line that it hands to a shell. None if it is no wrapper."""
    program = words[0].rpartition("/")[2]
    name = table_name(program)
    if name not in _STARTERS:
        return None
    if name == "python":
        inner, front = _module(words)
    elif name in SHELLS or name in ("eval", "su", "trap"):
        inner, front = _line(name, words[1:], uses), ()
    else:
        inner, front = _command(name, words, uses)
    if not inner:
        return None
    note_program_path(words[0], uses)
    if "/" in words[0] and not front:
        front = words[:1]
    context = uses.context
    uses.unknown |= UNKNOWN in "".join(words)
    own = words[: len(words) - len(inner) + (name == "xargs")]
    uses.hides |= UNKNOWN in (inner if isinstance(inner, str) else "".join(own))
    uses.context = context._replace(
        wrappers=(*context.wrappers, (program, *words[1:])),
        front=(*context.front, *front),
        unknown=uses.unknown,
        hides=uses.hides,
    )
    return inner


def _module(words: Words) -> tuple[Words | str | None, Words]:
    for index, word in enumerate(words[1:], 1):
        if module := _PYTHON_MODULE.fullmatch(word):
            inner = (module[1], *words[index + 1 :]) if module[1] else words[index + 1 :]
            return inner, (*words[:index], "-m")
        if word.startswith("-c") or (word[:1] != "-" and words[index - 1] not in ("-W", "-X")):
            break
    return None, ()


def _line(name: str, arguments: Words, uses: Uses) -> str | None:
    if name not in SHELLS:
        uses.hides = True
        if name == "su":
            options, _ = split(arguments, roles(line="-c --command"))
            return next((option.value for option in options if option.role), None)
        return " ".join(arguments)
    options, operands = split(arguments, (known_program(name) or OTHER).options, leading=True)
    names = {option.name for option in options}
    if "-c" not in names or not operands:
        uses.hides |= "-s" in names
        return None
    uses.hides |= not names <= _SHELL_FLAGS
    return operands[0]


def _find(name: str, arguments: Words) -> tuple[str, Wrapper | None, list[Option], list[str]]:
    """The wrapper's whole name, as `uv tool run`, the options within that name, and what follows it."""
    options: list[Option] = []
    rest, known = list(arguments), known_program(name) or OTHER
    table = known.globals or known.options
    while name in _GROUPS and rest:
        given, after = split(rest, table, leading=True)
        longer = " ".join([name, *after[:1]])
        if not after or (longer not in _WRAPPERS and longer not in _GROUPS):
            break
        name, rest, table = longer, after[1:], known.commands.get(after[0], known).options
        options += given
    return name, _WRAPPERS.get(name), options, rest


def _command(name: str, words: Words, uses: Uses) -> tuple[Words | str | None, Words]:
    name, wrapper, options, rest = _find(name, words[1:])
    if wrapper is None or wrapper.kind == "enters" or (name == "command" and rest[:1] in (["-v"], ["-V"])):
        return None, ()
    if wrapper.separated and "--" in rest:
        (own, tools), rest = split(rest[: rest.index("--")], wrapper.options), rest[rest.index("--") + 1 :]
        uses.hides |= any(":" in tool for tool in tools)  # as `mise exec npm:a --` installs any package
    else:
        own, rest = split(rest[rest[:1] == ["-"] :], wrapper.options, leading=True)
        rest = rest[wrapper.skips :]
    if (
        not rest
        and wrapper.kind in ("launches", "downloads")
        and all(option.role != "line" for option in own)
    ):
        return None, ()
    line = _apply([*options, *own], uses)
    front = () if wrapper.kind == "plain" else words[: len(words) - len(rest)]
    while name in ("env", "sudo", "time", "cross-env") and rest and "=" in rest[0]:
        uses.context = uses.context.assigning(rest.pop(0))
    if wrapper.kind == "elevates":
        uses.context = uses.context._replace(powers=(*uses.context.powers, name))
    if wrapper.kind == "downloads":
        uses.effects.add("network")
        uses.downloaded = True
    if line or name == "watch" or rest[:1] == ["-c"]:
        uses.hides = True
        return " ".join([line, *rest[rest[:1] == ["-c"] :]]).strip(), front
    if name == "xargs":
        for mark in (option.value for option in own if option.name == "-I" and option.value):
            rest = [word.replace(mark, UNKNOWN) if mark in word else word for word in rest]
        return (*(rest or ["echo"]), UNKNOWN), front
    uses.hides |= name == "coproc"
    return tuple(rest), front


def _apply(options: list[Option], uses: Uses) -> str:
    """Note a wrapper's options, and return the line that one of them holds, if any."""
    line = ""
    for _, role, value, _ in options:
        if role == "line":
            line = value or ""
        elif role == "folder" and value:
            uses.add("read", value)
            uses.context = uses.context.inside(value)
        else:
            uses.add(role or "hides", value)
    return line


def entered(command: Command) -> Words | str | None:
    """What the command runs in a container or on another machine."""
    if command.program not in _STARTERS:
        return None
    name, wrapper, _, rest = _find(command.program, command.words[1:])
    if wrapper is None or wrapper.kind != "enters":
        return None
    options, rest = split(rest, wrapper.options, leading=True)
    more, rest = split(rest[wrapper.skips :], wrapper.options, leading=True)
    given = {option.role: option.value for option in (*options, *more) if option.value}
    if "run" in given:
        rest.insert(0, given["run"])
    if "line" in given or name == "ssh" or (len(rest) == 1 and " " in rest[0]):
        return given.get("line") or " ".join(rest)
    return tuple(rest)


def perhaps_started(command: Command) -> list[Words | str]:
    """The general rule for wrappers that are not known: a command follows `--`, or starts with a known name."""
    name, words = table_name(command.program), command.words[1:]
    if name in INTERPRETERS:  # as in `python manage.py flush`
        return [words] if words and not command.hides and _is_known(words[0]) else []
    if not words or (command.kind in ("reads", "edits", "destroys", "queries") and not command.hides):
        return []
    if name in WORDS["runs_tools"]:  # as in `yarn prisma migrate reset`
        inner = (
            command.arguments
            if command.subcommand == "run"
            else (command.subcommand or "", *command.arguments)
        )
        if inner and (tool := known_program(inner[0])) and tool.verbs:
            return [inner]
    known = known_program(name) or OTHER
    starts = [words.index("--") + 1] if "--" in words[:-1] else []
    if known is not OTHER and not known.starts:
        return [words[start:] for start in starts if _is_known(words[start]) and name != "git"]
    named = [index for index, word in enumerate(words) if _is_known(word.partition(" ")[0])]
    return [words[start] if " " in words[start] else words[start:] for start in sorted({*starts, *named[:2]})]


def _is_known(word: str) -> bool:
    name = table_name(word.rpartition("/")[2])
    return name in _STARTERS or (name != "." and known_program(name) is not None)
