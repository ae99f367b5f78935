"""A shell line traces by where its commands act, so the user need not have typed it."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from checkrein.core.action import Target
from checkrein.flow.kinds import canonical
from checkrein.flow.targets import declared_targets
from checkrein.parse.shell import parse_line
from checkrein.parse.shell_line import Command, ShellLine
from checkrein.spec.models import Manifest

# Whether one of the spec's `trusted.command` globs matches a text.
Trusts = Callable[[str], bool]

_REDIRECTS_OR_ASSIGNS = re.compile(r"<|(?:\A|[\s;&|(])\w+\+?=")
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")


def lines_in(manifest: Manifest, args: dict[str, Any]) -> dict[str, ShellLine] | None:
    """A call's lines, parsed as from the folder in its `cwd` argument, if it has one."""
    kinds = manifest.targets or {}
    if "command" not in kinds.values():
        return None
    folders = (args.get(name) for name, kind in kinds.items() if kind == "cwd")
    folder = next((folder for folder in folders if folder and type(folder) is str), ".")
    targets = declared_targets(manifest, args)
    return {one.text: parse_line(one.text, folder) for one in targets if one.kind == "command"} or None


def is_trusted(command: Command, line: ShellLine, trusts: Trusts) -> bool:
    """Whether a glob covers the command. It does not cover where the shell sends the output."""
    is_alone = len(line.commands) == 1 and not (line.doubtful or "$" in line.text or "`" in line.text)
    if line.hides and not is_alone:
        return False
    if any(url not in " ".join(command.words) for url in command.urls):
        return False
    spellings = [(*command.front, *command.words), *(() if command.powers else command.wrappers[:1])]
    texts = [join(words) for words in spellings for join in (" ".join, shlex.join)]
    return any(map(trusts, [*texts, line.text.strip()] if is_alone else texts))


def as_target(command: Command, line: ShellLine, whole: Target) -> Target:
    """What must trace for a command to run: the command, or the whole line if the rest of that may feed it."""
    after_pipe = "".join(_PIPE.split(line.text, maxsplit=1)[1:])
    is_fed = command.program in re.sub(r"""['"\\]""", "", after_pipe) or _REDIRECTS_OR_ASSIGNS.search(
        line.text
    )
    changes_folder = any(other.program in ("cd", "pushd") for other in line.commands)
    if line.unknown or is_fed or changes_folder or command.wrappers:
        return whole
    text = shlex.join(command.words)
    return Target(whole.argument, "command", text, text)


def targets_within(target: Target, line: ShellLine, trusts: Trusts) -> Iterator[Target]:
    """The places where a line acts. If one of them is not stated, the line itself must trace."""
    commands = [command for command in line.commands if not is_trusted(command, line, trusts)]
    for command in commands:
        unstated = ("network" in command.effects and not command.urls) or (
            "destroy" in command.effects and not command.destroys
        )
        if unstated:
            yield target
        for kind, texts in (("url", command.urls), ("path", (*command.writes, *command.destroys))):
            yield from (Target(target.argument, kind, text, canonical(kind, text)) for text in texts)
    if line.unknown and (commands or not line.commands):
        yield target


def destroyed(lines: Mapping[str, ShellLine]) -> set[str]:
    return {path for line in lines.values() for command in line.commands for path in command.destroys}


def only_reads(lines: Mapping[str, ShellLine]) -> bool:
    return all(not line.unknown and line.effects <= {"read"} for line in lines.values())


def may_reach_network(lines: Mapping[str, ShellLine]) -> bool:
    return any(line.unknown or "network" in line.effects for line in lines.values())
