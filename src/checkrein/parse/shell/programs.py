"""What programs do, read from the files in `data/`, whose format docs/programs.md describes."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from checkrein.parse.shell.forms import Forms
from checkrein.parse.shell.options import roles
from checkrein.parse.shell_line import Kind

# The commonest programs come first, since a file is read only when those before it lack a name.
FILES = ("unix", "git", "packages", "development", "containers", "services", "databases", "system")
_VERSIONED = re.compile(r"(python|pip)[\d.]+|([\w-]+)@[\w.^~-]+")


@dataclass(frozen=True, slots=True)
class KnownProgram:
    kind: Kind
    operands: tuple[str, ...] = ("mention*",)  # the role that ends in `*` repeats
    options: Mapping[str, str] = field(default_factory=dict)
    globals: Mapping[str, str] | None = None  # the options before the subcommand, if it has one
    commands: Mapping[str, "KnownProgram"] = field(default_factory=dict)
    forms: Forms | None = None
    verbs: Sequence[int] | None = None  # the first and the last operand that may be its verb
    asked: Kind = "reads"  # its kind when the verb only reads
    language: str | None = None
    described: bool = False  # the options that choose a host are listed
    starts: bool = False  # its arguments may hold another command


def read_data(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).with_name("data") / f"{name}.toml").read_text(encoding="utf-8"))


_GENERAL = read_data("general")
WORDS = {name: frozenset(words.split()) for name, words in _GENERAL["words"].items()}
SHELLS = WORDS["shells"]
INTERPRETERS = SHELLS | WORDS["interpreters"]
_VERB_OPTIONS = roles(**_GENERAL["options"])


def table_name(program: str) -> str:
    versioned = _VERSIONED.fullmatch(program)
    return versioned[1] or versioned[2] if versioned else program


def known_program(name: str) -> KnownProgram | None:
    for file in FILES:
        if name in _entries(file):
            return _program(file, name)
    return None


@cache
def _entries(file: str) -> dict[str, dict[str, Any]]:
    return dict(_by_name(read_data(file)))


def _by_name(tables: Mapping[str, dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, entry in tables.items():
        yield from ((name, entry) for name in entry.get("names", key).split())


@cache
def _program(file: str, name: str) -> KnownProgram:
    return _built(_entries(file)[name])


def _built(entry: Mapping[str, Any]) -> KnownProgram:
    forms = Forms(entry["forms"]) if "forms" in entry else None
    options = dict.fromkeys(forms.flags if forms else (), "flag")
    options |= (_VERB_OPTIONS if "verbs" in entry else {}) | roles(**entry.get("options", {}))
    kind, verbs = entry["kind"], entry.get("verbs")
    shared: dict[str, Any] = {
        "forms": forms,
        "asked": entry.get("asked", "queries" if kind == "sends" else "builds"),
        "language": entry.get("language"),
        "described": "globals" in entry,
        "starts": entry.get("starts", False),
    }
    operands = entry.get("operands", "mention*")
    commands = {
        name: KnownProgram(
            own.get("kind", kind),
            tuple(own.get("operands", operands).split()),
            options | roles(**own.get("options", {})),
            verbs=own.get("verbs", verbs),
            **shared,
        )
        for name, own in _by_name(entry.get("commands", {}))
    }
    before = roles(**entry.get("options", {})) | roles(**entry["globals"]) if "globals" in entry else None
    return KnownProgram(kind, tuple(operands.split()), options, before, commands, verbs=verbs, **shared)


OTHER = _built(_GENERAL["other"])
