"""A run: one task or conversation, and the calls made in it."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from checkrein.core.approval import ApprovalRequest, Approver, Origin
from checkrein.core.decision import Decision
from checkrein.core.errors import UsageError
from checkrein.core.graph import CLEAN, UNTRUSTED, Event, Inputs
from checkrein.core.values import Unreadable, snapshot
from checkrein.runtime.admission import Admission
from checkrein.runtime.history import ROLES, History
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Pipeline
from checkrein.runtime.waiting import call_async, call_blocking

if TYPE_CHECKING:
    from checkrein.policy.trace import Trace

Arguments = Mapping[str, Any] | str | bytes
Ids = Iterable[int] | None


class Frame(NamedTuple):
    """The run that code is in, and the call if it is in a tool's handler."""

    run: "Run"
    permit: Permit | None
    outer: "Frame | None"

    @property
    def agent(self) -> str | None:
        """A tool that a handler calls acts for the same agent."""
        return self.permit.agent if self.permit else None


CURRENT: ContextVar[Frame | None] = ContextVar("checkrein_run", default=None)


class Run:
    """As a context manager, the run of decorated tools. Leaving the block does not end it; `close` does.

    `inputs` narrows which events a call or message follows, and `agent` says whose it is.
    """

    def __init__(self, pipeline: Pipeline, history: History, approver: Approver | None) -> None:
        self.pipeline = pipeline
        self.history = history
        self._approver = approver
        self._agent = history.caller.agent

    def __repr__(self) -> str:
        return f"<Run {self.id}, {self.last or 0} events>"

    def __enter__(self) -> Self:
        CURRENT.set(Frame(self, None, CURRENT.get()))
        return self

    def __exit__(self, *_: object) -> None:
        frame = CURRENT.get()
        CURRENT.set(frame.outer if frame and frame.run is self else frame)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    @property
    def id(self) -> str:
        return self.history.id

    @property
    def last(self) -> int | None:
        """The id of the newest event."""
        return len(self.history.graph.events) or None

    def close(self) -> None:
        """End the run. Later calls in it are denied."""
        self.history.closed = True

    def record(
        self,
        content: Any,
        *,
        role: str,
        inputs: Ids = None,
        agent: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> int:
        """Add a message and return its id.

        A `user` message with `agent` or `inputs` that follows untrusted content is taken as one agent's
        prompt for another, and not as the user's words.
        """
        if role not in ROLES:
            raise UsageError(f"`role` is one of {', '.join(ROLES)}.")
        event = message(role, content, agent or self._agent, metadata)
        with self.history.lock:
            sources = self._inputs(inputs)
            by_agent = agent is not None or sources is not None
            relayed = by_agent and UNTRUSTED in self.history.graph.labels_of(sources)
            return self.history.add_message(event, sources, relayed=relayed).id

    def check(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> Decision:
        """What the checks say of a call now. Nothing is run, reserved or recorded."""
        history = self.history
        with history.lock:
            sources = None if inputs is None else history.graph.resolve(inputs)
            return self.pipeline.decide(history, tool, args, sources, agent or self._agent)[1]

    def origins(
        self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None
    ) -> tuple[Origin, ...]:
        """Where each target of a call, and each link or address in its text, came from."""
        history, known = self.history, self.pipeline.tools.get(tool)
        with history.lock:
            call, _ = self.pipeline.decide(history, tool, args, self._inputs(inputs), agent or self._agent)
            return known.origins(call, history) if known else ()

    def trace(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> "Trace":
        """`check`, with the facts and events behind each policy rule that fired. It may hold content."""
        from checkrein.policy.trace import Trace, trace

        history, known = self.history, self.pipeline.tools.get(tool)
        with history.lock:
            call, decision = self.pipeline.decide(
                history, tool, args, self._inputs(inputs), agent or self._agent
            )
            if not (history.policy and known and known.rules):
                return Trace(decision)
            return trace(history.policy, known.rules, call, history.memory, decision)

    def check_request(
        self, method: str, url: str, *, inputs: Ids = None, agent: str | None = None
    ) -> Decision:
        """What the policy says of an HTTP request."""
        return self._by_policy("request", (method.upper(), url), inputs, agent)

    def check_prompt(self, model: str, *, inputs: Ids = None, agent: str | None = None) -> Decision:
        """What the policy says of sending the run so far to a model."""
        return self._by_policy("prompt", (model,), inputs, agent)

    def adopt(
        self,
        tool: str,
        args: Arguments,
        result: Any,
        *,
        failed: bool = False,
        inputs: Ids = None,
        agent: str | None = None,
    ) -> int:
        """Add a call that already happened elsewhere, and return its result's id. Nothing is audited."""
        history = self.history
        with history.lock:
            call, _ = self.pipeline.decide(history, tool, args, self._inputs(inputs), agent or self._agent)
            self.pipeline.adopt(history, call, result, failed=failed)
            return len(history.graph.events)

    def begin(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> Permit:
        """Admit a call that the caller then runs. Raises Denied or ApprovalRequired."""
        admission = self._admission(tool, args, inputs, agent)
        while isinstance(step := admission.advance(), ApprovalRequest):
            with admission.asking(step) as approver:
                admission.answer = call_blocking(approver, step)
        return step

    async def abegin(
        self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None
    ) -> Permit:
        admission = self._admission(tool, args, inputs, agent)
        while isinstance(step := await asyncio.to_thread(admission.advance), ApprovalRequest):
            with admission.asking(step) as approver:
                admission.answer = await call_async(approver, step)
        return step

    def call(
        self,
        tool: str,
        args: Arguments,
        handler: Callable[..., Any],
        *,
        inputs: Ids = None,
        agent: str | None = None,
    ) -> Any:
        """Run `handler(**args)` through the whole pipeline, and return the released result."""
        permit = self.begin(tool, args, inputs=inputs, agent=agent)
        token = CURRENT.set(Frame(self, permit, CURRENT.get()))
        try:
            result = self._unguarded(handler, tool)(**permit.args)
            if type(result) is CoroutineType:
                result.close()
                raise UsageError("The handler is async; use `await run.acall(...)`.")
        except BaseException as error:
            permit.fail(error)
            raise
        finally:
            CURRENT.reset(token)
        return permit.finish(result)

    async def acall(
        self,
        tool: str,
        args: Arguments,
        handler: Callable[..., Any],
        *,
        inputs: Ids = None,
        agent: str | None = None,
    ) -> Any:
        permit = await self.abegin(tool, args, inputs=inputs, agent=agent)
        token = CURRENT.set(Frame(self, permit, CURRENT.get()))
        try:
            result = await call_async(self._unguarded(handler, tool), **permit.args)
        except BaseException as error:
            await asyncio.shield(asyncio.to_thread(permit.fail, error))
            raise
        finally:
            CURRENT.reset(token)
        return await asyncio.shield(asyncio.to_thread(permit.finish, result))

    def _by_policy(self, kind: str, row: tuple[str, ...], inputs: Ids, agent: str | None) -> Decision:
        with self.history.lock:
            return self.pipeline.decide_by_policy(
                self.history, kind, row, self._inputs(inputs), agent or self._agent
            )

    def _admission(self, tool: str, args: Arguments, inputs: Ids, agent: str | None) -> Admission:
        sources = self._inputs(inputs)
        return Admission(
            self.pipeline, self.history, self._approver, tool, args, sources, agent or self._agent
        )

    def _unguarded(self, handler: Callable[..., Any], tool: str) -> Callable[..., Any]:
        """A decorated tool given as its own handler must not pass the pipeline twice."""
        unguard = getattr(handler, "__checkrein_unguard__", None)
        return unguard(handler, self.pipeline, tool) if unguard else handler

    def _inputs(self, ids: Ids) -> Inputs:
        return None if ids is None else self.history.graph.resolve(ids)


def message(role: str, content: Any, agent: str | None, metadata: Mapping[str, Any] | None = None) -> Event:
    try:
        return Event(
            "message", role, agent, CLEAN, snapshot(content), None, snapshot(metadata) if metadata else None
        )
    except Unreadable as fault:
        raise UsageError(f"The message {fault}.") from None
