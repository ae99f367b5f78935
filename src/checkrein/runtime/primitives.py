"""The guarded primitives of a run: HTTP and WebSocket clients, files and the sandbox."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

from checkrein.confine.egress import Egress
from checkrein.core.action import Action
from checkrein.core.decision import Decision, Reason, Verdict
from checkrein.core.errors import Denied, UsageError
from checkrein.core.values import Unreadable, as_text
from checkrein.engine.admit import CallRequest, guarded_call
from checkrein.engine.authorize import authorize, enforce
from checkrein.engine.context import CURRENT, RunContext
from checkrein.engine.decide import action_of, decide
from checkrein.engine.waits import run_sync
from checkrein.flow.targets import declared_targets
from checkrein.model.signature import Tools, by_name
from checkrein.parse.http_request import RequestContent
from checkrein.parse.shell import parse_line
from checkrein.parse.url import without_credentials
from checkrein.runtime.binding import sign
from checkrein.store.vault import Vault

if TYPE_CHECKING:
    from checkrein.confine.files import Files
    from checkrein.confine.sandbox import Output
    from checkrein.runtime.plugins.sandboxes import Confined, Kind


def files(run: RunContext) -> "Files":
    """Files within the roots of the agent that is acting. Only refusals are recorded."""
    from checkrein.confine.files import Files

    agent = run.acting_agent()

    def refuse(operation: str, reason: Reason) -> Exception:
        action = Action.named(f"files.{operation}", agent, kind="file")
        return _out_of_bounds(run, action, Decision.of([reason]))

    def admit(operation: str) -> None:
        with run.lock:
            action = action_of(run, "file", f"files.{operation}", agent)
            decision = decide(run, action)
        if decision.reasons:
            enforce(run, action, decision)

    return Files(run.tools.bounds.paths, agent, refuse, partial(_was_approved, run), admit)


class Sandbox:
    def __init__(self, run: RunContext) -> None:
        self._run, self._bounds = run, run.tools.bounds

    def python(self, code: str, *, inputs: Mapping[str, Any] | None = None, tools: Tools = ()) -> "Output":
        """Run Python that can reach nothing but `tools`: decorated functions, or handlers by tool name."""
        from checkrein.confine.sandbox import run_python

        named, context, agent = by_name(tools), copy_context(), self._run.acting_agent()

        def guarded(name: str, /, **args: Any) -> Any:
            steps = guarded_call(self._run, CallRequest(name, args, None, agent), named[name])
            return context.copy().run(run_sync, steps)

        calls = {name: partial(guarded, name) for name in named}
        with self._admitted("python", agent, code) as (settings, _):
            return run_python(code, settings, inputs=dict(inputs or {}), tools=calls)

    def command(self, command: Sequence[str] | str, *, stdin: Any = None) -> "Output":
        """Run a program, or a shell line, with no network and only the agent's roots."""
        from checkrein.confine.sandbox import run_command

        bounds, agent = self._bounds, self._run.acting_agent()
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        with self._admitted("command", agent, line, bounds.forbidden(parse_line(line), agent)) as confined:
            settings, launcher = confined
            return run_command(command, settings, bounds.paths, agent=agent, stdin=stdin, inner=launcher)

    @contextmanager
    def _admitted(
        self, kind: "Kind", agent: str | None, source: str, found: Sequence[Reason] = ()
    ) -> Iterator["Confined"]:
        """Gives the job's settings, and the words that a plugin puts before a command."""
        run = self._run
        job = action_of(run, "sandbox", f"sandbox.{kind}", agent, content=source)
        authorize(run, job, found)
        confined: Confined | None = None
        try:
            confined = run.guard.confine_job(kind, source, agent)
            yield confined
        except Denied as denial:
            # A tool that the program called has recorded its own refusal.
            if confined is None or denial.decision.reasons[0].code.startswith("sandbox."):
                raise _out_of_bounds(run, job, denial.decision) from None
            raise


def egress(run: RunContext, surface: str) -> Egress:
    """What a guarded client needs of its run."""
    bounds, state, made_in = run.tools.bounds, run.state, CURRENT.get()

    @contextmanager
    def in_call() -> Iterator[None]:
        """A thread that a handler starts has no context, so there the call that made the client counts."""
        token = CURRENT.set(CURRENT.get() or made_in)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def hosts() -> Sequence[str] | None:
        with in_call():
            return running.tool.confine.hosts if (running := run.running_call()) else None

    def admit(method: str, href: str, found: Sequence[Reason], content: RequestContent) -> None:
        with in_call():
            action = action_of(run, "http", "http", run.acting_agent(), method, href, content=href)
            authorize(run, action._replace(content=content), found, **_described(method, href))

    def refuse(method: str, href: str, reason: Reason) -> Exception:
        with in_call():
            action = Action.named("http", run.acting_agent(), href)
        return run.denial(action, Decision.of([reason]), **_described(method, href))

    def binding(method: str, href: str) -> str:
        return sign(run.guard.store, state.id, state.caller.tenant, method, href, run.guard.local_clock())

    secret = Vault(run.guard.store).get
    return Egress(bounds.urls, bounds.resolver, surface, hosts, admit, refuse, secret, binding, run.mode)


def with_content(request: Action, headers: Mapping[str, str] | None, body: Any) -> Action:
    """An HTTP request with what a guarded client would send."""
    headers = {} if headers is None else headers
    if not isinstance(headers, Mapping) or not all(
        isinstance(part, str) for pair in headers.items() for part in pair
    ):
        raise UsageError("`headers` maps each name to its value, as text.")
    try:
        sent = b"" if body is None else body if isinstance(body, bytes) else as_text(body).encode()
    except (Unreadable, UnicodeEncodeError):
        raise UsageError("`body` is bytes, text or JSON data.") from None
    return request._replace(content=RequestContent(request.subject[1], headers.items(), sent))


def _out_of_bounds(run: RunContext, action: Action, decision: Decision) -> Denied:
    """A refusal that holds in observe mode too."""
    return run.denial(action, decision, enforced=True)


def _was_approved(run: RunContext, path: str) -> bool:
    """Whether the running call names this path, and a person let it leave the roots."""
    if (running := run.running_call()) is None:
        return False
    asked = any(reason.code == "files.outside_write" for reason in running.decision.objections)
    targets = declared_targets(running.tool.manifest, running.action.args)
    named = any(target.kind == "path" and target.text == path for target in targets)
    return running.decision.verdict is Verdict.ALLOW and asked and named


def _described(method: str, href: str) -> dict[str, Any]:
    return {"method": method[:16], "url": without_credentials(href)}
