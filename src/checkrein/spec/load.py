"""Loads a spec: reads its layers, merges them and reports every fault at once."""

import os
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, reduce
from typing import Any

from checkrein.core.errors import Problem, SpecError, UsageError
from checkrein.spec import baseline
from checkrein.spec.checks import cross_faults, mistyped_names, tool_references, unmatched_names
from checkrein.spec.digest import settings_digest
from checkrein.spec.grants import grant_faults
from checkrein.spec.layers import Layers, Source, merge
from checkrein.spec.levels import level_faults
from checkrein.spec.locks import Lock
from checkrein.spec.mcp_checks import server_problems
from checkrein.spec.models import Manifest, Settings
from checkrein.spec.nodes import KeyPath, Node, joined, split
from checkrein.spec.reader import read_bytes, read_mapping
from checkrein.spec.secrets import commented_keys, literal_keys, without_keys
from checkrein.spec.shape import EMPTY, shape_faults
from checkrein.spec.spelling import suggest

DEFAULT_FILE = "checkrein.yaml"

PolicySource = tuple[str, str, int]  # the text, its file and its first line


class Spec:
    """The settings in force, and where each was written.

    `folder` is the working folder at load, and `files` are those that the next load would read.
    """

    def __init__(
        self,
        settings: Settings,
        root: Node,
        files: Iterable[str],
        layers: Mapping[str, str],
        locks: Iterable[Lock],
        as_read: Mapping[str, Node],
        extended: Collection[str],
    ) -> None:
        self._extended = extended
        self.as_read = as_read
        self.settings = settings
        self.locks = tuple(locks)
        self._layers = layers
        self.folder = os.getcwd()
        self.files = tuple(os.path.join(self.folder, file) for file in files)
        self._written = root
        self._root = root
        self._declared: dict[str, Manifest] = {}
        self.policy_as_read: Sequence[PolicySource] = ()
        self.added_policies: Sequence[PolicySource] = ()

    def with_policies(self, as_read: Sequence[PolicySource], added: Sequence[PolicySource]) -> "Spec":
        """A copy with more rules. `as_read` stands for its own policy, whose files may have changed since."""
        spec = copy(self)
        spec._declared = dict(self._declared)
        spec.policy_as_read, spec.added_policies = as_read, added
        return spec

    @cached_property
    def digest(self) -> str:
        return settings_digest(self.settings)

    def locate(self, *path: str | int) -> str | None:
        """The `file:line` of a value, else of its nearest ancestor that has one."""
        placed = [node for node in self._root.along(path) if node.line is not None]
        return f"{placed[-1].file}:{placed[-1].line}" if placed else None

    def lock_on(self, *path: str | int) -> str | None:
        """The `file:line` of the earliest lock that covers a path."""
        return next((lock.place for lock in self.locks if lock.fixes(path)), None)

    def layer_of(self, *path: str | int) -> str:
        """Which layer set a value: default, profile, baseline, application or environment."""
        for root, otherwise in ((self._written, "default"), (self._root, "application")):
            nodes = [*root.along(path)]
            if nodes and len(nodes) == len(path):
                return self._layers.get(nodes[-1].file, otherwise)
        return "default"

    def written(self, pattern: KeyPath) -> list[KeyPath]:
        """The paths like `pattern` that some layer sets. `*` is any step."""
        found: list[tuple[KeyPath, Node]] = [((), self._written)]
        for step in pattern:
            below = (((*path, key), child) for path, node in found for key, child in node.children().items())
            found = [(path, child) for path, child in below if step in ("*", path[-1])]
        return [path for path, _ in found]

    def refuse_loosening(self, path: KeyPath, what: str) -> None:
        """Raise UsageError if a lock holds the setting that an argument in the application's code would loosen."""
        for lock in self.locks:
            if lock.binds(path):
                raise UsageError(f"{what} would hollow out {lock}. Remove it, or have that file changed.")

    def folder_of(self, *path: str | int) -> str:
        """Where a relative path written at `path` starts: beside its file, or in the working folder."""
        *_, node = self._written, *self._written.along(path)
        return os.path.join(self.folder, os.path.dirname(node.file))

    @property
    def policy_files(self) -> list[str]:
        names = enumerate(self.settings.policy.files)
        return [os.path.join(self.folder_of("policy", "files", index), name) for index, name in names]

    def problem(self, path: KeyPath, message: str, suggestion: str) -> Problem:
        return self._root.problem(path, message, suggestion)

    def declare(self, name: str, keys: Mapping[str, Any], *, file: str, line: int) -> Manifest:
        """The manifest of a decorated function: `keys` (None means not given) under the spec's own."""
        problems: list[Problem] = []
        given = {key: value for key, value in keys.items() if value is not None}
        layer = read_mapping({"tools": {name: given}}, file, line, problems)
        _raise_any(literal_keys(layer))
        problems += _shape_problems([layer])
        root = merge(layer, self._written)
        merged = root.children()["tools"].children()[name].plain()
        data = {"tools": {name: merged}, "intents": self.settings.intents}
        _raise_any(problems + _merged_problems(root, data))

        manifest = Manifest.model_validate(merged)
        tools = ChainMap({name: manifest}, self._declared, self.settings.tools)
        _raise_any(root.problem(*fault) for fault in level_faults(self.settings, tools))
        if self.locks:
            from checkrein.spec.locks.check import manifest_problems

            _raise_any(manifest_problems(self.locks, name, manifest, root))
        self._declared[name] = manifest
        self._root = merge(layer, self._root)
        return self._declared[name]

    def require_tools(self, known: Collection[str]) -> None:
        """Raise SpecError for each tool, server or data class that is named and does not exist.

        `known` are the tools' names, once decorators have declared theirs.
        """
        tools = self.settings.tools | self._declared
        otherwise = "Otherwise add it under `tools`, or declare it with `@guard.tool` before the first run."
        problems = [
            self.problem(path, f"Unknown tool `{name}`.", suggest(name, known, otherwise))
            for path, name in tool_references(tools, self.settings.agents)
            if name not in known
        ]
        faults = [*mistyped_names(self.settings, tools)] or [
            fault for fault in unmatched_names(self.settings, tools) if not self._is_shared(fault.path)
        ]
        problems += [
            self.problem(("agents", name, "grants", index), *fault)
            for name, agent in self.settings.agents.items()
            for index, grant in enumerate(agent.grants)
            for fault in grant_faults(grant, tools)
        ]
        _raise_any([*problems, *(self.problem(*fault) for fault in faults)])

    def _is_shared(self, path: KeyPath) -> bool:
        """A baseline or an extended file serves many applications, so it may restrict what this one lacks."""
        *_, node = self._root, *self._root.along(path)
        return path[0] != "tools" and (node.file in self._extended or self.layer_of(*path) == "baseline")


def load_spec(
    source: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    profile: str | None = None,
    beneath: Sequence[Source] = (),
    overlay: str | os.PathLike[str] | None = None,
    as_of: Spec | None = None,
) -> Spec:
    """Load a file or a mapping. With no source, ./checkrein.yaml if there is one, else the defaults.

    `beneath` are an entry point's built-in layers. `overlay`, else CHECKREIN_OVERLAY, is the last layer.
    The files that `as_of` was loaded from count as they were then.
    """
    looked_for = [DEFAULT_FILE] if source is None else []
    if source is None:
        source = DEFAULT_FILE if os.path.lexists(DEFAULT_FILE) else {}
    elif not isinstance(source, str | os.PathLike | Mapping):
        raise UsageError(f"A spec is a path or a mapping, not {type(source).__name__}.")
    source = source if isinstance(source, Mapping) else os.fspath(source)
    last = os.fspath(overlay or os.environ.get("CHECKREIN_OVERLAY", "")) or None
    layers = Layers(
        source, profile, beneath, baseline.baseline_files(), last, as_of.as_read if as_of else None
    )
    return _load(layers, [*looked_for, *{baseline.MACHINE_FILE}.difference(layers.files)])


def load_edited(path: os.PathLike[str], content: bytes | Mapping[str, Any]) -> Spec:
    """The spec as it would load if the file at `path` held `content`."""
    file, problems = os.fspath(path), list[Problem]()
    if isinstance(content, bytes):
        tree = read_bytes(file, content, problems)
    else:
        tree = read_mapping(content, file, None, problems)
    _raise_any(problems)
    overlay = os.environ.get("CHECKREIN_OVERLAY") or None
    return _load(
        Layers(file, None, (), baseline.baseline_files(), overlay, {os.path.abspath(file): tree}), []
    )


def trial_settings(mapping: Mapping[str, Any]) -> Settings:
    """Check a part of a spec alone, without any baseline or overlay. No guard can be made from the result."""
    return _load(Layers(mapping, None), []).settings


def _load(layers: Layers, looked_for: Sequence[str]) -> Spec:
    # Credentials are reported alone, since another problem could quote part of one.
    _raise_any(found for layer in layers.nodes for found in [*literal_keys(layer)] or commented_keys(layer))
    problems = layers.problems + _shape_problems(layers.nodes)
    if not layers.complete:
        _raise_any(problems)

    has_locks = any(key in layer.children() for layer in layers.written for key in ("locked", "unlocked"))
    if has_locks and layers.builtin and not problems:
        from checkrein.spec.locks.check import without_loosening

        layers.builtin = without_loosening(layers)
        layers.nodes = layers.stack(layers.builtin, len(layers.written))
    root = reduce(merge, layers.nodes)
    data = root.plain()
    data.pop("extends", None)
    problems += server_problems(layers.nodes, root)
    _raise_any(problems + _merged_problems(root, data))
    settings = Settings.model_validate(data)
    locks = _checked_locks(layers) if has_locks else []
    _raise_any(
        root.problem(*fault) for fault in (*mistyped_names(settings, settings.tools), *level_faults(settings))
    )
    return Spec(
        settings, root, [*looked_for, *layers.files], layers.names, locks, layers.as_read, layers.extended
    )


def _checked_locks(layers: Layers) -> list[Lock]:
    from checkrein.spec.locks.check import lock_problems
    from checkrein.spec.locks.read import read_locks

    problems: list[Problem] = []
    locks = read_locks(layers, layers.builtin, problems)
    _raise_any([*problems, *lock_problems(locks, layers)])
    return locks


def _shape_problems(layers: Iterable[Node]) -> list[Problem]:
    """Each layer is checked alone too, so that a later value cannot hide an earlier mistake."""
    return [layer.problem(*fault) for layer in layers for fault in shape_faults(layer.plain(), partial=True)]


def _merged_problems(root: Node, data: dict[str, Any]) -> list[Problem]:
    return [root.problem(*fault) for fault in (*shape_faults(data, partial=False), *cross_faults(data))]


def _raise_any(problems: Iterable[Problem]) -> None:
    """Raise each problem once, in the order of the files' lines."""
    found: dict[tuple[str, int, str], list[Problem]] = {}
    for problem in map(without_keys, problems):
        here = found.setdefault((problem.file, problem.line or 0, problem.key), [])
        # The reader leaves a value empty once it has refused it.
        if problem not in here and not (here and problem.message == EMPTY):
            here.append(problem)
    if found:
        raise SpecError(problem for place in sorted(found) for problem in found[place])


# A framework runs its own loop.
LOOP = ("chat.max_steps", "chat.max_calls")
# The hook and the MCP gateway see tool calls, and neither the agent's model calls nor its answers.
MODEL = (*LOOP, "chat.max_output_tokens", "answers.*", "content.access.*.models", "budgets.*.tokens")


def require_reach(spec: Spec, entry_point: str, unreached: tuple[str, ...]) -> None:
    """Raise SpecError if a lock covers one of these settings, as the organisation or the application wrote it."""
    problems = [
        spec.problem(
            path,
            f"{entry_point} cannot apply this check, which is under {lock}.",
            f"Use `run.chat`, or list `{joined(path)}` under `unlocked` in that file.",
        )
        for lock in spec.locks
        for pattern in unreached
        for path in spec.written(split(pattern))
        if lock.fixes(path) and not (path[0] == "budgets" and spec.layer_of(*path) == "profile")
    ]
    if problems:
        raise SpecError(problems)
