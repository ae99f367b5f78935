"""Results that are too long or too old for a prompt. They stay in the run, with their labels, under a handle."""

from typing import Any

from checkrein.content.wrapping import wrap
from checkrein.core.errors import UsageError
from checkrein.core.graph import UNTRUSTED
from checkrein.core.values import as_text, copy_arguments
from checkrein.engine.context import RunContext
from checkrein.engine.entry import note_key
from checkrein.model.history import citable
from checkrein.model.wire.items import Definition, Item, Result

_PREVIEW_CHARS = 1000
_WORTH_COMPACTING = 600
_ANY = "spilled"

PAGING = Definition(
    "checkrein_read_result",
    "Read part of a tool result that was left out of the conversation.",
    {
        "type": "object",
        "properties": {"handle": {"type": "string"}, "offset": {"type": "integer", "minimum": 0}},
        "required": ["handle"],
    },
)


def has_spilled(run: RunContext) -> bool:
    return _ANY in run.state.notes


def shown(run: RunContext, text: str, event: int) -> str:
    """A released result as the model sees it: whole, or else its start and a handle."""
    if len(text) <= run.spec.settings.chat.spill_chars:
        return citable(run, text, event)
    return f"{citable(run, text[:_PREVIEW_CHARS], event)}\nThat is only its start. {_spill(run, text)}"


def compacted(run: RunContext, item: Item, value: Any) -> Any:
    if not isinstance(item, Result) or len(text := as_text(value)) < _WORTH_COMPACTING:
        return value
    return f"An earlier result is left out. {_spill(run, text)}"


def read(run: RunContext, handle: object) -> str:
    with run.lock:
        run.sync()
        if not (isinstance(handle, str) and handle.startswith("result_") and handle in run.state.notes):
            raise UsageError("This run has no result with that handle.")
        return str(run.state.notes[handle])


def page(run: RunContext, arguments: object) -> str:
    """What the paging tool returns. Raises UsageError or Unreadable."""
    args, state, settings = copy_arguments(arguments)[0], run.state, run.spec.settings
    text, start = read(run, args.get("handle")), args.get("offset") or 0
    if type(start) is not int or not 0 <= start < len(text):
        raise UsageError(f"`offset` is a whole number below {len(text)}.")
    end = min(start + settings.chat.spill_chars // 2, len(text))
    part = text[start:end]
    if UNTRUSTED in state.graph.labels:
        marked = wrap(part, settings.content.wrap, source=PAGING.name, warning=bool(state.flagged))
        part = run.mode.pick(marked, part)
    return f"{part}\nCharacters {start} to {end} of {len(text)}."


def _spill(run: RunContext, text: str) -> str:
    handle = note_key("result", run.state.id, text)
    if handle not in run.state.notes:
        run.keep({handle: text, _ANY: True})
    return f"To read all {len(text)} characters, call `{PAGING.name}` with the handle {handle}."
