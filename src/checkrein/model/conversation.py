"""A conversation whose client keeps the history and runs the tools, and sends all of it with each request."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from checkrein.core.action import Action
from checkrein.core.errors import ApprovalRequired, Denied
from checkrein.core.graph import PRIVATE, UNTRUSTED
from checkrein.core.values import Unreadable, as_text, copy_arguments
from checkrein.engine.context import RunContext, Transaction
from checkrein.engine.entry import Entry, note_key
from checkrein.model.client_call import ClientCall
from checkrein.model.context import AgentContext, Identity
from checkrein.model.history import call_key
from checkrein.model.text import render
from checkrein.model.turn import ModelTurn
from checkrein.model.wire.items import Attachment, Call, Item, Json, Message, Result, by_model, value_of
from checkrein.store import Store, bookmarks

_HEAD = "conversation head"  # the fingerprint of the history up to the last reply that was released
_KIND = re.compile(r"[a-z_.]{1,40}")
_HELD = "conversation held"  # a reply whose calls wait, and the request that it answers


@dataclass(slots=True, repr=False)
class Reply:
    """A checked reply. `extra` is the entry point's own, and is kept with a reply that is held."""

    text: str
    calls: list[Call]
    extra: Json
    admitted: Json = field(default_factory=dict)  # each call's id, and the arguments to run
    refused: dict[str, str] = field(default_factory=dict)  # each call's id, and why


class Held(Exception):
    """The reply is kept until these approvals are answered and its request is repeated."""

    def __init__(self, waiting: list[ApprovalRequired]) -> None:
        super().__init__()
        self.waiting = waiting


class Conversation:
    """One request's view. `open_run` opens the caller's run of a name, and `owner` stands for that caller.

    Without a `name`, the run is the one that left off where this history does, or else a new one.
    """

    def __init__(
        self,
        store: Store,
        open_run: Callable[[str], RunContext],
        owner: str,
        name: str | None,
        items: Sequence[Item],
        addressee: str,
    ) -> None:
        self._store, self._owner, self._is_named, self._items = store, owner, name is not None, items
        self._start = max((n + 1 for n, item in enumerate(items) if by_model(item)), default=0)
        self._parts = [_part(item) for item in items]
        self._head = self._fingerprint(self._parts[: self._start]) if self._start else None
        self._request = note_key("request", addressee, self._fingerprint(self._parts))
        self._is_released = False
        self._run = open_run(name) if name is not None else self._find(open_run)
        self.context = AgentContext(self._run, None, Identity(), None)

    def take_held(self) -> Reply | None:
        """The reply that this same request has left waiting. Only one process gets it."""
        state = self._run.state

        def claim(transaction: Transaction) -> Json | None:
            held: Json | None = state.notes.get(_HELD)
            if not held or held["request"] != self._request:
                return None
            transaction.entries.append(Entry("note", content={_HELD: None}))
            return held

        with state.lock:
            held = state.notes.get(_HELD) and self._run.commit(claim)
        if not held:
            return None
        calls = [Call(*call) for call in held["calls"]]
        return Reply(held["text"], calls, held["extra"], {**held["admitted"]}, {**held["refused"]})

    def turn(
        self,
        model: str,
        max_tokens: int | None,
        hosted: Sequence[str],
        offered: str,
        asides: Sequence[str],
        url: str | None = None,
    ) -> ModelTurn:
        """Take in what is new, and check what the model is about to be sent. Raises Denied or Unguardable.

        `asides` is the history's reasoning. Clients may drop it, so it is no part of a fingerprint.
        """
        if self._run.state.notes.get(_HEAD) != self._head or not all(map(self.context.knows, asides)):
            self._distrust()
        elif any(
            isinstance(one, Attachment) and one.type == "compaction" for one in self._items[self._start :]
        ):
            self._distrust()  # it is encrypted, and may stand for any conversation
        for name in hosted:
            self.context.admit_hosted(name)
        items = [*self._as_recorded()]
        self.context.begin(items)
        history = self.context._history
        # A client writes its system messages afresh each time, so a blocked one refuses the request.
        prompt = history.prompt(items, model, offered=offered, needs_system=True)
        return ModelTurn(history, model, prompt, live=True, max_tokens=max_tokens, url=url)

    def release(self, reply: Reply) -> list[Call]:
        """Admit the reply's calls, and return those that the client may run, as it must run them.

        If none is left, the reply's text gains what the user must confirm.
        Raises Held if one waits, and Denied if the reply had calls and neither one nor a question is left.
        """
        calls = {
            str(one.id): ClientCall(self.context, one) for one in reply.calls if one.id not in reply.refused
        }
        # Those that ask go first, so that the others use nothing up while the reply waits.
        asking = [
            id
            for id, call in calls.items()
            if id not in reply.admitted and calls.keys() - {id} and call.would_ask()
        ]
        denials: list[Denied] = []
        for ids in (asking, [id for id in calls if id not in asking]):
            if waiting := self._admit(reply, {id: calls[id] for id in ids}, denials):
                self._hold(reply)
                raise Held(waiting)
        released = [
            replace(call, arguments=reply.admitted[str(call.id)])
            for call in reply.calls
            if call.id not in reply.refused
        ]
        if reply.refused and not released and not self._ask_user(reply) and denials:
            raise denials[0]
        return released

    def admit_unknown(self, kind: str) -> None:
        """An item of a type that the guard cannot read is refused, unless a manifest of that name accepts it."""
        if self.context.manifest(kind) is None:
            name = kind if _KIND.fullmatch(kind) else "?"
            way_out = "Leave it out, or accept it unchecked by giving that name a manifest."
            self.context.refuse(f"an item of the type `{name}`", way_out)
        else:
            self.context.admit_hosted(kind)

    def delivered(self, reply: Reply, items: Sequence[Item]) -> None:
        """Note the items of a released reply, as the client's next request will hold them."""
        items = items[: max((n + 1 for n, item in enumerate(items) if by_model(item)), default=0)]
        if event := self.context.find(reply.text):
            for item in items:
                if isinstance(item, Message) and item.text != reply.text:
                    self.context.released(item.text, event)
        parts = [*map(_part, items)]
        # An empty reply leaves no trace in the client's history.
        head = self._fingerprint([*self._parts, *parts]) if any(parts) else self._head
        self._run.keep({_HEAD: head, _HELD: None})
        if head:
            self._mark(head)
        self._is_released = True

    def leave(self) -> None:
        """End the request. Without a reply, the client may repeat it, or go on from the reply before."""
        if not self._is_released:
            self._mark(self._request)
            if self._head:
                self._mark(self._head, last_resort=True)

    def _admit(
        self, reply: Reply, calls: dict[str, ClientCall], denials: list[Denied]
    ) -> list[ApprovalRequired]:
        waiting = []
        for id, call in calls.items():
            try:
                if id in reply.admitted:
                    call.require_unstopped()
                else:
                    reply.admitted[id] = call.hand_over()
            except ApprovalRequired as asked:
                waiting.append(asked)
            except Denied as denied:
                reply.refused[id] = render(self._run, denied)
                denials.append(denied)
        return waiting

    def _ask_user(self, reply: Reply) -> bool:
        """Whether the reply now ends the turn with a question. The client's loop would not ask the model again."""
        questions = [one.text for one in self._run.state.provenance.requests.questions]
        if missing := [question for question in questions if question not in reply.text]:
            reply.text += "\n\n" * bool(reply.text) + "\n\n".join(missing)
            with self._run.lock:
                self.context._history.add_reply(reply.text, reply.text, self._run.state.graph.events[:])
        return bool(questions)

    def _find(self, open_run: Callable[[str], RunContext]) -> RunContext:
        for fingerprint in filter(None, (self._request, self._head)):
            while name := bookmarks.take(self._store, fingerprint):
                state = (run := open_run(name)).state
                # A run that was lost or has ended has no notes left, and is still this conversation's.
                if (state.lost or state.closed) and self._head:
                    return run
                if state.notes.get(_HEAD) == self._head and not (state.lost or state.closed):
                    return run
        return open_run(f"chat_{secrets.token_hex(12)}")

    def _hold(self, reply: Reply) -> None:
        held = {
            "request": self._request,
            "text": reply.text,
            "calls": [[call.id, call.tool, call.arguments] for call in reply.calls],
            "extra": reply.extra,
            "admitted": reply.admitted,
            "refused": reply.refused,
        }
        self._run.keep({_HELD: held})

    def _mark(self, fingerprint: str, *, last_resort: bool = False) -> None:
        if not self._is_named:
            seconds = self._run.spec.settings.retention.idle_run_seconds
            bookmarks.leave(self._store, fingerprint, self._run.state.id, seconds, last_resort=last_resort)

    def _fingerprint(self, parts: Sequence[object]) -> str:
        return note_key("history", self._owner, [*filter(None, parts)])

    def _distrust(self) -> None:
        """The history is unknown, edited or shortened, so the model may have read anything."""
        labels = {UNTRUSTED, PRIVATE}
        for item in self._items:
            if isinstance(item, Call) and (tool := self._run.tools.get(item.tool)):
                with suppress(Unreadable):
                    labels |= tool.result_labels(
                        Action.named(item.tool, None)._replace(args=copy_arguments(item.arguments or {})[0])
                    )
        with self._run.lock:
            self._run.add(Entry("inherit", labels=sorted(labels)))

    def _as_recorded(self) -> Iterator[Item]:
        """The items, with each call as the model wrote it and each result as the engine released it."""
        calls: dict[str | None, ClientCall] = {}
        for n, item in enumerate(self._items):
            if isinstance(item, Call):
                calls[item.id] = ClientCall(self.context, item)
                yield calls[item.id].as_written()
            elif isinstance(item, Result) and item.id in calls:
                yield replace(item, content=calls[item.id].take_back(item, is_new=n >= self._start))
            else:
                yield item


def _part(item: Item) -> object:
    """What identifies an item. System messages do not count, since many hold the date."""
    if isinstance(item, Call):
        return [item.id, call_key(item)]
    if isinstance(item, Message):
        return [item.role, item.text.strip()] if item.role != "system" and item.text.strip() else None
    # Stored digests hold these words.
    return ["Result" if isinstance(item, Result) else "Attached", as_text(value_of(item))]
