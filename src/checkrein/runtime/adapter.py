"""Opens the run behind a framework's thread or session."""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar, cast

from checkrein.core.approval import Approver
from checkrein.core.errors import Unguardable, UsageError
from checkrein.core.values import snapshot
from checkrein.model.chat import notes
from checkrein.model.context import AgentContext
from checkrein.runtime.deadline import off_loop
from checkrein.runtime.guard import Guard
from checkrein.runtime.handling import frame_of
from checkrein.runtime.waiting import finish_in_thread
from checkrein.spec.load import LOOP, require_reach

log = logging.getLogger("checkrein")

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    """Whose request this is. The first six are as in `guard.run`; the rest say who resumed a pause."""

    principal: str | None = None
    tenant: str | None = None
    roles: Collection[str] = ()
    facts: Mapping[str, Any] | None = field(default=None, repr=False)
    trusted: Mapping[str, Any] | None = field(default=None, repr=False)
    approver: Approver | None = None
    resumed_by: str | None = None
    resumer_roles: Collection[str] = ()


Identify = Callable[[Any], Identity]


class Adapter:
    """One for each guarded agent or application. `identify` is given the framework's own request object."""

    def __init__(self, guard: Guard, identify: Identify | None = None) -> None:
        if not isinstance(guard, Guard):
            raise UsageError("An adapter's first argument is a guard, as from `Guard.load()`.")
        require_reach(guard.spec, "A framework's adapter", LOOP)
        self.guard, self._identify = guard, identify or (lambda request: Identity())

    def open(self, thread: object, agent: str | None, request: Any) -> AgentContext:
        """The context of the agent that a request starts with. Without a `thread`, a new run in memory.

        In a `with guard.run(...)` block it joins that run, and in a tool's handler it is a sub-agent.
        """
        identity, guard = self._identify(request), self.guard
        if not isinstance(identity, Identity):
            raise UsageError("`identify` must return an Identity.")
        if frame := frame_of(guard.pipeline):
            return AgentContext(frame.run, agent or frame.agent, identity, frame.permit)
        opened = partial(
            guard.run,
            id=None if thread is None else str(thread),
            agent=agent,
            tenant=identity.tenant,
            principal=identity.principal,
            roles=identity.roles,
            facts=identity.facts,
            approver=identity.approver,
        )
        try:
            run = opened(trusted=identity.trusted if thread is None else None)
            if run.history.closed:
                raise UsageError("This thread's run has ended. Start a new thread.")
        except UsageError as fault:
            if guard.pipeline.enforce or thread is None:
                raise
            log.warning("%s In observe mode, the request goes on in a run of its own.", fault)
            return AgentContext(opened(id=None, trusted=identity.trusted), agent, identity, None)
        if thread is not None and identity.trusted:
            vouched = notes.key("vouched", snapshot(identity.trusted))
            if vouched not in run.history.notes:
                notes.keep(opened(trusted=identity.trusted), {vouched: True})
        return AgentContext(run, agent, identity, None)

    async def wait(self, step: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Do one of the blocking steps from async code. It is finished even if its caller is cancelled."""
        work, hooks = partial(step, *args, **kwargs), self.guard.pipeline.hooks
        if hooks.active("pre_prompt") or hooks.active("post_output"):
            return await off_loop(work)
        return cast(T, await finish_in_thread(work))


def require_version(package: str, lowest: tuple[int, ...], below: tuple[int, ...]) -> None:
    """A framework's hooks change, so a version that nobody has checked is refused."""
    found = version(package)
    if not lowest <= tuple(int(part) for part in found.split(".")[:2] if part.isdigit()) < below:
        wanted = f">={'.'.join(map(str, lowest))},<{'.'.join(map(str, below))}"
        raise Unguardable(f"{package} {found}", f"Install `{package}{wanted}`.")
