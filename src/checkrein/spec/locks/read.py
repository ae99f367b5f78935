"""Reads each layer's `locked`, against the settings in force after that layer."""

import os
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from checkrein.core.errors import Problem
from checkrein.spec.layers import Layers, merge
from checkrein.spec.locks import Lock
from checkrein.spec.locks.support import is_check, support
from checkrein.spec.models import Settings
from checkrein.spec.nodes import KeyPath, Node, any_covers, joined, split
from checkrein.spec.shape import shape_faults, unknown_key
from checkrein.spec.spelling import suggest

_ROOTS = ("files.roots", "files.write_roots", "agents.*.files.roots", "agents.*.files.write_roots")
_PLACES = [split(path) for path in (*_ROOTS, "files.scratch", "policy.files", "mcp.servers.*.cwd")]
_GLOBS = [split(path) for path in ("files.deny", "files.read_only", "agents.*.files.deny")]


def read_locks(layers: Layers, builtin: Sequence[Node], problems: list[Problem]) -> list[Lock]:
    locks: list[Lock] = []
    for count, layer in enumerate(layers.written, 1):
        if {"locked", "unlocked"}.isdisjoint(layer.children()):
            continue
        root = reduce(merge, layers.stack(builtin, count))
        if faults := [*shape_faults(root.plain(), partial=False)]:
            advice = "A file with `locked` cannot leave that to a later one."
            problems += [root.problem(path, message, f"{fix} {advice}") for path, message, fix in faults]
        else:
            locks += _locks_of(layer, anchored(root), problems)
    return locks


def anchored(root: Node) -> Settings:
    """The settings with every path made absolute, since the same words mean another place in another folder."""
    data = root.plain()
    data.pop("extends", None)
    for section in {"files", "agents", "policy", "mcp"}.intersection(data):
        data[section] = _anchor(root.children()[section], (section,))
    return Settings.model_validate(data)


def _anchor(node: Node, path: KeyPath) -> Any:
    value = node.value
    if isinstance(value, dict):
        return {key: _anchor(child, (*path, key)) for key, child in value.items()}
    if isinstance(value, list):
        return [_anchor(child, path) for child in value]
    if isinstance(value, str) and (
        (any_covers(_PLACES, path) and not value.startswith("~"))
        or (any_covers(_GLOBS, path) and value.startswith(("./", "../")))
    ):
        return os.path.realpath(os.path.join(os.path.dirname(node.file), value))
    return value


def _locks_of(layer: Node, settings: Settings, problems: list[Problem]) -> Iterator[Lock]:
    data = settings.model_dump(by_alias=True, exclude={"locked", "unlocked"})
    unlocked = tuple(split(str(entry.value)) for entry in _entries(layer, "unlocked"))
    for index, path in enumerate(unlocked):
        if fault := unknown_key(path):
            problems.append(layer.problem(("unlocked", index), *fault))
    for index, entry in enumerate(_entries(layer, "locked")):
        name, where = str(entry.value), ("locked", index)
        try:
            paths = tuple(_resolve(data, name.split("."), ()))
        except ValueError as fault:
            problems.append(layer.problem(where, *fault.args))
            continue
        if settings.mode == "observe" and any(map(is_check, paths)):
            message = f"`{name}` is locked, but fails open: in observe mode, every call runs."
            problems.append(layer.problem(where, message, "Remove `mode: observe`, or the lock."))
        holds, grants = support(paths)
        # A list with locked items may gain only what tightens it. New rules are checked when the policy loads.
        holds += tuple({path[:-1] for path in paths if isinstance(path[-1], int)} - {("policy", "files")})
        place = f"{entry.file}:{entry.line}" if entry.line else entry.file
        yield Lock(name, place, settings, paths, holds, grants, unlocked)


def _entries(layer: Node, key: str) -> list[Node]:
    return [entry for node in layer.along((key,)) for entry in node.children().values()]


def _resolve(value: Any, steps: list[str], path: KeyPath) -> Iterator[KeyPath]:
    """The paths that a lock names. `*` is each entry or item that there is now, and a name may hold dots."""
    if not steps:
        yield path
        return
    entries = dict(enumerate(value)) if isinstance(value, list) else value if isinstance(value, dict) else {}
    if steps[0] == "*" and entries:
        for key, item in entries.items():
            yield from _resolve(item, steps[1:], (*path, key))
        return
    for end in range(len(steps), 0, -1):
        if (name := ".".join(steps[:end])) in entries:
            yield from _resolve(entries[name], steps[end:], (*path, name))
            return
    otherwise = f"Set it in this file, or lock `{joined(path)}`." if path else "Name a key of the spec."
    raise ValueError(
        f"There is no `{joined((*path, steps[0]))}` to lock.",
        suggest(steps[0], [key for key in entries if isinstance(key, str)], otherwise),
    )
