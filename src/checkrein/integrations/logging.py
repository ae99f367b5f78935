"""Masks personal data and secrets in the records of the standard `logging` module."""

import logging
import os
import traceback
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from checkrein.core.errors import StoreError
from checkrein.integrations.masking import WITHHELD, masked_fields, masked_text, or_else
from checkrein.runtime.guard import Guard

_STANDARD = frozenset(vars(logging.LogRecord("", 0, "", 0, "", None, None)))
_OWN_SOURCE = f"{Path(__file__).parent.parent}{os.sep}"


class MaskingFilter(logging.Filter):
    """Add it to a handler: a logger's filters do not see its children's records. It changes the record."""

    def __init__(self, guard: Guard) -> None:
        super().__init__()
        self._guard = guard
        # Masking reads the vault, and a migration logs while it has the store locked. So that comes first.
        with suppress(StoreError):
            guard.store.read(lambda session: None)

    def filter(self, record: logging.LogRecord) -> bool:
        # Checkrein's own records hold no content, and some are written under locks that masking needs.
        if record.pathname.startswith(_OWN_SOURCE) and record.name.partition(".")[0] == "checkrein":
            return True
        guard, fields = self._guard, vars(record)
        if type(record.msg) is dict and not record.args:
            record.msg = masked_fields(guard, record.msg)
        else:
            record.msg, record.args = or_else(lambda: self._message(record), (WITHHELD, ()))
        # A live exception cannot be masked: its frames and its chain hold the original values.
        if raised := record.exc_info:
            record.exc_info = None
            record.exc_text = or_else(lambda: "".join(traceback.format_exception(*raised)).rstrip(), WITHHELD)
        record.exc_text = record.exc_text and masked_text(guard, record.exc_text)
        record.stack_info = record.stack_info and masked_text(guard, record.stack_info)
        extras = {name: fields.pop(name) for name in list(fields) if name not in _STANDARD}
        fields.update(masked_fields(guard, extras))
        return True

    def _message(self, record: logging.LogRecord) -> tuple[str, Any]:
        """The arguments are masked for the names of their fields, and then the whole line for its context."""
        template, args = str(self._argument(record.msg)), record.args or ()
        args = tuple(map(self._argument, args)) if isinstance(args, tuple) else self._guard.mask(args)
        line = str(record.msg) % args if args else template
        masked: str = self._guard.mask(line)
        # Some formatters read the arguments, and some services group by the template.
        plain = type(args) is tuple and all(isinstance(arg, str | int | float | None) for arg in args)
        return (template, args) if plain and masked == line and template == record.msg else (masked, ())

    def _argument(self, value: Any) -> Any:
        """Numbers and other objects are masked as they print, in the line."""
        is_data = isinstance(value, str | dict | list | tuple | BaseModel) or is_dataclass(value)
        return self._guard.mask(value) if is_data else value
