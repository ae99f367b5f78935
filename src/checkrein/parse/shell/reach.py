"""Decides whether a command can reach the network, even where some of its words are not known."""

import re
from dataclasses import replace
from enum import Enum, auto
from posixpath import dirname

from checkrein.parse.shell.code import stays_local, tools_named
from checkrein.parse.shell.patterns import Allowed
from checkrein.parse.shell.programs import INTERPRETERS, SHELLS, WORDS, table_name
from checkrein.parse.shell_line import UNKNOWN, Command, ShellLine


class Reach(Enum):
    FILES = auto()  # a known program that runs nothing
    PROJECT = auto()  # the project's own code and tools
    CONFIGURED = auto()  # the user's own remote, package index or service, and any URL that it names
    STATED = auto()  # only the URLs that it names
    UNLISTED = auto()  # a program of which nothing is known
    ANYWHERE = auto()


_MAKES_TEXT = WORDS["makes_text"] | INTERPRETERS
_HARMLESS_POWER = re.compile(
    r"/| --profile|(?:PYTHON(?:PATH|WARNINGS|UTF8)|IFS|(?!npm_|\w*proxy)[a-z_]+"
    r"|(?!GIT_|PIP_|UV_|NPM_|SSL_|CARGO_|AWS_|PG|\w*CONFIG)\w*(?:FILES?|DIR))="
)
_PROGRAM_FOLDER = re.compile(r"(?:\A|/)\.?s?bin\Z|\A/(?:usr|opt|lib|nix)/")


def reach_of(command: Command, line: ShellLine, local: Allowed) -> Reach:
    """`local` covers the programs that only work on the project."""
    if command.hides or not all(map(_HARMLESS_POWER.fullmatch, command.powers)):
        return Reach.ANYWHERE
    reach = _when_known(command, local)
    if not any(UNKNOWN in word for word in command.words) or command.program in WORDS["takes_anything"]:
        return reach
    takes_names = reach is Reach.PROJECT or (reach is Reach.FILES and command.program in WORDS["takes_names"])
    made_up = tools_named(line.text) or any(
        other.program in _MAKES_TEXT for other in line.commands if other is not command
    )
    return reach if takes_names and not made_up else Reach.ANYWHERE


def runs_unseen(line: ShellLine) -> bool:
    """Whether even the programs that the line starts cannot be told, as in `curl ... | sh`."""
    return line.doubtful or any(map(takes_commands, line.commands))


def takes_commands(command: Command) -> bool:
    """Whether it runs what it is sent, or what a variable names."""
    if not command.hides:
        return False
    if command.kind == "prompts" or command.program in SHELLS or UNKNOWN in "".join(command.words[:1]):
        return True
    takes_input = all(word[:1] == "-" or word.startswith("/dev/") for word in command.arguments)
    return table_name(command.program) in INTERPRETERS and takes_input


def _when_known(command: Command, local: Allowed) -> Reach:
    name, kind = table_name(command.program), command.kind
    if command.code is not None:
        return Reach.PROJECT if stays_local(name, command.code) else Reach.ANYWHERE
    if kind in ("connects", "transfers"):
        return Reach.STATED if command.urls else Reach.ANYWHERE
    if kind in ("queries", "fetches"):
        return Reach.CONFIGURED
    if not command.words or (kind in ("reads", "edits", "destroys") and not command.runs):
        return Reach.FILES
    if kind == "sends" or tools_named(" ".join(command.words)):
        return Reach.ANYWHERE
    bare = replace(command, words=(name, *command.words[1:]), front=(), powers=())
    scripts = [path for path in command.runs if not _PROGRAM_FOLDER.search(dirname(path))]
    activates = name in ("source", ".") and all(path.endswith("/activate") for path in command.runs)
    if name in INTERPRETERS and command.runs and not (scripts or activates or local.cover(bare)):
        return Reach.ANYWHERE
    if kind not in ("changes", "unknown") or local.cover(bare) or scripts:
        return Reach.PROJECT
    return Reach.UNLISTED if kind == "unknown" else Reach.ANYWHERE
