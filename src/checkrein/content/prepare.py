"""Gives a call its final arguments: placeholders restored, and text cleaned."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from checkrein.content.cleaning import clean
from checkrein.content.placeholders import PLACEHOLDER, Hidden, Placeholders, Source
from checkrein.content.shapes import map_scalars
from checkrein.core.action import Action
from checkrein.core.decision import Reason
from checkrein.core.values import copy_arguments, strings
from checkrein.spec.models import Manifest

_HAS_PLACEHOLDER = re.compile(PLACEHOLDER.pattern.encode()).search
# A model may drop or escape the brackets, and what is left is still a mask.
_BARE = re.compile(rb"_[0-9a-f]{12}")
_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\\n]++|\\.)*+"?|{PLACEHOLDER.pattern}')
_PATH_ARGUMENTS = ("path", "file_path", "filepath", "filename", "file")

_STRAY = Reason.deny(
    "content.placeholder",
    "An argument holds a placeholder that cannot be restored there, so the tool would get the mask.",
    suggestion="Leave it out, or list the argument and the kind under the tool's `restores`.",
)
_UNRESTORED = Reason.deny(
    "content.placeholder",
    "This tool may not be given the value behind a placeholder, so it would look for the placeholder itself.",
    suggestion="Ask by something else, or list the argument and the kind under the tool's `restores`.",
)
_SPOILT = Reason.deny(
    "content.partial_file",
    "Part of this file was withheld when it was read, so writing it could lose that part.",
    suggestion="Write to another file, or use `mask` instead of a treatment that cannot be undone.",
)


class Prepare:
    def __init__(self, name: str, manifest: Manifest) -> None:
        self._manifest, self._server = manifest, name.rpartition("__")[0]
        targets = manifest.targets or {}
        self._restores = (
            {name: [kind] for name, kind in targets.items()}
            if manifest.restores is None
            else manifest.restores
        )
        self._paths = [name for name, kind in targets.items() if kind == "path"] or _PATH_ARGUMENTS
        # A secret goes back into a file only by a tool that could not be sending it anywhere else.
        declared = manifest.targets is not None or manifest.egress is False
        sends = manifest.egress or manifest.publishes
        self._only_saves = declared and not sends and {*targets.values()} <= {"path"}

    def source(self, args: dict[str, Any]) -> Source | None:
        """The file that a call is about, if it names exactly one."""
        paths = [args[name] for name in self._paths if name in args]
        if len(paths) != 1 or type(paths[0]) is not str:
            return None
        others = {
            name: value for name, value in args.items() if name not in self._paths and len(str(value)) < 200
        }
        return {"server": self._server, "path": posixpath.normpath(paths[0]), "args": others}

    def apply(self, call: Action, known: Placeholders) -> Action:
        """The call with its final arguments, or with a `fault`. Doing so twice changes nothing more."""
        manifest, acts = self._manifest, self._manifest.effect != "read"
        if (
            acts
            and known.spoilt
            and (file := self.source(call.args))
            and any(_may_be_same(file, read) for read in known.spoilt)
        ):
            return call._replace(fault=_SPOILT)
        if _HAS_PLACEHOLDER(call.encoded):
            file = self.source(call.args) if acts and self._only_saves else None
            call = _changed(call, partial(self._restored, known, file))
            if not acts and self._reads_placeholder(call.args, known):
                return call._replace(fault=_UNRESTORED)
        if acts and _holds_mask(call.encoded, known):
            return call._replace(fault=_STRAY)
        for path, how in manifest.clean.items():
            call = _changed(call, partial(_cleaned, path, how))
        return call

    def _restored(self, known: Placeholders, file: Source | None, argument: str, key: str, item: Any) -> Any:
        def value(name: str) -> tuple[Any, bool]:
            """What goes in its place, and whether that is read from JSON text."""
            hidden = known.by_name.get(name)
            if hidden and file and (read := next((one for one in hidden.sources if _same(file, one)), None)):
                return hidden.value, "json" in read
            received = hidden and hidden.tokenized and self._receives(argument, key, hidden)
            return hidden.value if hidden and received else name, False

        def text(name: str, *, quoted: bool) -> str:
            real, in_json = value(name)
            return orjson.dumps(str(real)).decode()[1:-1] if in_json and quoted else str(real)

        def written(found: re.Match[str]) -> str:
            real, in_json = value(found[0][1:-1])
            if in_json:  # a number was quoted only to hold its mask
                return orjson.dumps(real).decode()
            return PLACEHOLDER.sub(lambda name: text(name[0], quoted=found[0][0] == '"'), found[0])

        if type(item) is not str:
            return item
        return value(item)[0] if PLACEHOLDER.fullmatch(item) else _STRING_OR_PLACEHOLDER.sub(written, item)

    def _reads_placeholder(self, args: dict[str, Any], known: Placeholders) -> bool:
        """Whether a read is handed a stand-in for its subject. A mask within a longer text is only quoted.

        An argument that `restores` lists with no kinds takes placeholders as they are.
        """
        return any(
            (hidden := known.by_name.get(name)) and (hidden.tokenized or name == text)
            for argument, value in args.items()
            if self._restores.get(argument) != []
            for text in strings(value)
            for name in PLACEHOLDER.findall(text)
        )

    def _receives(self, argument: str, key: str, hidden: Hidden) -> bool:
        return any(
            hidden.kind in kinds and _is_at(path, argument, key) for path, kinds in self._restores.items()
        )


def _changed(call: Action, change: Callable[[str, str, Any], Any]) -> Action:
    args = {name: map_scalars(value, partial(change, name), name) for name, value in call.args.items()}
    args, encoded = copy_arguments(args)
    return call._replace(args=args, encoded=encoded)


def _holds_mask(encoded: bytes, known: Placeholders) -> bool:
    endings = {f"{ending.decode()}]" for ending in _BARE.findall(encoded)}
    return bool(endings) and (
        _HAS_PLACEHOLDER(encoded) is not None or any(name[-14:] in endings for name in known.by_name)
    )


def _is_at(path: str, argument: str, key: str) -> bool:
    first, *rest = path.split(".")
    return path == argument or (first == argument and rest[-1:] in ([], ["*"], [key]))


def _cleaned(path: str, how: Any, argument: str, key: str, item: Any) -> Any:
    return clean(item, how) if type(item) is str and key and _is_at(path, argument, key) else item


def _may_be_same(write: Source, read: Source) -> bool:
    """Like `_same`, but a relative path may be the end of a longer one."""
    short, long = sorted((write["path"], read["path"]), key=len)
    return _same(write | {"path": read["path"]} if long.endswith(f"/{short}") else write, read)


def _same(write: Source, read: Source) -> bool:
    """Whether a write goes where a read came from: the same path, and the same repository, branch and so on."""
    agree = all(write["args"].get(name, value) == value for name, value in read["args"].items())
    return agree and (write["server"], write["path"]) == (read["server"], read["path"])
