"""The paths, hosts and effects of one command, gathered argument by argument."""

import re
from urllib.parse import unquote

from checkrein.parse.shell.context import Context
from checkrein.parse.shell.options import Option
from checkrein.parse.shell_line import UNKNOWN, Effect

_STREAMS = re.compile(r"-?|/dev/(null|stdin|stdout|stderr|tty|zero|u?random|fd/[012])")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)/([^/]+)")
_URL = re.compile(r"[a-zA-Z][\w+.-]*://")
_REMOTE = re.compile(r"(?:[^/@:]+@)?(\[[^/\]]+\]|[^/:]+):")
_UPLOAD = re.compile(r"(?:[^=@]*@|[^=]*=[@<])\"?([^;\"]+)")
_NO_HOST = re.compile(r"(?:op|sqlite3?(?:\+\w+)?|duckdb|fileb|unix)://", re.I)
# Listing a folder elsewhere is reading it.
_NEARBY = re.compile(r"(?![/~]|.*\.\.)|.*/\.env[\w.]*\Z", re.S)
_THIS_MACHINE = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?")
_HOST_FIRST = r"(?!\.{1,2}/|\w+://)[^/.:]*+[.:][^/]*+/"
# Values that choose a host, as `registry.example/app`, `github:owner/repo` and `host=db` do.
_CHOOSES_HOST = {
    "image": re.compile(rf"{_HOST_FIRST}|git@"),
    "package": re.compile(rf"[^/]*:(?!//)|[^/]*@ ?[\w+]+://|(?![./@]){_HOST_FIRST}"),
    "database": re.compile(r"(?!\w[\w+]*://)[^=/.:@]*[=/.:@]|.*[?&](?:host|server|service|proxy)", re.I),
}
_EFFECTS: dict[str, Effect] = {
    "write": "write",
    "writes": "write",
    "edits": "write",
    "move": "write",
    "destroy": "destroy",
    "destroys": "destroy",
    "url": "network",
}


class Uses:
    __slots__ = (
        "code", "context", "downloaded", "effects", "elsewhere", "found", "hides", "input", "options", "statements",
        "unknown",
    )  # fmt: skip

    def __init__(self, context: Context) -> None:
        self.context = context
        self.effects: set[Effect] = set()
        self.found: dict[str, list[str]] = {}
        self.unknown, self.hides = context.unknown, context.hides
        self.elsewhere = False  # an argument chooses where it connects
        self.downloaded = False  # a wrapper fetches the program by its name
        self.options: list[Option] = []  # those before the subcommand
        self.statements: list[str] = []
        self.code: str | None = None
        self.input: str | None = None

    def of(self, role: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.found[role])) if role in self.found else ()

    def add(self, role: str, value: str | None) -> None:
        """Note one argument. The roles are listed in docs/programs.md."""
        if role in ("code", "hides", "inline"):
            self.hides = True
        elif value is None or role in ("writes", "edits", "destroys"):
            self._note(role, [])
        elif role in ("name", "settings"):
            self._path(role if _NEARBY.match(value) else "read" if role == "name" else "mention", value)
        elif role in ("read", "write", "destroy", "run", "move"):
            self._path(role, value)
        elif role == "url":
            self._url(value)
        elif role == "mention":
            self._mention(value)
        elif role in ("repository", "remote"):
            self._place(value)
        elif role == "upload" and (upload := _UPLOAD.match(value)):
            self._path("read", upload[1])
        elif role == "scripts":
            self._path("read", value)
        else:
            self._for_service(role, value)

    def _for_service(self, role: str, value: str) -> None:
        if role == "statement":
            self.statements.append(value)
        elif role == "elsewhere" or role in _CHOOSES_HOST:
            chooses = role == "elsewhere" or _CHOOSES_HOST[role].match(value)
            self.elsewhere |= bool(chooses) and not _THIS_MACHINE.fullmatch(value)
            if value.startswith("tcp://"):
                self._url(value.removeprefix("tcp://"))
            else:
                self._mention(value)

    def _note(self, role: str, values: list[str]) -> None:
        if role in _EFFECTS:
            self.effects.add(_EFFECTS[role])
        for value in values:
            if UNKNOWN in value:
                self.unknown = True
            else:
                self.found.setdefault("destroy" if role == "move" else role, []).append(value)

    def _path(self, role: str, path: str) -> None:
        self.hides |= role == "run" and UNKNOWN in path
        if _STREAMS.fullmatch(path):
            self.hides |= role == "run"
        elif socket := _SOCKET.fullmatch(path):
            self._url(f"{socket[1]}:{socket[2]}")
        else:
            self._note(role, self.context.paths(path))

    def _url(self, url: str) -> None:
        if url[:5].lower() == "file:":
            self._path("read", unquote(re.sub(r"^//[^/]*", "", url[5:])))
            self.hides = True
        else:
            self._note("url", [url])
            # curl expands these itself, in the host too.
            self.hides |= UNKNOWN in url or bool(re.match(r"(?:\w+://)?[^/]*(?:\{|\[\w+-)", url))

    def _place(self, place: str) -> None:
        if _URL.match(place):
            self._url(place)
        elif remote := _REMOTE.match(place):
            self._url(remote[1])
            self.hides |= place[remote.end() :].startswith(":")
        else:
            self._mention(place)

    def _mention(self, word: str) -> None:
        if "://" in word and _NO_HOST.match(word):
            self._path("mention", word.partition("://")[2])
            return
        if "://" in word and (url := _URL.match(word)):
            self._url(word[url[0].rfind("+") + 1 :])
            return
        self._path("mention", word)
        # As in `if=.env`, `@.env` and `HEAD:.env`.
        if (start := max(word.rfind("="), word.rfind("@"), word.rfind(":"))) >= 0:
            self._path("mention", word[start + 1 :])
