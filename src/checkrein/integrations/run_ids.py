"""Run ids for conversations that the application has not named, carried in the framework's history."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from uuid import uuid4


class RunIds:
    """A client may have written the history, so it can name only a generated id, never a thread's run."""

    FIELD = "checkrein_run"

    def __init__(self, framework: str) -> None:
        self._prefix = f"{framework}-"
        self._pattern = re.compile(re.escape(self._prefix) + "[0-9a-f]{32}")

    def new(self) -> str:
        return self._prefix + uuid4().hex

    def is_generated(self, id_: object) -> bool:
        return isinstance(id_, str) and bool(self._pattern.fullmatch(id_))

    def carried_or_new(self, metadata: Iterable[Mapping[str, Any]]) -> str:
        """The first generated id in these messages' metadata, or else a new one."""
        named = (one.get(self.FIELD) for one in metadata)
        return next(filter(self.is_generated, named), None) or self.new()
