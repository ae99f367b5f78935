"""How far a value can be trusted, and the values that the operator and the application vouch for."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

from checkrein.flow.kinds import canonical, is_opaque


class Trust(IntEnum):
    """Who could have chosen a value. A target needs `SYSTEM` or more."""

    TEXT = 0
    PEER = 1
    SYSTEM = 2
    RUN = 3
    USER = 4


class Source(NamedTuple):
    trust: Trust
    description: str


class TrustedPatterns:
    """The spec's `trusted` globs."""

    def __init__(self, patterns: Mapping[str, Iterable[str]]) -> None:
        self._patterns = {kind: [_prepare(kind, glob) for glob in globs] for kind, globs in patterns.items()}

    def match(self, kind: str, key: str) -> bool:
        if kind not in self._patterns:
            return False
        if kind == "command":  # a `*` would reach across `&&`: see `match_command`
            return key in self._patterns[kind]
        if kind != "url":
            return any(fnmatchcase(key, glob) for glob in self._patterns[kind])
        # Host and path match apart, or `*.acme.example` would match `evil.example/x.acme.example`.
        host, _, path = key.partition("/")
        return any(
            (fnmatchcase(host, hosts) or fnmatchcase(f"www.{host}", hosts))
            and (not paths or fnmatchcase(path, paths) or fnmatchcase(f"{path}/", paths))
            for hosts, _, paths in (glob.partition("/") for glob in self._patterns[kind])
        )

    def match_command(self, text: str) -> bool:
        """For one command of a line."""
        return any(fnmatchcase(text, glob) for glob in self._patterns.get("command", ()))


def _prepare(kind: str, glob: str) -> str:
    if kind == "url":
        host, _, path = glob.removeprefix("https://").removeprefix("http://").partition("/")
        return f"{host.lower()}/{path}"
    if kind == "iban":
        return glob.replace(" ", "").upper()
    return canonical(kind, glob) or (glob if is_opaque(kind) else glob.lower())
