"""A run: one task or conversation, and the calls made in it."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

from checkrein.core.action import Action
from checkrein.core.approval import Approver, Origin
from checkrein.core.decision import Decision
from checkrein.core.errors import UsageError
from checkrein.core.graph import UNTRUSTED, Inputs
from checkrein.runtime import memory
from checkrein.runtime.admission import Admission
from checkrein.runtime.entry import Entry, message
from checkrein.runtime.handling import CURRENT, SANDBOXED, Frame, ahandle, handle
from checkrein.runtime.history import History
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Admitted, Attempt, Pipeline
from checkrein.runtime.reach import RunReach
from checkrein.runtime.release import Release
from checkrein.runtime.run_chat import RunChat
from checkrein.runtime.run_content import RunContent
from checkrein.runtime.screening import screen_message
from checkrein.runtime.unattended import Refusal

if TYPE_CHECKING:
    from checkrein.controls.hold import Cost, Hold
    from checkrein.policy.trace import Trace

log = logging.getLogger("checkrein")

Arguments = Mapping[str, Any] | str | bytes
Ids = Iterable[int] | None


class Run(RunChat, RunContent, RunReach):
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

    @property
    def has_approver(self) -> bool:
        return self._approver is not None

    @property
    def refusals(self) -> list[Refusal]:
        """The calls that would have asked, had their agent not been `unattended`."""
        return [Refusal(**entry.content) for entry in self.history.refusals]

    def close(self) -> list[Refusal]:
        """End the run, and return its `refusals`. Later calls in it are denied, in every process."""
        with self.history.lock:
            refusals = [Refusal(**entry.content) for entry in self.pipeline.recorder.end(self.history)]
        for refusal in refusals:
            log.warning(
                "Run %s went without `%s` for lack of approval: %s",
                self.id,
                refusal.tool,
                ", ".join(refusal.codes),
            )
        return refusals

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
        history, entry = self.history, message(role, content, agent or self._agent, metadata)
        with history.lock:
            self.pipeline.recorder.sync(history)
            entry.inputs = _listed(inputs)
            by_agent = agent is not None or inputs is not None
            labels = history.graph.labels_of(self._inputs(entry.inputs))
            entry.relayed = len(history.runs) > 1 or (by_agent and UNTRUSTED in labels)
            screen_message(self.pipeline.boundary, history, entry)
            self.pipeline.recorder.add(history, entry)
            return len(history.graph.events)

    def check(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> Decision:
        """What the checks say of a call now. Nothing is run, reserved or recorded."""
        history = self.history
        if history.stored or self.pipeline.hooks.before_calls:
            return self.admission(tool, args, inputs, agent, handler=None).check()
        with history.lock:
            return self.pipeline.decide(history, tool, args, inputs, agent or self._agent)[1]

    def origins(
        self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None
    ) -> tuple[Origin, ...]:
        """Where each target of a call, and each link or address in its text, came from."""
        history, known = self.history, self.history.setting.tools.get(tool)
        with history.lock:
            call, _ = self._decide(tool, args, inputs, agent)
            return known.origins(call, history) if known else ()

    def trace(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> "Trace":
        """`check`, with the facts and events behind each policy rule that fired. It may hold content."""
        from checkrein.policy.trace import Trace, trace

        history, known = self.history, self.pipeline.tools.get(tool)
        with history.lock:
            call, decision = self._decide(tool, args, inputs, agent)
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
            call, decision = self._decide(tool, args, inputs, agent)
            ids = None if call.inputs is None else [event.id for event in call.inputs]
            started = Entry("call", str(tool), call.agent, args=call.args, inputs=ids)
            self.pipeline.recorder.add(history, started)
            admitted = Admitted(call, self.pipeline.tools.describe(tool), decision, len(history.graph.events))
            error = (result if isinstance(result, BaseException) else Exception(result)) if failed else None
            ending = Release(self.pipeline, history, admitted, result, error).entries(released=False)
            self.pipeline.recorder.add(history, *ending)
            return len(history.graph.events)

    def remember(self, content: Any, **options: Any) -> dict[str, Any]:
        """An entry for the application's long-term memory, which keeps its labels. See `memory.remember`."""
        return memory.remember(self, content, **options)

    def recall(self, entries: Any, **options: Any) -> list[Any]:
        """Bring such entries into this run, and return their content. See `memory.recall`."""
        return memory.recall(self, entries, **options)

    def reserve(self, *, model: str | None = None, **cost: "Unpack[Cost]") -> "Hold":
        """Hold part of the run's budgets for work that is not a tool call. See `Budgets.reserve`."""
        return self.pipeline.controls.budgets.reserve(self.history.claim(self._agent), model=model, **cost)

    def begin(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> Permit:
        """Admit a call that the caller then runs. Raises Denied or ApprovalRequired."""
        return self.admission(tool, args, inputs, agent, handler=None).wait()

    async def abegin(
        self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None
    ) -> Permit:
        return await self.admission(tool, args, inputs, agent, handler=None).await_permit()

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
        permit = self.admission(tool, args, inputs, agent, handler=handler).wait()
        return handle(self, permit, handler)

    async def acall(
        self,
        tool: str,
        args: Arguments,
        handler: Callable[..., Any],
        *,
        inputs: Ids = None,
        agent: str | None = None,
    ) -> Any:
        permit = await self.admission(tool, args, inputs, agent, handler=handler).await_permit()
        return await ahandle(self, permit, handler)

    def _by_policy(self, kind: str, row: tuple[str, ...], inputs: Ids, agent: str | None) -> Decision:
        with self.history.lock:
            return self.pipeline.catch_up(self.history) or self.pipeline.decide_by_policy(
                self.history, kind, row, self._inputs(inputs), agent or self._agent
            )

    def _decide(self, tool: str, args: Arguments, inputs: Ids, agent: str | None) -> tuple[Action, Decision]:
        self.pipeline.recorder.sync(self.history)
        return self.pipeline.decide(self.history, tool, args, _listed(inputs), agent or self._agent)

    def admission(
        self,
        tool: str,
        args: Arguments,
        inputs: Ids,
        agent: str | None,
        *,
        handler: Callable[..., Any] | None,
    ) -> Admission:
        attempt = Attempt(
            self.history,
            tool,
            args,
            _listed(inputs),
            agent or self._agent,
            handler is not None,
            getattr(handler, SANDBOXED, False),
        )
        return Admission(self.pipeline, attempt, self._approver)

    def _inputs(self, ids: Ids) -> Inputs:
        return None if ids is None else self.history.graph.resolve(ids)


def _listed(ids: Ids) -> list[int] | None:
    if not isinstance(ids, Iterable | None):
        raise UsageError("`inputs` is a list of event ids, such as `[run.last]`.")
    return None if ids is None else list(ids)
