"""Writes two layers beside the spec: the manifests to review, and under them the definitions and digests."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from checkrein.confine.descriptors import replace_path
from checkrein.core.errors import SpecError, UsageError
from checkrein.gateway.mcp.review_file import Line, in_order, read_review, review_text
from checkrein.gateway.mcp.survey import Compared
from checkrein.model.wire.items import Definition
from checkrein.review.draft import draft_tool, dump_yaml
from checkrein.runtime.mcp.pins import differences
from checkrein.spec.digest import definition_digest
from checkrein.spec.layers import PINS_SUFFIX
from checkrein.spec.load import Spec, load_spec, trial_settings
from checkrein.spec.packs import pack_of
from checkrein.spec.reader import read_file

_HEADER = "# Written by `checkrein tools pin`. Do not edit it: `checkrein tools diff` shows what changes.\n"
_PINNED = ("description", "schema", "digest")


class PinFile:
    """`path` is the file to review."""

    def __init__(self, spec: Spec, spec_path: Path) -> None:
        self._spec, self._spec_path = spec, spec_path
        self.path = spec_path.with_name(f"{spec_path.stem}.tools.yaml")
        self._pins_path = spec_path.with_name(spec_path.stem + PINS_SUFFIX)
        self._lines: dict[str, Line] = {}
        self._pins: dict[str, dict[str, Any]] = {}
        self._extended = self._is_loaded(self.path)
        if self._extended:
            self._read()
        elif self.path.exists() or "extends" in read_file(str(spec_path), []).children():
            # Editing a list in place could lose the comments in it.
            if not self.path.exists():
                replace_path(self.path, review_text([], None).encode())
            raise UsageError(f"Add `{self.path.name}` to `extends` in {spec_path}, and run this again.")

    def pin(self, tools: Iterable[Compared], accepted: Collection[str]) -> dict[str, str]:
        """Pin each tool as it is now, and return why the others were left out."""
        left_out, pinned = {}, []
        for tool in tools:
            if tool.live is None or tool.status == "pinned":
                continue
            if tool.injections and tool.name not in accepted:
                left_out[tool.name] = (
                    f"It seems to hold injected instructions ({', '.join(tool.injections)}). "
                    "Read it in `tools diff`; if it is harmless, name it with --accept."
                )
            elif fault := self._add(tool.live, tool.listed):
                left_out[tool.name] = fault
            else:
                pinned.append(tool.name)
        if pinned:
            self._save()
        return left_out

    def lines(self) -> list[Line]:
        return in_order([*self._lines.values(), *self._from_other_layers()])

    def _is_loaded(self, path: Path) -> bool:
        return os.path.realpath(path) in map(os.path.realpath, self._spec.files)

    def _read(self) -> None:
        if self._is_loaded(self._pins_path):
            pins = read_file(str(self._pins_path), []).plain().get("tools", {})
            self._pins = {name: pin for name, pin in pins.items() if name in self._spec.settings.tools}
        self._lines = read_review(self.path, self._pins_path.name)
        for name, line in self._lines.items():
            if pin := {key: line.keys.pop(key) for key in _PINNED if key in line.keys}:
                self._pins[name] = self._pins.get(name, {}) | pin

    def _from_other_layers(self) -> Iterator[Line]:
        settings = self._spec.settings
        for name in self._pins.keys() - self._lines.keys():
            keys = settings.tools[name].model_dump(include={"effect", "targets"}, exclude_none=True)
            pack = pack_of(self._file_of(name, "effect"))
            yield Line(name, keys, source=f"the pack `{pack}`" if pack else "the spec")

    def _add(self, live: Definition, listed: dict[str, Any]) -> str | None:
        name, settings, drafted = live.name, self._spec.settings, None
        if manifest := settings.tools.get(name):
            for key in (*differences(live, manifest), *(["digest"] if manifest.digest else [])):
                if self._is_outranked(name, key):
                    place = self._spec.locate("tools", name, key)
                    return f"Its `{key}` is written at {place}. Remove it there, and pin again."
            whole = manifest.model_dump(by_alias=True, exclude_defaults=True)
        else:
            draft = draft_tool(live, listed)
            whole = {key: value for key, value in (draft.manifest or {}).items() if key not in _PINNED}
            drafted = Line(name, whole, beside=f"? {draft.doubt}" if draft.doubt else "")
        definition = {"description": live.description, "schema": live.schema}
        try:
            trial = trial_settings({"intents": settings.intents, "tools": {name: whole | definition}})
        except SpecError as error:
            return f"Its definition does not load. {error.problems[0].message}"
        self._pins[name] = definition | {"digest": definition_digest(name, trial.tools[name])}
        if drafted:
            self._lines[name] = drafted
        return None

    def _is_outranked(self, name: str, key: str) -> bool:
        """Whether another layer states the key."""
        manifest = self._spec.settings.tools[name]
        if ("args_schema" if key == "schema" else key) not in manifest.model_fields_set:
            return False
        ours = map(os.path.realpath, (self.path, self._pins_path))
        return os.path.realpath(self._file_of(name, key)) not in ours

    def _file_of(self, name: str, key: str) -> str:
        return (self._spec.locate("tools", name, key) or "").rpartition(":")[0]

    def _save(self) -> None:
        """Every file stays as it was unless the result loads."""
        pins = self._pins_path
        if pins.exists() and pins.read_bytes().splitlines()[:1] != _HEADER.encode().splitlines():
            raise UsageError(f"`tools pin` needs the name {pins}, and did not write that file. Rename it.")
        new = {
            pins: (_HEADER + dump_yaml({"version": 1, "tools": self._pins})).encode(),
            self.path: review_text(self.lines(), pins.name).encode(),
        }
        if not self._extended:
            text = self._spec_path.read_bytes()
            line = "\n" + dump_yaml({"extends": [self.path.name]})
            new[self._spec_path] = text + line.replace("\n", "\r\n" if b"\r\n" in text else "\n").encode()
        old = {path: path.read_bytes() for path in new if path.exists()}
        try:
            for path, data in new.items():
                replace_path(path, data)
            load_spec(self._spec_path)
        except (SpecError, OSError) as error:
            for path in new:
                if path not in old:
                    path.unlink(missing_ok=True)
                elif path.read_bytes() != old[path]:
                    replace_path(path, old[path])
            hint = "" if self._extended else f" Create {self.path} with `version: 1`, and extend it by hand."
            raise UsageError(f"Nothing was pinned. {error}{hint}") from None
