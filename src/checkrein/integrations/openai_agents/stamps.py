"""The run id that the SDK's history carries when the application names no thread."""

import re
from collections.abc import Iterable
from uuid import uuid4

from checkrein.model.wire.items import Json

# Where a reply carries the id of a run that has no thread. Providers are never sent `provider_data`.
STAMP = "checkrein_run"
_MADE_ID = re.compile("openai-agents-[0-9a-f]{32}")


def new_id() -> str:
    return f"openai-agents-{uuid4().hex}"


def is_made(id_: object) -> bool:
    return isinstance(id_, str) and bool(_MADE_ID.fullmatch(id_))


def stamped_id(entries: Iterable[Json]) -> str | None:
    """A client may have sent this history, so it can name only an id that `new_id` made."""
    for entry in entries:
        if is_made(found := (entry.get("provider_data") or {}).get(STAMP)):
            return str(found)
    return None


def unstamped(entry: Json) -> Json:
    if STAMP in (data := entry.get("provider_data") or {}):
        entry = {key: value for key, value in entry.items() if key != "provider_data"}
        if rest := {key: value for key, value in data.items() if key != STAMP}:
            entry["provider_data"] = rest
    return entry
