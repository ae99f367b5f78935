"""Finds the conversation that each request continues, since a request repeats all that came before it."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from checkrein.model.wire.items import Call, Item, Message, by_model
from checkrein.review.logs.model import Conversation, Exchange, LogItem, Trace
from checkrein.review.logs.thread import Overlap, Thread, has_unique_id, is_system, key_of


def conversations_of(traces: list[Trace]) -> list[Conversation]:
    """Raises UsageError if a record holds a call that is in no conversation."""
    conversations: list[Conversation] = []
    users: dict[str | None, _Threads] = {}
    for trace in _in_order(traces):
        if trace.is_whole:
            for step in trace.steps:
                if isinstance(step, Exchange):
                    conversations.append(Conversation(step.request, step.definitions, trace.principal))
        elif trace.steps:
            users.setdefault(trace.principal, _Threads(conversations)).add(trace)
    return conversations


def _in_order(traces: list[Trace]) -> list[Trace]:
    """Exports often list the newest first."""
    starts = [trace.start for trace in traces if trace.start is not None]
    if not starts or len(starts) < len(traces):
        return traces
    return sorted(traces[::-1] if starts[0] > starts[-1] else traces, key=lambda trace: trace.start or 0)


class _Threads:
    """One user's conversations, and the marks by which a later request finds its own."""

    def __init__(self, conversations: list[Conversation]) -> None:
        self._conversations = conversations
        self._by_history: dict[int, dict[Thread, None]] = defaultdict(dict)
        self._by_answer: dict[Hashable, Thread] = {}
        self._by_call: dict[Hashable, Thread] = {}
        self._by_id: dict[str | None, Thread] = {}

    def add(self, trace: Trace) -> None:
        """A trace is one run. Its first request comes before all else, since that holds the user's words."""
        steps = [_unrepeated(step) if isinstance(step, Exchange) else step for step in trace.steps]
        first = next((step for step in steps if isinstance(step, Exchange) and step.request), Exchange())
        thread, overlap = self._find(first, None) or (Thread(trace.principal), Overlap(0))
        is_new = not thread.conversation.entries
        thread.start_trace()
        thread.add_request(first, overlap)
        for step in steps:
            if not isinstance(step, Exchange):
                thread.add_run(step)
                continue
            if step is not first:
                found = self._find(step, thread)
                overlap = found[1] if found else Overlap(None)
                thread.add_request(step, overlap)
            thread.add_response(step.response, overlap)
            self._mark(step, thread)
        ran = {id(step.node) for step in steps if not isinstance(step, Exchange)}
        for record in trace.records:
            if id(record) not in ran:  # what a tool took and gave is data, even if it looks like calls
                thread.read.refuse_others(record)
        if is_new and thread.conversation.entries:
            self._conversations.append(thread.conversation)

    def _find(self, exchange: Exchange, within: Thread | None) -> tuple[Thread, Overlap] | None:
        if exchange.follows and (thread := within or self._by_id.get(exchange.follows)):
            return thread, Overlap(0, is_latest=True)
        request = [entry.item for entry in exchange.request]
        return (
            self._with_history(request, within)
            or self._with_answer(request, within)
            or (None if within else self._with_call(exchange))
        )

    def _with_history(self, request: list[Item], within: Thread | None) -> tuple[Thread, Overlap] | None:
        """The thread whose last request and answer open this request. Among equals, a call's id decides."""
        calls = (item for item in reversed(request) if isinstance(item, Call) and item.id)
        owner = within or next((self._by_answer.get(_mark_of(call)) for call in calls), None)
        for end, digest in reversed(_digests(request)):
            threads = self._by_history.get(digest, {})
            if thread := owner if owner in threads else None if within else next(reversed(threads), None):
                del threads[thread]
                return thread, Overlap(end, is_latest=True)
        return None

    def _with_answer(self, request: list[Item], within: Thread | None) -> tuple[Thread, Overlap] | None:
        """For a history that was trimmed, summarised or sent again: the thread that gave its last known answer."""
        is_first = True
        for end in range(len(request), 0, -1):
            item = request[end - 1]
            thread = self._by_answer.get(mark := _mark_of(item)) if by_model(item) else None
            if thread is None or within not in (None, thread):
                continue
            overlap = Overlap(end, is_latest=thread.last_answer == mark)
            if within or (isinstance(item, Call) and has_unique_id(item)):
                return thread, overlap
            is_due = overlap.is_latest or any(isinstance(one, Call) for one in request[:end])
            if is_first and is_due and _knows(thread, request[:end]):
                return thread, overlap
            is_first = False
        return None

    def _with_call(self, exchange: Exchange) -> tuple[Thread, Overlap] | None:
        """For a pair that was logged twice, or after the ones that followed it."""
        request = [entry.item for entry in exchange.request]
        threads = (self._by_call.get(_mark_of(call)) for call in _unique_calls(exchange.response))
        thread = next(threads, None)
        return (thread, Overlap(len(request))) if thread and _knows(thread, request) else None

    def _mark(self, exchange: Exchange, thread: Thread) -> None:
        entries = [*exchange.request, *exchange.response]
        for _, digest in _digests([entry.item for entry in entries])[-1:]:
            self._by_history[digest][thread] = None
        for entry in exchange.response:
            if by_model(entry.item):
                thread.last_answer = _mark_of(entry.item)
                self._by_answer[thread.last_answer] = thread
        self._by_call |= dict.fromkeys(map(_mark_of, _unique_calls(entries)), thread)
        self._by_id |= dict.fromkeys(filter(None, (exchange.id, exchange.follows)), thread)


def _unrepeated(exchange: Exchange) -> Exchange:
    """A logger may find the answer already among the messages, and an agent's output often holds its input."""
    answer = [_mark_of(entry.item) for entry in exchange.response]
    if answer and answer == [_mark_of(entry.item) for entry in exchange.request[-len(answer) :]]:
        exchange = replace(exchange, request=exchange.request[: -len(answer)])
    asked, answered = (_user_words(side) for side in (exchange.request, exchange.response))
    if not answered:
        return exchange
    before = [entry for entry in exchange.request if is_system(entry.item) or not asked <= answered]
    return replace(exchange, request=[*before, *exchange.response], response=[])


def _user_words(entries: list[LogItem]) -> set[str]:
    return {one.item.text for one in entries if isinstance(one.item, Message) and one.item.role == "user"}


def _digests(items: list[Item]) -> list[tuple[int, int]]:
    """The end and the hash of each opening of a history. A system prompt may change at every turn."""
    digests, digest = [], 0
    for end, item in enumerate(items, 1):
        if not is_system(item):
            digests.append((end, digest := hash((digest, key_of(item)))))
    return digests


def _mark_of(item: Item) -> Hashable:
    return key_of(item), item.id if isinstance(item, Call) else None


def _unique_calls(entries: list[LogItem]) -> list[Call]:
    return [entry.item for entry in entries if isinstance(entry.item, Call) and has_unique_id(entry.item)]


def _knows(thread: Thread, items: list[Item]) -> bool:
    """Results are left aside, since old ones are often shortened."""
    said = (item for item in items if isinstance(item, Message | Call) and not is_system(item))
    return all(thread.said[key_of(item)] for item in said)
