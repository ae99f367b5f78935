"""Which flow checks one tool needs, worked out once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from checkrein.core.action import Action, Target
from checkrein.core.approval import Origin
from checkrein.core.decision import Reason, Verdict
from checkrein.core.graph import UNTRUSTED
from checkrein.flow import checks
from checkrein.flow.checks import Objection
from checkrein.flow.coverage import Coverage, coverage_of, holders_of, naming_all, spent_on
from checkrein.flow.exact_grants import fits
from checkrein.flow.grants import asks_for
from checkrein.flow.kinds import as_text, canonical, split
from checkrein.flow.lines import lines_in, may_reach_network, only_reads, targets_within
from checkrein.flow.owners import OwnedKinds, looks_up
from checkrein.flow.provenance import Provenance
from checkrein.flow.targets import declared_targets, handed_urls, mentioned
from checkrein.flow.tracing import USER, Tracer
from checkrein.flow.trust import Source, Trust, TrustedPatterns
from checkrein.parse.shell_line import ShellLine
from checkrein.spec.load import Spec
from checkrein.spec.models import Enforcement, Manifest

if TYPE_CHECKING:
    from checkrein.flow.outbound import Outbound

Check = Callable[[Tracer, list[Target], Coverage], Iterator[Objection]]
ByPolicy = Callable[[str], bool] | None

_MOST_REASONS = 256
_OF_CONTENT = (checks.untraced_mentions, checks.private_egress, checks.private_publishing)
_VERDICTS = {"report": Verdict.ALLOW, "ask": Verdict.ASK, "deny": Verdict.DENY}


class FlowStep:
    def __init__(self, name: str, manifest: Manifest, spec: Spec, patterns: TrustedPatterns) -> None:
        self._name, self.manifest, self._spec, self._patterns = name, manifest, spec, patterns
        flow, acts = spec.settings.flow, manifest.effect != "read"
        self._unattended = {name for name, agent in spec.settings.agents.items() if agent.unattended}
        self._spends = manifest.effect == "spend" or (acts and manifest.amount is not None)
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
        self._only_runs_lines = kinds <= {"command", "cwd", "path"} and not (
            manifest.publishes or manifest.amount
        )
        self._outbound: Outbound | None = None
        self._untraced: Check = checks.untraced_targets
        if flow.scope == "egress":
            from checkrein.flow import outbound  # loads the program tables

            self._outbound = outbound.Outbound(manifest, spec.settings.shell.local, patterns.match_command)
            self._untraced = outbound.untraced_egress
            # Where a call may write or delete is then left to the file rules.
            self._always &= self._sends or kinds != {"path"}
        self._drops_paths = flow.scope == "egress" and manifest.effect != "destroy"
        self._allowances = flow.follow_when_private, spec.settings.network.loopback == "ask"
        # The file rules bound a read of a path, and its `owner` a lookup.
        is_guarded = not acts and manifest.private is not False and not looks_up(manifest)
        self._read_kinds = kinds - {"url", "path", "cwd", "command", "sql"} if is_guarded else set()
        self._for_reads: list[tuple[Check, Verdict]] = [(checks.untraced_reads, _VERDICTS[flow.tracing])]
        self._looks_up = looks_up(manifest)
        self.applies = self._always or self._may_fetch or bool(self._read_kinds)
        leaves = self._sends or self._may_fetch
        needed: list[tuple[bool, Check, Enforcement]] = [
            (acts and manifest.targets is None, checks.undeclared_targets, flow.tracing),
            (True, self._untraced, flow.tracing),
            (leaves, checks.untraced_mentions, flow.tracing),
            (acts and manifest.amount is not None, checks.untraced_amount, flow.tracing),
            (acts and manifest.targets is not None, checks.lifted_text, flow.tracing),
            (acts or bool(manifest.intent), checks.missing_intent, flow.intent),
            (leaves, checks.private_egress, flow.trifecta),
            (manifest.publishes, checks.private_publishing, flow.publishing),
        ]
        self._after_untrusted = [(check, _VERDICTS[action]) for applies, check, action in needed if applies]
        self._only_acts = acts and not self._spends
        self._once_granted = [one for one in self._after_untrusted if one[0] in _OF_CONTENT]
        # A target that the user mentioned for something else fails both checks, so the milder setting holds.
        self._ungranted = _VERDICTS[min(flow.tracing, flow.intent, key=[*_VERDICTS].index)]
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
        if known.holds_secrets or known.has_unknown_secrets:
            due = due + self._for_secrets(call, known)
        if not due:
            return []
        targets = self._targets(call)
        if self._looks_up:
            targets = [target for target in targets if target.kind == "url"]
        if not (self._always or (self._may_fetch and any(target.kind == "url" for target in targets))):
            targets = [target for target in targets if target.kind in self._read_kinds]
            due = self._for_reads if targets and (public or UNTRUSTED in call.labels) else []
        return self._objections(self._tracer(call, known, public, by_policy), targets, due) if due else []

    def _objections(
        self, tracer: Tracer, targets: list[Target], due: list[tuple[Check, Verdict]]
    ) -> list[Reason]:
        call, known, public = tracer.call, tracer.known, tracer.public
        if call.lines:
            targets = [inner for target in targets for inner in self._unpacked(tracer, call.lines, target)]
        if self._drops_paths:
            targets = [target for target in targets if target.kind != "path"]
        may_be_named = targets and self._only_acts and not (public or call.lines)
        if grant := may_be_named and naming_all(known, call.tool, self.manifest, targets):
            coverage, due = Coverage(grant), self._once_granted if due is self._after_untrusted else due
        else:
            coverage = coverage_of(tracer, targets)
        found = {}
        for check, verdict in due:
            for objection in check(tracer, targets, coverage):
                found[objection] = self._reasons.get(objection) or self._reason(objection, verdict)
        return list(found.values())

    def check_records(
        self, call: Action, known: Provenance, owned: OwnedKinds, principal: str | None, by_policy: ByPolicy
    ) -> list[Reason]:
        """Typing a record's id does not make it the user's, whoever they are and whatever the run has read."""
        tracer, targets = (
            self._tracer(call, known, True, by_policy),
            declared_targets(self.manifest, call.args),
        )
        found = {}
        for target in targets:
            needed = owned.get(target.kind)
            if (
                needed
                and not known.is_owned(target, principal)
                and _source(tracer, target, targets).trust < needed
            ):
                can_look_up = needed > Trust.SYSTEM
                objection = checks.unproven_record(self._name, target, can_look_up=can_look_up)
                found[objection] = self._reason(objection, Verdict.DENY if can_look_up else Verdict.ASK)
        return list(found.values())

    def origins(
        self, call: Action, known: Provenance, public: bool, by_policy: ByPolicy
    ) -> tuple[Origin, ...]:
        tracer = self._tracer(call, known, public, by_policy)
        values = self.values(call)
        sources = (_source(tracer, value, values) for value in values)
        return tuple(
            Origin(value.argument, value.kind, value.text, trust.name.lower(), words, trust >= Trust.SYSTEM)
            for value, (trust, words) in zip(values, sources, strict=True)
        )

    def is_granted(self, call: Action, known: Provenance, source: str) -> bool:
        """Whether the `application`, or a `confirmation`, has a grant left for a call with these arguments."""
        grants, targets = known.requests.grants, self._targets(call)
        if source == "confirmation" and known.requests.unread:
            return False
        own = (grant for grant in grants.exact_for(call.tool, call.agent) if grant.source == source)
        return any(grants.is_left(grant) and fits(grant, call, targets, known.pointers) for grant in own)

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
        return min(_source(tracer, target, targets).trust for target in targets).name.lower()

    def link_traces(self, call: Action, known: Provenance, public: bool, url: str) -> bool:
        """Whether a link may be shown to the user."""
        target = Target("", "url", url, canonical("url", url))
        tracer = self._tracer(call, known, public, None)
        return tracer.traces(target)

    def values(self, call: Action) -> list[Target]:
        """The call's targets, then the links and addresses in its text."""
        in_text = mentioned(self.manifest, call.args) if self._sends else ()
        return list(dict.fromkeys([*self._targets(call), *in_text]))

    def remember(self, call: Action, known: Provenance) -> None:
        """Keep what a remembered approval of the call covers."""
        values = self.values(call)
        lines = lines_in(self.manifest, call.args) or {}
        known.opened.update(
            path for line in lines.values() for one in line.commands for path in one.reads + one.names
        )
        if self.manifest.effect == "read":
            known.opened.update(one.text for one in values if one.kind == "path")
        for target in [target for target in values if target.kind == "command"]:
            if self._outbound:
                values += self._outbound.within(target, lines[target.text], known)
            elif self._allowances[1]:
                inner = targets_within(target, lines[target.text], self._patterns.match_command)
                values += [one for one in inner if one.kind == "url"]
        known.remember(call.tool, values)

    def note(self, call: Action, known: Provenance, public: bool) -> None:
        """A call is about to run. A payment, a confirmation and a grant with `times` are used up."""
        if self._outbound:
            self._outbound.note(call, known)
        if self.may_use_grant(known):
            self.use_grants(call, known, public)

    def may_use_grant(self, known: Provenance) -> bool:
        return self._spends or known.requests.has_counted_grants

    def use_grants(self, call: Action, known: Provenance, public: bool) -> None:
        """The application's grants do not wait for a model reader, which may never answer."""
        tracer, targets, grants = (
            self._tracer(call, known, public, None),
            self._targets(call),
            known.requests.grants,
        )
        coverage = coverage_of(tracer, targets)
        if known.requests.unread and not (coverage.is_whole and checks.is_stated(coverage)):
            known.requests.unread[-1].uses.append(partial(self.use_grants, call, known, public))
            return
        used = {coverage.grant}
        used.update(
            grant
            for grant in grants.exact_for(call.tool, call.agent)
            if grant.source == "confirmation" and fits(grant, call, (), known.pointers)
        )
        for grant in filter(None, used):
            grants.use(grant, spent_on(tracer, grant, targets))

    def reaches_network(self, lines: dict[str, ShellLine]) -> bool:
        return self._outbound.reaches_network(lines) if self._outbound else may_reach_network(lines)

    def _tracer(self, call: Action, known: Provenance, public: bool, by_policy: ByPolicy) -> Tracer:
        return Tracer(
            call,
            self.manifest,
            known,
            self._patterns,
            public,
            call.agent in self._unattended,
            self._named_records,
            by_policy,
            *self._allowances,
        )

    def _unpacked(self, tracer: Tracer, lines: dict[str, ShellLine], target: Target) -> Iterator[Target]:
        if target.kind != "command":
            yield target
        elif self._outbound:
            # A line that the user gave or approved may since have been given other code to run.
            traces = _traces(tracer, target)
            inner = self._outbound.within(target, lines[target.text], tracer.known)
            yield from (one for one in inner if one.kind == "code" or not traces)
        elif _traces(tracer, target):
            yield target
        else:
            yield from targets_within(target, lines[target.text], self._patterns.match_command)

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

    def _for_secrets(self, call: Action, known: Provenance) -> list[tuple[Check, Verdict]]:
        is_local = call.lines and not self.reaches_network(call.lines)
        doubting = self._doubting_secrets if known.has_unknown_secrets and not is_local else []
        return [*(self._holding_secrets if known.holds_secrets else []), *doubting]

    def _targets(self, call: Action) -> list[Target]:
        targets = declared_targets(self.manifest, call.args)
        if self._may_fetch and (b"." in call.encoded or b"://" in call.encoded):
            targets += handed_urls(self.manifest, call.args)
        return targets

    def _reason(self, objection: Objection, verdict: Verdict) -> Reason:
        if objection.argument not in self._arguments:
            objection = objection._replace(argument=None)
        if objection not in self._reasons:
            if len(self._reasons) > _MOST_REASONS:
                self._reasons.clear()
            code, message, suggestion, key, argument = objection
            message = message.replace("{argument}", f"`{argument}`" if argument else "an argument")
            message = message[0].upper() + message[1:]
            location = self._spec.locate("tools", self._name, key)
            verdict = self._ungranted if code == checks.UNGRANTED else verdict
            self._reasons[objection] = Reason(verdict, code, message, suggestion, location, argument)
        return self._reasons[objection]


def _source(tracer: Tracer, target: Target, beside: Sequence[Target]) -> Source:
    """Where a value came from, for a person or a policy: a grant for this action counts as the user's words."""
    call, source = tracer.call, tracer.source(target)
    if source.trust is Trust.USER or not tracer.is_acted_on(target):
        return source
    known = tracer.known
    for grant in known.requests.grants.exact_for(call.tool, call.agent):
        if (
            grant.source == "application"
            and target.argument in (grant.args or ())
            and fits(grant, call, beside, known.pointers)
        ):
            return Source(Trust.USER, "a grant of the application's")
    holders = () if tracer.public or known.requests.unread else holders_of(tracer, target, beside)
    if any(asks_for(grant, call.tool, tracer.manifest) for grant in holders):
        return USER
    if source.trust < Trust.SYSTEM and tracer.is_mentioned(target):
        return Source(Trust.TEXT, "the user's words, but not as a target of this action")
    return source


def _traces(tracer: Tracer, target: Target) -> bool:
    return _source(tracer, target, [target]).trust >= Trust.SYSTEM
