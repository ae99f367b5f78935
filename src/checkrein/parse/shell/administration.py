"""Detects Checkrein's own administrative commands, with which an agent could approve its own calls."""

import re
from collections.abc import Sequence

from checkrein.parse.shell_line import Command

_HARMLESS = frozenset({"check", "demo", "policy", "replay", "scan", "spec"})
_ADMINISTRATIVE = (
    "allow|approvals|audit|budgets|doctor|eval|explain|hook|init|mcp|quarantine"
    "|runs|secrets|serve|store|support|switch|tokens|tools"
)
_PROGRAM = re.compile(r"checkrein(?:[.@=<>~\[].*)?", re.I | re.S)
_NAMED = re.compile(
    rf"checkrein[^\s]{{0,40}}+(?:\s++-[^\s]{{0,40}}+){{0,8}}\s++(?:{_ADMINISTRATIVE})(?![\w./-])"
    r"|(?:import|from) checkrein(?:\.| import )cli",
    re.I,
)
_PUNCTUATION = str.maketrans(",[]()", "     ", "'\"\\")


def administers(line: str, commands: Sequence[Command], *, unknown: bool) -> bool:
    # Text that nobody can follow may be on its way to a shell.
    if unknown and _NAMED.search(line.translate(_PUNCTUATION)):
        return True
    return any(map(_starts_one, commands))


def _starts_one(command: Command) -> bool:
    if "checkrein" not in " ".join(command.words).lower():
        return False
    if _PROGRAM.fullmatch(command.program):
        # Whatever is not known to be harmless, so that a new subcommand starts out denied.
        return not _HARMLESS.issuperset([word for word in command.words[1:] if word[:1] != "-"][:1])
    # Any program may be a launcher. Quoted prose, as in a commit message, starts nothing.
    words = [word if " " not in word else "_" for word in command.words]
    return command.effects != {"read"} and bool(_NAMED.search(" ".join(words)))
