"""The general rule, for what no form covers: a command does what its verb says."""

import re
from collections.abc import Sequence
from typing import Literal

from checkrein.parse.shell.forms import Arguments
from checkrein.parse.shell.programs import WORDS, KnownProgram

_PLAIN = re.compile(r"[a-z][a-z\d:_-]*")
_PARTS = re.compile(r"[:_-]")
_ASKS_ABOUT_ITSELF = (("--version",), ("-V",), ("--help",))
_READ, _REPORT, _WRITE, _DESTROY = (WORDS[name] for name in ("read", "report", "write", "destroy"))
_LOCAL = ("builds", "destroys", "edits")
_VERBS = _READ | _WRITE | _DESTROY


def verb_of(given: Arguments, first: int, last: int) -> Literal["read", "destroy"] | None:
    """`first` and `last` count the operands that may be the verb, from one."""
    said = _said(given.operands[first - 1 : last], given.certain - first + 1)
    if said != "read" and given.others != given.operands:
        said = said or _said(given.others[first - 1 : last], 0)
    names = {one.name for one in given.options}
    if said != "read" and not WORDS["destroy_options"].isdisjoint(names):
        return "destroy"
    forced = "--force" in names
    return (
        "destroy" if forced and not WORDS["overwrite"].isdisjoint(given.operands[first - 1 : last]) else said
    )


def _said(words: Sequence[str], certain: int) -> Literal["read", "destroy"] | None:
    reports = writes = False
    for index, word in enumerate(words):
        if not _PLAIN.fullmatch(word):
            break
        parts = _PARTS.split(word)
        if writes:  # what follows is a name, unless the word before was that of a group
            task = ":" in word or words[index - 1] == "run"
            if not _DESTROY.isdisjoint(parts if task else [word]):
                return "destroy"
            continue
        verb = next((part for part in parts if part in _VERBS), None)
        if verb in _DESTROY or (":" in word and parts[-1] in _DESTROY):
            return "destroy"
        if verb in _READ and verb in (parts[0], parts[-1]) and index < certain:
            return "read"
        writes = verb in _WRITE and (verb == parts[0] or ":" in word)
        reports |= word.rpartition(":")[2] in _REPORT and index < certain
    return "read" if reports and not writes else None


def asks_for_help(arguments: Sequence[str], known: KnownProgram) -> bool:
    """Only plain words may come first, since `--help` could be the value of an option."""
    if arguments in _ASKS_ABOUT_ITSELF:
        return True
    if known.verbs is None:
        return len(arguments) == 1 and arguments[0] in ("-h", "-?", "-help") and known.kind not in _LOCAL
    if not arguments or arguments in (("-v",), ("-version",), ("help",), ("version",)):
        return bool(arguments) and known.kind != "builds"
    asks = arguments[-1] in ("--help", "-help") or (arguments[-1] == "-h" and "-h" not in known.options)
    return asks and all(map(_PLAIN.fullmatch, arguments[:-1]))


def picks_a_place(option: str) -> bool:
    """Whether an option's name says that it chooses where to connect, as `--api-url` does."""
    parts = re.split(r"[-_.:]", option.partition("=")[0].lstrip("-").lower())
    return parts[-1] in WORDS["place"] or parts[0] in ("config", "proxy")
