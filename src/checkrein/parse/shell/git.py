"""Git commands whose arguments decide whether they are harmless."""

import re
from collections.abc import Sequence

from checkrein.parse.shell_line import UNKNOWN, Command

_PLAIN_KEY = re.compile(r"user\.(?:name|email)|init\.defaultbranch|pull\.\w+|core\.(?:autocrlf|eol)", re.I)
_QUERIES = frozenset({"get", "list", "--get", "--get-all", "--get-regexp", "--list", "-l"})
_PLACES = frozenset({"--global", "--local", "--system", "--worktree", "--show-origin", "--show-scope", "set"})


def changes_settings(command: Command) -> bool:
    """Whether the command changes git's configuration, much of which names a program or a folder of hooks."""
    if (command.program, command.subcommand) != ("git", "config"):
        return False
    words = [word for word in command.arguments if word not in _PLACES]
    if not words or words[0] in _QUERIES or _PLAIN_KEY.fullmatch(words[0]):
        return False
    return len(words) > 1 or "." not in words[0] or UNKNOWN in words[0]


def only_unstages(command: Command) -> bool:
    options = [word for word in command.arguments if word[:1] == "-" and word != "--"]
    restores = (command.program, command.subcommand) == ("git", "restore")
    return restores and not command.unknown and command.arguments[:1] == ("--staged",) and len(options) == 1


def git_destroys(subcommand: str | None, arguments: Sequence[str]) -> bool:
    """Whether the command loses work, though none of its options says so."""
    match subcommand:
        case "push":
            return any(word[:1] in ("+", ":") for word in arguments)
        case "checkout":
            return "--" in arguments or "." in arguments
        case "stash" | "reflog" | "worktree":
            return not {"drop", "clear", "expire", "delete", "remove"}.isdisjoint(arguments[:1])
    return False
