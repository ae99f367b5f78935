"""One guard for each workspace: the coding pack, with the user's spec above it."""

import glob
import os
import sys
import sysconfig
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import checkrein
from checkrein.runtime.guard import Guard
from checkrein.spec.load import MODEL, PolicySource, Spec, load_spec, require_reach
from checkrein.store import Store

Roots = tuple[str, ...]
Added = tuple[PolicySource, ...]

PACK = [str(Path(__file__).with_name(name)) for name in ("coding.yaml", "coding_files.yaml")]
_KEPT = 32
# Where hosts have their agents keep plans, memories and long outputs.
_HOST_NOTES = ("~/.claude/plans", "~/.claude/projects", "~/.gemini/tmp")
# A variable can move a host's folder from where the pack names it. Each has its settings, then its credentials.
_MOVED = {
    "CLAUDE_CONFIG_DIR": (
        ("settings*.json", "hooks", "agents", "plugins", "skills", "commands"),
        ".credentials.json",
    ),
    "CODEX_HOME": (("*",), "auth.json"),
}


class Workspace(NamedTuple):
    guard: Guard
    stamp: list[object]


class Workspaces:
    """A workspace is loaded again when the spec's files change. With `as_of`, they count as that spec read them."""

    def __init__(
        self,
        spec: str | os.PathLike[str] | Mapping[str, Any] | None,
        state: Store | str | None,
        *,
        as_of: Spec | None = None,
    ) -> None:
        self._spec = spec if isinstance(spec, Mapping) or not spec else os.path.abspath(spec)
        self._state, self._as_of = state, as_of
        self._open: OrderedDict[tuple[Roots, Added], Workspace] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, roots: Roots, added: Added = ()) -> Workspace:
        """Raises SpecError for as long as the spec does not load: an earlier one does not stand in."""
        with self._lock:
            found = self._open.get(key := (roots, added))
            if found is None or (self._as_of is None and found.stamp != _stamp(found.guard.spec)):
                found = self._open[key] = self._load(roots, added)
            self._open.move_to_end(key)
            if len(self._open) > _KEPT:
                self._open.popitem(last=False)
            return found

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].guard.close()

    def _load(self, roots: Roots, added: Added) -> Workspace:
        scratch = list(dict.fromkeys(["/tmp", tempfile.gettempdir()]))  # noqa: S108 - only named in rules
        files = {"roots": [*roots, *_HOST_NOTES], "write_roots": [*roots, *_HOST_NOTES], "scratch": scratch}
        spec = load_spec(
            self._spec or {}, beneath=[{"files": files | _local_rules()}, *PACK], as_of=self._as_of
        )
        policy = self._as_of.policy_as_read if self._as_of else ()
        require_reach(spec, "The hook", MODEL)
        if not isinstance(self._state, Store):
            self._state = Store(self._state)
        return Workspace(Guard(spec.with_policies(policy, added), self._state), _stamp(spec))


def _local_rules() -> dict[str, list[str]]:
    """Whoever can write to the hook's environment can change its code, if only by a `.pth` file."""
    environment = sys.prefix if sys.prefix != sys.base_prefix else sysconfig.get_path("purelib")
    read_only, deny = [glob.escape(place) for place in (environment, *checkrein.__path__)], []
    for variable, (settings, credentials) in _MOVED.items():
        if os.path.isabs(folder := glob.escape(os.environ.get(variable, ""))):
            read_only += [f"{folder}/{name}" for name in settings]
            deny.append(f"{folder}/{credentials}")
    return {"read_only": read_only, "deny": deny}


def root_of(folder: str) -> str:
    """The repository that holds a folder, else the folder. A repository of dotfiles is not a workspace."""
    start = Path(os.path.realpath(folder))
    for place in (start, *start.parents):
        if Path.home().is_relative_to(place):
            break
        if (place / ".git").exists():
            return str(place)
    return str(start)


def _stamp(spec: Spec) -> list[object]:
    return [_version(file) for file in (*spec.files, *spec.policy_files)]


def _version(file: str) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
