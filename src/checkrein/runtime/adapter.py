"""Opens the run behind a framework's thread or session."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from checkrein.core.errors import Unguardable, UsageError
from checkrein.core.values import snapshot
from checkrein.engine.context import frame_of
from checkrein.engine.entry import note_key
from checkrein.engine.waits import in_own_thread, in_thread
from checkrein.model.context import AgentContext, Identity
from checkrein.model.conversation import Conversation
from checkrein.model.embedding import Embedding
from checkrein.model.wire.items import Item
from checkrein.runtime.guard import Guard
from checkrein.runtime.run import Run, run_of
from checkrein.spec.load import LOOP, require_reach
from checkrein.store import Store

log = logging.getLogger("checkrein")

T = TypeVar("T")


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
        if frame := frame_of(guard._context):
            return AgentContext(frame.run, agent or frame.agent, identity, frame.call)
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
        vouching = partial(opened, trusted=identity.trusted, grants=identity.grants)
        try:
            run = vouching() if thread is None else opened()
            if run.closed:
                raise UsageError("This thread's run has ended. Start a new thread.")
        except UsageError as fault:
            if thread is None:
                raise
            guard.mode.stop(fault)
            log.warning("%s In observe mode, the request goes on in a run of its own.", fault)
            return AgentContext(vouching(id=None)._context, agent, identity, None)
        if thread is not None and (identity.trusted or identity.grants):
            vouched = note_key("vouched", snapshot(identity.trusted), snapshot(identity.grants))
            if vouched not in run.notes:
                vouching().keep({vouched: True})
        return AgentContext(run._context, agent, identity, None)

    async def wait(self, step: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Do one of the blocking steps from async code. It is finished even if its caller is cancelled."""
        work, hooks = partial(step, *args, **kwargs), self.guard._context.hooks
        if hooks.active("pre_prompt") or hooks.active("post_output"):
            return await in_own_thread(work)
        return await in_thread(work)


def open_conversation(
    store: Store,
    open_run: Callable[[str], Run],
    owner: str,
    name: str | None,
    items: Sequence[Item],
    addressee: str,
) -> tuple[Conversation, Run]:
    """A request of a client that keeps the history itself, and its run. See `Conversation`."""
    found = Conversation(store, lambda id: open_run(id)._context, owner, name, items, addressee)
    return found, run_of(found._run)


def open_embedding(run: Run, model: str, texts: Sequence[str], url: str) -> Embedding:
    return Embedding(run._context, model, texts, url)


def require_version(package: str, lowest: tuple[int, ...], below: tuple[int, ...]) -> None:
    """A framework's hooks change, so a version that nobody has checked is refused."""
    found = version(package)
    if not lowest <= tuple(int(part) for part in found.split(".")[:3] if part.isdigit()) < below:
        wanted = f">={'.'.join(map(str, lowest))},<{'.'.join(map(str, below))}"
        raise Unguardable(f"{package} {found}", f"Install `{package}{wanted}`.")
