"""A model's tools: what it is offered, and each call's admission, pauses and result."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from checkrein.core.action import Action
from checkrein.core.approval import Answer
from checkrein.core.decision import Decision
from checkrein.core.errors import ApprovalRequired, CheckreinError, Denied, StoreError, UsageError
from checkrein.core.values import as_text
from checkrein.engine.admit import CallRequest, admit
from checkrein.engine.approvals import Unqualified
from checkrein.engine.context import RunContext
from checkrein.engine.decide import may_use
from checkrein.engine.entry import note_key
from checkrein.engine.execute import Handler
from checkrein.engine.permit import Permit
from checkrein.engine.reasons import MISFIT, UNKNOWN_TOOL
from checkrein.engine.record import note_schema
from checkrein.engine.waits import Steps, run_async, run_sync
from checkrein.model.history import History
from checkrein.model.text import error_text, render
from checkrein.model.wire.items import Call, Definition

log = logging.getLogger("checkrein")

_INSTEAD = (
    "Do not repeat this call as it is. Correct it, use another tool, or tell the user what you could not do."
)


def offer(run: RunContext, agent: str | None, definition: Definition) -> Definition | None:
    """What the model is told of a tool: the manifest's words, if it has any. None hides the tool."""
    name = definition.name
    if run.mode.observes:
        return definition
    if (tool := run.tools.get(name)) is None:
        if name not in run.tools.unlisted:
            run.tools.unlisted.add(name)
            log.warning("%r has no manifest, so it is hidden. See `checkrein init --from`.", name)
        return None
    if not may_use(run, name, agent):
        return None
    note_schema(run, name, definition.schema)
    manifest = tool.manifest
    return Definition(
        name, manifest.description or definition.description, manifest.args_schema or definition.schema
    )


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the framework keeps as the call's result: the released value, or the text of a refusal.

    `event` is the result or error that the run recorded, if the handler ran and the value is its own.
    """

    value: Any = field(repr=False)
    refused: bool = False
    event: int | None = field(default=None, compare=False)

    @property
    def text(self) -> str:
        return as_text(self.value)


class ToolCall:
    """`resumed_by` and `resumer_roles` say who gives the answers that `resume` passes on."""

    def __init__(
        self,
        history: History,
        call: Call,
        function: Callable[..., Any] | None,
        resumed_by: str | None = None,
        resumer_roles: Collection[str] = (),
    ) -> None:
        self._history, self._call, self._run = history, call, history.run
        self._resumed_by, self._resumer_roles = resumed_by, resumer_roles
        self._started: int | None = None  # the call's event
        self._function: Callable[..., Any] | None = function or dict
        self._paused = note_key("paused", history.agent, call.id, str(call.tool))
        self._admitted: Permit | Denied | None = None

    @property
    def pauses(self) -> list[dict[str, Any]]:
        """What `pause` has returned for this call, in any process, oldest first."""
        return [*self._run.state.notes.get(self._paused, ())]

    def pause(self, waiting: ApprovalRequired) -> dict[str, Any]:
        """What to show in the framework's pause, as JSON data. `resume` answers the newest one shown."""
        request = self._run.guard.approvals.get(waiting.approval_id)
        shown = {
            "approval_id": request.id,
            "tool": request.tool,
            "args": request.args,
            "asked": request.asked,
            "reasons": [{"code": one.code, "message": one.message} for one in request.reasons],
            "origins": [*map(asdict, request.origins)],
        }
        self._run.keep({self._paused: [*self.pauses, shown]})
        return shown

    def resume(self, answer: Answer | bool | Mapping[str, Any]) -> None:
        """Pass on a person's answer. One that cannot be used changes nothing, so the call asks again."""
        if not (pauses := self.pauses):
            return
        try:
            answer = _as_answer(answer)
            if self._resumed_by:
                answer = replace(answer, by=self._resumed_by, roles=self._resumer_roles)
            self._run.guard.approvals.answer(pauses[-1]["approval_id"], answer)
        except Unqualified as fault:
            log.warning("The answer to %s is not used. %s", pauses[-1]["approval_id"], fault)
        except (UsageError, StoreError):
            pass  # it was answered elsewhere, or has expired; if the store has failed, the call is denied

    def admit(self) -> None:
        """Decide now, for a framework that asks about approval before it runs a tool. Raises ApprovalRequired."""
        run_sync(self.admitting())

    async def aadmit(self) -> None:
        await run_async(self.admitting(), lambda _: self.cancel())

    def run(self, handler: Handler) -> Outcome:
        """The engine's whole path around `handler(**args)`. Raises ApprovalRequired, or the handler's exception."""
        return run_sync(self.running(handler))

    async def arun(self, handler: Handler) -> Outcome:
        return await run_async(self.running(handler))

    def admitting(self) -> Steps[bool]:
        """The steps of `admit`, which return whether the call may run."""
        if self._admitted is None:
            try:
                self._admitted = yield from admit(self._run, self._request())
            except Denied as denied:
                self._admitted = denied
        return isinstance(self._admitted, Permit)

    def running(self, handler: Handler) -> Steps[Outcome]:
        yield from self.admitting()
        try:
            permit = self._take()
            value = yield from permit.running(handler)
        except Denied as denied:
            return self.refused(denied)
        return self._returned(permit, value)

    def cancel(self) -> None:
        if isinstance(self._admitted, Permit):
            self._take().cancel()

    def refused(self, error: CheckreinError) -> Outcome:
        """A result that tells the model why the call did not run."""
        if self._history.trusted:  # it is sent as it is, and need not be recognised later
            return Outcome(self._refusal_text(error), refused=True)
        text = str(error)
        with suppress(StoreError):  # the next model call is then denied as well
            text = self._refusal_text(error)
            self._history.add("system", text)
            if not isinstance(error, ApprovalRequired):
                self._end()
        return Outcome(text, refused=True)

    def deny(self, denied: Denied) -> Outcome:
        """Record an objection that the entry point raised before the engine saw the call."""
        return self.refused(self._refusal(denied.decision))

    def turned_away(self, *, has_tool: bool) -> None:
        """Record a call that the framework answers by itself: it lacks the tool, or the arguments do not fit."""
        self._refusal(Decision.of([MISFIT if has_tool else UNKNOWN_TOOL]))

    def failed(self, error: BaseException) -> Outcome:
        """The handler's exception as a result, for a framework that shows it to the model."""
        try:
            text = error_text(self._run, error)
        except Denied as denied:
            return self.refused(denied)
        return Outcome(text, refused=True, event=self._ending())

    def _refusal_text(self, error: CheckreinError) -> str:
        return f"{render(self._run, error)} {_INSTEAD}"

    def _ending(self) -> int:
        state = self._run.state
        return state.endings.get(self._started or 0) or len(state.graph.events)

    def _refusal(self, decision: Decision) -> Denied:
        run, call = self._run, Action.named(str(self._call.tool), self._history.agent)
        return run.denial(call, decision)

    def _request(self) -> CallRequest:
        history, call, inputs = self._history, self._call, None
        with suppress(StoreError):  # the engine then denies it
            inputs = history.inputs_of(call)
        return CallRequest(call.tool, call.arguments, inputs, history.agent).handled_by(self._function)

    def _take(self) -> Permit:
        admitted, self._admitted = self._admitted, None
        if not isinstance(admitted, Permit):
            raise admitted or UsageError("The call has not been admitted.")
        self._started = admitted.id
        if not self._history.trusted:  # a framework stands between the permit and the function
            admitted.call.is_translated = True
            if not isinstance(
                admitted.args, Mapping
            ):  # observe mode has admitted arguments that are not JSON
                admitted.args = {}
        return admitted

    def _returned(self, permit: Permit, value: object, *, is_screened: bool = True) -> Outcome:
        if not self._history.trusted:
            with suppress(StoreError):  # a result that is not recognised counts as untrusted
                self._history.add_result(value, permit.id, is_screened=is_screened)
                self._end()
        return Outcome(value, event=self._ending())

    def _end(self) -> None:
        if self.pauses:
            self._run.keep({self._paused: []})


def _as_answer(given: object) -> Answer:
    """Who answered comes from the application, never from data that a client may have sent."""
    if isinstance(given, Answer):
        return given
    fields = {"approved": given} if isinstance(given, bool) else given
    with suppress(UsageError, TypeError):
        if isinstance(fields, Mapping) and fields.keys() <= {"approved", "args", "remember", "note"}:
            return Answer(**fields)
    raise Unqualified(
        "An answer is a bool, or a mapping with `approved` and any of `args`, `remember`, `note`."
    )
