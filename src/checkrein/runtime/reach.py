"""The guarded primitives of a run: HTTP and WebSocket clients, files and the sandbox."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from checkrein.confine.egress import Egress
from checkrein.core.action import Action
from checkrein.core.decision import Decision, Reason, Verdict
from checkrein.core.errors import Denied
from checkrein.flow.targets import declared_targets
from checkrein.parse.shell import parse_line
from checkrein.parse.url import without_credentials
from checkrein.runtime.actions import (
    acting_agent,
    action,
    halts,
    record,
    running_call,
    switched_off,
    without_waiting,
)
from checkrein.runtime.binding import sign
from checkrein.runtime.decorator import Tools, by_name
from checkrein.runtime.handling import CURRENT
from checkrein.runtime.history import History
from checkrein.runtime.inline import inline
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Pipeline
from checkrein.store.vault import Vault

if TYPE_CHECKING:
    import httpx2

    from checkrein.confine.files import Files
    from checkrein.confine.sandbox import Output
    from checkrein.runtime.plugins.sandboxes import Confined, Kind
    from checkrein.runtime.run import Run


class RunReach:
    pipeline: Pipeline
    history: History

    def http_client(self, surface: str = "tools", **options: Any) -> "httpx2.Client":
        """A client held to the network rules of `model`, `mcp`, `voice` or `tools`. Provider SDKs accept it."""
        from checkrein.confine.http import client

        return client(egress(self.pipeline, self.history, surface), **options)

    def async_http_client(self, surface: str = "tools", **options: Any) -> "httpx2.AsyncClient":
        from checkrein.confine.http import async_client

        return async_client(egress(self.pipeline, self.history, surface), **options)

    def websocket(self, url: str, surface: str = "voice", **options: Any) -> Any:
        from checkrein.confine.websocket import connect

        return connect(egress(self.pipeline, self.history, surface), url, **options)

    def async_websocket(self, url: str, surface: str = "voice", **options: Any) -> Any:
        from checkrein.confine.websocket import aconnect

        return aconnect(egress(self.pipeline, self.history, surface), url, **options)

    @property
    def files(self) -> "Files":
        """Files within the roots of the agent that is acting."""
        from checkrein.confine.files import Files

        pipeline, history = self.pipeline, self.history
        agent = acting_agent(history)

        def refuse(operation: str, reason: Reason) -> Exception:
            decision = Decision.of([reason])
            return Denied(_record_enforced(pipeline, history, action(f"files.{operation}", agent), decision))

        def admit(operation: str) -> None:
            if stops := _stops(pipeline, history, agent):
                record(pipeline, history, action(f"files.{operation}", agent), Decision.of(stops))

        return Files(pipeline.tools.bounds.paths, agent, refuse, partial(_was_approved, history), admit)

    @property
    def sandbox(self) -> "Sandbox":
        return Sandbox(cast("Run", self))


class Sandbox:
    def __init__(self, run: "Run") -> None:
        self._run, self._bounds = run, run.pipeline.tools.bounds

    def python(self, code: str, *, inputs: Mapping[str, Any] | None = None, tools: Tools = ()) -> "Output":
        """Run Python that can reach nothing but `tools`: decorated functions, or handlers by tool name."""
        from checkrein.confine.sandbox import run_python

        named = by_name(tools)
        context, agent = copy_context(), acting_agent(self._run.history)

        def through_pipeline(name: str, /, **args: Any) -> Any:
            return context.copy().run(partial(self._run.call, name, args, named[name], agent=agent))

        calls = {name: partial(through_pipeline, name) for name in named}
        with self._admitted("python", agent, code) as (settings, _):
            return run_python(code, settings, inputs=dict(inputs or {}), tools=calls)

    def command(self, command: Sequence[str] | str, *, stdin: Any = None) -> "Output":
        """Run a program, or a shell line, with no network and only the agent's roots."""
        from checkrein.confine.sandbox import run_command

        bounds, agent = self._bounds, acting_agent(self._run.history)
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        forbidden = self._run.pipeline.tools.shadow.apply(bounds.forbidden(parse_line(line), agent))
        with self._admitted("command", agent, line, forbidden) as (settings, launcher):
            return run_command(command, settings, bounds.paths, agent=agent, stdin=stdin, inner=launcher)

    @contextmanager
    def _admitted(
        self, kind: "Kind", agent: str | None, source: str, reasons: Sequence[Reason] = ()
    ) -> Iterator["Confined"]:
        """Gives the job's settings, and the words that a plugin puts before a command."""
        pipeline, history, plugins = self._run.pipeline, self._run.history, self._bounds.plugins
        job = action(f"sandbox.{kind}", agent, source)
        record(pipeline, history, job, Decision.of([*_stops(pipeline, history, agent), *reasons]))
        confined: Confined | None = None
        try:
            if plugins and plugins.sandbox:
                confined = plugins.sandbox.confine(kind, source, agent)
            else:
                confined = self._bounds.spec.settings.sandbox, ()
            yield confined
        except Denied as denial:
            # A tool that the program called has recorded its own refusal.
            if confined is None or denial.decision.reasons[0].code.startswith("sandbox."):
                raise Denied(_record_enforced(pipeline, history, job, denial.decision)) from None
            raise


def egress(pipeline: Pipeline, history: History | None, surface: str) -> Egress:
    """What a client needs of the runtime. Without a `history`, the requests are Checkrein's own."""
    bounds, maker = pipeline.tools.bounds, running_call(history)

    def running() -> Permit | None:
        """A thread that a handler starts has no context, so there the call that made the client counts."""
        return running_call(history) if CURRENT.get() else maker

    def acting() -> str | None:
        return permit.agent if (permit := running()) else acting_agent(history)

    def hosts() -> Sequence[str] | None:
        return permit.admitted.tool.confine.hosts if (permit := running()) else None

    def admit(method: str, href: str, reasons: Sequence[Reason]) -> None:
        agent = acting()
        if history:
            with history.lock:
                said = pipeline.catch_up(history) or pipeline.decide_by_policy(
                    history, "request", (method, href), None, agent
                )
            reasons = [*reasons, *said.reasons, *switched_off(pipeline, history, _tool_of(running()), agent)]
        record(
            pipeline,
            history,
            action("http", agent, href),
            without_waiting(pipeline.tools.shadow.apply(reasons)),
            _described(method, href),
        )

    def refuse(method: str, href: str, reason: Reason) -> Exception:
        decision = pipeline.journal.decision(
            history,
            action("http", acting(), href),
            Decision.of([reason]),
            wait=False,
            more=_described(method, href),
        )
        return Denied(decision)

    def binding(method: str, href: str) -> str:
        run, tenant = (history.id, history.caller.tenant) if history else ("", None)
        return sign(bounds.store, run, tenant, method, href, pipeline.recorder.clock())

    return Egress(
        bounds.urls,
        bounds.resolver,
        surface,
        hosts,
        admit,
        refuse,
        Vault(bounds.store).get,
        binding,
        pipeline.enforce,
        partial(inline, pipeline, history, "request") if history else None,
    )


def _record_enforced(pipeline: Pipeline, history: History, action: Action, decision: Decision) -> Decision:
    """Record a refusal that holds in observe mode too."""
    return pipeline.journal.decision(history, action, decision, wait=False, more={"enforced": True})


def _stops(pipeline: Pipeline, history: History, agent: str | None) -> Sequence[Reason]:
    return halts(pipeline, history, _tool_of(running_call(history)), agent)


def _tool_of(permit: Permit | None) -> str:
    return permit.admitted.call.tool if permit else ""


def _was_approved(history: History, path: str) -> bool:
    """Whether the running call names this path, and a person let it leave the roots."""
    if (permit := running_call(history)) is None:
        return False
    call, tool, decision = permit.admitted.call, permit.admitted.tool, permit.decision
    asked = any(reason.code == "files.outside_write" for reason in decision.objections)
    named = any(
        target.kind == "path" and target.text == path for target in declared_targets(tool.manifest, call.args)
    )
    return decision.verdict is Verdict.ALLOW and asked and named


def _described(method: str, href: str) -> dict[str, str]:
    return {"method": method[:16], "url": without_credentials(href)}
