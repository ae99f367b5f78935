"""The rules that `checkrein allow` has written: one file in the state folder, which no tool may touch."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from checkrein.confine.descriptors import replace_file
from checkrein.core.errors import UsageError
from checkrein.store import Store
from checkrein.store.sqlite import state_folder

EXCEPTIONS = "network.exceptions"


class Rule(NamedTuple):
    """One entry of a list in the spec. Under `network.exceptions`, `value` is `HOST:PORT`."""

    setting: str
    value: str

    def __str__(self) -> str:
        return f"{self.setting}: {json.dumps(self.value, ensure_ascii=False)}"


@dataclass(frozen=True, slots=True)
class Allowance:
    """The rules that answer one question. With no `project`, they hold in all."""

    id: str
    project: str | None
    rules: tuple[Rule, ...]


def as_layer(rules: Iterable[Rule]) -> dict[str, Any]:
    layer: dict[str, Any] = {}
    for setting, value in dict.fromkeys(rules):
        section, _, key = setting.partition(".")
        if setting == EXCEPTIONS:
            host, _, port = value.rpartition(":")
            entry = {"hosts": [host.strip("[]")], "ports": [int(port)], "surfaces": ["tools"]}
            layer.setdefault(section, {}).setdefault(key, {})[value] = entry
        else:
            layer.setdefault(section, {}).setdefault(key, []).append(value)
    return layer


class AllowedFile:
    """A database has no folder, so the user's default state folder then holds the file."""

    def __init__(self, store: Store) -> None:
        self.path: Path = (getattr(store.backend, "folder", None) or state_folder("")) / "allowed.json"

    def read(self) -> list[Allowance]:
        try:
            document = json.loads(self.path.read_bytes())
            if document["version"] != 1:
                raise ValueError
            found = [
                Allowance(one["id"], one["project"], tuple(Rule(*rule) for rule in one["rules"]))
                for one in document["allowed"]
            ]
            as_layer(rule for one in found for rule in one.rules)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (ValueError, LookupError, TypeError, AttributeError):
            raise UsageError(
                f"{self.path} is not as `checkrein allow` wrote it. Mend or delete it."
            ) from None
        return found

    def rules_for(self, project: str) -> list[Rule]:
        return [rule for one in self.read() if one.project in (None, project) for rule in one.rules]

    def add(self, new: Allowance) -> None:
        """It takes the place of an earlier answer to the same question."""
        with self._editing() as entries:
            entries[:] = [*(one for one in entries if one.id != new.id), new]

    def remove(self, id: str) -> Allowance:
        with self._editing() as entries:
            if (found := next((one for one in entries if one.id == id), None)) is None:
                raise UsageError("Nothing is allowed under this id. `checkrein allow --list` shows the ids.")
            entries.remove(found)
        return found

    @contextmanager
    def _editing(self) -> Iterator[list[Allowance]]:
        import fcntl  # only POSIX has it, and the server imports this module everywhere

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield (entries := self.read())
            text = json.dumps({"version": 1, "allowed": [*map(asdict, entries)]}, indent=2)
            replace_file(folder, self.path.name, f"{text}\n".encode())
            self.path.chmod(0o600)
        finally:
            os.close(folder)
