"""A tool as the pipeline holds it: its manifest, and the steps that its calls need."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from checkrein.content.boundary import Boundary
from checkrein.content.prepare import Prepare
from checkrein.controls.step import Controls
from checkrein.core.action import Action
from checkrein.core.approval import Origin
from checkrein.core.decision import Reason
from checkrein.core.graph import PRIVATE, UNTRUSTED, Labels
from checkrein.core.values import leaves, select
from checkrein.flow.step import ByPolicy, FlowStep
from checkrein.flow.trust import TrustedPatterns
from checkrein.runtime.arguments import SchemaStep
from checkrein.runtime.bounds import Bounds, ConfineStep
from checkrein.runtime.execution import needs_execute
from checkrein.runtime.history import History
from checkrein.runtime.partial import without_task
from checkrein.runtime.reasons import HISTORY_LOST
from checkrein.runtime.required import requirements
from checkrein.runtime.scope import Scope, unusable
from checkrein.runtime.screening import after_detection, barred, result_plan
from checkrein.runtime.shadow import Shadowing, Step
from checkrein.spec.digest import definition_digest
from checkrein.spec.load import Spec
from checkrein.spec.models import ByArgument, Manifest

if TYPE_CHECKING:
    from checkrein.policy.engine import Policy

_LABELS = {
    (trusted, private): frozenset([UNTRUSTED] * (not trusted) + [PRIVATE] * private)
    for trusted in (False, True)
    for private in (False, True)
}


class Tool:
    """The first of its `gates` to object ends the decision. All of its `checks` then have their say."""

    def __init__(self, name: str, manifest: Manifest, tools: "Tools") -> None:
        spec, patterns, policy = tools.spec, tools.patterns, tools.policy
        self.name = name
        self.manifest = manifest
        self.digest = definition_digest(name, manifest)
        self.flow = FlowStep(name, manifest, spec, patterns)
        self.rules = policy.rules_for("call", (name,), _policy_view(name, manifest)) if policy else None
        self.controls = tools.controls.for_tool(name, manifest)
        self.needs_execute = needs_execute(manifest)
        self.confine = ConfineStep(manifest, tools.bounds)
        self.prepare = Prepare(name, manifest)
        self.plans = {
            (untrusted, unattended): result_plan(
                tools.boundary, manifest, untrusted=untrusted, unattended=unattended
            )
            for untrusted in (False, True)
            for unattended in (False, True)
        }
        self._spec, self._plugins = spec, tools.bounds.plugins
        gates = list(self._manifest_gates())
        self.manifest_gates = tuple(tools.shadow.gates(gates))
        self.gates = (*self.manifest_gates, *self._argument_gates())
        self.checks = tuple(tools.shadow.checks(gates, self._checks()))

    def origins(self, call: Action, history: History) -> tuple[Origin, ...]:
        return self.flow.origins(
            call, history.provenance, history.is_public(call.agent), self._trust(call, history)
        )

    def _manifest_gates(self) -> Iterator[Step]:
        name, manifest, spec = self.name, self.manifest, self._spec
        if reasons := tuple(unusable(name, manifest, self.digest, spec)):
            yield _always(reasons)
        scope = Scope(name, manifest, spec)
        if manifest.tenants is not None or spec.settings.require.tenant:
            yield scope.tenant
        if spec.settings.agents:
            yield scope.agent
        if manifest.data_class in spec.settings.content.access:
            labels = [manifest.data_class]
            yield lambda call, history: list(barred(spec, labels, "tenant", history.caller.tenant))

    def _argument_gates(self) -> Iterator[Step]:
        name, manifest, spec = self.name, self.manifest, self._spec
        yield lambda call, history: self.prepare.apply(call, history.placeholders)
        if manifest.args_schema:
            yield SchemaStep(manifest.args_schema, spec.locate("tools", name, "schema")).check

    def _checks(self) -> Iterator[Step]:
        if self.confine.applies:
            yield self.confine.check
        if self.name.endswith(("__resources/read", "__resources/templates/read")):
            self.confine.reads_disk = True
            yield self.confine.check_resource
        if self.flow.applies:
            yield self._check_flow
        if self.manifest.effect != "read" and self.manifest.effective_risk != "low":
            yield after_detection
            yield without_task
        if rules := self.rules:
            yield lambda call, history: rules.check(call, history.memory)
            if rules.objects_by_history:
                yield lambda call, history: (HISTORY_LOST,) if history.lost else ()
        for evaluator in self._plugins.evaluators if self._plugins else ():
            if evaluator.covers(self.name):
                yield partial(evaluator.check, self.manifest)
        if reasons := tuple(self._needs_person()):
            yield _always(reasons)

    def _check_flow(self, call: Action, history: History) -> Sequence[Reason]:
        return self.flow.check(
            call, history.provenance, history.is_public(call.agent), self._trust(call, history)
        )

    def _trust(self, call: Action, history: History) -> ByPolicy:
        return self.rules.trust(call, history.memory) if self.rules and self.rules.trusting else None

    def _needs_person(self) -> Iterator[Reason]:
        first = next(requirements(self.name, self.manifest, self._spec.settings.approvals), None)
        if first is None:
            return
        path = (*first.path, "") if first.path[0] == "approvals" else first.path
        yield Reason.ask(
            "approval.required",
            f"`{self.name}` always needs approval, because {first.why}.",
            suggestion="Approve this call.",
            location=self._spec.locate(*path),
        )


class Tools(dict[str, Tool]):
    """A guard's tools by name."""

    def __init__(
        self, spec: Spec, policy: "Policy | None", controls: Controls, boundary: Boundary, bounds: Bounds
    ) -> None:
        self.spec, self.policy, self.controls, self.boundary = spec, policy, controls, boundary
        self.bounds, self.shadow = bounds, Shadowing(spec)
        self.unlisted: set[str] = set()  # the names without a manifest that the operator has been told of
        self.patterns = TrustedPatterns(spec.settings.trusted)
        for name, manifest in spec.settings.tools.items():
            self.add(name, manifest)

    def add(self, name: str, manifest: Manifest) -> None:
        self[name] = Tool(name, manifest, self)

    def describe(self, name: str) -> Tool:
        """The tool, or what is assumed of one that ran with no manifest: in observe mode, or elsewhere."""
        return (self.get(name) if type(name) is str else None) or self._undescribed

    @cached_property
    def _undescribed(self) -> Tool:
        tool = Tool("", Manifest(effect="write"), self)
        tool.controls = None
        return tool


def result_labels(manifest: Manifest, args: dict[str, Any]) -> Labels:
    labels = _LABELS[_flag(manifest.trusted, args, safe=False), _flag(manifest.private, args, safe=True)]
    return labels | {manifest.data_class} if manifest.data_class else labels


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


def _always(reasons: Sequence[Reason]) -> Step:
    return lambda call, history: reasons
