"""What a log shows: each call's arguments, and the field of each result in which a value stood."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from checkrein.core.values import as_data, leaves, select, strings
from checkrein.flow.acknowledgements import finds_nothing
from checkrein.flow.kinds import as_text, name_key
from checkrein.flow.records import records
from checkrein.model.wire.items import Message, Result
from checkrein.review.conversations import Conversation
from checkrein.review.draft import arguments_of
from checkrein.review.replay import Replay
from checkrein.spec.models import Manifest

_FIELD_NAME = re.compile(r"[A-Za-z_$@][A-Za-z_$-]*(?:\d[A-Za-z_-]*)?")
_LONGEST_VALUE = 2048
_DEEPEST = 12


class Field(NamedTuple):
    """`path` is as `returns` writes it."""

    tool: str
    path: str


class Called(NamedTuple):
    tool: str
    args: dict[str, Any]

    def values(self, argument: str) -> list[str]:
        return [as_text(leaf) for leaf in leaves(select(self.args, argument)) if leaf != ""]


@dataclass(slots=True)
class Evidence:
    """Of one conversation. `results` has each result's tool, and the values at each of its paths."""

    conversation: Conversation
    calls: list[Called]
    results: list[tuple[str, dict[str, list[str]]]]
    refused: set[int]  # the positions of the calls that their tool answered with an error
    lists: set[Field]  # the fields that hold lists of records
    _first_seen: dict[str, dict[Field, int]]
    _whole: list[tuple[int, str, Any]]

    @classmethod
    def of(cls, conversation: Conversation, replay: Replay, tools: Mapping[str, Manifest]) -> "Evidence":
        calls = [Called(one.call.tool, arguments_of(one.call)) for one in replay.calls]
        evidence = cls(conversation, calls, [], set(), set(), defaultdict(dict), [])
        positions = {id(one.call): position for position, one in enumerate(replay.calls)}
        for position, call, result in replay.results:
            if _is_error(result) or finds_nothing(result.content, *calls[positions[id(call)]]):
                evidence.refused.add(positions[id(call)])
                continue
            if call.tool not in tools:
                continue
            fields = defaultdict(list)
            for record in records(tools[call.tool], result.content):
                for key, inner in record.items() if type(record) is dict else ():
                    if type(inner) is list:
                        evidence.lists.add(Field(call.tool, key))
                for steps, value in _values(record, ()):
                    fields[path := ".".join(steps) or "."].append(value)
                    evidence._first_seen[name_key(value)].setdefault(Field(call.tool, path), position)
            evidence.results.append((call.tool, fields))
            evidence._whole.append((position, call.tool, result.content))
        return evidence

    def fields_with(self, value: str, position: int) -> list[Field]:
        """The fields that held all of this value before the call at `position`."""
        return [field for field, at in self._first_seen.get(name_key(value), {}).items() if at <= position]

    def prose_with(self, value: str, position: int) -> str | None:
        """The first tool whose result had the value within a longer text."""
        word = _as_a_word(value)
        earlier = ((tool, content) for at, tool, content in self._whole if at <= position)
        return next((tool for tool, content in earlier if any(map(word.search, strings(content)))), None)

    def said_by(self, role: str, value: str) -> bool:
        word = _as_a_word(value)
        items = (entry.item for entry in self.conversation.entries)
        return any(isinstance(one, Message) and one.role == role and word.search(one.text) for one in items)


def _is_error(result: Result) -> bool:
    """Few logs mark an error as one."""
    content = as_data(result.content)
    if type(content) is dict:
        return result.failed or bool(content.get("error"))
    return result.failed or (type(content) is str and content.lstrip()[:6].lower() in ("error:", "error "))


def _as_a_word(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w@.-]){re.escape(value)}(?![\w@-]|\.\w)", re.I)


def _values(value: Any, steps: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if type(value) in (str, int, float) and 0 < len(text := as_text(value)) <= _LONGEST_VALUE:
        yield steps, text
    if len(steps) == _DEEPEST:
        return
    if type(value := as_data(value)) is list:
        for item in value:
            # A path steps through lists within lists to a field, but needs a `*` to reach a bare value.
            is_bare = type(item) is list and not any(type(inner) is dict for inner in item)
            yield from _values(item, (*steps, "*") if is_bare else steps)
    elif type(value) is dict:
        keys_are_data = _has_data_keys(value)
        for key, inner in value.items():
            if keys_are_data:
                yield steps, str(key)
                yield from _values(inner, (*steps, "*"))
            elif (
                type(key) is str and key not in ("", "*") and not (steps and "." in key)
            ):  # else no path leads to it
                yield from _values(inner, (*steps, key))


def _has_data_keys(mapping: dict[Any, Any]) -> bool:
    """Whether a mapping's keys are ids or names, as in `{"card_81": {…}}`, and not the fields of a record."""
    odd = [
        type(key) is not str
        or not _FIELD_NAME.fullmatch(key)
        or (type(inner) is dict and key in inner.values())
        for key, inner in mapping.items()
    ]
    is_uniform = len({type(inner) for inner in mapping.values()}) == 1
    return 2 * sum(odd) > len(odd) or (
        any(odd) and is_uniform and all(type(inner) is dict for inner in mapping.values())
    )
