"""The guard: one spec, one store, and the runs made under them."""

import inspect
import logging
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast, overload

from checkrein.core.approval import Approver
from checkrein.core.call import Call
from checkrein.core.caller import Caller
from checkrein.core.errors import SpecError, UsageError
from checkrein.core.graph import RunGraph
from checkrein.flow.provenance import Provenance
from checkrein.flow.trust import TrustedPatterns
from checkrein.policy.custom import Custom, Customs
from checkrein.runtime.approvals import Approvals
from checkrein.runtime.decorator import Declared
from checkrein.runtime.history import History
from checkrein.runtime.journal import Journal
from checkrein.runtime.pipeline import Pipeline
from checkrein.runtime.run import CURRENT, Run, message
from checkrein.runtime.signature import ToolSignature
from checkrein.runtime.tool import UNDESCRIBED, Tool
from checkrein.spec.load import Spec, load_spec
from checkrein.store import Store

if TYPE_CHECKING:
    from checkrein.policy.engine import Policy

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("checkrein")


class Guard:
    def __init__(
        self,
        spec: Spec,
        store: Store,
        *,
        clock: Callable[[], float] = time.time,
        customs: Customs | None = None,
    ) -> None:
        self.spec = spec
        self.store = store
        settings = spec.settings
        self._clock = clock
        self.policy = _load_policy(spec, customs or Customs())
        self._patterns = TrustedPatterns(settings.trusted)
        self._tools = {
            name: Tool(name, manifest, spec, self._patterns, self.policy)
            for name, manifest in settings.tools.items()
        }
        self.tools: Mapping[str, Tool] = MappingProxyType(self._tools)
        journal = Journal(spec, store, self.policy.program.digest if self.policy else None)
        self.approvals = Approvals(journal, settings.approvals.expire_seconds, clock)
        self._pipeline = Pipeline(self._tools, journal, self.approvals, enforce=settings.mode == "enforce")
        self._public_agents = frozenset(
            name for name, agent in settings.agents.items() if agent.users == "public"
        )
        self._declared_by: dict[str, str] = {}
        self._names_checked = False
        if not self._pipeline.enforce:
            log.warning("Checkrein is in observe mode: every call runs, and its verdict is only recorded.")

    @classmethod
    def load(
        cls,
        source: str | PathLike[str] | Mapping[str, Any] | None = None,
        *,
        state: str | PathLike[str] | None = None,
        profile: str | None = None,
        predicates: Mapping[str, Custom] | None = None,
        functions: Mapping[str, Custom] | None = None,
    ) -> Self:
        """Load a spec from a path or a mapping; else ./checkrein.yaml if there is one; else the defaults.

        `predicates` and `functions` are the application's own, which the policy may call.
        """
        customs = Customs(dict(predicates or {}), dict(functions or {}))
        return cls(load_spec(source, profile=profile), Store(state), customs=customs)

    def __repr__(self) -> str:
        return f"<Guard {self.spec.settings.profile}, {self.spec.settings.mode}, {len(self._tools)} tools>"

    def close(self) -> None:
        """Write any waiting records and release the store."""
        self.store.close()

    @overload
    def tool(self, function: F, /, *, name: str | None = None, **manifest: Any) -> F: ...

    @overload
    def tool(self, /, *, name: str | None = None, **manifest: Any) -> Callable[[F], F]: ...

    def tool(self, function: F | None = None, /, *, name: str | None = None, **manifest: Any) -> Any:
        """Guard a function. The keywords are manifest keys; the spec's entry for the tool wins over them."""

        def decorate(function: F) -> F:
            return cast(F, self._declare(function, name, manifest).wrap())

        return decorate if function is None else decorate(function)

    def run(
        self,
        prompt: Any = None,
        *,
        context: Any = None,
        id: str | None = None,
        agent: str | None = None,
        tenant: str | None = None,
        principal: str | None = None,
        roles: Iterable[str] = (),
        trusted: Mapping[str, Any] | None = None,
        facts: Mapping[str, Any] | None = None,
        approver: Approver | None = None,
    ) -> Run:
        """Start a run. `prompt` is the user's words, and `context` is untrusted content that came with them.

        Inside a tool's handler, the prompt is an agent's, and the new run inherits from the one that called.
        """
        if id is not None:
            raise UsageError("Runs cannot be stored yet; leave `id` out.")
        self._check_names()
        caller = Caller(self._agent(agent), tenant, principal, frozenset(_several(roles)))
        history = self._history(caller)
        history.clock, history.policy = self._clock, self.policy
        if self.policy:
            origin = partial(self._origin, history)
            history.memory = self.policy.start(
                history.graph, history.caller, facts or {}, self._clock, origin
            )
        elif facts:
            raise UsageError("`facts` needs a policy that lists them under `run_facts`.")
        with history.lock:
            for kind, values in (trusted or {}).items():
                history.provenance.vouch(kind, _several(values))
            if principal:
                history.provenance.know_principal(principal)
            listed = self.spec.settings.agents.get(caller.agent or "")
            if prompt := prompt or (listed and listed.task):
                history.add_message(message("user", prompt, caller.agent), None)
            for item in _several(context) if context else ():
                history.add_message(message("context", item, caller.agent), None)
        return Run(self._pipeline, history, approver)

    def explain(self) -> str:
        """The posture in force, and where each setting came from."""
        settings = self.spec.settings
        values = {("profile",): settings.profile, ("mode",): settings.mode} | {
            (section, key): value
            for section in ("flow", "approvals", "require")
            for key, value in getattr(settings, section)
        }
        lines = [
            f"{'.'.join(path)}: {value} ({self.spec.locate(*path) or 'default'})"
            for path, value in values.items()
        ]
        for name, tool in self._tools.items():
            lines.append(
                f"tools.{name}: {tool.manifest.effect}, risk {tool.manifest.effective_risk}, {tool.digest}"
            )
        return "\n".join(lines)

    def _declare(self, function: Callable[..., Any], name: str | None, keys: Mapping[str, Any]) -> Declared:
        signature = ToolSignature(function)
        name = name or function.__name__
        code = getattr(inspect.unwrap(function), "__code__", None)
        file, line = (code.co_filename, code.co_firstlineno) if code else ("<decorator>", 1)
        owner = f"{function.__module__}.{getattr(function, '__qualname__', name)}"
        if self._declared_by.get(name, owner) != owner:
            fault = f"`{self._declared_by[name]}` already has this name."
            raise SpecError([self.spec.problem(("tools", name), fault, "Give one of them `name=`.")])
        if self._pipeline.enforce or "effect" in keys or name in self.spec.settings.tools:
            keys = {"schema": signature.schema, "description": signature.description, **keys}
            manifest = self.spec.declare(name, keys, file=file, line=line)
            self._tools[name] = Tool(name, manifest, self.spec, self._patterns, self.policy)
        self._declared_by[name] = owner
        return Declared(name, function, signature, self._pipeline)

    def _check_names(self) -> None:
        """Decorators add tools after the load, so the names of tools are checked at the first run."""
        if not self._names_checked:
            if self._pipeline.enforce:
                self.spec.require_tools(self._tools)
            if self.policy:
                self.policy.require_tools(self._tools)
            self._names_checked = True

    def _origin(self, history: History, call: Call, value: object) -> str | None:
        tool = self._tools.get(call.tool) or self._no_tool
        return tool.flow.level_of(call, history.provenance, history.is_public(call.agent), value)

    @cached_property
    def _no_tool(self) -> Tool:
        """Stands in where a request or a prompt asks for a value's origin."""
        return Tool("", UNDESCRIBED, self.spec, self._patterns, None)

    def _agent(self, name: str | None) -> str | None:
        agents = self.spec.settings.agents
        if name is None:
            return next(iter(agents)) if len(agents) == 1 else None
        return name

    def _history(self, caller: Caller) -> History:
        """A new run's state. Inside a handler it continues that of the call in progress."""
        id_, public = f"run_{secrets.token_hex(12)}", caller.agent in self._public_agents
        frame = CURRENT.get()
        while frame and frame.permit is None:
            frame = frame.outer
        if frame is None or frame.permit is None:
            provenance = Provenance(self.spec.settings.intents)
            return History(id_, caller, RunGraph(), provenance, self._public_agents, public)
        parent, agent = frame.run.history, frame.permit.agent
        if frame.run.pipeline is self._pipeline and agent in self.spec.settings.agents:
            caller = replace(caller, delegators=(*parent.caller.delegators, agent))
        return History(
            id_,
            replace(
                caller,
                tenant=caller.tenant or parent.caller.tenant,
                principal=caller.principal or parent.caller.principal,
            ),
            RunGraph(parent.graph.events[frame.permit.id - 1].labels),
            parent.provenance,
            self._public_agents,
            public or parent.is_public(agent),
            nested=True,
            lock=parent.lock,
        )


def _load_policy(spec: Spec, customs: Customs) -> "Policy | None":
    settings = spec.settings.policy
    if not (settings.files or settings.rules or settings.default == "deny"):
        return None
    # Only a guard with a policy pays for importing its parser.
    from checkrein.policy.engine import Policy
    from checkrein.policy.program import load_program

    return Policy(load_program(spec, customs), settings)


def _several(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list | tuple | set | frozenset) else [value]
