"""A step starts again after a crash or an approval. The calls that it has made do not."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from checkrein.core.errors import ApprovalRequired, UsageError
from checkrein.core.values import snapshot
from checkrein.runtime.public import Handler, Permit, Steps, run_async, run_sync
from checkrein.runtime.run import Arguments, Ids, Run
from checkrein.store.patience import Patience, patiently
from checkrein.workflows.errors import Uncertain, failure, unwrap

Call = dict[str, Any]  # `tool` and `args`; `begun` from before its handler starts; then its `outcome`


class CallLog:
    """One step's calls. `earlier` are those of its former attempts, and `save` commits them all."""

    def __init__(self, run: Run, earlier: list[Call], save: Callable[[list[Call]], None]) -> None:
        self._run, self._calls, self._unclaimed, self._save = run, earlier, list(earlier), save
        self._lock = threading.Lock()

    def claim(self, tool: str, args: object) -> Call:
        """The record of this call. Raises Uncertain if going on could repeat a side effect."""
        args = snapshot(args)
        with self._lock:
            same_tool = [call for call in self._unclaimed if call["tool"] == tool]
            call = next((call for call in same_tool if call["args"] == args), None)
            if call is not None:
                self._unclaimed.remove(call)
                if call.get("begun") and "outcome" not in call and self.has_effect(tool):
                    raise Uncertain(f"`{tool}` was interrupted, and may have taken effect.")
                return call
            if any(call.get("begun") for call in same_tool) and self.has_effect(tool):
                raise Uncertain(f"This step has already called `{tool}`, with other arguments.")
            self._calls.append({"tool": tool, "args": args})
            return self._calls[-1]

    def update(self, call: Call, **fields: Any) -> None:
        with self._lock:
            call.update(fields)
            self._save(self._calls)

    def has_effect(self, tool: str) -> bool:
        known = self._run.manifest(tool)
        return known is None or known.effect != "read"

    @contextmanager
    def settling(self, call: Call) -> Iterator[None]:
        """Keep an error as the call's outcome, unless it only says to wait."""
        try:
            yield
        except Exception as error:
            if isinstance(error, ApprovalRequired) and not call.get("begun"):
                self.update(call)
                raise
            self.update(call, outcome=failure(error))


class StepRun(Run):
    """The workflow's run as a step sees it. Handlers and the chat loop get the plain one.

    Its calls wait out an outage even in a thread that has not inherited the step's context.
    """

    def __init__(self, run: Run, log: CallLog, patience: Patience) -> None:
        super().__init__(run)
        self._plain, self._log, self._patience = run, log, patience

    def call(
        self, tool: str, args: Arguments, handler: Handler, *, inputs: Ids = None, agent: str | None = None
    ) -> Any:
        with patiently(self._patience):
            return run_sync(self._calling(tool, args, handler, inputs, agent))

    async def acall(
        self, tool: str, args: Arguments, handler: Handler, *, inputs: Ids = None, agent: str | None = None
    ) -> Any:
        with patiently(self._patience):
            return await run_async(self._calling(tool, args, handler, inputs, agent))

    def _calling(
        self, tool: str, args: Arguments, handler: Handler, inputs: Ids, agent: str | None
    ) -> Steps[Any]:
        call = self._log.claim(tool, args)
        if "outcome" not in call:
            with self._log.settling(call):
                permit = yield from self._plain.admission(
                    tool, args, inputs=inputs, agent=agent, handler=handler
                )
                self._log.update(call, begun=True)
                permit.recheck()
                value = yield from permit.running(handler)
                self._log.update(call, outcome={"value": snapshot(value)})
        return unwrap(call["outcome"])

    def begin(self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None) -> Permit:
        """The caller runs the tool, so there is no result to give a later attempt."""
        call = self._log.claim(tool, args)
        with patiently(self._patience):
            permit = self._plain.begin(tool, args, inputs=inputs, agent=agent)
            self._log.update(call, begun=True)
            permit.recheck()
        return permit

    async def abegin(
        self, tool: str, args: Arguments, *, inputs: Ids = None, agent: str | None = None
    ) -> Permit:
        return await asyncio.to_thread(self.begin, tool, args, inputs=inputs, agent=agent)

    def chat(self, *args: Any, **options: Any) -> Any:
        with self._chatting():
            return self._plain.chat(*args, **options)

    async def achat(self, *args: Any, **options: Any) -> Any:
        with self._chatting():
            return await self._plain.achat(*args, **options)

    @contextmanager
    def _chatting(self) -> Iterator[None]:
        """A paused chat resumes by itself. Any other starts again only if the run shows no side effect of it."""
        chat, events = self._log.claim("", None), self.events
        first = chat.get("first", len(events))
        called = (event.name for event in events[first:] if event.kind == "call")
        if "first" in chat and (self.lost or (not chat["paused"] and any(map(self._log.has_effect, called)))):
            raise Uncertain("This step's chat may have had side effects, so it does not start again.")
        self._log.update(chat, first=first, paused=False)
        try:
            with patiently(self._patience):
                yield
        except ApprovalRequired:
            self._log.update(chat, paused=True)
            raise


class BodyRun(Run):
    """The run as the workflow's own function sees it: each tool call is a step."""

    def __init__(self, run: Run, step: Callable[[str, Callable[[Run], Any]], Any]) -> None:
        super().__init__(run)
        self._step = step

    def call(
        self, tool: str, args: Arguments, handler: Handler, *, inputs: Ids = None, agent: str | None = None
    ) -> Any:
        return self._step(
            f"tool:{tool}", lambda run: run.call(tool, args, handler, inputs=inputs, agent=agent)
        )

    def _only_in_a_step(self, *_: Any, **__: Any) -> Any:
        raise UsageError("Do this inside a step: a workflow's own function runs again after a restart.")

    acall = begin = abegin = chat = achat = record = _only_in_a_step
