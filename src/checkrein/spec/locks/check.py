"""Finds what later layers do to a lock: change what it names other than by tightening, or loosen what it rests on."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from checkrein.core.errors import Problem
from checkrein.spec.compare import Change, changes
from checkrein.spec.layers import Layers, merge, replaced
from checkrein.spec.locks import Lock
from checkrein.spec.locks.read import anchored, read_locks
from checkrein.spec.locks.support import implied
from checkrein.spec.models import Manifest, Settings
from checkrein.spec.nodes import KeyPath, Node, any_covers, joined, overlap, split
from checkrein.spec.shadow import settings_behind

# A function or a server supplies these where the spec leaves them out.
_DEFINITION = [("tools", "*", key) for key in ("description", "schema", "digest")]
# Which checks a tool gets depends on these, so even an added entry can loosen.
_UNORDERED = ("targets", "returns")


def without_loosening(layers: Layers) -> list[Node]:
    """An entry point's built-in layers, less each setting that would loosen a lock. Their tools stay."""
    builtin = layers.builtin
    tools = [layer._replace(value={"tools": node}) for layer in builtin for node in layer.along(("tools",))]
    bare = {(lock.place, lock.name): lock for lock in read_locks(layers, tools, [])}
    for lock in read_locks(layers, builtin, []):
        before = bare.get((lock.place, lock.name), lock)
        for change in changes(before.settings, lock.settings):
            if change.direction == "loosens" and before.binds(change.path):
                builtin = [replaced(layer, change.path, None) for layer in builtin]
    return builtin


def lock_problems(locks: Sequence[Lock], layers: Layers) -> Iterator[Problem]:
    root = reduce(merge, layers.nodes)
    settings = anchored(root)
    for lock, change in _breaches(locks, settings):
        yield _problem(lock, change, root, _culprit(change.path, root, layers))
    for index, name in enumerate(settings.shadow.checks):
        for lock in locks:
            if _switches_off(lock, name):
                message = f"A check in shadow stops nothing, so this would hollow out {lock}."
                yield root.problem(("shadow", "checks", index), message, "Remove this entry.")
                break


def manifest_problems(locks: Sequence[Lock], name: str, manifest: Manifest, root: Node) -> Iterator[Problem]:
    """For a tool that is declared after the load."""
    for lock in locks:
        declared = lock.settings.model_copy(update={"tools": lock.settings.tools | {name: manifest}})
        for _, change in _breaches([lock], declared):
            if not _fills_in(change):
                yield _problem(lock, change, root, change.path)


def _switches_off(lock: Lock, check: str) -> bool:
    """Whether the lock holds the check itself, as a locked policy holds its default, or names a setting of it."""
    locked = (*lock.paths, *implied(lock.paths))
    return lock.binds(split(check)) or any(
        overlap(path, behind) and not lock.frees(behind)
        for path in locked
        for behind in settings_behind(check)
    )


def _breaches(locks: Sequence[Lock], new: Settings) -> Iterator[tuple[Lock, Change]]:
    """Each change once, with a lock that names it if there is one."""
    for old in {id(lock.settings): lock.settings for lock in locks}.values():
        own = [lock for lock in locks if lock.settings is old]
        added = {name: Manifest(effect=new.tools[name].effect) for name in new.tools if name not in old.tools}
        found = [Change(("tools", name), None, {}, "loosens") for name in added]
        found += changes(old.model_copy(update={"tools": old.tools | added}), new)
        for change in found:
            is_new = change.path[0] == "tools" and change.path[1] in added
            broken = [lock for lock in own if _alters(lock, change) and not (is_new and change.path[2:])]
            broken += [lock for lock in own if _hollows(lock, change, is_new=is_new)]
            if broken and not broken[0].frees(change.path):
                yield broken[0], change


def _alters(lock: Lock, change: Change) -> bool:
    """A lock is a bound: whatever `compare` can show to tighten is within it."""
    if change.direction == "tightens" and not _also_grants(change, lock.settings):
        return False
    below = [path[len(change.path) :] for path in lock.paths if path[: len(change.path)] == change.path]
    return any_covers(lock.paths, change.path) or any(
        _at(change.old, rest) != _at(change.new, rest) for rest in below
    )


def _at(value: Any, path: KeyPath) -> Any:
    for step in path:
        entries = dict(enumerate(value)) if isinstance(value, list) else value
        value = entries.get(step) if isinstance(entries, dict) else None
    return value


def _hollows(lock: Lock, change: Change, *, is_new: bool) -> bool:
    path = change.path
    if path[:2] in (("policy", "files"), ("policy", "rules")):
        # One source may define what another's rules use, so all of them stay.
        dropped = not {*change.old} <= {*change.new} if path[1] == "files" else change.old is not None
        return dropped and any(locked[0] == "policy" for locked in lock.paths)
    loosens = (_is_unordered(path) or change.direction == "loosens") and not _fills_in(change)
    return loosens and any_covers(lock.grants if is_new else lock.holds, path)


def _also_grants(change: Change, before: Settings) -> bool:
    """Whether a change that makes one check stricter gives something else more room."""
    path, is_first = change.path, change.old is None
    if path[0] == "plugins":
        return is_first and isinstance(change.new, dict)  # more code is shown the content
    # Until there are roots, `run.files` and the sandbox keep to the working folder.
    if is_first and before.files.roots is None and path[0] in ("files", "agents"):
        return _names_roots(path[-1], change.new)
    return _is_unordered(path)


def _names_roots(key: str | int, value: Any) -> bool:
    if isinstance(value, dict):
        return any(_names_roots(*entry) for entry in value.items())
    return key in ("roots", "write_roots") and bool(value)


def _is_unordered(path: KeyPath) -> bool:
    return path[0] == "tools" and any(key in _UNORDERED for key in path[2:3])


def _fills_in(change: Change) -> bool:
    return change.old is None and len(change.path) == 3 and any_covers(_DEFINITION, change.path)


def _culprit(path: KeyPath, root: Node, layers: Layers) -> KeyPath:
    """Where a change is written: at its own path, or where a profile or a pack is chosen."""
    nodes = [*root.along(path)]
    written = bool(nodes) and nodes[-1].file in {layer.file for layer in layers.written}
    if path[0] == "tools":
        return path if written else ("mcp", "servers", str(path[1]).partition("__")[0], "pack")
    return path if (written and len(nodes) == len(path)) or "profile" not in root.children() else ("profile",)


def _problem(lock: Lock, change: Change, root: Node, where: KeyPath) -> Problem:
    subject = "This" if where == change.path else f"Through `{joined(change.path)}`, this"
    if _alters(lock, change):
        message, way_out = f"{subject} changes what is under {lock}.", "have the lock changed"
    elif change.path == ("policy", "rules"):
        message = f"{subject} replaces rules that are held by {lock}."
        way_out = "move the new rules to a file under `policy.files`"
    elif change.path == ("policy", "files"):
        message, way_out = f"{subject} drops a file that is held by {lock}.", "list that file here too"
    else:
        message = f"{subject} would hollow out {lock}."
        way_out = f"have `{joined(change.path[:3])}` set or listed under `unlocked` in that file"
    return root.problem(where, message, f"Remove it, or {way_out}.")
