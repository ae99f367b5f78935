"""What the formats share in reading the model's answer."""

import secrets
from collections.abc import Sequence
from typing import Any

from checkrein.model.wire import common
from checkrein.model.wire.items import Attachment, Call, Finish, Item, Json, Turn, Usage


class Ids:
    """Gives each call of a turn an id of its own. Some servers send none, or repeat one."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def given(self, call: Json, key: str) -> Json:
        id = common.id_of(call, key)
        if id is None or id in self._taken:
            id = f"call_{secrets.token_hex(12)}"
        self._taken.add(id)
        return {**call, key: id}


def made(text: str, items: list[Item], messages: list[Json], usage: Usage | None, finish: Finish) -> Turn:
    calls = [item for item in items if isinstance(item, Call)]
    attached = [item for item in items if isinstance(item, Attachment)]
    return Turn(text, calls, attached, messages, None if finish == "cut" else usage, finish)


def text_of(blocks: list[Any]) -> str:
    """Text blocks joined as a stream would deliver them."""
    return "".join(map(_text, blocks))


def usage(counts: Json | None, inputs: Sequence[str], outputs: Sequence[str]) -> Usage | None:
    """None unless the counts are believable, so that the caller estimates instead of charging nothing."""
    spent = [[(counts or {}).get(key) or 0 for key in keys] for keys in (inputs, outputs)]
    if not all(isinstance(count, int) and count >= 0 for side in spent for count in side):
        return None
    return Usage(*map(sum, spent)) if any(spent[0]) else None


def _text(block: Any) -> str:
    if isinstance(block, str):
        return block
    key = common.TEXT_KEYS.get(common.type_of(block) or "")
    return str(block.get(key) or "") if key else ""
