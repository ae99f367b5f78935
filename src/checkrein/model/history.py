"""Matches a conversation to its run: which event each item is, and what a model is shown for it."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from checkrein.content.boundary import WITHHELD
from checkrein.core.action import Action
from checkrein.core.decision import Decision
from checkrein.core.errors import Denied
from checkrein.core.graph import TRUNK, UNTRUSTED, Event, RunGraph
from checkrein.core.values import Unreadable, as_text, copy_arguments, strings
from checkrein.engine.context import RunContext, RunningCall
from checkrein.engine.entry import Entry, message, note_key
from checkrein.engine.reasons import RUN_CLOSED
from checkrein.engine.record import adopt, record, screened
from checkrein.engine.state import TAINTED, RunState
from checkrein.flow.passages import own_words
from checkrein.model.answers import AnswerChecks
from checkrein.model.text import hooked, protect, redact, user_message, wrapped
from checkrein.model.wire.items import Attachment, Call, Item, Message, Result, by_model, value_of

# Lower than providers count for prose, so that an estimate errs on the high side.
BYTES_PER_TOKEN = 3
# The metadata key under which an event lists the tool calls that it stands for.
_CALLS = "checkrein_calls"
# A shorter reply turns up in the user's own words by chance.
_SHORTEST_QUOTE = 8


@dataclass(frozen=True, slots=True, repr=False)
class Prompt:
    """What a model is about to be sent. `values` has one for each item, and `sources` has their events."""

    system: list[str]
    tokens: int
    instructions: str = ""
    values: Sequence[Any] = ()
    sources: Sequence[Event] = ()


class History:
    """One agent's conversation. It keeps no state of its own. `parent` is the call whose handler holds it.

    A `trusted` history is the application's own, as in `run.chat`. Its roles are believed, its calls are
    adopted, and each item follows the whole run. In any other, what the run did not record is untrusted,
    and each item follows only what its agent has seen.
    """

    def __init__(
        self, run: RunContext, agent: str | None, parent: RunningCall | None, *, trusted: bool
    ) -> None:
        self.run, self.parent, self.trusted = run, parent, trusted
        self._named_agent = agent or (parent.action.agent if parent else None)
        self.agent = self._named_agent or run.state.caller.agent

    def find(self, text: str) -> Event | None:
        """The event with this text: the agent's own, or else an untrusted one before a clean one."""
        with self.run.lock:
            return self._index.find(text, self.agent)

    def match(self, item: Item) -> Event | None:
        """The event that an item is, if the run has recorded it."""
        if not self.trusted:
            with self.run.lock:
                if isinstance(item, Call):
                    return self._index.author(item, self.agent) or self._index.author(item)
                return self.find(_text_of(item))
        if not isinstance(item, Message):
            return None
        if item.role == "assistant":
            found = self.find(item.text)
            return found if found and _is_message(found, "assistant") else None
        state = self.run.state
        # Text that the run holds as `context` stays untrusted, whichever role the application sends it in.
        if context := state.contexts.get(item.text):
            return state.graph.events[context - 1]
        return self._unanswered(item)

    def take(self, item: Item, answers: Call | None = None) -> Event:
        """Record an item that the run has not seen. A result `answers` a call."""
        if isinstance(item, Call):
            return self.add("context", as_text(item.arguments), calls=[item])
        if not self.trusted or isinstance(item, Attachment):
            return self.add("context", _text_of(item))
        if isinstance(item, Result):
            return self._adopt(item, answers) if answers else self.add("context", item.content)
        if self.parent and item.role == "user":
            return self._add_prompt(item.text)
        return self.add(item.role, item.text)

    def shown(
        self,
        item: Item,
        value: Any,
        source: Event | None,
        model: str,
        render: Callable[[str, int], str] | None = None,
        add: Callable[[str], object] | None = None,
    ) -> Any:
        """An item's value after the hooks and the content boundary. Raises Denied.

        `render` takes the place of `citable` for a result's text. `add` takes the messages that hooks add.
        Without it, the entry point cannot insert one, so each becomes a last paragraph of the value.
        """
        run, foreign = self.run, source is not None and source.name == "context"
        if source and (isinstance(item, Result) or (self.trusted and foreign)):
            return self._shown_result(value, source, render or partial(citable, run))
        if not isinstance(item, Message):
            return protect(run, value, untrusted=foreign or isinstance(item, Attachment))
        added: list[str] = []
        if item.role != "assistant":
            value = hooked(
                run, "pre_prompt", value, self.agent, add or added.append, model=model, role=item.role
            )
        elif self.trusted:
            # The reply before its placeholders were restored. Stores of revision 0008 hold that as a note.
            value = run.state.notes.get(
                note_key("reply", value), as_text(source.content) if source else value
            )
        if item.role == "user":
            foreign |= run.state.is_public(self.agent) or bool(own_words(value)[1])
            value = user_message(run, value)
        value = protect(run, value, untrusted=foreign)
        return "\n\n".join([value, *map(self.take_added, added)]) if added else value

    def take_added(self, text: str) -> str:
        """Record a hook's message as the application's, and return what to send. Raises Denied."""
        sent: str = protect(self.run, text)
        if not self.trusted:
            self.instruct(text, varies=True)
        elif not self.match(said := Message("system", text)):
            self.take(said)
        return sent

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Audit what the content boundary keeps out of a prompt. A hook's objection has its record already."""
        try:
            yield
        except Denied as denied:
            if denied.decision.id:
                raise
            raise self.run.denial(Action.named("prompt", self.agent), denied.decision) from None

    def begin(self, items: Sequence[Item]) -> None:
        """Record a request's opening system messages as the application's, and its closing user messages."""
        start = max(
            (n + 1 for n, item in enumerate(items) if by_model(item) or type(item) is Result), default=0
        )
        prompts = [item.text for item in items[start:] if isinstance(item, Message) and item.role == "user"]
        with self.run.lock:
            self.run.sync()
            for item in items:
                if not (isinstance(item, Message) and item.role == "system"):
                    break
                self.instruct(item.text, varies=True)
            for n, text in enumerate(prompts, 1):
                # The user may say the same thing twice, so the last message is always new.
                if not self._is_opening(text) if n == len(prompts) else not self.find(text):
                    self._add_prompt(text)

    def prompt(
        self,
        items: Sequence[Item],
        model: str,
        instructions: str = "",
        *,
        varies: bool = True,
        offered: str = "",
        needs_system: bool = False,
    ) -> Prompt:
        """Match a whole conversation. `offered` has the tools' definitions, which are paid for too.

        A blocked message stays in its owner's history, so it is withheld and later turns go on. Raises Denied
        if it is the instructions, the newest user message or, given `needs_system`, any system message.
        """
        items = [Message("system", instructions), *items]
        texts = [as_text(value_of(item)) for item in items]
        with self.run.lock:
            self.run.sync()
            sources = [self.instruct(instructions, varies=varies) if instructions else None]
            sources += map(self._source, items[1:], texts[1:])
            index = self._index
        roles = [item.role if isinstance(item, Message) else None for item in items]
        system = [n for n, role in enumerate(roles) if role == "system"]
        newest = max((n for n, role in enumerate(roles) if role == "user"), default=0)
        needed = {newest, *(system if needs_system else [0])}
        values = [
            self._sent(index, *each, model, is_needed=n in needed)
            for n, each in enumerate(zip(items, texts, sources, strict=True))
        ]
        tokens = tokens_in("".join([*texts, offered]))
        return Prompt([texts[n] for n in system], tokens, values[0], values[1:], [*filter(None, sources)])

    def inputs(self, more: Iterable[Event] = ()) -> list[int] | None:
        """What this agent's next event follows, with `more`. None stands for the whole run."""
        if self.trusted:
            return None
        with self.run.lock:
            return self._index.inputs(self.agent, more)

    def inputs_of(self, call: Call) -> list[int] | None:
        """The reply that wrote a call. One that no model was seen to write is imported or edited."""
        if self.trusted:
            return None
        with self.run.lock:
            if (author := self._index.author(call, self.agent)) is None:
                self.run.sync()
                author = self._index.author(call, self.agent) or self.take(call)
            return [author.id]

    def add(
        self, role: str, content: Any, more: Sequence[Event] = (), *, calls: Sequence[Call] = ()
    ) -> Event:
        """Record a message after all that this agent has seen, and `more`."""
        with self.run.lock:
            if self.trusted:
                record(self.run, content, role, agent=self._named_agent)
                return self._newest()
            metadata = {_CALLS: [*map(call_key, calls)]} if calls else None
            return self._add(message(role, content, self.agent, metadata), more)

    def add_reply(
        self, released: str, shown: str, sources: Sequence[Event], calls: Sequence[Call] = ()
    ) -> None:
        """Record what a model wrote. The user's "yes" agrees to it, so it holds nothing kept from them."""
        if self.trusted and calls and not released:
            return  # the calls follow the whole run, and need no event to stand for their author
        with self.run.lock:
            event = self.add("assistant", released, sources, calls=calls)
            self.alias(shown, event)
            if self.parent and event.id:
                self.parent.follows.append(event.id)

    def add_result(self, value: object, call: int, *, is_screened: bool) -> None:
        """Note a call's result, so that it is recognised. One that `is_screened` is not scanned again."""
        state, text = self.run.state, as_text(value)
        with self.run.lock:
            if is_screened:
                self._index.screened.add(text)
            if ending := state.endings.get(call):
                self.alias(text, state.graph.events[ending - 1])

    def instruct(self, text: str, *, varies: bool) -> Event:
        """The event of a system prompt. One that `varies` may hold anything that the run has read."""
        with self.run.lock:
            return self.find(text) or self.add("system", text, self._everything() if varies else ())

    def alias(self, text: str, event: Event) -> None:
        """Note the form in which the conversation will hold an event, if that is not the recorded one."""
        if text != as_text(event.content):
            with self.run.lock:
                self.run.keep({_alias_key(text): event.id})
                self._index.learn(text, event)

    @property
    def _index(self) -> "HistoryIndex":
        return HistoryIndex.of(self.run.state)

    def _everything(self) -> Sequence[Event]:
        graph = self.run.state.graph
        return graph.resolve(graph.ends)

    def _newest(self) -> Event:
        """A stored run that has ended keeps nothing, so it may have no events."""
        events = self.run.state.graph.events
        return events[-1] if events else Event("message", "context", labels=TAINTED)

    def _add(self, entry: Entry, more: Sequence[Event]) -> Event:
        run, state = self.run, self.run.state
        started = state.graph.resolve([self.parent.id]) if self.parent and not state.lost else ()
        entry.inputs = self.inputs([*more, *started])
        run.add(screened(run, entry))
        if state.closed:
            run.mode.stop(Denied(Decision.of([RUN_CLOSED])))
        return self._newest()

    def _add_prompt(self, text: str) -> Event:
        """Whatever an agent wrote of it is not the user's words."""
        entry = message("user", text, self.agent)
        with self.run.lock:
            if self.parent:
                entry.relayed = True
                # Unless the model wrote all of it, the handler may have put in anything that the run has read.
                is_argument = text in strings(self.parent.action.args)
                self.alias(text, event := self._add(entry, () if is_argument else self._everything()))
                return event
            quoted = {
                reply: event
                for reply, event in self._index.untrusted_replies.items()
                if reply == text or (len(reply) >= _SHORTEST_QUOTE and reply in text)
            }
            for reply in sorted(quoted, key=len, reverse=True):
                entry.content = entry.content.replace(reply, "\n")
            entry.relayed = len(self.run.state.runs) > 1 or bool(quoted and not entry.content.strip())
            self.alias(text, event := self._add(entry, [*quoted.values()]))
            return event

    def _adopt(self, result: Result, call: Call) -> Event:
        with self.run.lock:
            content, failed = result.content, result.failed
            adopt(self.run, call.tool, call.arguments, content, failed=failed, agent=self.agent, relayed=True)
            return self._newest()

    def _is_opening(self, text: str) -> bool:
        """Whether the application has just opened the run with this prompt."""
        events, found = self.run.state.graph.events, self.find(text)
        return bool(found and found.name == "user" and all(e.name == "context" for e in events[found.id :]))

    def _unanswered(self, said: Message) -> Event | None:
        """The same message, if no model has answered it yet."""
        for event in reversed(self.run.state.graph.events):
            if event.kind != "message" or event.name == "assistant":
                break
            if (event.name, event.content) == (said.role, said.text):
                return event
        return None

    def _source(self, item: Item, text: str) -> Event | None:
        if not text and isinstance(item, Message | Result):
            return None
        return self.match(item) or self.take(item)

    def _sent(
        self,
        index: "HistoryIndex",
        item: Item,
        text: str,
        source: Event | None,
        model: str,
        *,
        is_needed: bool,
    ) -> Any:
        value = value_of(item)
        if not (source and text) or self.run.mode.observes:
            return value
        key = (type(item), getattr(item, "role", None), text, source.id)
        if key not in index.sent:
            try:
                sent = self.shown(item, value, source, model)
            except Denied as denied:
                if is_needed:
                    raise self.run.denial(Action.named("prompt", self.agent), denied.decision) from None
                sent = {} if isinstance(item, Call) else WITHHELD
            index.sent[key] = None if sent == value else sent
        return value if index.sent[key] is None else index.sent[key]

    def _shown_result(self, value: Any, source: Event, render: Callable[[str, int], str]) -> Any:
        run = self.run
        if _is_message(source, "system"):  # a refusal, or the framework's words
            return protect(run, value, "result")
        with run.lock:
            is_screened = not self.trusted and as_text(value) in self._index.screened
        if is_screened:
            text = redact(run, as_text(value), "result")
        else:
            value = protect(run, value, "result", untrusted=self.trusted or UNTRUSTED in source.labels)
            text = as_text(value)
        shown = render(text, source.id)
        return shown if self.trusted or shown != as_text(value) else value


class HistoryIndex:
    """The one cache of a run's conversations. Hold the run's lock to use it. Nothing in it may hold the run.

    An agent's context only grows: each of its replies follows all of its earlier events.
    """

    def __init__(self, state: RunState) -> None:
        self._state: RunState = weakref.proxy(state)
        self._read = 0
        self._own: dict[tuple[str | None, str], Event] = {}
        self._anyones: dict[str, Event] = {}
        self._calls: dict[str, Event] = {}
        self._fronts: dict[str | None, list[Event]] = {}
        self._trunk: list[Event] = []
        self.untrusted_replies: dict[str, Event] = {}
        self.screened: set[str] = set()  # results as the engine has released them in this process
        self.sent: dict[tuple[Any, ...], Any] = {}  # what the model is shown for each item
        self.transcripts: dict[str, Any] = {}  # the last chat in each format

    @classmethod
    def of(cls, state: RunState) -> "HistoryIndex":
        index = _INDEXES.get(state.graph) or _INDEXES.setdefault(state.graph, cls(state))
        events = state.graph.events
        for event in events[index._read :]:
            index._add(event)
        index._read = len(events)
        return index

    def find(self, text: str, agent: str | None) -> Event | None:
        found = self._own.get((agent, text)) or self._anyones.get(text)
        if alias := self._state.notes and self._state.notes.get(_alias_key(text)):
            return _riskier(found, self._state.graph.events[alias - 1])
        return found

    def author(self, call: Call, agent: str | None = None) -> Event | None:
        """The newest event in which a model wrote this call; given an `agent`, that agent's model."""
        key = call_key(call)
        return self._calls.get(key if agent is None else f"{agent}:{key}")

    def inputs(self, agent: str | None, more: Iterable[Event]) -> list[int]:
        """What an agent's next event follows. Whatever was added without `inputs` is everybody's."""
        front, reaches = self._fronts.get(agent, []), self._state.graph.reaches
        others = (event for event in (*self._trunk, *more) if event.agent != agent)
        new = (event for event in others if not (front and reaches(event, front[0])))
        return [*dict.fromkeys(event.id for event in (*front, *new))]

    def learn(self, text: str, event: Event) -> None:
        self._own[event.agent, text] = _riskier(self._own.get((event.agent, text)), event)
        self._anyones[text] = _riskier(self._anyones.get(text), event)
        if _is_message(event, "assistant") and UNTRUSTED in event.labels:
            self.untrusted_replies[text] = event

    def _add(self, event: Event) -> None:
        if event.kind != "call":
            self.learn(as_text(event.content), event)
        for key in (event.metadata or {}).get(_CALLS, ()):
            self._calls[f"{event.agent}:{key}"] = event
            self._calls[key] = _riskier(self._calls.get(key), event)
        if event.chain == TRUNK:
            self._trunk = [event]
        front = self._fronts.get(event.agent, [])
        self._fronts[event.agent] = [*(one for one in front if one.id not in event.inputs), event]


_INDEXES: "weakref.WeakKeyDictionary[RunGraph, HistoryIndex]" = weakref.WeakKeyDictionary()


def citable(run: RunContext, text: str, event: int) -> str:
    """A released result, wrapped if untrusted, under the mark by which an answer can cite it."""
    label = AnswerChecks(run).label(event)
    return f"{label}\n" * bool(label) + wrapped(run, text, event)


def tokens_in(value: object) -> int:
    return len(as_text(value).encode(errors="replace")) // BYTES_PER_TOKEN


def call_key(call: Call) -> str:
    try:
        return note_key("call", str(call.tool), copy_arguments(call.arguments or {})[0])
    except Unreadable:
        return note_key("call", str(call.tool))  # it will be denied, whatever it says


def _alias_key(text: str) -> str:
    """Names the note that leads from a text as it was released to the event that holds the original."""
    return note_key("alias", text.encode(errors="replace").decode())


def _text_of(item: Item) -> str:
    # A bare "image" could match a clean message that says just that.
    return as_text(value_of(item)) or f"(An attachment of the type {getattr(item, 'type', '')}.)"


def _is_message(event: Event, role: str) -> bool:
    return event.kind == "message" and event.name == role


def _riskier(known: Event | None, event: Event) -> Event:
    return known if known and UNTRUSTED in known.labels - event.labels else event
