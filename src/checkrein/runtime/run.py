"""A run: one task or conversation. It is the engine's public face, and holds no logic of its own."""

import logging
import threading
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

from checkrein.confine.egress import Egress
from checkrein.core.action import Action, Kind
from checkrein.core.approval import Approver, Origin
from checkrein.core.caller import Caller
from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import Denied, UsageError
from checkrein.core.graph import Event, Labels
from checkrein.engine import admit, authorize, record
from checkrein.engine.context import CURRENT, Frame, RunContext
from checkrein.engine.decide import action_of, decide, may_use, prepare, translate
from checkrein.engine.entry import Entry
from checkrein.engine.execute import Handler
from checkrein.engine.permit import Permit, find_permit
from checkrein.engine.unattended import Refusal
from checkrein.engine.waits import Steps, run_async, run_sync
from checkrein.model import memory
from checkrein.model import text as boundary
from checkrein.runtime import primitives
from checkrein.spec.content import Direction
from checkrein.spec.models import Manifest

if TYPE_CHECKING:
    import httpx2

    from checkrein.confine.files import Files
    from checkrein.controls.hold import Cost, Hold
    from checkrein.model.answers import Reviewed
    from checkrein.model.chat.reply import Reply
    from checkrein.model.chat.streams import AsyncReplyStream, ReplyStream
    from checkrein.model.chat.toolbox import ServerTool
    from checkrein.policy.trace import Trace
    from checkrein.runtime.mcp.chat_tools import ChatServers

log = logging.getLogger("checkrein")

Arguments = Mapping[str, Any] | str | bytes
Ids = Iterable[int] | None
Messages = str | Iterable[Any]
Chunks = Iterable[str] | AsyncIterable[str]


class Run:
    """As a context manager, the run of decorated tools. Leaving the block does not end it; `close` does.

    `inputs` narrows which events a call or message follows, and `agent` says whose it is.
    """

    def __init__(self, context: "RunContext | Run") -> None:
        """Given a run, this is another view of it, for a subclass that changes how calls are made."""
        if isinstance(context, Run):
            of = context._context
            context = RunContext(of.guard, of.state, of.stored)
        self._context: RunContext = context
        context.owner = weakref.ref(self)
        self.id, self.spec, self.mode = context.state.id, context.spec, context.mode
        self.caller: Caller = context.state.caller
        self.agent = self.caller.agent
        self._servers: dict[str | None, ChatServers] = {}

    def __repr__(self) -> str:
        return f"<Run {self.id}, {self.last or 0} events>"

    def __enter__(self) -> Self:
        CURRENT.set(Frame(self._context, None, CURRENT.get()))
        return self

    def __exit__(self, *_: object) -> None:
        frame = CURRENT.get()
        CURRENT.set(frame.outer if frame and frame.run is self._context else frame)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    # What is known of the run

    @property
    def last(self) -> int | None:
        """The id of the newest event."""
        return len(self._context.state.graph.events) or None

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(self._context.state.graph.events)

    @property
    def labels(self) -> Labels:
        """Those of all that the run has read, in any process."""
        return self._context.sync().graph.labels

    @property
    def closed(self) -> bool:
        return self._context.state.closed

    @property
    def lost(self) -> bool:
        """Whether its earlier history was idle for too long, deleted or altered."""
        return self._context.state.lost

    @property
    def is_child(self) -> bool:
        return self._context.state.parent is not None

    @property
    def questions(self) -> list[str]:
        """What the user is asked to confirm. Show each as it is; their next message answers them."""
        return [question.text for question in self._context.state.provenance.requests.questions]

    @property
    def refusals(self) -> list[Refusal]:
        """The calls that would have asked, had their agent not been `unattended`, and what it was not shown."""
        return [Refusal(**entry.content) for entry in self._context.state.refusals]

    def close(self) -> list[Refusal]:
        """End the run, and return its `refusals`. Later calls in it are denied, in every process."""
        for servers in [*self._servers.values()]:
            servers.close()
        refusals = [Refusal(**entry.content) for entry in self._context.close()]
        for refusal in refusals:
            codes = ", ".join(refusal.codes)
            log.warning(
                "Run %s went without `%s`, or part of its result, for lack of approval: %s",
                self.id,
                refusal.tool,
                codes,
            )
        return refusals

    # Tool calls

    def call(
        self, tool: str, args: Arguments, handler: Handler, *, inputs: Ids = None, agent: str | None = None
    ) -> Any:
        """Run `handler(**args)` if the engine admits it, and return the released result."""
        return run_sync(admit.guarded_call(self._context, self._request(tool, args, inputs, agent), handler))

    async def acall(
        self, tool: str, args: Arguments, handler: Handler, *, inputs: Ids = None, agent: str | None = None
    ) -> Any:
        request = self._request(tool, args, inputs, agent)
        return await run_async(admit.guarded_call(self._context, request, handler))

    def begin(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> Permit:
        """Admit a call that the caller then runs. Raises Denied or ApprovalRequired."""
        return run_sync(self.admission(tool, args, inputs=inputs, agent=agent))

    async def abegin(
        self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None
    ) -> Permit:
        return await run_async(self.admission(tool, args, inputs=inputs, agent=agent), Permit.cancel)

    def permit(self, name: str, *, agent: str | None = None) -> Permit | None:
        """The open permit of this name, whichever process admitted its call."""
        return find_permit(self._context, name, agent or self.agent)

    def adopt(
        self,
        tool: str,
        args: Arguments,
        result: Any,
        *,
        failed: bool = False,
        inputs: Ids = None,
        agent: str | None = None,
        principal: str | None = None,
    ) -> int:
        """Add a call that already happened elsewhere, and return its result's id. Nothing is audited."""
        return record.adopt(
            self._context,
            tool,
            args,
            result,
            failed=failed,
            inputs=_listed(inputs),
            agent=agent,
            principal=principal,
        )

    def record(
        self,
        content: Any,
        *,
        role: str,
        inputs: Ids = None,
        agent: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        principal: str | None = None,
    ) -> int:
        """Add a message and return its id.

        A `user` message with `agent` or `inputs` that follows untrusted content is taken as one agent's
        prompt for another, and not as the user's words. That of another `principal` is untrusted content.
        """
        return record.record(
            self._context,
            content,
            role,
            inputs=_listed(inputs),
            agent=agent,
            metadata=metadata,
            principal=principal,
        )

    def reserve(self, *, model: str | None = None, **cost: "Unpack[Cost]") -> "Hold":
        """Hold part of the run's budgets for work that is not a tool call. Raises Denied."""
        return authorize.reserve(self._context, self._action("other", None, None), model, cost)

    # Dry runs

    def check(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> Decision:
        """The decision that a call would get now. Nothing is run, reserved or recorded."""
        return admit.dry_run(self._context, tool, args, _listed(inputs), agent or self.agent)

    def check_request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: Any = None,
        inputs: Ids = None,
        agent: str | None = None,
    ) -> Decision:
        """What the policy and the kill switch say of an HTTP request. `body` is bytes, text or JSON data."""
        with self._context.lock:
            action = self._action("http", inputs, agent, method.upper(), url)
            return decide(self._context, primitives.with_content(action, headers, body))

    def check_prompt(self, model: str, *, inputs: Ids = None, agent: str | None = None) -> Decision:
        """The same for sending the run so far to a model."""
        with self._context.lock:
            return decide(self._context, self._action("model", inputs, agent, model))

    def origins(
        self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None
    ) -> tuple[Origin, ...]:
        """Where each target of a call, and each link or address in its text, came from."""
        with self._context.lock:
            call, known = self._prepared(tool, args, inputs, agent), self._context.tools.get(tool)
            return known.origins(call, self._context.state) if known else ()

    def trace(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> "Trace":
        """`check`, with the facts and events behind each policy rule that fired. It may hold content."""
        from checkrein.engine.explain import traced

        with self._context.lock:
            return traced(self._context, self._prepared(tool, args, inputs, agent))

    def trace_other(
        self,
        kind: Kind,
        *subject: str,
        headers: Mapping[str, str] | None = None,
        body: Any = None,
        inputs: Ids = None,
        agent: str | None = None,
    ) -> "Trace":
        """`trace` for a `model` call, given the model, or an `http` request, given the method and the URL."""
        from checkrein.engine.explain import traced

        with self._context.lock:
            action = self._action(kind, inputs, agent, *subject)
            return traced(
                self._context, primitives.with_content(action, headers, body) if kind == "http" else action
            )

    # Content

    def mask(self, value: Any) -> Any:
        """Replace the personal data and secrets in text or nested data. One value keeps one placeholder."""
        return boundary.mask(self._context, value)

    def protect(self, value: Any, direction: Direction = "prompt", *, untrusted: bool = False) -> Any:
        """Treat a value as the spec says for this direction. `untrusted` looks for injections too.

        Nothing is added to the run; `record` does that. Raises Denied if a finding blocks it.
        """
        return boundary.protect(self._context, value, direction, untrusted=untrusted)

    def restore(self, value: Any) -> Any:
        """Put this run's tokenised personal data back, for the user's eyes. Secrets stay hidden."""
        return boundary.restore(self._context, value)

    def render(self, value: Any, *, event: int | None = None) -> str:
        """A released result, or an exception, as text for a model: masked, and wrapped if untrusted.

        `event` is where the value came from; by default, the newest.
        """
        return boundary.render(self._context, value, event=event)

    def reply(self, text: str, *, restore: bool = True) -> str:
        """A model's reply as the user may see it, without images and links that could carry data away."""
        return boundary.reply(self._context, text, restores=restore)

    @overload
    def reply_stream(self, chunks: Iterable[str]) -> Iterator[str]: ...
    @overload
    def reply_stream(self, chunks: AsyncIterable[str]) -> AsyncIterator[str]: ...
    def reply_stream(self, chunks: Chunks) -> Chunks:
        """`reply` over text that arrives in pieces. Raises Denied before any part of a blocked value."""
        return boundary.through(boundary.reply_filter(self._context), chunks)

    @overload
    def mask_stream(self, chunks: Iterable[str]) -> Iterator[str]: ...
    @overload
    def mask_stream(self, chunks: AsyncIterable[str]) -> AsyncIterator[str]: ...
    def mask_stream(self, chunks: Chunks) -> Chunks:
        """`mask` over text that arrives in pieces. No part of a value is released before it is known whole."""
        return boundary.through(boundary.mask_filter(self._context), chunks)

    @overload
    def restore_stream(self, chunks: Iterable[str]) -> Iterator[str]: ...
    @overload
    def restore_stream(self, chunks: AsyncIterable[str]) -> AsyncIterator[str]: ...
    def restore_stream(self, chunks: Chunks) -> Chunks:
        return boundary.through(boundary.restore_filter(self._context), chunks)

    def remember(self, content: Any, **options: Any) -> dict[str, Any]:
        """An entry for the application's long-term memory, which keeps its labels. See `memory.remember`."""
        return memory.remember(self._context, content, **options)

    def recall(self, entries: Any, **options: Any) -> list[Any]:
        """Bring such entries into this run, and return their content. See `memory.recall`."""
        return memory.recall(self._context, entries, **options)

    # Model calls. Their modules load on first use.

    @overload
    def chat(
        self,
        client: object,
        *,
        model: str,
        messages: Messages,
        stream: Literal[False] = False,
        **options: Any,
    ) -> "Reply": ...
    @overload
    def chat(
        self, client: object, *, model: str, messages: Messages, stream: Literal[True], **options: Any
    ) -> "ReplyStream": ...
    def chat(
        self, client: object, *, model: str, messages: Messages, stream: bool = False, **options: Any
    ) -> "Reply | ReplyStream":
        """A bounded model and tool loop on your own provider client. Raises Denied or ChatPaused.

        The options are `tools`, `hosted_tools`, `servers`, `api`, `agent`, `schema`, `volatile`, `verifier`,
        and the provider's.
        """
        from checkrein.model.chat.streams import chat

        return chat(
            self._context,
            self._server_tools,
            client,
            model=model,
            messages=messages,
            stream=stream,
            **options,
        )

    @overload
    async def achat(
        self,
        client: object,
        *,
        model: str,
        messages: Messages,
        stream: Literal[False] = False,
        **options: Any,
    ) -> "Reply": ...
    @overload
    async def achat(
        self, client: object, *, model: str, messages: Messages, stream: Literal[True], **options: Any
    ) -> "AsyncReplyStream": ...
    async def achat(
        self, client: object, *, model: str, messages: Messages, stream: bool = False, **options: Any
    ) -> "Reply | AsyncReplyStream":
        from checkrein.model.chat.streams import achat

        return await achat(
            self._context,
            self._server_tools,
            client,
            model=model,
            messages=messages,
            stream=stream,
            **options,
        )

    def read_result(self, handle: str) -> str:
        """The whole of a result that `chat` left out of a prompt, as it was released."""
        from checkrein.model.chat import spill

        return spill.read(self._context, handle)

    def citation_mark(self, event: int) -> str:
        """For your own loop: the line to put before a source. Empty if the event cannot be cited, or need not be."""
        from checkrein.model.answers import AnswerChecks

        return AnswerChecks(self._context).label(event)

    def check_answer(
        self, text: str, *, system: Sequence[str] = (), verifier: Callable[..., Any] | None = None
    ) -> "Reviewed":
        """Apply the `answers` checks to a reply that did not come through `chat`."""
        from checkrein.model.answers import AnswerChecks

        agent = self._context.acting_agent()
        return AnswerChecks(self._context, verifier).review(text, system=system, agent=agent)

    # The guarded primitives

    def http_client(self, surface: str = "tools", **options: Any) -> "httpx2.Client":
        """A client held to the network rules of `model`, `mcp`, `voice` or `tools`. Provider SDKs accept it."""
        from checkrein.confine.http import client

        return client(self.egress(surface), **options)

    def async_http_client(self, surface: str = "tools", **options: Any) -> "httpx2.AsyncClient":
        from checkrein.confine.http import async_client

        return async_client(self.egress(surface), **options)

    def websocket(self, url: str, surface: str = "voice", **options: Any) -> Any:
        from checkrein.confine.websocket import connect

        return connect(self.egress(surface), url, **options)

    def async_websocket(self, url: str, surface: str = "voice", **options: Any) -> Any:
        from checkrein.confine.websocket import aconnect

        return aconnect(self.egress(surface), url, **options)

    @property
    def files(self) -> "Files":
        """Files within the roots of the agent that is acting."""
        return primitives.files(self._context)

    @property
    def sandbox(self) -> primitives.Sandbox:
        return primitives.Sandbox(self._context)

    # For those who write an entry point

    def admission(
        self,
        tool: str,
        args: Arguments,
        *,
        inputs: Ids = None,
        agent: str | None = None,
        handler: Handler | None = None,
        sandboxed: bool = False,
        approver: Approver | None = None,
        objections: Callable[[], Sequence[Reason]] = tuple,
        can_confirm: bool = True,
    ) -> Steps[Permit]:
        """`begin` as steps. `objections` are the entry point's own, and are asked for at each decision."""
        request = self._request(tool, args, inputs, agent).handled_by(handler)
        request.sandboxed |= sandboxed
        request.approver, request.objections, request.can_confirm = approver, objections, can_confirm
        return admit.admit(self._context, request)

    def manifest(self, tool: str) -> Manifest | None:
        return known.manifest if (known := self._context.tools.get(tool)) else None

    def may_use(self, tool: str, schema: object = None) -> bool:
        """Whether to offer a tool to the run's agent. Arguments that its `schema` calls secret are then masked."""
        record.note_schema(self._context, tool, schema)
        return may_use(self._context, tool, self.agent)

    def refuse(self, name: str, reason: Reason, **more: Any) -> Denied:
        """Record that the entry point itself cannot serve a request, and return the error for it."""
        return self._context.denial(Action.named(name, self.agent), Decision.of([reason]), **more)

    def screen(self, value: Any, *, untrusted: bool = False) -> Any:
        """Treat as a result what a tool's server says outside one. Raises Denied."""
        return boundary.screen(self._context, value, untrusted=untrusted)

    def redact(self, value: Any) -> Any:
        """`value` with its placeholder for each value that the run has hidden."""
        return boundary.redact(self._context, value, "result")

    def egress(self, surface: str) -> Egress:
        return primitives.egress(self._context, surface)

    def mark_partial(self) -> None:
        """The agent has a context that this run is not shown, so it may have read anything."""
        record.distrust(self._context)
        if not self._context.state.partial:
            self._context.add(Entry("partial"))

    def inherit(self, labels: Iterable[str]) -> None:
        """From here on the run has these labels, as when it takes a result from another run."""
        self._context.add(Entry("inherit", labels=sorted(labels)))

    @property
    def notes(self) -> Mapping[str, Any]:
        return MappingProxyType(self._context.state.notes)

    def keep(self, notes: Mapping[str, Any]) -> None:
        """Keep JSON data with the run. In a stored run it is encrypted, and counts as activity."""
        self._context.keep(notes)

    def _server_tools(self, names: str | Iterable[str], agent: str | None) -> "Mapping[str, ServerTool]":
        """Each agent has its own servers, since a sandbox shows only that agent's files."""
        with self._context.lock:
            if self.closed:
                return {}
            if agent not in self._servers:
                # They get another view of the run, so that they end once this one is dropped.
                view = Run(self)
                view.agent = agent
                self._servers[agent] = servers = self._context.guard.open_servers(view)
                weakref.finalize(self, threading.Thread(target=servers.close).start).atexit = False
        return self._servers[agent].tools(names)

    def _request(self, tool: str, args: Arguments, inputs: Ids, agent: str | None) -> admit.CallRequest:
        return admit.CallRequest(tool, args, _listed(inputs), agent or self.agent)

    def _prepared(self, tool: str, args: Arguments, inputs: Ids, agent: str | None) -> Action:
        return prepare(self._context, translate(self._context, tool, args, inputs, agent or self.agent))

    def _action(self, kind: Kind, inputs: Ids, agent: str | None, *subject: str) -> Action:
        return action_of(self._context, kind, kind, agent or self.agent, *subject, ids=inputs)


def current_run() -> Run:
    """The run that this code is in, for a tool that needs its files, its clients or its sandbox."""
    if (frame := CURRENT.get()) is None:
        raise UsageError("There is no current run.")
    return run_of(frame.run)


@contextmanager
def outside_runs() -> Iterator[None]:
    """For code that has inherited a context, and must not count as part of its run or call."""
    token = CURRENT.set(None)
    try:
        yield
    finally:
        CURRENT.reset(token)


def run_of(context: RunContext) -> Run:
    run: Run | None = context.owner()
    return run or Run(context)


def _listed(ids: Ids) -> list[int] | None:
    if ids is None:
        return None
    if not isinstance(ids, Iterable):
        raise UsageError("`inputs` is a list of event ids, such as `[run.last]`.")
    return list(ids)
