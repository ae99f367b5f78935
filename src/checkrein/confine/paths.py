"""Checks a path against the roots, the deny globs and Checkrein's own files: stops traversal and symlink escapes."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from platformdirs import user_cache_path

from checkrein.confine.bounds import FileBounds, bounds_by_agent
from checkrein.confine.globs import PathGlob, names_of
from checkrein.confine.places import Place, absolute, folded, prefixes, resolve, within
from checkrein.core.decision import Reason, Verdict
from checkrein.spec.load import Spec

# A path that is mentioned to an unknown program is judged as read, and must not be read-only.
Access = Literal["read", "write", "run", "mention"]

INVALID = Reason.deny(
    "files.invalid_path",
    "The path is too long, holds a character that no path can, or its links form a loop.",
    suggestion="Check the path.",
)
_PROTECTED = Reason.deny(
    "files.protected",
    "The path is one of Checkrein's own files, or a folder or link that one depends on.",
    suggestion="No tool may use these. To write into such a folder, name the file.",
)
_ESCAPE = Reason.deny(
    "files.link_escape",
    "The path leads through a symbolic link to a place that may not be written.",
    suggestion="Name the file by its real path.",
)
_SCRIPT = Reason.ask(
    "files.script",
    "A script can do anything, wherever it is kept.",
    suggestion="Read it before you approve, or run it in the sandbox.",
)

_NEW_DENIED = Reason.ask(
    "files.creates_denied",
    "The call creates a file of a kind that holds secrets, which it will not be able to read.",
    suggestion="Approve it, or list it under `files.allow`.",
)

# The master key can be given in the environment, and it is in memory in any case.
PROCESS_SECRETS = (PathGlob("/proc/**/environ"), PathGlob("/proc/**/mem"))


class Protected:
    """Checkrein's own files, which no setting opens to a tool."""

    def __init__(self, spec: Spec, others: Iterable[Path]) -> None:
        own: list[str | Path] = [*spec.files, *spec.policy_files, *others, user_cache_path("checkrein")]
        places = [resolve(os.path.join(spec.folder, path)) for path in own]
        self.paths = tuple(dict.fromkeys(Path(place.real) for place in places))
        self._prefixes = prefixes(folded(str(path)) for path in self.paths)
        steps = [Path(step) for place in places for step in (place.real, *place.links)]
        self._way = {folded(str(folder)) for step in steps for folder in (step, *step.parents)}

    def holds(self, real: str) -> bool:
        if real.startswith("/proc/") and any(glob.matches(names_of(real)) for glob in PROCESS_SECRETS):
            return True
        return within(folded(real), self._prefixes)

    def depends_on(self, real: str) -> bool:
        """Whether to move or remove this folder or link would let another file take a protected one's name."""
        return folded(real) in self._way


class PathRules:
    def __init__(self, spec: Spec, protected: Callable[[], Iterable[Path]]) -> None:
        self._spec, self._others = spec, protected
        self._bounds = bounds_by_agent(spec)
        self._scripts_ask = spec.settings.files.scripts == "ask"
        self._creates_ask = spec.settings.files.denied_creates == "ask"
        self._shadowed = "files" in spec.settings.shadow.checks
        self._disposable = [
            PathGlob(glob[1:] if glob[:2] == "./" else glob) for glob in spec.settings.files.disposable
        ]

    @cached_property
    def _protected(self) -> Protected:
        return Protected(self._spec, self._others())

    def bounds(self, agent: str | None) -> FileBounds:
        return self._bounds.get(agent) or self._bounds[None]

    def roots(self, agent: str | None = None) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        """The folders to read and to write. Where the spec names none, the working folder at load."""
        bounds = self.bounds(agent).rooted()
        return tuple(map(Path, bounds.read.folders or ())), tuple(map(Path, bounds.write.folders or ()))

    def hidden(self) -> tuple[Path, ...]:
        """The real paths of Checkrein's own files and folders. Some may not exist yet."""
        return self._protected.paths

    def check(
        self, path: str, access: Access, *, agent: str | None = None, cwd: str | None = None
    ) -> Sequence[Reason]:
        """The objections to a path that a tool will open, under each way in which it may resolve the path."""
        bounds = self.bounds(agent)
        try:
            spelt = absolute(path, absolute(cwd, bounds.start) if cwd else bounds.start)
            places = [resolve(spelt)]
            if access == "write" and places[0].links:
                places.append(entry(spelt))
            if ".." in spelt:
                # Many programs drop `name/..` before they look at the disk.
                places.append(resolve(os.path.normpath(spelt)))
        except ValueError:
            return (INVALID,)
        asks = [_SCRIPT] if access == "run" and self._scripts_ask else []
        if self._shadowed:
            # The first objection may only report, so it cannot stand for the others.
            found = filter(None, (self.objection(place, access, bounds) for place in places))
            return list(dict.fromkeys([*found, *asks]))
        for place in places:
            if reason := self.objection(place, access, bounds):
                if self._creates_ask and reason.code == "files.denied" and _is_new(place, access, bounds):
                    reason = _NEW_DENIED
                if reason.verdict is Verdict.DENY:
                    return (reason,)
                asks = [reason]
        return asks

    def real(self, path: str, agent: str | None) -> str:
        """Resolve a path that `check` has found valid."""
        return resolve(absolute(path, self.bounds(agent).start)).real

    def is_disposable(self, real: str, agent: str | None) -> bool:
        bounds = self.bounds(agent)
        if not within(real, (f"{bounds.start}/",)):
            return bounds.in_scratch(real)
        names = names_of(real[len(bounds.start) :])
        return any(glob.matches(names) for glob in self._disposable)

    def objection(self, place: Place, access: Access, bounds: FileBounds) -> Reason | None:
        """Check a resolved path. No I/O, so the answer holds if `place.real` is opened without following links."""
        writes = access == "write"
        if self._protected.holds(place.real) or (writes and self._protected.depends_on(place.real)):
            return _PROTECTED
        # Only the real path counts, so that a link with an allowed name opens nothing.
        is_allowed = bounds.allow and any(glob.matches(names_of(place.real)) for glob in bounds.allow)
        if is_allowed:
            bounds = replace(bounds, deny=bounds.own_deny, read_only=())
        if reason := _by_globs(place, access, bounds):
            return reason
        if is_allowed and not writes:
            return None
        roots = bounds.write if writes else bounds.read
        if roots.hold(place.real) or bounds.in_scratch(place.real if writes else f"{place.real}/"):
            return None
        # A person who is asked sees the spelling, which says nothing of where a link leads.
        return _ESCAPE if writes and place.links else roots.outside


def _is_new(place: Place, access: Access, bounds: FileBounds) -> bool:
    """Whether a write only creates a file, in a folder that may be written."""
    folder = Place(os.path.dirname(place.real))
    if access == "mention":  # as `cp` would read its target, were that a folder
        return not os.path.lexists(folder.real) and _is_new(folder, "write", bounds)
    return (
        access == "write"
        and not (place.links or os.path.lexists(place.real))
        and bounds.write.hold(place.real)
        and not _by_globs(folder, "mention", bounds)
        and not _by_globs(place, access, replace(bounds, deny=bounds.own_deny))
    )


def _by_globs(place: Place, access: Access, bounds: FileBounds) -> Reason | None:
    read_only = bounds.read_only if access in ("write", "mention") else ()
    for names in map(names_of, (place.real, *place.aliases)) if bounds.deny or read_only else ():
        for glob, reason in bounds.deny:
            if glob.matches(names):
                return reason
        for glob, reason in read_only:
            if glob.matches(names) or (access == "write" and glob.leads_to(names)):
                return reason
    return None


def paths_of_uri(uri: str) -> list[str]:
    """Each path that a `file:` URI may be taken for: some servers parse it, and others only cut off its scheme."""
    parts = urlsplit(uri)
    if parts.scheme != "file":
        return []
    rest = uri.partition(":")[2].removeprefix("//")
    readings = (unquote(parts.path), unquote(parts.path.replace("\\", "/")), unquote(rest), rest)
    return list(dict.fromkeys(path or "/" for path in readings))


def entry(spelt: str) -> Place:
    """What removing or renaming a path acts on: a link at its end is not followed."""
    folder, _, name = spelt.rstrip("/").rpartition("/")
    if name in ("", ".", ".."):
        return resolve(spelt)
    place = resolve(folder)
    aliases = tuple(f"{alias}/{name}" for alias in place.aliases)
    return Place(f"{place.real.rstrip('/')}/{name}", place.links, aliases)
