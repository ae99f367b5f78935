"""Proof that a call was admitted, and the second half of that call."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import orjson

from checkrein.core.action import Action
from checkrein.core.decision import ALLOWED, Decision
from checkrein.core.errors import AlreadyFinished, Denied
from checkrein.core.finding import Strength
from checkrein.core.values import Unreadable, snapshot
from checkrein.engine.authorize import enforce, review
from checkrein.engine.context import RunContext, RunningCall
from checkrein.engine.decide import halt
from checkrein.engine.execute import Handler, execute
from checkrein.engine.release import FINISHED, ErrorResult, NotStarted, Release
from checkrein.engine.waits import Callback, Steps, run_async, run_sync
from checkrein.flow.owners import LEFT_OUT

T = TypeVar("T")


class Permit:
    """Leave to run one call with `args`. Until `finish` or `fail`, its outcome is uncertain.

    In a stored run, any process can take it up by its `name`, and only one can finish it.
    """

    __slots__ = ("_open", "_run", "args", "call", "name")

    def __init__(self, run: RunContext, call: RunningCall, given: object) -> None:
        self._run, self.call = run, call
        self._open = [True]  # `pop` is atomic, so only one thread can end it
        self.name: str | None = run.state.permits.get(call.id, {}).get("name")
        encoded = call.action.encoded
        if isinstance(given, Unreadable):  # the entry point that could not translate them still has them
            given = {}
        # Observe mode changes nothing, and admits even arguments that could not be read.
        unchanged = run.mode.observes and (not encoded or isinstance(given, Mapping))
        self.args: dict[str, Any] = given if unchanged else orjson.loads(encoded)  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<Permit for {self.call.action.tool!r}, event {self.id}>"

    @property
    def id(self) -> int:
        """The call's event."""
        return self.call.id

    @property
    def agent(self) -> str | None:
        return self.call.action.agent

    @property
    def decision(self) -> Decision:
        """In observe mode, what would have been decided."""
        return self.call.decision

    @property
    def ending(self) -> int | None:
        """The event of its result or error, once there is one."""
        return self._run.state.endings.get(self.id)

    @property
    def flagged(self) -> bool:
        """Whether a prompt injection was detected in what it returned."""
        return self.injection is not None

    @property
    def injection(self) -> Strength | None:
        """The strength of that injection."""
        return None if self.ending is None else self._run.state.flagged.get(self.ending)

    @property
    def may_wait(self) -> bool:
        """Whether `running` waits for more than one try of its handler: a timeout, a retry or a hook."""
        manifest = self.call.tool.manifest
        return (
            manifest.timeout is not None or manifest.retries > 0 or self._run.guard.hooks.active("post_tool")
        )

    def follow(self, event: int) -> None:
        """Make the result depend on another event too, such as the reply of a sub-agent, and take its labels."""
        self.call.follows += [found.id for found in self._run.state.graph.resolve([event])]

    def finish(self, result: T) -> T:
        """Record the result and return what may be released of it."""
        return cast(T, run_sync(self.finishing(result)))

    async def afinish(self, result: T) -> T:
        """`finish`, without blocking the event loop. The result is recorded even if the caller is cancelled."""
        return cast(T, await run_async(self.finishing(result)))

    def fail(self, error: BaseException | str) -> None:
        """Record that the tool failed. What the error says counts as read."""
        self._ending(None, error if isinstance(error, BaseException) else Exception(error)).complete(
            self.name
        )

    def cancel(self) -> None:
        """Record that the tool was never started, and give back all that was reserved for it."""
        self.fail(NotStarted())

    def recheck(self) -> None:
        """After a wait: if the kill switch has stopped the call since, cancel it and raise Denied."""
        run, action = self._run, self.call.action
        if (reason := halt(run, action)) and run.mode.stops(decision := Decision.of([reason])):
            self.cancel()
            raise run.denial(action, decision)

    def running(self, handler: Handler) -> Steps[Any]:
        """Run `handler(**args)` as this call, and finish or fail it."""
        if self.call.replay:
            return (yield from self.finishing(self.call.replay[0]))
        try:
            result = yield from execute(self._run, self.call, handler, self.args)
        except GeneratorExit:
            self.cancel()
            raise
        except ErrorResult as error:
            error.data = yield from self._releasing(self._ending(error.data, error))
            raise
        except BaseException as error:
            self.fail(error)
            raise
        return (yield from self.finishing(result))

    def finishing(self, result: object, *, may_be_shown: bool = False) -> Steps[Any]:
        """If the result `may_be_shown` to a model whatever is released, the run keeps even its blocked text."""
        release = self._ending(result, None)
        release.keeps_whole = may_be_shown
        return (yield from self._releasing(release))

    def _releasing(self, release: Release) -> Steps[Any]:
        run, action = self._run, self.call.action
        try:
            if self.call.tool.owner:
                self._keep_own(release)
            if run.guard.hooks.active("post_tool"):
                said = snapshot(release.result, run.boundary.settings.max_result_bytes)
                event = run.event("post_tool", said, action.agent, tool=str(action.tool), args=action.args)
                release.rewrite = (yield Callback(partial(review, run, event, action))).rewrite
        except Exception as fault:  # noqa: BLE001 - an objection, or a result that cannot be read, withholds it
            release.fault = fault
        except BaseException:  # the caller has gone, but the call has happened
            with suppress(Denied):
                release.complete(self.name)
            raise
        return release.complete(self.name)

    def _keep_own(self, release: Release) -> None:
        """Take others' records out of a result, before a hook or the run's history has it. Raises Denied."""
        run, action, tool = self._run, self.call.action, self.call.tool
        if not (tool.owner and tool.manifest.owner and tool.manifest.owner.field):
            return
        said = snapshot(release.result, run.boundary.settings.max_result_bytes)
        if not (own := tool.own_part(action, said, run.state.caller.principal)):
            return
        if not (run.mode.observes or (own.is_refused and release.keeps_whole)):
            release.result = LEFT_OUT if own.is_refused else own.value
        enforce(run, action, Decision.of([tool.owner.reason(own)]), point="post_tool")

    def _ending(self, result: object, error: BaseException | None) -> Release:
        try:
            self._open.pop()
        except IndexError:
            raise AlreadyFinished(FINISHED) from None
        return Release(self._run, self.call, result, error)


def open_permit(run: RunContext, event: int) -> Permit:
    """The permit of a running call, which another process may have admitted."""
    action: Action = run.state.running[event]
    tool, kept = run.tools.of(action), run.state.permits.get(event, {}).get("reservation")
    reservation = tool.controls.decode(kept) if kept and tool.controls else None
    return Permit(run, RunningCall(action, tool, ALLOWED, event, reservation), action.args)


def find_permit(run: RunContext, name: str, agent: str | None) -> Permit | None:
    """None if it is unknown, finished or another agent's, or if the run has ended."""
    with run.lock:
        state = run.sync()
        for event, kept in state.permits.items():
            if kept["name"] == name and state.running[event].agent == agent and not state.closed:
                return open_permit(run, event)
    return None
