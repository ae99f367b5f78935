"""Decides whether a command can reach the network, even where some of its words are not known."""

import re
from dataclasses import replace
from enum import Enum, auto
from posixpath import dirname

from checkrein.parse.shell.classify import table_name
from checkrein.parse.shell.code import stays_local, tools_named
from checkrein.parse.shell.patterns import Allowed
from checkrein.parse.shell.programs import INTERPRETERS, PROGRAMS, SHELLS
from checkrein.parse.shell_line import UNKNOWN, Command, ShellLine


class Reach(Enum):
    FILES = auto()  # a known program that runs nothing
    PROJECT = auto()  # the project's own code and tools
    CONFIGURED = auto()  # a configured git remote or package index, and any URL that it names
    STATED = auto()  # only the URLs that it names
    UNLISTED = auto()  # a program of which nothing is known
    ANYWHERE = auto()


# No argument makes these run a program or replace a file.
_TAKES_ANYTHING = frozenset(
    "echo cat tac nl wc ls stat du cmp comm diff paste head tail cut grep egrep fgrep basename dirname "  # noqa: SIM905
    "readlink realpath file uniq tr cd pushd mkdir touch rm rmdir sleep seq which md5sum sha256sum jq read "
    "export kill exit wait".split()
)
# An option could, so the line must have nothing with which to make one up.
_TAKES_NAMES = frozenset({"sed", "awk", "sort", "rg", "git", "find", "chmod", "printf"})
_MAKES_TEXT = frozenset({"base64", "xxd", "rev", "tr", "printf", "zcat", "curl", "wget", *INTERPRETERS})
_STATES_HOSTS = frozenset({"curl", "wget", "nc", "ncat", "netcat", "telnet", "ssh", "scp", "rsync"})
_HARMLESS_POWER = re.compile(
    r"/|(?:PYTHON(?:PATH|WARNINGS|UTF8)|IFS|(?!npm_|\w*proxy)[a-z_]+"
    r"|(?!GIT_|PIP_|UV_|NPM_|SSL_|CARGO_|\w*CONFIG)\w*(?:FILES?|DIR))="
)
_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun", "pip", "uv", "poetry", "pipx", "conda", "cargo", "go"})
_OTHER_SOURCE = re.compile(
    r"-[a-z]*[if]$|-[if].|--(?:ind|reg|extra-|prox|https-prox|find|trusted|git|channel|config|default-index|userconfig)"
    r"|[^/]*:(?!//)"
)
_GH_WORK = re.compile(r"(?:pr|issue|run) (?:view|list|status|checks|diff|watch)|pr create")
_GH_ELSEWHERE = re.compile(r"-R|--repo|--hostname")
# Network clients, in forms that cannot name a host.
_INSPECTS = re.compile(
    r"(?:(?:docker|podman) (?:compose )?(?:ps|images|logs)|terraform (?:fmt|validate)|helm lint|go tool cover)(?: |\Z)"
)
_JVM_BUILDS = frozenset({"mvn", "mvnw", "gradle", "gradlew"})
_UPLOADS = re.compile(r"deploy|publish|release:|wagon|proxy", re.I)
_PROGRAM_FOLDER = re.compile(r"(?:\A|/)\.?s?bin\Z|\A/(?:usr|opt|lib|nix)/")


def reach_of(command: Command, line: ShellLine, local: Allowed) -> Reach:
    """`local` covers the programs that only work on the project."""
    if command.hides or not all(map(_HARMLESS_POWER.fullmatch, command.powers)):
        return Reach.ANYWHERE
    reach = _when_known(command, local)
    if not any(UNKNOWN in word for word in command.words) or command.program in _TAKES_ANYTHING:
        return reach
    takes_names = reach is Reach.PROJECT or (reach is Reach.FILES and command.program in _TAKES_NAMES)
    made_up = tools_named(line.text) or any(
        other.program in _MAKES_TEXT for other in line.commands if other is not command
    )
    return reach if takes_names and not made_up else Reach.ANYWHERE


def runs_unseen(line: ShellLine) -> bool:
    """Whether even the programs that the line starts cannot be told, as in `curl ... | sh`."""
    return line.doubtful or any(
        command.hides
        and (command.program in SHELLS or UNKNOWN in "".join(command.words[:1]) or _reads_program(command))
        for command in line.commands
    )


def _reads_program(command: Command) -> bool:
    takes_input = all(word[:1] == "-" or word.startswith("/dev/") for word in command.arguments)
    return table_name(command.program) in INTERPRETERS and takes_input


def _when_known(command: Command, local: Allowed) -> Reach:
    name = table_name(command.program)
    if command.code is not None:
        return Reach.PROJECT if stays_local(name, command.code) else Reach.ANYWHERE
    known = PROGRAMS.get(f"{name} {command.subcommand}") or PROGRAMS.get(name)
    if known and "network" in known.effects:
        return _over_network(name, command)
    if not command.words or name == "read" or (known and name not in INTERPRETERS and not command.runs):
        return Reach.FILES
    if tools_named(" ".join(command.words)):
        return Reach.ANYWHERE
    if name in _JVM_BUILDS and any(map(_UPLOADS.search, command.arguments)):
        return Reach.ANYWHERE
    if command.words[1:] in (("--version",), ("-V",), ("--help",)) and not command.runs:
        return Reach.FILES
    bare = replace(command, words=(name, *command.words[1:]), front=(), powers=())
    scripts = [path for path in command.runs if not _PROGRAM_FOLDER.search(dirname(path))]
    activates = name in ("source", ".") and all(path.endswith("/activate") for path in command.runs)
    if local.cover(bare) or scripts or activates or (name in INTERPRETERS and not command.runs):
        return Reach.PROJECT
    return Reach.ANYWHERE if known or command.subcommand else Reach.UNLISTED


def _over_network(name: str, command: Command) -> Reach:
    action, rest = command.subcommand, command.arguments
    if _INSPECTS.match(" ".join(command.words)):
        return Reach.CONFIGURED
    if name in _STATES_HOSTS or (name, action) == ("git", "clone"):
        return Reach.STATED if command.urls else Reach.ANYWHERE
    if name == "git":
        configured = action != "submodule" or rest[:1] in (("update",), ("status",), ("init",))
    elif name == "gh":
        own = not any(map(_GH_ELSEWHERE.match, command.words))
        configured = own and bool(_GH_WORK.fullmatch(" ".join(command.words[1:3])))
    elif name == "go":  # a module's path is a URL
        configured = action == "mod" and rest in (("tidy",), ("download",), ("verify",), ("vendor",))
    else:
        elsewhere = any(map(_OTHER_SOURCE.match, command.words[1:])) or (name == "conda" and "-c" in rest)
        configured = name in _MANAGERS and action not in ("publish", "login") and not elsewhere
    return Reach.CONFIGURED if configured else Reach.ANYWHERE
