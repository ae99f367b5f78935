"""The pipeline's step that gives the final arguments: placeholders restored, and text cleaned."""

import posixpath
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson

from checkrein.content.cleaning import clean
from checkrein.content.placeholders import PLACEHOLDER, Hidden, Placeholders, Source
from checkrein.content.shapes import map_scalars
from checkrein.core.call import Call
from checkrein.core.decision import Reason
from checkrein.core.values import copy_arguments
from checkrein.spec.models import Manifest

_HAS_PLACEHOLDER = re.compile(PLACEHOLDER.pattern.encode()).search
_PATH_ARGUMENTS = ("path", "file_path", "filepath", "filename", "file")

_STRAY = Reason.deny(
    "content.placeholder",
    "An argument holds a placeholder that cannot be restored there, so the tool would get the mask.",
    suggestion="Leave it out, or list the argument and the kind under the tool's `restores`.",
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
        self._only_saves = not (manifest.egress or manifest.publishes) and {*targets.values()} <= {"path"}

    def source(self, args: dict[str, Any]) -> Source | None:
        """The file that a call is about, if it names exactly one."""
        paths = [args[name] for name in self._paths if name in args]
        if len(paths) != 1 or type(paths[0]) is not str:
            return None
        others = {
            name: value for name, value in args.items() if name not in self._paths and len(str(value)) < 200
        }
        return {"server": self._server, "path": posixpath.normpath(paths[0]), "args": others}

    def apply(self, call: Call, known: Placeholders) -> Sequence[Reason]:
        """Change the call's arguments. Doing so twice changes nothing more."""
        manifest, acts = self._manifest, self._manifest.effect != "read"
        if (
            acts
            and known.spoilt
            and (file := self.source(call.args))
            and any(_same(file, read) for read in known.spoilt)
        ):
            return (_SPOILT,)
        hidden = _HAS_PLACEHOLDER(call.encoded)
        if not (hidden or manifest.clean):
            return ()
        args, file = dict(call.args), self.source(call.args) if acts and self._only_saves else None
        for name, value in call.args.items():
            args[name] = map_scalars(value, partial(self._restored, known, file, name), name)
        for path, how in manifest.clean.items():
            if (name := path.partition(".")[0]) in args:
                args[name] = map_scalars(args[name], partial(_cleaned, path, how), name)
        call.args, call.encoded = copy_arguments(args)
        return (_STRAY,) if acts and _HAS_PLACEHOLDER(call.encoded) else ()

    def _restored(self, known: Placeholders, file: Source | None, argument: str, key: str, item: Any) -> Any:
        def value(name: str) -> Any:
            hidden = known.by_name.get(name)
            if hidden and hidden.tokenized and self._receives(argument, key, hidden):
                return hidden.value
            read = (
                next((read for read in hidden.sources if _same(file, read)), None)
                if hidden and file
                else None
            )
            if hidden is None or read is None:
                return name
            return (
                orjson.dumps(str(hidden.value)).decode()[1:-1]
                if "json" in read and item != name
                else hidden.value
            )

        if type(item) is not str:
            return item
        return (
            value(item)
            if PLACEHOLDER.fullmatch(item)
            else PLACEHOLDER.sub(lambda found: str(value(found[0])), item)
        )

    def _receives(self, argument: str, key: str, hidden: Hidden) -> bool:
        return any(
            hidden.kind in kinds and _is_at(path, argument, key) for path, kinds in self._restores.items()
        )


def _is_at(path: str, argument: str, key: str) -> bool:
    first, *rest = path.split(".")
    return first == argument and rest[-1:] in ([], [key])


def _cleaned(path: str, how: Any, key: str, item: Any) -> Any:
    return clean(item, how) if type(item) is str and _is_at(path, path.partition(".")[0], key) else item


def _same(write: Source, read: Source) -> bool:
    """Whether a write goes where a read came from: the same path, and the same repository, branch and so on."""
    agree = all(write["args"].get(name, value) == value for name, value in read["args"].items())
    return agree and (write["server"], write["path"]) == (read["server"], read["path"])
