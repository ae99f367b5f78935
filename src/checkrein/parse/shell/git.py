"""Git commands whose arguments decide whether they are harmless."""

import re
from collections.abc import Sequence

from checkrein.parse.shell.options import Option
from checkrein.parse.shell_line import UNKNOWN, Command

_PLAIN_KEY = re.compile(r"user\.(?:name|email)|init\.defaultbranch|pull\.\w+|core\.(?:autocrlf|eol)", re.I)
# A branch is seldom named like a file.
_LIKE_A_PATH = re.compile(r"\A[.:]|\.(?!x\Z)[a-zA-Z]\w{0,9}\Z|/\Z|\*|\A(?:Makefile|Dockerfile)\Z")
_PATTERN = re.compile(r"\A:|[*?\[]|\A[./]*\Z")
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


def overwritten(
    subcommand: str | None, arguments: Sequence[str], options: Sequence[Option], operands: Sequence[str]
) -> Sequence[str] | None:
    """The files whose changes the command throws away: none if they cannot be listed, and None if it keeps all."""
    given = {option.name for option in options}
    if subcommand == "checkout" and "--" in arguments:
        paths = arguments[arguments.index("--") + 1 :]
    elif subcommand == "checkout" and given.isdisjoint(("-b", "-B", "--orphan")):
        paths = operands if operands and _LIKE_A_PATH.search(operands[0]) else operands[1:]
    elif subcommand == "restore":
        unstages = given & {"-S", "--staged"} and given <= {"-S", "--staged", "-q", "-s", "--source"}
        paths = () if unstages else operands
    elif subcommand == "rm" and given & {"-f", "--force"} and "--cached" not in given:
        paths = operands
    else:
        return None
    if any(name.startswith("--pathspec") for name in given):
        return ()
    if not paths:
        return None
    return () if any(map(_PATTERN.search, paths)) else paths
