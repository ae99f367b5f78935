"""A shell line traces by where its commands act, so the user need not have typed it."""

from collections.abc import Iterator, Mapping
from typing import Any

from checkrein.core.action import Target
from checkrein.flow.kinds import canonical
from checkrein.flow.targets import declared_targets
from checkrein.parse.shell import parse_line
from checkrein.parse.shell_line import ShellLine
from checkrein.spec.models import Manifest


def lines_in(manifest: Manifest, args: dict[str, Any]) -> dict[str, ShellLine] | None:
    """A call's lines, parsed as from the folder in its `cwd` argument, if it has one."""
    kinds = manifest.targets or {}
    if "command" not in kinds.values():
        return None
    folders = (args.get(name) for name, kind in kinds.items() if kind == "cwd")
    folder = next((folder for folder in folders if folder and type(folder) is str), ".")
    targets = declared_targets(manifest, args)
    return {one.text: parse_line(one.text, folder) for one in targets if one.kind == "command"} or None


def targets_within(target: Target, line: ShellLine) -> Iterator[Target]:
    """The places where a line acts. If one of them is not stated, the line itself must trace."""
    for command in line.commands:
        unstated = ("network" in command.effects and not command.urls) or (
            "destroy" in command.effects and not command.destroys
        )
        if unstated:
            yield target
        for kind, texts in (("url", command.urls), ("path", (*command.writes, *command.destroys))):
            yield from (Target(target.argument, kind, text, canonical(kind, text)) for text in texts)
    if line.unknown:
        yield target


def destroyed(lines: Mapping[str, ShellLine]) -> set[str]:
    return {path for line in lines.values() for command in line.commands for path in command.destroys}


def only_reads(lines: Mapping[str, ShellLine]) -> bool:
    return all(not line.unknown and line.effects <= {"read"} for line in lines.values())


def may_reach_network(lines: Mapping[str, ShellLine]) -> bool:
    return any(line.unknown or "network" in line.effects for line in lines.values())
