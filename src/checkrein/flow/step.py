"""Which flow checks one tool needs, worked out once."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from checkrein.core.action import Action, Target
from checkrein.core.approval import Origin
from checkrein.core.decision import Reason, Verdict
from checkrein.core.graph import UNTRUSTED
from checkrein.flow import checks
from checkrein.flow.checks import Objection
from checkrein.flow.kinds import as_text, canonical, split
from checkrein.flow.lines import lines_in, may_reach_network, only_reads, targets_within
from checkrein.flow.provenance import Provenance
from checkrein.flow.targets import declared_targets, handed_urls, mentioned
from checkrein.flow.tracing import Tracer
from checkrein.flow.trust import TrustedPatterns
from checkrein.parse.shell_line import ShellLine
from checkrein.spec.load import Spec
from checkrein.spec.models import Enforcement, Manifest

if TYPE_CHECKING:
    from checkrein.flow.outbound import Outbound

Check = Callable[[Tracer, list[Target]], Iterator[Objection]]
ByPolicy = Callable[[str], bool] | None

_VERDICTS = {"report": Verdict.ALLOW, "ask": Verdict.ASK, "deny": Verdict.DENY}


class FlowStep:
    def __init__(self, name: str, manifest: Manifest, spec: Spec, patterns: TrustedPatterns) -> None:
        self._name, self.manifest, self._spec, self._patterns = name, manifest, spec, patterns
        flow, acts = spec.settings.flow, manifest.effect != "read"
        self._named_records = flow.named_records
        # A read is egress if it says so, or for as long as it is handed a URL.
        self._may_fetch = not acts and manifest.egress is not False
        self._sends = bool(manifest.egress) or manifest.publishes or (acts and manifest.egress is None)
        kinds = set((manifest.targets or {}).values())
        # A line can act even if its tool is declared to read.
        may_act = acts or "command" in kinds
        self._always = self._sends or (
            may_act and not (manifest.effect == "write" and manifest.risk == "low")
        )
        self._only_runs_lines = kinds <= {"command", "path"} and not (manifest.publishes or manifest.amount)
        self._outbound: Outbound | None = None
        self._untraced: Check = checks.untraced_targets
        if flow.scope == "egress":
            from checkrein.flow import outbound  # loads the program tables

            self._outbound = outbound.Outbound(manifest, spec.settings.shell.local)
            self._untraced = outbound.untraced_egress
            # Where a call may write or delete is then left to the file rules.
            self._always &= self._sends or kinds != {"path"}
        self._drops_paths = flow.scope == "egress" and manifest.effect != "destroy"
        self._allowances = flow.follow_when_private, spec.settings.network.loopback == "ask"
        self.applies = self._always or self._may_fetch
        leaves = self._sends or self._may_fetch
        needed: list[tuple[bool, Check, Enforcement]] = [
            (acts and manifest.targets is None, checks.undeclared_targets, flow.tracing),
            (True, self._untraced, flow.tracing),
            (leaves, checks.untraced_mentions, flow.tracing),
            (acts and manifest.amount is not None, checks.untraced_amount, flow.tracing),
            (acts and manifest.targets is not None, checks.lifted_text, flow.tracing),
            (bool(manifest.intent), checks.missing_intent, flow.intent),
            (leaves, checks.private_egress, flow.trifecta),
            (manifest.publishes, checks.private_publishing, flow.publishing),
        ]
        self._after_untrusted = [(check, _VERDICTS[action]) for applies, check, action in needed if applies]
        self._holding_secrets = [(checks.leaked_secrets, _VERDICTS[flow.secrets])] if leaves else []
        doubt = Verdict.ALLOW if flow.secrets == "report" else Verdict.ASK
        self._doubting_secrets = [(checks.unknown_secrets, doubt)] if leaves else []
        self._arguments = {
            *(manifest.targets or ()),
            *(manifest.args_schema or {}).get("properties", ()),
            manifest.amount,
        }
        self._reasons: dict[Objection, Reason] = {}

    def check(self, call: Action, known: Provenance, public: bool, by_policy: ByPolicy) -> list[Reason]:
        due = self._after_untrusted if public or UNTRUSTED in call.labels else []
        if call.lines and self._only_runs_lines:
            due = self._for_lines(call.lines, due)
        if known.holds_secrets:
            due = due + self._holding_secrets
        if known.has_unknown_secrets and not (call.lines and not self.reaches_network(call.lines)):
            due = due + self._doubting_secrets
        if not due:
            return []
        targets = self._targets(call)
        if not self._always and not any(target.kind == "url" for target in targets):
            return []
        tracer = self._tracer(call, known, public, by_policy)
        if call.lines:
            targets = [inner for target in targets for inner in self._unpacked(tracer, call.lines, target)]
        if self._drops_paths:
            targets = [target for target in targets if target.kind != "path"]
        found = {}
        for check, verdict in due:
            for objection in check(tracer, targets):
                found[objection] = self._reasons.get(objection) or self._reason(objection, verdict)
        return list(found.values())

    def origins(
        self, call: Action, known: Provenance, public: bool, by_policy: ByPolicy
    ) -> tuple[Origin, ...]:
        tracer = self._tracer(call, known, public, by_policy)
        return tuple(map(tracer.origin, self.values(call)))

    def level_of(self, call: Action, known: Provenance, public: bool, value: object) -> str | None:
        """The trust level of any scalar: as the target that it is, else by what it looks like."""
        if type(value) not in (str, int, float):
            return None
        text = as_text(value)
        targets = [target for target in self.values(call) if target.text == text]
        if not targets:
            kinds = (
                "email",
                "iban",
                *(["url"] if "://" in text or text.startswith("www.") else []),
                "literal",
            )
            kind = next((kind for kind in kinds if canonical(kind, text)), "literal")
            targets = [Target("", kind, part, canonical(kind, part)) for part in split(kind, text)]
        tracer = self._tracer(call, known, public, None)
        return min(tracer.source(target).trust for target in targets).name.lower()

    def link_traces(self, call: Action, known: Provenance, public: bool, url: str) -> bool:
        """Whether a link may be shown to the user."""
        target = Target("", "url", url, canonical("url", url))
        tracer = self._tracer(call, known, public, None)
        return tracer.traces(target)

    def values(self, call: Action) -> list[Target]:
        """The call's targets, then the links and addresses in its text."""
        in_text = mentioned(self.manifest, call.args) if self._sends else ()
        return list(dict.fromkeys([*self._targets(call), *in_text]))

    def approved(self, call: Action, known: Provenance) -> list[Target]:
        """What a remembered approval of the call covers."""
        values = self.values(call)
        lines = lines_in(self.manifest, call.args) or {}
        for target in [target for target in values if target.kind == "command"]:
            if self._outbound:
                values += self._outbound.within(target, lines[target.text], known)
            elif self._allowances[1]:
                values += [one for one in targets_within(target, lines[target.text]) if one.kind == "url"]
        return values

    def note(self, call: Action, known: Provenance) -> None:
        """A call is about to run."""
        if self._outbound:
            self._outbound.note(call, known)

    def reaches_network(self, lines: dict[str, ShellLine]) -> bool:
        return self._outbound.reaches_network(lines) if self._outbound else may_reach_network(lines)

    def _tracer(self, call: Action, known: Provenance, public: bool, by_policy: ByPolicy) -> Tracer:
        return Tracer(
            call,
            self.manifest,
            known,
            self._patterns,
            public,
            self._named_records,
            by_policy,
            *self._allowances,
        )

    def _unpacked(self, tracer: Tracer, lines: dict[str, ShellLine], target: Target) -> Iterator[Target]:
        if target.kind != "command":
            yield target
        elif self._outbound:
            # A line that the user gave or approved may since have been given other code to run.
            traces = tracer.traces(target)
            inner = self._outbound.within(target, lines[target.text], tracer.known)
            yield from (one for one in inner if one.kind == "code" or not traces)
        elif tracer.traces(target):
            yield target
        else:
            yield from targets_within(target, lines[target.text])

    def _for_lines(
        self, lines: dict[str, ShellLine], due: list[tuple[Check, Verdict]]
    ) -> list[tuple[Check, Verdict]]:
        """What a shell line does is known more exactly than its tool's manifest can say."""
        if only_reads(lines):
            kept = [self._untraced]
        else:
            local = [self._untraced, checks.missing_intent]
            kept = (
                [*local, checks.untraced_mentions, checks.private_egress]
                if self.reaches_network(lines)
                else local
            )
        return [(check, verdict) for check, verdict in due if check in kept]

    def _targets(self, call: Action) -> list[Target]:
        targets = declared_targets(self.manifest, call.args)
        if self._may_fetch and (b"." in call.encoded or b"://" in call.encoded):
            targets += handed_urls(self.manifest, call.args)
        return targets

    def _reason(self, objection: Objection, verdict: Verdict) -> Reason:
        if objection.argument not in self._arguments:
            objection = objection._replace(argument=None)
        if objection not in self._reasons:
            code, message, suggestion, key, argument = objection
            message = message.replace("{argument}", f"`{argument}`" if argument else "An argument")
            location = self._spec.locate("tools", self._name, key)
            self._reasons[objection] = Reason(verdict, code, message, suggestion, location, argument)
        return self._reasons[objection]
