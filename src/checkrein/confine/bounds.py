"""Compiles the spec's `files` settings, and each agent's narrower ones, into resolved roots and globs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from checkrein.confine.globs import PathGlob, glob_for
from checkrein.confine.places import absolute, prefixes, resolve, within
from checkrein.core.decision import Reason, Verdict
from checkrein.core.errors import SpecError
from checkrein.spec.confine import Files
from checkrein.spec.load import Spec
from checkrein.spec.nodes import KeyPath

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Roots:
    """The allowed folders, as `prefixes` or None for anywhere, and the reason given for a path outside them."""

    folders: tuple[str, ...] | None
    outside: Reason

    def hold(self, path: str) -> bool:
        return self.folders is None or within(path, self.folders)


@dataclass(frozen=True, slots=True)
class FileBounds:
    """One agent's file rules. Relative paths begin at `start`."""

    start: str
    read: Roots
    write: Roots
    deny: tuple[tuple[PathGlob, Reason], ...]
    max_read_bytes: int
    read_only: tuple[tuple[PathGlob, Reason], ...] = ()
    scratch: tuple[str, ...] = ()
    allow: tuple[PathGlob, ...] = ()
    own_deny: tuple[
        tuple[PathGlob, Reason], ...
    ] = ()  # an agent's part of `deny`, which `allow` does not lift

    def in_scratch(self, real: str) -> bool:
        """Whether the path is scratch space. A scratch subfolder that holds the first root does not count."""
        return any(
            real.startswith(folder)
            and not within(self.start, (f"{folder}{real[len(folder) :].partition('/')[0]}/",))
            for folder in self.scratch
        )

    def rooted(self) -> "FileBounds":
        """These rules, with `start` as the only root if the spec names none. For `run.files` and the sandbox."""
        if self.read.folders is not None:
            return self
        here = prefixes([self.start])
        write = here if self.write.folders is None else self.write.folders
        read = tuple(dict.fromkeys(here + write))
        return replace(self, read=replace(self.read, folders=read), write=replace(self.write, folders=write))


def bounds_by_agent(spec: Spec) -> dict[str | None, FileBounds]:
    files = spec.settings.files
    read = Reason.deny(
        "files.outside_roots",
        "The path is outside the folders that may be read.",
        suggestion="Use a path inside them, or add its folder under `files.roots`.",
    )
    if files.outside_reads == "ask":
        read = replace(read, verdict=Verdict.ASK)
    lists = [f"`files.{key}`" for key in ("roots", "write_roots") if getattr(files, key) is not None]
    write = Reason.ask(
        "files.outside_write",
        "The path is outside the folders that may be written.",
        suggestion=f"Use a path inside them, or add its folder under {' and '.join(lists) or '`files.roots`'}.",
    )
    anywhere = FileBounds(spec.folder, Roots(None, read), Roots(None, write), (), files.max_read_bytes)
    shared = replace(
        _narrowed(anywhere, files, spec, ("files",)),
        read_only=tuple(
            (_read(glob_for, pattern, spec, key), _read_only(spec.locate(*key)))
            for index, pattern in enumerate(files.read_only)
            for key in [("files", "read_only", index)]
        ),
        allow=tuple(
            _read(partial(glob_for, follow_links=False), pattern, spec, ("files", "allow", index))
            for index, pattern in enumerate(files.allow)
        ),
        own_deny=(),
        scratch=prefixes(
            _read(_real, folder, spec, ("files", "scratch", index))
            for index, folder in enumerate(files.scratch)
        ),
    )
    return {None: shared} | {
        name: _narrowed(shared, agent.files, spec, ("agents", name, "files"))
        for name, agent in spec.settings.agents.items()
        if agent.files
    }


def _narrowed(outer: FileBounds, files: Files, spec: Spec, key: KeyPath) -> FileBounds:
    read = _roots(outer.read, files.roots, spec, (*key, "roots"))
    write = _roots(_readable(outer.write, read), files.write_roots, spec, (*key, "write_roots"))

    given = files.model_fields_set
    if files.outside_writes == "deny":
        write = replace(write, outside=replace(write.outside, verdict=Verdict.DENY))
    elif "outside_writes" in given and write.outside.verdict is Verdict.DENY:
        raise _widens(spec, (*key, "outside_writes"))
    limit = files.max_read_bytes if "max_read_bytes" in given else outer.max_read_bytes
    if limit > outer.max_read_bytes:
        raise _widens(spec, (*key, "max_read_bytes"))

    deny = [
        (_read(glob_for, pattern, spec, (*key, "deny", index)), _denied(spec.locate(*key, "deny", index)))
        for index, pattern in enumerate(files.deny)
    ]
    start = (read.folders[0][:-1] or "/") if read.folders else outer.start
    scratch = outer.scratch if files.roots is None and files.write_roots is None else ()
    allow = outer.allow if files.roots is None else ()
    return FileBounds(
        start, read, write, (*outer.deny, *deny), limit, outer.read_only, scratch, allow, (*deny,)
    )


def _roots(outer: Roots, written: list[str] | None, spec: Spec, key: KeyPath) -> Roots:
    if written is None:
        return outer
    folders = [_read(_real, folder, spec, (*key, index)) for index, folder in enumerate(written)]
    for index, folder in enumerate(folders):
        if not outer.hold(folder):
            raise _widens(spec, (*key, index))
    return Roots(prefixes(folders), replace(outer.outside, location=spec.locate(*key)))


def _readable(write: Roots, read: Roots) -> Roots:
    """The part of the write roots that may be read."""
    if read.folders is None:
        return write
    both = [*filter(write.hold, read.folders), *filter(read.hold, write.folders or ())]
    location = write.outside.location or read.outside.location
    return Roots(tuple(dict.fromkeys(both)), replace(write.outside, location=location))


def _real(path: str, folder: str) -> str:
    return resolve(absolute(path, folder)).real


def _read(reader: Callable[[str, str], T], text: str, spec: Spec, key: KeyPath) -> T:
    try:
        return reader(text, spec.folder_of(*key))
    except ValueError as error:
        raise SpecError([spec.problem(key, str(error), "Check the path.")]) from None


def _widens(spec: Spec, key: KeyPath) -> SpecError:
    suggestion = "Write roots lie within `roots`, and an agent's `files` within the spec's."
    return SpecError([spec.problem(key, "This reaches past the bounds that it should narrow.", suggestion)])


def _read_only(location: str | None) -> Reason:
    return Reason.deny(
        "files.read_only",
        "The path may be read, but not changed.",
        suggestion="Ask the user to make this change, or to list it under `files.allow`.",
        location=location,
    )


def _denied(location: str | None) -> Reason:
    return Reason.deny(
        "files.denied",
        "The path matches a deny glob.",
        suggestion="Do without this file, or list it under `files.allow`.",
        location=location,
    )
