"""Reads a host's settings and transcripts. A file that is missing or damaged says nothing."""

import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from checkrein.gateway.hooks.hosts.common import Json

_FIRST_ROWS = 200


def setting(file: str, *keys: str) -> Any:
    """The value under these keys in a JSON or TOML file, or None."""
    with suppress(OSError, ValueError, RecursionError, KeyError, TypeError):
        if os.path.isfile(file):
            with open(file, "rb") as stream:
                value = tomllib.load(stream) if file.endswith(".toml") else json.load(stream)
            for key in keys:
                value = value[key]
            return value
    return None


def first_rows(raw: Json) -> Iterator[Json]:
    """The start of the event's transcript, which the host may not have written yet."""
    file = raw.get("transcript_path")
    if isinstance(file, str) and os.path.isfile(file):
        with suppress(OSError, ValueError, RecursionError), open(file, "rb") as stream:
            rows = map(json.loads, islice(stream, _FIRST_ROWS))
            yield from (row for row in rows if isinstance(row, dict))
