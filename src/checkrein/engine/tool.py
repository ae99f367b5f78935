"""A tool as the engine holds it: its manifest, and the checks that its calls need, worked out at load."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from checkrein.confine.check import Bounds, ConfineCheck
from checkrein.content.access import barred, unknown_kinds
from checkrein.content.boundary import Boundary, Plan
from checkrein.content.prepare import Prepare
from checkrein.content.screening import result_plan
from checkrein.content.secret_arguments import marks_secrets
from checkrein.content.source_code import shows_only_source
from checkrein.controls.plan import plan_for
from checkrein.controls.required import requirements
from checkrein.controls.schema import SchemaCheck
from checkrein.controls.scope import AlwaysAsk, Scope, unusable
from checkrein.core.action import Action
from checkrein.core.approval import Origin
from checkrein.core.decision import Reason
from checkrein.core.graph import INJECTION, PRIVATE, UNTRUSTED, Labels
from checkrein.core.values import leaves, select, strings
from checkrein.engine.ownership import OwnerCheck
from checkrein.engine.reasons import FACTS_LOST, HISTORY_LOST, NO_TASK, UNCONFIRMED
from checkrein.engine.sql import SqlCheck
from checkrein.engine.state import RunState
from checkrein.flow.acknowledgements import finds_nothing, is_acknowledgement
from checkrein.flow.owners import OwnedKinds, OwnRecords, looks_up
from checkrein.flow.statements import effect_of, takes_sql, with_effect
from checkrein.flow.step import ByPolicy, FlowStep
from checkrein.flow.targets import SAVED_PATH, as_saving, declared_targets
from checkrein.flow.trust import TrustedPatterns
from checkrein.spec.digest import definition_digest
from checkrein.spec.load import Spec
from checkrein.spec.models import ByArgument, Effect, Manifest

if TYPE_CHECKING:
    from checkrein.controls.tool import ToolControls
    from checkrein.policy.engine import Policy

Check = Callable[[Action, RunState], Sequence[Reason]]

DETECTED = "content.injection"
# These ask about the tool's later calls too, whatever their targets are.
_LASTING = ("approval.required", "flow.undeclared_targets", "flow.trifecta")
_SQL_EFFECTS: tuple[Effect, ...] = ("read", "write", "destroy")
_LABELS = {
    (trusted, private): frozenset([UNTRUSTED] * (not trusted) + [PRIVATE] * private)
    for trusted in (False, True)
    for private in (False, True)
}


class Tool:
    """`scope` says whether this caller may use the tool at all, and `gates` adds whether the arguments fit.

    The first of the `gates` to object ends the decision. All of the `checks` then have their say.
    """

    def __init__(self, name: str, manifest: Manifest, tools: "Tools", declared: "Tool | None" = None) -> None:
        """With `declared`, it is that tool as it acts when its SQL has another effect."""
        spec, policy = tools.spec, tools.policy
        self.name, self.manifest, self._spec = name, manifest, spec
        self.boundary, self._owned = tools.boundary, tools.owned
        self.owner = OwnerCheck(name, manifest.owner, spec) if manifest.owner else None
        self.digest: str = declared.digest if declared else definition_digest(name, manifest)
        self.sql: SqlCheck | None = declared.sql if declared else None
        if takes_sql(manifest) and not declared:
            self.sql = SqlCheck(name, manifest, spec, tools.patterns.match, self._is_granted)
        self.flow = FlowStep(name, manifest, spec, tools.patterns)
        self.rules = policy.rules_for("call", (name,), _policy_view(name, manifest)) if policy else None
        self.confine = ConfineCheck(manifest, tools.bounds)
        self.prepare = Prepare(name, manifest)
        self.secret_schema = manifest.args_schema if marks_secrets(manifest.args_schema) else None
        self.controls: ToolControls | None = None
        if name and (plan := plan_for(spec.settings, name, manifest)):
            from checkrein.controls import tool as controls  # loads SQLAlchemy

            self.controls = controls.ToolControls(spec, plan, tools.clock)
        self._plans = {
            (untrusted, unattended): result_plan(
                tools.boundary, manifest, untrusted=untrusted, unattended=unattended
            )
            for untrusted in (False, True)
            for unattended in (False, True)
        }
        self.scope = tuple(self._scope())
        self.gates = self.scope
        if manifest.args_schema:
            schema = SchemaCheck(manifest.args_schema, spec.locate("tools", name, "schema"))
            self.gates += (lambda call, state: schema.check(call.args),)
        if self.owner:
            self.gates += (self.owner,)
        self.checks: tuple[Check, ...] = (
            *([self.sql] if self.sql else []),
            *self._checks(),
            *tools.more_checks(name, manifest),
            *self._needs_person(),
        )
        varies = self.sql and not declared and manifest.effect in _SQL_EFFECTS[1:]
        self._by_effect: dict[str, Tool] = {
            effect: Tool(name, with_effect(manifest, effect), tools, self)
            for effect in (_SQL_EFFECTS if varies else ())
            if effect != manifest.effect
        }
        self._saved_to = [name for name, kind in (manifest.targets or {}).items() if kind == SAVED_PATH]
        self._saving = Tool(name, as_saving(manifest), tools, self) if self._saved_to else None

    @property
    def unowned_targets(self) -> dict[str, str] | None:
        """The targets that need not be the principal's. None if nothing ties the tool to the principal."""
        owner, targets = self.manifest.owner, self.manifest.targets or {}
        others = {
            name: kind
            for name, kind in targets.items()
            if kind not in self._owned and not (owner and name == owner.argument)
        }
        return others if owner or others != targets else None

    def acting(self, call: Action) -> "Tool":
        """The tool with the effect that this call has."""
        if self._saving and any(leaves(select(call.args, argument)) for argument in self._saved_to):
            return self._saving
        return self._by_effect.get(effect_of(self.manifest, call.args), self) if self._by_effect else self

    def origins(self, call: Action, state: RunState) -> tuple[Origin, ...]:
        return self.flow.origins(
            call, state.provenance, state.is_public(call.agent), self._trust(call, state)
        )

    def remembering_helps(self, call: Action, state: RunState, objections: Sequence[Reason]) -> bool:
        """Whether a remembered approval would lift one of these objections, and so spare later questions."""

        def points(known: RunState) -> set[tuple[str, str | None]]:
            checks = self.acting(call).checks
            return {(one.code, one.argument) for check in checks for one in check(call, known)}

        if any(reason.code in _LASTING for reason in objections):
            return False
        lifted = points(state) - points(state.as_if_remembered(call))
        return any((reason.code, reason.argument) in lifted for reason in objections)

    def result_labels(self, call: Action) -> Labels:
        manifest, args = self.manifest, call.args
        reaches_network = bool(call.lines and self.flow.reaches_network(call.lines))
        trusted = _flag(manifest.trusted, args, safe=False) and not reaches_network
        labels = _LABELS[trusted, _flag(manifest.private, args, safe=True)]
        if not manifest.data_class:
            return labels
        return (
            labels | {manifest.data_class} | unknown_kinds(self._spec.settings.content, [manifest.data_class])
        )

    def only_acknowledges(self, call: Action, result: Any) -> bool:
        """What a program prints is never taken for a side effect's own "it worked"."""
        manifest = self.manifest
        may_hold_data = manifest.effect == "read" or manifest.runs_code or manifest.secret or call.lines
        return not may_hold_data and is_acknowledgement(result, call.args)

    def own_part(self, call: Action, result: Any, principal: str | None) -> OwnRecords | None:
        """What is left of a result without others' records. None if it may be released whole."""
        if not (self.manifest.owner and self.manifest.owner.field):
            return None
        own = OwnRecords(self.manifest, result, principal)
        if not own.withheld or self.only_acknowledges(call, result):
            return None
        return None if finds_nothing(result, self.name, call.args) else own

    def plan(self, call: Action, result: Any, untrusted: bool, unattended: bool) -> Plan:
        """How to screen this result."""
        plan, content = self._plans[untrusted, unattended], self._spec.settings.content
        if "source" not in content.secrets.directions and "source" not in content.pii.directions:
            return plan
        paths = [one.text for one in declared_targets(self.manifest, call.args) if one.kind == "path"]
        commands = [command for line in (call.lines or {}).values() for command in line.commands]
        paths += [path for command in commands for path in (*command.reads, *command.mentions)]
        # A file that is read whole says nothing of other files.
        is_whole = not commands and shows_only_source(paths, ())
        is_source = is_whole or ((paths or commands) and shows_only_source(paths, strings(result)))
        return replace(plan, direction="source") if is_source else plan

    def _scope(self) -> Iterator[Check]:
        name, manifest, spec = self.name, self.manifest, self._spec
        if reasons := tuple(unusable(name, manifest, self.digest, spec)):
            yield lambda call, state: reasons
        scope = Scope(name, manifest, spec)
        if manifest.tenants is not None or spec.settings.require.tenant:
            yield lambda call, state: scope.tenant(state.caller)
        if spec.settings.agents:
            yield lambda call, state: scope.agent(call.agent, state.caller)
        if manifest.data_class and spec.settings.content.restricts(manifest.data_class):
            labels = [manifest.data_class]
            yield lambda call, state: list(barred(spec, labels, "tenant", state.caller.tenant))

    def _checks(self) -> Iterator[Check]:
        if self.confine.applies:
            yield self._check_bounds
        if self.name.endswith(("__resources/read", "__resources/templates/read")):
            yield lambda call, state: self.confine.check_resource(call)
        if self.flow.applies:
            yield self._check_flow
        if self.manifest.targets and not looks_up(self.manifest):
            yield self._check_records
        if self.manifest.effect != "read" and self.manifest.effective_risk != "low":
            yield after_detection
            yield without_task
        agents = self._spec.settings.agents.items() if self.manifest.effect != "read" else ()
        confirming = {name for name, agent in agents if agent.confirm == "user"}
        if confirming or self.manifest.confirm == "user":
            yield partial(self._check_confirmation, None if self.manifest.confirm == "user" else confirming)
        if rules := self.rules:
            yield lambda call, state: rules.check(call, state.memory)
            if rules.objects_by_history:
                yield lambda call, state: (HISTORY_LOST,) if state.lost else ()
            if rules.run_facts:
                yield (
                    lambda call, state: () if rules.run_facts.isdisjoint(state.lost_facts) else (FACTS_LOST,)
                )

    def _check_bounds(self, call: Action, state: RunState) -> Sequence[Reason]:
        targets = declared_targets(self.manifest, call.args) if self.confine.has_targets else ()
        known = state.provenance
        return self.confine.check(call, targets, known.ports, known.opened, state.notes)

    def _check_flow(self, call: Action, state: RunState) -> Sequence[Reason]:
        return self.flow.check(call, state.provenance, state.is_public(call.agent), self._trust(call, state))

    def _check_records(self, call: Action, state: RunState) -> Sequence[Reason]:
        if not self._owned:
            return ()
        principal, trust = state.caller.principal, self._trust(call, state)
        return self.flow.check_records(call, state.provenance, self._owned, principal, trust)

    def _check_confirmation(self, agents: set[str] | None, call: Action, state: RunState) -> Sequence[Reason]:
        applies = agents is None or not agents.isdisjoint(
            (call.agent, state.caller.agent, *state.caller.delegators)
        )
        return (
            (UNCONFIRMED,)
            if applies and not self.flow.is_granted(call, state.provenance, "confirmation")
            else ()
        )

    def _is_granted(self, call: Action, state: RunState) -> bool:
        return self.flow.is_granted(call, state.provenance, "application")

    def _trust(self, call: Action, state: RunState) -> ByPolicy:
        rules = self.rules
        return rules.trust(call, state.memory) if rules and rules.can_trust(state.lost_facts) else None

    def _needs_person(self) -> Iterator[Check]:
        if (listed := AlwaysAsk(self.name, self._spec)).reasons:
            yield lambda call, state: listed.check(call.agent, state.caller)
        if first := next(requirements(self.name, self.manifest, self._spec.settings.approvals), None):
            path = (*first.path, "") if first.path[0] == "approvals" else first.path
            reason = Reason.ask(
                "approval.required",
                f"`{self.name}` always needs approval, because {first.why}.",
                suggestion="Approve this call.",
                location=self._spec.locate(*path),
            )
            yield lambda call, state: (reason,)


class Tools(dict[str, Tool]):
    """A guard's tools by name. `more_checks` gives the plugins' checks of a tool."""

    def __init__(
        self,
        spec: Spec,
        policy: "Policy | None",
        boundary: Boundary,
        bounds: Bounds,
        clock: Callable[[], float],
        more_checks: Callable[[str, Manifest], Iterable[Check]],
    ) -> None:
        self.spec, self.policy, self.boundary, self.bounds = spec, policy, boundary, bounds
        self.clock, self.more_checks = clock, more_checks
        self.unlisted: set[str] = set()  # the names without a manifest that the operator has been told of
        self.patterns, self.owned = TrustedPatterns(spec.settings.trusted), OwnedKinds()
        for name, manifest in spec.settings.tools.items():
            self.add(name, manifest)

    def add(self, name: str, manifest: Manifest) -> None:
        self[name] = Tool(name, manifest, self)
        self.owned.add(manifest)

    def describe(self, name: str) -> Tool:
        """The tool, or what is assumed of one that ran with no manifest: in observe mode, or elsewhere."""
        return (type(name) is str and self.get(name)) or self._undescribed

    def of(self, call: Action) -> Tool:
        return self.describe(call.tool).acting(call)

    def flow_of(self, tool: str) -> FlowStep:
        return self.describe(tool).flow

    def manifests(self) -> dict[str, Manifest]:
        return {name: tool.manifest for name, tool in self.items()}

    def have_secret_fields(self) -> bool:
        return any(manifest.secret for manifest in self.manifests().values())

    @cached_property
    def _undescribed(self) -> Tool:
        return Tool("", Manifest(effect="write"), self)


def after_detection(call: Action, state: RunState) -> Sequence[Reason]:
    """Object to side effects after a detected prompt injection, until a person has approved one."""
    if not state.suspect or INJECTION not in call.labels:
        return ()
    message = f"The run has read what looks like an injected instruction (event {state.suspect})."
    suggestion = "Approve it if it is what the user wants; that settles it for later calls."
    return [Reason.ask(DETECTED, message, suggestion=suggestion)]


def without_task(call: Action, state: RunState) -> Sequence[Reason]:
    """Object to side effects in a run that is shown no prompt, until a person's answer is remembered."""
    has_task = state.turn and state.provenance.words.messages  # in the conversation that the call is of
    if not state.partial or has_task or call.tool in state.remembered_tools:
        return ()
    flow = state.rules.manifests.flow_of(call.tool)
    return () if flow.is_granted(call, state.provenance, "application") else (NO_TASK,)


def _policy_view(name: str, manifest: Manifest) -> dict[str, Any]:
    """What a rule sees as `tool`: the manifest, with its defaults worked out."""
    keys = manifest.model_dump(by_alias=True, exclude_none=True)
    return {"egress": manifest.effect != "read", **keys, "name": name, "risk": manifest.effective_risk}


def _flag(setting: bool | ByArgument, args: dict[str, Any], *, safe: bool) -> bool:
    """A flag that depends on an argument leaves its safe value only if every value there says so."""
    if isinstance(setting, bool):
        return setting
    globs, inverted = (setting.unless or [], True) if setting.when is None else (setting.when, False)
    values = [str(value) for value in leaves(select(args, setting.argument))]
    if any(".." in value for value in values):
        return safe
    flags = {any(fnmatchcase(value.lower(), glob.lower()) for glob in globs) != inverted for value in values}
    return not safe if flags == {not safe} else safe
