"""A provider's reply on its way to a client. Its own events wait here until all their text is checked."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from checkrein.model.wire import strings
from checkrein.model.wire.editor import Editor, Keeps, Slot
from checkrein.model.wire.items import Json

Path = tuple[object, ...]

# The provider's own structure. Its ids, keywords and signatures are not text, unlike any further down.
_ENVELOPE = frozenset(
    """caller choices citation citations container content content_block delta extra_content google item
    message output part reasoning_details response summary tool_calls usage""".split()  # noqa: SIM905
)
_OPAQUE = re.compile(
    r"type|object|role|status|phase|model|format|obfuscation|service_tier|system_fingerprint|(\w+_)?id"
    r"|(finish|stop)_reason|(thought_)?signature|encrypted_\w+|partial_image_b64"
)
_BYTES = {("redacted_thinking", "data"), ("reasoning.encrypted", "data"), ("image_generation_call", "result")}
# Each of these comes whole. Any other field of a stream may be one text in pieces.
_WHOLE = frozenset(("annotation", "annotations", "citation", "citations", "search_results"))


class Checks(NamedTuple):
    """`show` gives text as a client may see it, and `mask` hides only its values. All may raise Denied."""

    show: Callable[[str], str]
    mask: Callable[[str], str]
    keeps: Keeps


class _Field(NamedTuple):
    """A string that the format does not know. If it `is_key`, it is the key itself."""

    path: Path
    holder: Any
    key: Any
    is_key: bool = False


@dataclass(slots=True)
class _Waiting:
    event: Json
    texts: list[Slot]
    repeats: list[Slot]
    fields: list[_Field]


class Outbox:
    """`checked` has the events that have passed. The client wrote the strings in `own`, which a reply may repeat."""

    def __init__(self, editor: Editor, checks: Checks, own: frozenset[str]) -> None:
        self._editor, self._own = editor, own
        self._show, self._mask, self._keeps = cache(checks.show), cache(checks.mask), cache(checks.keeps)
        self.checked: list[Json] = []
        self._queue: list[_Waiting] = []
        self._unplaced, self._is_held, self._texts_seen = "", False, 0
        self._first: dict[Path, tuple[object, int]] = {}
        self._pieces: dict[Path, list[str]] = defaultdict(list)
        self._parts: dict[object, list[tuple[str, str]]] = defaultdict(list)

    def add(self, event: Json) -> None:
        slots = [*self._editor.slots(event)]
        claimed = {(id(slot.holder), slot.key) for slot in slots}
        start = tuple(str(event.get(key)) for key in ("type", "index", "output_index"))
        fields = [each for each in _fields(event, start, claimed, is_envelope=True) if not self._is_own(each)]
        texts, repeats = ([slot for slot in slots if slot.kind == kind] for kind in ("text", "repeat"))
        self._queue.append(_Waiting(event, texts, repeats, fields))
        pieces = [(each.path, each.holder[each.key]) for each in fields if _may_be_piece(each)]
        pieces += [((slot.part,), slot.value) for slot in slots if slot.kind == "reasoning" and slot.part]
        before, self._texts_seen = self._texts_seen, self._texts_seen + len(texts)
        for path, piece in pieces:
            first, seen = self._first.setdefault(path, (piece, before))
            # A second text that grows beside the reply's can only be checked once it is whole.
            self._is_held |= piece != first and seen < self._texts_seen
        self._is_held |= any(slot.kind == "call" for slot in slots)

    def release(self, shown: str) -> list[Json]:
        """The events that may leave, now that more of the reply's text may be `shown`."""
        self._unplaced += shown
        count, last = 0, max((n for n, each in enumerate(self._queue) if each.texts), default=0)
        for n, waiting in enumerate(() if self._is_held else self._queue):
            if not waiting.texts:
                continue
            written = "".join(slot.value for slot in waiting.texts)
            if self._unplaced.startswith(written) and not (n == last and waiting.fields):
                self._place(waiting.texts, written)
                self._unplaced = self._unplaced[len(written) :]
            elif n < last and not written.startswith(self._unplaced):
                # The text was changed. The newest event stays, to carry whatever is still held back.
                rest = [each.texts for each in self._queue[n:last]]
                self._place([slot for texts in rest for slot in texts], self._unplaced)
                self._unplaced = ""
                return self._check(max(n + k for k, texts in enumerate(rest) if texts) + 1)
            else:
                break
            count = n + 1
        return self._check(count)

    def close(self, shown: str) -> list[Json]:
        """All the other events, given the rest of the text. Their calls are yet to be judged."""
        text, slots = self._unplaced + shown, [slot for each in self._queue for slot in each.texts]
        self._place(slots, text)
        events = self._check(len(self._queue))
        if text and not slots:
            start = len(self.checked) - len(events)
            events = self.checked[start:] = self._editor.with_text(events, text)
        return events

    def _place(self, slots: list[Slot], text: str) -> None:
        """Spread text over slots. Those before and after a change keep their own."""
        written, changed, start, end = [slot.value for slot in slots], deque(slots), 0, len(text)
        while len(changed) > 1 and text.startswith(changed[0].value, start):
            start += len(changed.popleft().value)
        while len(changed) > 1 and text.endswith(changed[-1].value, start, end):
            end -= len(changed.pop().value)
        for n, slot in enumerate(changed):
            slot.holder[slot.key] = "" if n else text[start:end]
        for slot, before in zip(slots, written, strict=True):
            self._parts[slot.part].append((before, slot.value))

    def _check(self, count: int) -> list[Json]:
        batch, self._queue = self._queue[:count], self._queue[count:]
        if repeats := [slot for each in batch for slot in each.repeats]:
            parts = (map("".join, zip(*pieces, strict=True)) for pieces in self._parts.values())
            placed = {written: sent for written, sent in parts}  # noqa: C416
            whole = "".join(placed.values())
            for slot in repeats:
                slot.holder[slot.key] = placed.get(slot.value, slot.value if slot.value in whole else "")
        self._check_fields([field for each in batch for field in each.fields])
        events = self._editor.with_reasoning([each.event for each in batch], self._keeps)
        self.checked += events
        return events

    def _check_fields(self, fields: list[_Field]) -> None:
        streams: dict[Path, list[_Field]] = defaultdict(list)
        for field in fields:
            if _may_be_piece(field):
                streams[field.path].append(field)
            elif not field.is_key:
                field.holder[field.key] = self._show(field.holder[field.key])
        for path, stream in streams.items():
            pieces = self._pieces[path]
            pieces += (field.holder[field.key] for field in stream)
            is_growing = len(set(pieces)) > 1
            whole = "".join(pieces) if is_growing else ""
            for n, (_, holder, key, _) in enumerate(stream):
                if whole and (shown := self._show(whole)) != whole:
                    holder[key] = "" if n else shown
                holder[key] = (self._mask if is_growing else self._show)(holder[key])
        for _, holder, key, is_key in fields:
            if is_key and (shown := self._mask(key)) != key:
                holder[shown] = holder.pop(key)

    def _is_own(self, field: _Field) -> bool:
        return (field.key if field.is_key else field.holder[field.key]) in self._own


def _may_be_piece(field: _Field) -> bool:
    return not field.is_key and _WHOLE.isdisjoint(field.path)


def _fields(holder: Any, path: Path, claimed: set[tuple[int, str]], *, is_envelope: bool) -> Iterator[_Field]:
    is_object = isinstance(holder, dict)
    entries: Iterable[tuple[Any, Any]] = holder.items() if is_object else enumerate(holder)
    for key, value in entries:
        if is_object and not (is_envelope and key.isidentifier() and key.islower()):
            yield _Field(path, holder, key, is_key=True)
        if not value or (id(holder), key) in claimed:
            continue
        if key == "logprobs":  # they spell the text out, token by token
            holder[key] = [] if isinstance(value, list) else None
        elif isinstance(value, dict | list):
            is_inside = is_envelope and (not is_object or key in _ENVELOPE)
            yield from _fields(value, (*path, key), claimed, is_envelope=is_inside)
        elif isinstance(value, str) and not (is_envelope and is_object and _is_opaque(holder, key)):
            yield _Field((*path, key), holder, key)


def _is_opaque(holder: Json, key: str) -> bool:
    is_named = _OPAQUE.fullmatch(key) or (str(holder.get("type")), key) in _BYTES
    return bool(is_named) and strings.is_token(holder[key])
