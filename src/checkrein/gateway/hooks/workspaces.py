"""One guard for each workspace: the coding pack, with the user's spec above it."""

import glob
import os
import sys
import sysconfig
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import checkrein
from checkrein.gateway.hooks.allowed import AllowedFile, Rule, as_layer
from checkrein.runtime.guard import Guard
from checkrein.spec.layers import Source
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


class Local(NamedTuple):
    """What `checkrein allow` needs of a workspace. `with_rules` makes a guard that has some more rules."""

    project: str
    spec_file: str | None
    state: str | None
    with_rules: Callable[[Sequence[Rule]], Guard]


class Workspace(NamedTuple):
    """`local` is None on a server, whose hosts are on other machines."""

    guard: Guard
    stamp: dict[str, object]
    local: Local | None = None


class Workspaces:
    """A workspace is loaded again when the spec's files change, or the rules that `checkrein allow` wrote.

    With `as_of`, the files count as that spec read them, and those rules do not apply: they are one user's.
    """

    def __init__(
        self,
        spec: str | os.PathLike[str] | Mapping[str, Any] | None,
        state: Store | str | None,
        *,
        as_of: Spec | None = None,
    ) -> None:
        self._spec = spec if isinstance(spec, Mapping) or not spec else os.path.abspath(spec)
        self._state, self._as_of = state, as_of
        self._named = state if isinstance(state, str) else None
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
        if not isinstance(self._state, Store):
            self._state = Store(self._state)
        store = self._state
        if self._as_of:
            spec = self._spec_for(roots, (), self._as_of).with_policies(self._as_of.policy_as_read, added)
            return Workspace(Guard(spec, store), {})
        allowed = AllowedFile(store)
        version = _version(file := str(allowed.path))  # first, so that a change during the load is noticed
        rules = allowed.rules_for(roots[0])
        spec = self._spec_for(roots, rules, None).with_policies((), added)
        spec.files += (file,)  # which protects it, wherever the store is

        def with_rules(more: Sequence[Rule]) -> Guard:
            return Guard(self._spec_for(roots, [*rules, *more], spec).with_policies((), added), store)

        local = Local(roots[0], self._spec if isinstance(self._spec, str) else None, self._named, with_rules)
        return Workspace(Guard(spec, store), _stamp(spec) | {file: version}, local)

    def _spec_for(self, roots: Roots, rules: Sequence[Rule], as_of: Spec | None) -> Spec:
        """The rules lie beneath the user's spec, as the pack does, so a lock drops those that would loosen it."""
        scratch = list(dict.fromkeys(["/tmp", tempfile.gettempdir()]))  # noqa: S108 - only named in rules
        files = {"roots": [*roots, *_HOST_NOTES], "write_roots": [*roots, *_HOST_NOTES], "scratch": scratch}
        load = partial(load_spec, self._spec or {})
        beneath: list[Source] = [{"files": files | _local_rules()}, *PACK, as_layer(rules)]
        spec = load(beneath=beneath, as_of=as_of)
        if unreadable := _only_written(spec):
            spec = load(beneath=[*beneath, {"files": {"roots": unreadable}}], as_of=spec)
        require_reach(spec, "The hook", MODEL)
        return spec


def _only_written(spec: Spec) -> list[str]:
    """The write roots that are not listed as roots too, which they must lie within."""
    files = spec.settings.files
    return [
        os.path.join(spec.folder_of("files", "write_roots", index), os.path.expanduser(folder))
        for index, folder in enumerate(files.write_roots or ())
        if folder not in (files.roots or ())
    ]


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


def _stamp(spec: Spec) -> dict[str, object]:
    return {file: _version(file) for file in (*spec.files, *spec.policy_files)}


def _version(file: str) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
