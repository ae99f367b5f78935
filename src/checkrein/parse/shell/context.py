"""What surrounds a command: its folder, its wrappers and its variables."""

import re
from posixpath import join, normpath
from typing import NamedTuple

from checkrein.parse.shell_line import UNKNOWN, Glob, Words

MAX_FOLDERS = 8
Folders = frozenset[str]

# Variables that choose which code a program loads, which settings it reads or where it connects.
_STEERING = re.compile(
    r"(LD_|DYLD_|GIT_|BASH|NPM_|YARN_|PIP_|UV_|CARGO_|RUSTC|PERL|RUBY|SSH_|SSL_|XDG_|DOCKER_|LESS|CHECKREIN_"
    r"|AWS_(?!PROFILE$|(?:DEFAULT_)?REGION$)|GH_|GITHUB_TOKEN|CLOUDSDK_|AZURE_|HELM_|KUBE|TF_CLI|PGSERVICE|PSQL"
    r"|PYTEST_|GO(?!OS$|ARCH$)|NODE_(?!ENV$)|PYTHON(?!UNBUFFERED$|DONTWRITEBYTECODE$|HASHSEED$)).*"
    r"|.*(PATH|HOME|OPTS?|OPTIONS|FLAGS|PAGER|EDITOR|PROXY|CONFIG|RC|SHELL|COMMAND|CMD|ASKPASS|DIR|FILES?"
    r"|BUNDLE|HOST|URL|URI|ADDR|ADDRESS|ENDPOINT|SERVER|REGISTRY|DOMAIN|MIRROR|PWD)"
    r"|ENV|IFS|PS\d|VISUAL|BROWSER|CC|CXX|LD|AR|GLOBIGNORE|POSIXLY_CORRECT|.*\W.*",
    re.I | re.S,
)


class Context(NamedTuple):
    folders: Folders = frozenset({"."})  # more than one after a `cd` that may have failed
    wrappers: tuple[Words, ...] = ()
    front: Words = ()
    powers: Words = ()
    unknown: bool = False
    hides: bool = False

    def assigning(self, assignment: str) -> "Context":
        name = assignment.partition("=")[0].removesuffix("+")
        context = self._replace(unknown=True) if UNKNOWN in assignment else self
        if not _STEERING.fullmatch(name):
            return context
        return context._replace(front=(*self.front, assignment), powers=(*self.powers, f"{name}="))

    def inside(self, folder: str) -> "Context":
        if folder == "-" or isinstance(folder, Glob):
            folder = UNKNOWN
        return self._replace(folders=frozenset(map(_tidy, self.paths(folder))))

    def paths(self, path: str) -> list[str]:
        """Each place that `path` may name, as seen from the line's starting folder."""
        if path[:1] in ("/", "~"):
            return [path]
        return [path if folder == "." else type(path)(join(folder, path)) for folder in sorted(self.folders)]


def either(first: Folders, second: Folders) -> Folders:
    if first is second:
        return first
    folders = first | second
    return folders if len(folders) <= MAX_FOLDERS else frozenset({UNKNOWN})


def _tidy(folder: str) -> str:
    """`cd` takes `..` off the path as written, without following links."""
    if UNKNOWN in folder:
        return UNKNOWN
    if folder[:1] == "~":
        home, _, rest = folder.partition("/")
        return f"{home}/{normpath(rest.lstrip('/'))}"
    return normpath(folder)
