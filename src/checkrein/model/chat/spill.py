"""Results that are too long or too old for a prompt. They stay in the run, with their labels, under a handle."""

from typing import TYPE_CHECKING, Any

from checkrein.content.wrapping import wrap
from checkrein.core.errors import UsageError
from checkrein.core.graph import UNTRUSTED
from checkrein.core.values import as_text, copy_arguments
from checkrein.model.chat import notes
from checkrein.model.wire.items import Definition, Item, Result
from checkrein.runtime.repeats import hidden_again

if TYPE_CHECKING:
    from checkrein.runtime.run import Run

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


def has_spilled(run: "Run") -> bool:
    return _ANY in run.history.notes


def shown(run: "Run", value: Any, event: int, label: str = "") -> str:
    """A released result as the model sees it, under the `label` by which it can be cited."""
    text, above = hidden_again(run, as_text(value), "result"), f"{label}\n" if label else ""
    if len(text) <= run.pipeline.tools.spec.settings.chat.spill_chars:
        return above + run.render(text, event=event)
    start = run.render(text[:_PREVIEW_CHARS], event=event)
    return f"{above}{start}\nThat is only its start. {_spill(run, text)}"


def compacted(run: "Run", item: Item, value: Any) -> Any:
    if not isinstance(item, Result) or len(text := as_text(value)) < _WORTH_COMPACTING:
        return value
    return f"An earlier result is left out. {_spill(run, text)}"


def read(run: "Run", handle: object) -> str:
    with run.history.lock:
        run.pipeline.recorder.sync(run.history)
        if not (isinstance(handle, str) and handle.startswith("result_") and handle in run.history.notes):
            raise UsageError("This run has no result with that handle.")
        return str(run.history.notes[handle])


def page(run: "Run", arguments: object) -> str:
    """What the paging tool returns. Raises UsageError or Unreadable."""
    args, history, settings = copy_arguments(arguments)[0], run.history, run.pipeline.tools.spec.settings
    text, start = read(run, args.get("handle")), args.get("offset") or 0
    if type(start) is not int or not 0 <= start < len(text):
        raise UsageError(f"`offset` is a whole number below {len(text)}.")
    end = min(start + settings.chat.spill_chars // 2, len(text))
    part = text[start:end]
    if UNTRUSTED in history.graph.labels and run.pipeline.enforce:
        part = wrap(part, settings.content.wrap, source=PAGING.name, warning=bool(history.flagged))
    return f"{part}\nCharacters {start} to {end} of {len(text)}."


def _spill(run: "Run", text: str) -> str:
    handle = notes.key("result", run.id, text)
    if handle not in run.history.notes:
        notes.keep(run, {handle: text, _ANY: True})
    return f"To read all {len(text)} characters, call `{PAGING.name}` with the handle {handle}."
