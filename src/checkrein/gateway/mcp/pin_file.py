"""Writes pins to a layer of their own, beside the spec that extends it."""

import os
from collections.abc import Collection, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

from checkrein.confine.descriptors import replace_path
from checkrein.core.errors import Problem, SpecError, UsageError
from checkrein.gateway.mcp.survey import Compared
from checkrein.model.wire.items import Definition
from checkrein.review.conversations import Conversation
from checkrein.review.draft import Drafted, draft_manifests, dump_yaml, to_yaml
from checkrein.runtime.mcp.pins import differences
from checkrein.spec.digest import definition_digest
from checkrein.spec.load import Spec, load_spec, trial_settings
from checkrein.spec.nodes import Node
from checkrein.spec.reader import read_file

_HEADER = """\
# Written by `checkrein tools pin`. The manifests of new tools are guesses: review them.
# After an edit, pin again to renew the digest. That keeps your keys, and the comments right above a tool.
version: 1

tools:
"""


class PinFile:
    def __init__(self, spec: Spec, spec_path: Path) -> None:
        self._spec, self._spec_path = spec, spec_path
        self.path = spec_path.with_name(f"{spec_path.stem}.tools.yaml")
        self._entries: dict[str, Drafted] = {}
        self._extended = os.path.realpath(self.path) in map(os.path.realpath, spec.files)
        if self._extended:
            self._entries = _entries(self.path)
        elif self.path.exists() or "extends" in _read(spec_path).children():
            # Editing a list in place could lose the comments in it.
            if not self.path.exists():
                replace_path(self.path, to_yaml([], _HEADER).encode())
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
            elif fault := self._add(tool.live):
                left_out[tool.name] = fault
            else:
                pinned.append(tool.name)
        if pinned:
            self._save()
        return left_out

    def _add(self, live: Definition) -> str | None:
        name, settings = live.name, self._spec.settings
        if manifest := settings.tools.get(name):
            for key in (*differences(live, manifest), *(["digest"] if manifest.digest else [])):
                if self._is_outranked(name, key):
                    place = self._spec.locate("tools", name, key)
                    return f"Its `{key}` is written at {place}. Remove it there, and pin again."
            # With an `effect`, the entry still loads once the tool's pack or server is gone.
            entry = self._entries.get(name) or Drafted(name, {"effect": manifest.effect}, [])
            whole = manifest.model_dump(by_alias=True, exclude_defaults=True)
        else:
            (entry,) = draft_manifests([Conversation([], [live])])
            whole = entry.manifest or {}
        definition = {"description": live.description, "schema": live.schema}
        try:
            trial = trial_settings({"intents": settings.intents, "tools": {name: whole | definition}})
        except SpecError as error:
            return f"Its definition does not load. {error.problems[0].message}"
        digest = definition_digest(name, trial.tools[name])
        self._entries[name] = Drafted(
            name, (entry.manifest or {}) | definition | {"digest": digest}, entry.notes
        )
        return None

    def _is_outranked(self, name: str, key: str) -> bool:
        """Whether another layer states the key."""
        manifest = self._spec.settings.tools[name]
        if ("args_schema" if key == "schema" else key) not in manifest.model_fields_set:
            return False
        file = (self._spec.locate("tools", name, key) or "").rpartition(":")[0]
        return os.path.realpath(file) != os.path.realpath(self.path)

    def _save(self) -> None:
        """Both files stay as they were unless the result loads."""
        new = {self.path: to_yaml(self._entries.values(), _HEADER).encode()}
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


def _entries(path: Path) -> dict[str, Drafted]:
    root, lines = _read(path), path.read_text("utf-8-sig").split("\n")
    if others := root.children().keys() - {"version", "tools"}:
        raise UsageError(f"{path} is rewritten by `tools pin`. Move `{min(others)}` to the spec first.")
    entries = {}
    for tools in root.along(("tools",)):
        for name, node in tools.children().items():
            above = (line.strip() for line in reversed(lines[: (node.line or 1) - 1]))
            notes = [line[1:].strip() for line in takewhile(lambda line: line.startswith("#"), above)]
            manifest: dict[str, Any] = node.plain()
            entries[name] = Drafted(name, manifest, notes[::-1])
    return entries


def _read(path: Path) -> Node:
    problems: list[Problem] = []  # none, since the spec has loaded
    return read_file(str(path), problems)
