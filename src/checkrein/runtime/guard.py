"""The guard: one spec, one store, and the runs made under them."""

import inspect
import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast, overload
from weakref import WeakSet

from checkrein.confine.check import Bounds
from checkrein.confine.connect import Resolver, system_resolver
from checkrein.confine.egress import Egress
from checkrein.content.boundary import Boundary
from checkrein.content.scanner import Scanner
from checkrein.content.wrapping import instruction
from checkrein.controls.budgets import Budgets
from checkrein.controls.shadow import Shadowing
from checkrein.controls.switch_names import Names, known_names
from checkrein.controls.switches import Switches
from checkrein.core.approval import Approver
from checkrein.core.caller import Caller
from checkrein.core.errors import SpecError, UsageError
from checkrein.core.finding import Category, Finding, Sensitivity
from checkrein.core.hooks import Point
from checkrein.core.mode import MODES
from checkrein.engine.approvals import Approvals
from checkrein.engine.audit import AuditWriter
from checkrein.engine.context import GuardContext, RunContext
from checkrein.engine.state import Rules, RunState
from checkrein.engine.tool import Tools
from checkrein.model.signature import ToolSignature
from checkrein.policy.custom import Custom, Customs
from checkrein.runtime.decorator import Declared
from checkrein.runtime.hook import Hook, globs
from checkrein.runtime.hooks import Hooks
from checkrein.runtime.model_reader import ModelReader, Reader, consult, consult_listed
from checkrein.runtime.opening import Opener, begin
from checkrein.runtime.primitives import egress
from checkrein.runtime.run import Run
from checkrein.runtime.upkeep import Upkeep
from checkrein.spec.grants import checked_grants
from checkrein.spec.load import Spec, load_spec
from checkrein.store import Store
from checkrein.store.vault import Vault

if TYPE_CHECKING:
    from checkrein.policy.engine import Policy
    from checkrein.runtime.mcp.chat_tools import ChatServers
    from checkrein.runtime.plugins.loaded import LoadedPlugins
    from checkrein.runtime.posture import Posture

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("checkrein")


class Guard:
    def __init__(
        self,
        spec: Spec,
        store: Store,
        *,
        clock: Callable[[], float] | None = None,
        customs: Customs | None = None,
        resolver: Resolver = system_resolver,
        reader: Reader | ModelReader | None = None,
        offline: bool = False,
    ) -> None:
        """An `offline` guard has the built-in reader in place of the spec's `reader.model`.

        Time is the store's, unless a `clock` is given.
        """
        local_clock, clock = clock or time.time, clock or store.now
        self.spec = spec
        self.store = store
        settings = spec.settings
        if reader is not None:
            if not callable(reader):
                raise UsageError("`reader` is a ModelReader, or a function that takes a ReaderRequest.")
            spec.refuse_loosening(("reader",), "A `reader`")
        listed = partial(consult_listed, self.egress) if settings.reader.model and not offline else None
        reads = listed if reader is None else partial(consult, reader)
        self.mode = MODES[settings.mode]
        self.policy = _load_policy(spec, customs or Customs())
        self.budgets, self.switches = Budgets(spec, store, clock), Switches(store, clock, self._known_names)
        self.approvals = Approvals(store, clock, settings.approvals)
        self.secrets = Vault(store)
        plugins = self._plugins = _load_plugins(spec)
        known = self.secrets.known_values
        scanner = plugins.scanner(known) if plugins else Scanner(settings.content, known)
        self.boundary = Boundary(settings.content, scanner)
        self.bounds = Bounds(spec, getattr(store.backend, "folder", None), resolver)
        more_checks = plugins.checks_of if plugins else lambda name, manifest: []
        self.tools = Tools(spec, self.policy, self.boundary, self.bounds, clock, more_checks)
        self._hooks, self._upkeep = Hooks(), Upkeep(spec, store, clock)
        for judge in plugins.judges if plugins else ():
            self._hooks.add(judge)
        self._servers: WeakSet[ChatServers] = WeakSet()
        self._context = GuardContext(
            self.tools,
            store,
            self.mode,
            Shadowing(spec),
            AuditWriter(spec, store, self.policy.program.digest if self.policy else None),
            self.approvals,
            self.switches,
            self.budgets,
            self._hooks,
            known,
            plugins.sandbox.confine if plugins and plugins.sandbox else lambda *job: (settings.sandbox, ()),
            self._upkeep.nudge,
            self._open_servers,
            local_clock,
            reads,
        )
        rules = self._rules = Rules(spec, self.tools, self.policy, clock, self.mask, reads is not None)
        self._opener = Opener(self._context, rules)
        self._outside = RunContext(self._context, RunState(replace(rules, policy=None), "", Caller(), {}))
        self._announcer = None
        if settings.approvals.webhook or settings.approvals.notify:
            from checkrein.runtime.announce.announcer import Announcer

            self._announcer = Announcer(settings, store, self.egress("webhook"), self.mask, self._upkeep.now)
            self._context.announce = self._announcer.announce
        self._declared_by: dict[str, str] = {}
        self._names_checked = False
        self._tools_examined: int | None = None
        self._told: set[tuple[str, str]] = set()
        if self.mode.observes:
            log.warning("Checkrein is in observe mode: every call runs, and its verdict is only recorded.")

    @classmethod
    def load(
        cls,
        source: str | PathLike[str] | Mapping[str, Any] | None = None,
        *,
        state: str | PathLike[str] | None = None,
        profile: str | None = None,
        overlay: str | PathLike[str] | None = None,
        predicates: Mapping[str, Custom] | None = None,
        functions: Mapping[str, Custom] | None = None,
        resolver: Resolver = system_resolver,
        reader: Reader | ModelReader | None = None,
    ) -> Self:
        """Load a spec from a path or a mapping; else ./checkrein.yaml if there is one; else the defaults.

        `predicates` and `functions` are the application's own, which the policy may call. `resolver(host, port)`
        gives the addresses of a name. `overlay` is a last layer, for one environment.
        `reader` reads the user's requests in place of the built-in reader: a ModelReader, or any callable.
        """
        customs = Customs(dict(predicates or {}), dict(functions or {}))
        spec = load_spec(source, profile=profile, overlay=overlay)
        return cls(spec, Store(state), customs=customs, resolver=resolver, reader=reader)

    def __repr__(self) -> str:
        return f"<Guard {self.spec.settings.profile}, {self.spec.settings.mode}, {len(self.tools)} tools>"

    def close(self) -> None:
        """Stop the MCP servers of its runs, write any waiting records and release the store."""
        for servers in [*self._servers]:
            servers.close()
        if self._announcer:
            self._announcer.close()
        self._upkeep.close()
        self.store.close()

    def catch_up(self) -> None:
        """Record the approvals that have expired, and send the webhook the events that wait in the store."""
        from checkrein.store.approvals import expire_all

        expire_all(self.store, self._upkeep.now())
        if self._announcer:
            self._announcer.collect()

    @overload
    def tool(self, function: F, /, *, name: str | None = None, **manifest: Any) -> F: ...

    @overload
    def tool(self, /, *, name: str | None = None, **manifest: Any) -> Callable[[F], F]: ...

    def tool(self, function: F | None = None, /, *, name: str | None = None, **manifest: Any) -> Any:
        """Guard a function. The keywords are manifest keys; the spec's entry for the tool wins over them."""

        def decorate(function: F) -> F:
            return cast(F, self._declare(function, name, manifest).wrap())

        return decorate if function is None else decorate(function)

    def hook(
        self, point: Point, *, tools: str | Iterable[str] | None = None, timeout: float | None = None
    ) -> Callable[[F], F]:
        """Have a function, sync or async, answer each HookEvent at `point` with None, a Rewrite or an Objection.

        `tools` are names or globs. If it raises, takes too long or returns anything else, that denies.
        """
        if not isinstance(point, str):
            raise UsageError('Name the point, as in `@guard.hook("pre_tool")`.')
        seconds = self._seconds("timeout_seconds", timeout)
        names = globs(tools)

        def decorate(function: F) -> F:
            self._add_hook(Hook("hook", function, point, names, seconds))
            return function

        return decorate

    def judge(
        self,
        judge: F,
        *,
        on: Point = "pre_tool",
        tools: str | Iterable[str] | None = None,
        deadline: float | None = None,
        action: Literal["deny", "ask"] = "deny",
    ) -> F:
        """Add a function or a ModelJudge that sees masked events. Its Objection leads to `action`."""
        seconds = self._seconds("judge_deadline_seconds", deadline)
        self._add_hook(Hook("judge", judge, on, globs(tools), seconds, action))
        return judge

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
        grants: Iterable[Mapping[str, Any]] = (),
        facts: Mapping[str, Any] | None = None,
        stored_facts: Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
        parent: Run | None = None,
        approver: Approver | None = None,
    ) -> Run:
        """Start a run. `prompt` is the user's words, and `context` is untrusted content that came with them.

        With an `id`, the run is stored, and continued if it exists. A run with a `parent`, as any that starts
        in a tool's handler has, inherits from it, and its prompt is an agent's. `options` tighten settings
        for this run and its children. `facts` are given at each opening,
        while `stored_facts` stay with the run until others replace them.
        """
        self._check_names()
        if self._tools_examined != len(self.tools):
            self._check_findings()
        caller = Caller(self._agent(agent), tenant, principal, frozenset(_several(roles)))
        vouched = {kind: _several(values) for kind, values in (trusted or {}).items()}
        for kind in vouched:
            self.spec.refuse_loosening(("trusted", kind), f"A run's `trusted={{{kind!r}: ...}}`")
        granted = self._grants(grants, caller.agent)
        stored = self._opener.facts_to_store(stored_facts) if stored_facts else []
        run, inherited = self._opener.open(
            id, caller, facts or {}, parent._context if parent else None, options
        )
        begin(run, inherited + stored, prompt, _several(context) if context else [], vouched, granted)
        run.approver = (self._plugins and self._plugins.approver) or approver
        return Run(run)

    def egress(self, surface: str) -> Egress:
        """What a guarded client needs for requests that are Checkrein's own, and no run's."""
        return egress(self._outside, surface)

    def scan(
        self, text: str, only: Collection[Category] | None = None, *, sensitivity: Sensitivity | None = None
    ) -> list[Finding]:
        """The personal data, secrets and injected instructions in `text`, or in `only` those categories."""
        return self.boundary.scanner.scan(text, only, sensitivity=sensitivity)

    def mask(self, value: Any) -> Any:
        """`value` as a log may hold it. Outside a run, a mask names only the kind."""
        return self.boundary.process(value, self.boundary.plan("log"), None).value

    @property
    def instruction(self) -> str:
        """For the system prompt: tells the model how `run.render` marks untrusted text."""
        return instruction(self.spec.settings.content.wrap)

    def posture(self) -> "Posture":
        """What is in force and where each setting came from, as data."""
        from checkrein.runtime.posture import posture_of

        manifests = self.tools.manifests()
        return posture_of(self.spec, manifests, self._hooks.every())

    def explain(self) -> str:
        """The posture as text."""
        return str(self.posture())

    def _declare(self, function: Callable[..., Any], name: str | None, keys: Mapping[str, Any]) -> Declared:
        signature = ToolSignature(function)
        name = name or function.__name__
        code = getattr(inspect.unwrap(function), "__code__", None)
        file, line = (code.co_filename, code.co_firstlineno) if code else ("<decorator>", 1)
        owner = f"{function.__module__}.{getattr(function, '__qualname__', name)}"
        if self._declared_by.get(name, owner) != owner:
            fault = f"`{self._declared_by[name]}` already has this name."
            raise SpecError([self.spec.problem(("tools", name), fault, "Give one of them `name=`.")])
        if not self.mode.observes or "effect" in keys or name in self.spec.settings.tools:
            keys = {"schema": signature.schema, "description": signature.description, **keys}
            manifest = self.spec.declare(name, keys, file=file, line=line)
            self.tools.add(name, manifest)
        self._declared_by[name] = owner
        return Declared(name, function, signature, self._outside)

    def _known_names(self) -> Names:
        return known_names(self.store, self.spec.settings, self.tools.manifests())

    def _open_servers(self, run: Run) -> "ChatServers":
        from checkrein.runtime.mcp.chat_tools import ChatServers

        self._servers.add(servers := ChatServers(self, run))
        return servers

    def _grants(self, grants: Iterable[Mapping[str, Any]], agent: str | None) -> list[dict[str, Any]]:
        checked = checked_grants(grants, self.tools.manifests()) if grants else []
        for path in (("trusted",), ("agents", agent or "", "grants")) if checked else ():
            self.spec.refuse_loosening(path, "A run's `grants`")
        return checked

    def _seconds(self, key: str, own: float | None) -> float:
        seconds: float = getattr(self.spec.settings.hooks, key)
        if isinstance(own, int | float) and own > seconds:
            self.spec.refuse_loosening(("hooks", key), f"A limit of {own} seconds")
        return seconds if own is None else own

    def _add_hook(self, hook: Hook) -> None:
        self._hooks.add(hook)
        self._names_checked = False

    def _check_names(self) -> None:
        """Decorators add tools after the load, so the names of tools are checked at the first run."""
        if not self._names_checked:
            if not self.mode.observes:
                self.spec.require_tools(self.tools)
                self._hooks.require_tools(self.tools)
                if self._plugins:
                    self._plugins.require_tools(self.tools)
            if self.policy:
                self.policy.require_tools(self.tools)
            self._names_checked = True

    def _check_findings(self) -> None:
        """Like the names, at the first run; and again at the first run after a tool has been added."""
        number = len(self.tools)
        if self.spec.settings.doctor.startup != "off":
            from checkrein.runtime.findings.startup import check_at_startup

            check_at_startup(self.tools, self._told)
        self._tools_examined = number

    def _agent(self, name: str | None) -> str | None:
        agents = self.spec.settings.agents
        if name is None:
            return next(iter(agents)) if len(agents) == 1 else None
        return name


def _load_policy(spec: Spec, customs: Customs) -> "Policy | None":
    settings = spec.settings.policy
    has_rules = settings.files or settings.rules or spec.added_policies
    if not (has_rules or settings.default == "deny" or spec.settings.shadow.rules):
        return None
    # Only a guard with a policy pays for importing its parser.
    from checkrein.policy.engine import Policy
    from checkrein.policy.program import load_program

    return Policy(load_program(spec, customs), settings)


def _load_plugins(spec: Spec) -> "LoadedPlugins | None":
    if not any(spec.settings.plugins.named()):
        return None
    from checkrein.runtime.plugins.loaded import LoadedPlugins

    return LoadedPlugins(spec)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
