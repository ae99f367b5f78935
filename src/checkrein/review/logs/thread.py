"""A conversation put together from steps that repeat each other, with each call in it once."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from checkrein.model.wire.items import Attachment, Call, Definition, Item, Message, Result, value_of
from checkrein.review.json_file import JsonValue
from checkrein.review.logs import unread
from checkrein.review.logs.model import Conversation, Exchange, LogItem, ToolRun, canonical, signature

_ANY_ID = object()
_RANDOM = re.compile(r"(?=[a-z]{0,11}\d)[a-z\d]{12}|[a-z\d]{20}", re.IGNORECASE)


def has_unique_id(call: Call) -> bool:
    """Some providers number their calls, so that an id says nothing beyond its own message."""
    return call.id is not None and bool(_RANDOM.search(call.id.replace(call.tool, "")))


def key_of(item: Item) -> Hashable:
    """What stays the same when an item is sent again."""
    if isinstance(item, Call):
        return signature(item)
    return (item.role if isinstance(item, Message) else type(item).__name__), canonical(value_of(item))


@dataclass(slots=True, eq=False)
class _Made:
    """A call, and where the conversation has its result. A span's result yields to what the model was shown."""

    call: Call
    result_at: int | None = None
    was_shown: bool = False


@dataclass(frozen=True, slots=True)
class Overlap:
    """How a request stands to a thread.

    It repeats the thread up to index `end`. If that `is_latest`, all the rest is new, even words said before.
    `end` is None for another line of work in the same run, whose prompt a program or a model wrote.
    """

    end: int | None
    is_latest: bool = False


class Thread:
    def __init__(self, principal: str | None) -> None:
        self.conversation = Conversation(principal=principal)
        self.read = unread.Read()
        self.said: Counter[Hashable] = Counter()
        self.last_answer: Hashable = None
        self._by_id: dict[str | None, _Made] = {}
        self._by_signature: dict[Hashable, list[_Made]] = defaultdict(list)
        self._unrun: list[_Made] = []
        self._answered_last: list[tuple[Call, _Made]] = []
        self._tools: dict[str, Definition] = {}

    def start_trace(self) -> None:
        self._unrun = [made for made in self._unrun if made.result_at is None]

    def add_request(self, exchange: Exchange, overlap: Overlap) -> None:
        """Add what the thread lacks."""
        self._tools |= {tool.name: tool for tool in exchange.definitions}
        self.conversation.definitions = [*self._tools.values()]
        known = self._recognise(exchange.request)
        waiting = [*self._answered_last]
        seen: Counter[Hashable] = Counter()
        for index, entry in enumerate(exchange.request):
            item = entry.item
            if isinstance(item, Call):
                if not (index and isinstance(exchange.request[index - 1].item, Call)):
                    waiting = []
                waiting.append((item, known.get(index) or self._add_call(item, entry)))
                self.read.add(item)
            elif isinstance(item, Result) and (made := self._answered_by(item, waiting)):
                self._add_result(made, item, entry.node, is_shown=True)
            else:
                seen[key := key_of(item)] += 1
                is_after = overlap.end is not None and index >= overlap.end
                if seen[key] > self.said[key] or (is_after and overlap.is_latest and not is_system(item)):
                    self._append(entry if is_after else _as_context(entry))
                    self.said[key] += 1

    def add_response(self, response: list[LogItem], overlap: Overlap) -> None:
        """An answer to the latest history is new, whatever its ids. Any other may have been logged twice."""
        waiting: list[tuple[Call, _Made]] = []
        for entry in response:
            item = entry.item
            if isinstance(item, Call):
                may_repeat = has_unique_id(item) and not overlap.is_latest
                earlier = self._by_signature.get((signature(item), item.id)) if may_repeat else None
                waiting.append((item, earlier[-1] if earlier else self._add_call(item, entry)))
            elif isinstance(item, Result) and (made := self._answered_by(item, waiting)):
                self._add_result(made, item, entry.node, is_shown=True)
            else:
                self._append(entry)
                self.said[key_of(item)] += 1
        self._answered_last = waiting

    def add_run(self, run: ToolRun) -> None:
        """A tool's span belongs to a call that the model made. If there is none, it is a call itself."""
        if made := self._call_of(run.call):
            self._unrun = [other for other in self._unrun if other is not made]
        elif isinstance(run.call.arguments, dict):
            made = self._add_call(run.call, LogItem(run.call, run.node))
            self._unrun.pop()
        else:
            raise run.node.error(
                f"The tool {run.call.tool!r:.80} ran, and its arguments were not recorded by name."
            )
        self.read.add(run.call)
        for item in run.result if made.result_at is None else ():
            if isinstance(item, Result):
                self._add_result(made, item, run.node, is_shown=False)
            else:
                self._append(LogItem(item, run.node))
                self.said[key_of(item)] += 1

    def _call_of(self, ran: Call) -> _Made | None:
        """Frameworks coerce arguments and fill in defaults, so the tool's name has to do at last."""
        named = [made for made in self._unrun if made.call.tool == ran.tool]
        named.sort(key=lambda made: made.result_at is not None)
        same_id = [made for made in named if ran.id and made.call.id == ran.id]
        again = self._by_signature.get((signature(ran), ran.id), []) if has_unique_id(ran) else []
        loose = [made for made in named if not (has_unique_id(ran) and has_unique_id(made.call))]
        matches = (
            same_id
            or again[-1:]
            or [made for made in loose if signature(made.call) == signature(ran)]
            or [made for made in loose if made.result_at is None or not isinstance(ran.arguments, dict)]
        )
        return next(iter(matches), None)

    def _recognise(self, request: list[LogItem]) -> dict[int, _Made]:
        """The calls that the thread has, by index. From the end, since a long history loses its start."""
        known: dict[int, _Made] = {}
        taken: set[_Made] = set()
        rest: dict[Hashable, Iterator[_Made]] = {}
        for index in reversed(range(len(request))):
            if not isinstance(call := request[index].item, Call):
                continue
            keys = [(signature(call), id) for id in ((call.id, None) if call.id else (_ANY_ID,))]
            alike = (rest.setdefault(key, reversed(self._by_signature.get(key, []))) for key in keys)
            if made := next((one for one in chain(*alike) if one not in taken), None):
                known[index] = made
                taken.add(made)
        return known

    def _answered_by(self, result: Result, waiting: list[tuple[Call, _Made]]) -> _Made | None:
        for index, (call, made) in enumerate(waiting):
            if result.id == call.id if result.id and call.id else result.tool in (None, call.tool):
                del waiting[index]
                return made
        earlier = self._by_id.get(result.id) if result.id else None
        is_same = earlier and (not earlier.was_shown or self.said[key_of(result)])
        return earlier if is_same else None

    def _add_call(self, call: Call, entry: LogItem) -> _Made:
        made = self._by_id[call.id] = _Made(call)
        for id in (call.id, _ANY_ID):
            self._by_signature[signature(call), id].append(made)
        self._unrun.append(made)
        self.read.add(call)
        self.said[key_of(call)] += 1
        self._append(entry)
        return made

    def _add_result(self, made: _Made, result: Result, node: JsonValue, *, is_shown: bool) -> None:
        if made.was_shown:
            return
        entry = LogItem(replace(result, id=made.call.id, tool=made.call.tool), node)
        if made.result_at is None:
            made.result_at = len(self.conversation.entries)
            self._append(entry)
        else:
            self.conversation.entries[made.result_at] = entry
        made.was_shown = is_shown
        self.said[key_of(result)] += 1

    def _append(self, entry: LogItem) -> None:
        self.conversation.entries.append(entry)


def is_system(item: Item) -> bool:
    return isinstance(item, Message) and item.role == "system"


def _as_context(entry: LogItem) -> LogItem:
    """A summary or a subagent's task has the user's role, and is not the user's words."""
    match entry.item:
        case Message("user", text):
            return LogItem(Attachment("prompt", text), entry.node)
    return entry
