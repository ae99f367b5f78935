"""Finds a spec's layers, earliest first, and merges them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, get_args

from checkrein.core.errors import Problem, SpecError
from checkrein.spec.models import Profile
from checkrein.spec.nodes import KeyPath, Node, split
from checkrein.spec.packs import pack_layers
from checkrein.spec.reader import read_file, read_mapping

MAX_FILES = 32
PINS_SUFFIX = ".pins.yaml"
_PROFILES = Path(__file__).with_name("profiles")
# Over a built-in pack, these lists and those under `trusted` grow, so that adding one entry does not drop the pack's.
_GROWING = (
    *(("files", key) for key in ("roots", "write_roots", "allow", "deny", "read_only", "disposable")),
    *(("shell", key) for key in ("allow", "ask", "deny", "local")),
)

Source = str | Mapping[str, Any]


class Layers:
    """Every layer above the defaults. If one cannot be read, `complete` is false and `problems` says why.

    `builtin` are an entry point's own layers, and `written` those of the operators. `names` has the layer of each
    file, and `nodes` all the layers in order. `as_read` has each file's tree, and one given in it is not read again.
    """

    def __init__(
        self,
        source: Source,
        profile: str | None,
        beneath: Sequence[Source] = (),
        baselines: Sequence[str] = (),
        overlay: str | None = None,
        as_read: Mapping[str, Node] | None = None,
    ) -> None:
        self.as_read = dict(as_read or {})
        self.files: list[str] = []
        self.extended: set[str] = set()
        self.names: dict[str, str] = {}
        self.problems: list[Problem] = []
        self.complete = True
        self._read: list[Node] = []
        self._seen: set[str] = set()
        self._profiles: dict[str, list[Node]] = {}

        self.builtin: list[Node] = []
        for each in beneath:
            self.builtin += [*_over(self.builtin, self._take(each, "default", "<built-in>"))]
        self.written = [layer for file in baselines for layer in self._take(file, "baseline")]
        self.written += self._take(source, "application")
        if overlay is not None:
            self.written += self._take(overlay, "environment")
        if profile is not None:
            self.written += self._take({"profile": profile}, "application", "<profile argument>")
        self.nodes = self.stack(self.builtin, len(self.written))

    def stack(self, builtin: Sequence[Node], count: int) -> list[Node]:
        """The layers as they would be if only the first `count` had been written."""
        written = self.written[:count]
        named = [node.value for layer in written for node in layer.along(("profile",))]
        name = named[-1] if named else "production"
        stack = [*self._profile(name), *pack_layers(written, self.problems), *builtin]
        kept: dict[KeyPath, list[Node]] = {}
        for layer in _over(builtin, written):
            stack.append(layer)
            for path, items in kept.items():
                stack[-1] = _after(items, stack[-1], path)
            kept |= _locked_items(stack)
        return [_without_lone_pins(layer, stack) for layer in stack]

    def _profile(self, name: Any) -> list[Node]:
        if name not in get_args(Profile):
            return []
        if name not in self._profiles:
            self._seen = set()
            self._profiles[name] = self._take(str(_PROFILES / f"{name}.yaml"), "profile")
        return self._profiles[name]

    def _take(self, source: Source, name: str, label: str = "<mapping>") -> list[Node]:
        """A source, after the files that it extends."""
        self._read = []
        if isinstance(source, Mapping):
            self._add(read_mapping(source, label, None, self.problems), "", ())
        else:
            self._add_file(source, Node(None, source, None), (), ())
        self.names = {layer.file: name for layer in self._read} | self.names
        return self._read

    def _add(self, layer: Node, folder: str, chain: tuple[str, ...]) -> None:
        for extends in layer.along(("extends",)):
            for index, entry in extends.children().items():
                if isinstance(entry.value, str) and entry.value.strip():
                    file = str(Path(folder, entry.value))
                    self.extended.add(file)
                    self._add_file(file, layer, ("extends", index), chain)
        self._read.append(layer)

    def _add_file(self, file: str, parent: Node, path: KeyPath, chain: tuple[str, ...]) -> None:
        """`parent` names the file at `path`; `chain` holds the files that are waiting for this one."""
        if "\0" in file:
            self._fail(parent.problem(path, "The path holds a NUL character.", "Remove it."))
        elif (real := os.path.realpath(file)) in chain:
            self._fail(parent.problem(path, f"`{file}` extends itself, in a cycle.", "Remove this entry."))
        elif real in self._seen:
            self.files.append(file)
        elif len(self._seen) == MAX_FILES:
            self._fail(parent.problem(path, f"The spec has more than {MAX_FILES} files.", "Combine some."))
        else:
            self._seen.add(real)
            self.files.append(file)
            try:
                layer = self._tree(file)
            except OSError as error:
                self._fail(
                    parent.problem(path, f"Cannot read `{file}`: {error.strerror}.", "Check the path.")
                )
            except SpecError as error:
                self._fail(*error.problems)
            else:
                self._add(layer, os.path.dirname(file), (*chain, real))

    def _tree(self, file: str) -> Node:
        if (key := os.path.abspath(file)) not in self.as_read:
            tree = read_file(file, self.problems)
            if not tree.value:
                raise SpecError(
                    [tree.problem((), "The file is empty.", "Write `version: 1` to use the defaults.")]
                )
            self.as_read[key] = tree
        return self.as_read[key]

    def _fail(self, *problems: Problem) -> None:
        self.problems += problems
        self.complete = False


def _over(builtin: Sequence[Node], layers: Sequence[Node]) -> Iterator[Node]:
    base = reduce(merge, builtin) if builtin else None
    kinds = [kind for node in base.along(("trusted",)) for kind in node.children()] if base else []
    for layer in layers:
        grown = layer
        for path in (*_GROWING, *(("trusted", kind) for kind in kinds)):
            writes_nowhere = path == ("files", "write_roots") and _list_at(layer, path) == []
            if base and not writes_nowhere and (items := _list_at(base, path)):
                grown = _after(items, grown, path)
        yield grown


def _without_lone_pins(layer: Node, stack: Sequence[Node]) -> Node:
    """A pin alone is no manifest, so a tool that no other layer names is unknown."""
    if not layer.file.endswith(PINS_SUFFIX) or (pins := layer.children().get("tools")) is None:
        return layer
    others = (tools for other in stack if other is not layer for tools in other.along(("tools",)))
    named = {name for tools in others for name in tools.children()}
    kept = {name: pin for name, pin in pins.children().items() if name in named or "effect" in pin.children()}
    if len(kept) == len(pins.children()):
        return layer
    return layer._replace(value=layer.children() | {"tools": pins._replace(value=kept)})


def _locked_items(stack: Sequence[Node]) -> dict[KeyPath, list[Node]]:
    """The lists of which the last layer locks each item, as with `files.deny.*`."""
    names = [str(entry.value) for entry in _list_at(stack[-1], ("locked",)) or ()]
    paths = [split(name)[:-1] for name in names if name.endswith(".*")]
    return {path: items for path in paths if (items := _list_at(reduce(merge, stack), path))}


def _list_at(node: Node, path: KeyPath) -> list[Node] | None:
    nodes = [*node.along(path)]
    value = nodes[-1].value if len(nodes) == len(path) else None
    return value if isinstance(value, list) else None


def _after(items: list[Node], layer: Node, path: KeyPath) -> Node:
    """If `layer` has a list at `path`, it comes after `items` and does not repeat them."""
    own = _list_at(layer, path)
    if own is None:
        return layer
    known = [(item.plain(), os.path.dirname(item.file)) for item in items]
    new = [item for item in own if (item.plain(), os.path.dirname(item.file)) not in known]
    return replaced(layer, path, items + new)


def replaced(node: Node, path: KeyPath, items: list[Node] | None) -> Node:
    """`node` with `items` in place of the list at `path`. None removes whatever is there."""
    if not path:
        return node._replace(value=items)
    if not isinstance(node.value, dict) or path[0] not in node.value:
        return node
    entries = node.children() | {path[0]: replaced(node.children()[path[0]], path[1:], items)}
    if items is None and len(path) == 1:
        del entries[path[0]]
    return node._replace(value=entries)


def merge(earlier: Node, later: Node, path: KeyPath = ()) -> Node:
    """Mappings merge key by key, and any other value replaces the earlier one.

    So does the value of a manifest key: half of one schema joined to half of another describes no tool.
    Locks add up.
    """
    if (
        path in (("locked",), ("unlocked",))
        and isinstance(earlier.value, list)
        and isinstance(later.value, list)
    ):
        return later._replace(value=earlier.value + later.value)
    manifest_key = len(path) == 3 and path[0] == "tools"
    if manifest_key or not (isinstance(earlier.value, dict) and isinstance(later.value, dict)):
        return later
    entries = dict(earlier.value)
    for key, node in later.value.items():
        entries[key] = merge(entries[key], node, (*path, key)) if key in entries else node
    return later._replace(value=entries)
