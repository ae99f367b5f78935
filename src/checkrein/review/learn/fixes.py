"""Proposals that remove questions. Each is the narrowest change for one cause, and rests on one answer."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from checkrein.flow.kinds import is_opaque
from checkrein.flow.owners import looks_up
from checkrein.flow.provenance import amounts
from checkrein.parse.tool_names import words_of
from checkrein.review.learn.access import is_held
from checkrein.review.learn.evidence import Called, Evidence, Field
from checkrein.review.learn.proposal import Changes, Proposal, listed, place
from checkrein.review.learn.stops import Stop
from checkrein.review.tool_arguments import money_word
from checkrein.spec.models import Manifest, Settings

Fix = tuple[Proposal, list[Stop]]  # with the stops that it may settle

_SHORT = 4  # a shorter value stands in many a field by chance
_FEWEST_CONVERSATIONS = 3
_MOST_FIXED_VALUES = 10
_NEVER_FREE = ("url", "path", "command", "sql")


@dataclass(frozen=True, slots=True)
class Fixes:
    """`private` are the kinds by which one user's records are looked up."""

    settings: Settings
    agent: str
    evidence: Sequence[Evidence]
    stops: Sequence[Stop]
    private: set[str]

    def __iter__(self) -> Iterator[Fix]:
        yield from self._fields()
        yield from self._fixed_values()
        yield from self._free_choices()
        yield from self._checked_by_the_tool()
        yield from self._earlier_amounts()
        for code, propose in (
            ("flow.untraced_amount", self._computed_amount),
            ("flow.unnamed_destruction", self._unnamed_destruction),
            ("flow.undeclared_targets", self._no_targets),
            ("flow.untraced_mention", self._internal),
            ("flow.lifted_text", self._internal),
        ):
            for tool, stops in self._stopped_by(code).items():
                if proposal := propose(tool, self.settings.tools[tool]):
                    yield proposal, stops
        yield from self._unasked()

    @property
    def _is_public(self) -> bool:
        return self.agent in self.settings.agents and self.settings.agents[self.agent].users == "public"

    def _stopped_by(self, code: str) -> dict[str, list[Stop]]:
        found = defaultdict(list)
        for stop in self.stops:
            if code in stop.codes:
                found[stop.tool].append(stop)
        return found

    def _fields(self) -> Iterator[Fix]:
        fed: dict[Field, dict[Stop, set[tuple[str, str]]]] = defaultdict(lambda: defaultdict(set))
        for stop in self.stops:
            for origin in stop.untraced:
                for field in stop.evidence.fields_with(origin.value, stop.position):
                    if self._may_vouch(field, origin.kind, origin.value):
                        fed[field][stop].add((origin.argument, origin.kind))
        for field in sorted(fed, key=lambda field: (field.path.count("*"), field)):
            arguments = sorted(set().union(*fed[field].values()))
            if proposal := self._field(field, arguments, {stop.tool for stop in fed[field]}):
                yield proposal, [*fed[field]]

    def _may_vouch(self, field: Field, kind: str, value: str) -> bool:
        manifest = self.settings.tools[field.tool]
        if kind in ("literal", "command", "sql") or (field.path == "." and manifest.egress is False):
            return False  # the second is what the model computed
        if len(value) < _SHORT and not {"id", *words_of(kind)} & {*words_of(place(*field))}:
            return False
        return not (self._is_public and kind in self.private and not is_held(manifest))

    def _field(self, field: Field, arguments: list[tuple[str, str]], tools: set[str]) -> Proposal | None:
        manifest = self.settings.tools[field.tool]
        returns = {path: one.model_dump() for path, one in manifest.returns.items()}
        stated = [one for path, one in returns.items() if path.lstrip(".") == field.path.lstrip(".")]
        if any(one["written_by"] == "peer" for one in stated):
            return None
        for kind in sorted({kind for _, kind in arguments} - {one["kind"] for one in stated}):
            path = field.path
            while path in returns:  # a field has one kind, and `.id` is another way to write `id`
                path = f".{path}"
            returns[path] = {"kind": kind, "written_by": "system"}
        names = dict.fromkeys(argument for argument, _ in arguments)
        for_all = self._is_public and not is_held(manifest)
        kinds = self.private.intersection(kind for _, kind in arguments)
        opened = [
            name
            for name, tool in self.settings.tools.items()
            if name not in tools and not looks_up(tool) and kinds.intersection((tool.targets or {}).values())
        ]
        return Proposal(
            f"field:{place(*field)}",
            f"{listed(names)} {'come' if len(names) > 1 else 'comes'} from `{place(*field)}`. "
            + "Every user could then act on what it lists. " * for_all
            + (f"What it lists would count as the user's own for {listed(opened)} too. " if opened else "")
            + "Can an outsider write that field?",
            "No outsider can write this field.",
            if_no={("tools", field.tool, "returns"): returns},
        )

    def _unlisted(self) -> dict[tuple[str, str, str], list[tuple[Stop, str]]]:
        """By tool, argument and kind, the stopped values that came from no result."""
        found = defaultdict(list)
        for stop in self.stops:
            for one in stop.untraced:
                seen = stop.evidence.fields_with(one.value, stop.position) or (
                    stop.evidence.prose_with(one.value, stop.position)
                    and not stop.evidence.said_by("user", one.value)
                )
                if one.kind not in self.private and not seen:
                    found[stop.tool, one.argument, one.kind].append((stop, one.value))
        return found

    def _fixed_values(self) -> Iterator[Fix]:
        """Values that the system prompt gives, or that keep coming back with nobody having said them."""
        for (tool, argument, kind), found in self._unlisted().items():
            unsaid = {
                (stop.index, value) for stop, value in found if not stop.evidence.said_by("user", value)
            }
            times = Counter(value for _, value in unsaid)
            fixed = {value for stop, value in found if stop.evidence.said_by("system", value)}
            fixed |= {value for value in times if times[value] >= _FEWEST_CONVERSATIONS}
            values = sorted(value for value in fixed if set(value).isdisjoint("*?["))[:_MOST_FIXED_VALUES]
            if values and kind not in ("literal", "command", "sql"):
                proposal = Proposal(
                    f"values:{kind}:{','.join(values)}",
                    f"`{tool}({argument})` is given {listed(values)}, from the system prompt or the model. "
                    f"May every tool that takes a `{kind}` act on that, in any conversation?",
                    "Any call may act on these.",
                    {("trusted", kind): [*self.settings.trusted.get(kind, ()), *values]},
                )
                yield proposal, [stop for stop, value in found if value in values]

    def _droppable(self) -> Iterator[tuple[str, str, list[tuple[Stop, str]], Changes]]:
        """Each target of a side effect with values from no result, and the change that takes it out."""
        for (tool, argument, kind), found in self._unlisted().items():
            manifest = self.settings.tools[tool]
            others = dict(manifest.targets or {})
            if others.pop(argument, None) and kind not in _NEVER_FREE and manifest.effect != "read":
                yield tool, argument, found, {("tools", tool, "targets"): others}

    def _granting_any(self, tool: str, argument: str) -> Changes:
        """One grant must cover a whole call, so an earlier one of this sort is repeated in it."""
        agent = self.settings.agents.get(self.agent)
        grants = [grant.model_dump(exclude_unset=True) for grant in agent.grants] if agent else []
        earlier = (
            one for one in grants if one == {"tool": tool, "args": dict.fromkeys(one.get("args", ()), "*")}
        )
        args = next(earlier, {}).get("args", {}) | {argument: "*"}
        return {("agents", self.agent, "grants"): [*grants, {"tool": tool, "args": args}]}

    def _free_choices(self) -> Iterator[Fix]:
        """Arguments that were drafted as targets, and that the user or the model fills in."""
        for tool, argument, found, changes in self._droppable():
            taken = [(stop, value) for stop, value in found if not stop.was_refused]
            if 2 * len(taken) <= sum(len(call.values(argument)) for _, call in self._calls_of(tool)):
                continue
            said = sum(stop.evidence.said_by("user", value) for stop, value in taken)
            # An address that is no target would still be traced, as a mention.
            is_address = (self.settings.tools[tool].targets or {})[argument] == "email"
            proposal = Proposal(
                f"free:{tool}.{argument}",
                f"`{tool}({argument})` comes from {'the user' if 2 * said >= len(taken) else 'the model'}, "
                "not from a result. Is every value harmless there, even one that an attacker chose"
                + (", in a call that the user did not ask for?" if is_address else "?"),
                "An argument is not traced: every value is harmless there.",
                self._granting_any(tool, argument) if is_address else changes,
            )
            yield proposal, list(dict.fromkeys(stop for stop, _ in found))

    def _checked_by_the_tool(self) -> Iterator[Fix]:
        """A person need not be asked about a value that the tool refuses anyway."""
        for tool, argument, found, changes in self._droppable():
            if all(stop.was_refused for stop, _ in found) and changes["tools", tool, "targets"]:
                proposal = Proposal(
                    f"checked:{tool}.{argument}",
                    f"`{tool}({argument})` was given values from no result, and answered each with an error. "
                    "Does its own code refuse every value there that this user may not use?",
                    "An argument was taken out: the tool's own code checks it.",
                    changes,
                )
                yield proposal, list(dict.fromkeys(stop for stop, _ in found))

    def _calls_of(self, tool: str) -> Iterator[tuple[int, Called]]:
        """Each with the number of its conversation."""
        return ((at, call) for at, one in enumerate(self.evidence) for call in one.calls if call.tool == tool)

    def _earlier_amounts(self) -> Iterator[Fix]:
        fed: dict[Field, dict[Stop, None]] = defaultdict(dict)
        for tool, stops in self._stopped_by("flow.untraced_amount").items():
            for stop in stops:
                for value in stop.evidence.calls[stop.position].values(
                    self.settings.tools[tool].amount or ""
                ):
                    for field in stop.evidence.fields_with(value, stop.position):
                        fed[field][stop] = None
        for field, found in sorted(fed.items()):
            manifest = self.settings.tools[field.tool]
            # A list of records within one record would give each the largest of all their amounts.
            if (
                manifest.effect == "read"
                and not manifest.amount
                and money_word(field.path)
                and "." not in field.path
            ):
                proposal = Proposal(
                    f"paid:{place(*field)}",
                    f"The amount of {listed(stop.tool for stop in found)} comes from `{place(*field)}`. "
                    "May up to that much be paid for the record, and can no outsider write it?",
                    "Up to this much may be paid for a record.",
                    {("tools", field.tool, "amount"): field.path},
                )
                yield proposal, [*found]

    def _computed_amount(self, tool: str, manifest: Manifest) -> Proposal | None:
        totals: dict[int, Decimal] = defaultdict(Decimal)
        for index, call in self._calls_of(tool):
            totals[index] += sum(abs(part) for part in amounts(manifest, call.args) if part)
        # A grant would also settle that a manifest does not say where the money goes.
        if manifest.targets is None or not (manifest.amount and (most := max(totals.values()))):
            return None
        cap = _rounded_up(most)
        limits = [limit.model_dump(exclude_unset=True) for limit in manifest.each_limit]
        changes = self._granting_any(tool, manifest.amount)
        changes["tools", tool, "limits"] = [*limits, {"per": "run", "amount": cap}]
        return Proposal(
            f"amount:{tool}:{cap}",
            f"The model works out `{tool}({manifest.amount})`, which came to at most {most:,} in one conversation. "
            f"May it move up to {cap:,} in each, to targets that trace, with no sum or request from the user?",
            "The model may choose the amount, within the tool's limit.",
            changes,
        )

    def _unnamed_destruction(self, tool: str, manifest: Manifest) -> Proposal | None:
        kinds = set((manifest.targets or {}).values())
        is_own = manifest.owner or kinds & self.private
        if not (
            self._is_public and is_own and all(is_opaque(kind) or kind in self.private for kind in kinds)
        ):
            return None
        if "destroy" in self.settings.approvals.effects:
            return None
        return Proposal(
            f"unnamed:{tool}",
            f'Users ask for `{tool}` without spelling out the record, as in "yes, that one". '
            "May it act on any record of their own, once they have asked for the action? "
            "It would become a `write`, to which no policy or approval for `destroy` applies.",
            "It destroys, but as a `write` it needs only the request, and a record of the user's own.",
            {("tools", tool, "effect"): "write", ("tools", tool, "intent"): manifest.intent or ["delete"]},
        )

    def _unasked(self) -> Iterator[Fix]:
        """Tools that the same words ask for, and that are alike in what they risk, share a question."""
        alike: dict[Hashable, list[Stop]] = defaultdict(list)
        for tool, stops in sorted(self._stopped_by("flow.no_intent").items()):
            manifest = self.settings.tools[tool]
            alike[*manifest.intent, manifest.effect, manifest.risk, bool(manifest.targets)] += stops
        for stops in alike.values():
            tools = list(dict.fromkeys(stop.tool for stop in stops))
            bound = (
                "if its targets trace" if self.settings.tools[tools[0]].targets else "with no target to trace"
            )
            proposal = Proposal(
                f"unasked:{','.join(tools)}",
                f'Calls of {listed(tools)} follow words that do not read as a request, such as a "yes" to an offer. '
                f"May such a call run without one, {bound}? Injected text could then set it off too.",
                "It may run without a request in so many words.",
                {("tools", tool, "intent"): [] for tool in tools},
            )
            yield proposal, stops

    def _no_targets(self, tool: str, manifest: Manifest) -> Proposal | None:
        given = (name for _, call in self._calls_of(tool) for name in call.args)
        names = sorted({*given, *(manifest.args_schema or {}).get("properties", ())})
        return Proposal(
            f"targets:{tool}",
            f"`{tool}` takes {listed(names) if names else 'no arguments'}. "
            "Could a call of it reach a person, a place or a record that an attacker chose?",
            "No argument says where it acts.",
            if_no={("tools", tool, "targets"): {}},
        )

    def _internal(self, tool: str, manifest: Manifest) -> Proposal | None:
        if (
            manifest.effect != "write"
            or manifest.targets
            or manifest.publishes
            or manifest.egress
            or manifest.risk
        ):
            return None
        return Proposal(
            f"internal:{tool}",
            f"`{tool}` is given addresses, links or wording from results. "
            "Does it only leave a note for your own staff, and change nothing else?",
            "It only leaves a note for staff.",
            {("tools", tool, "risk"): "low", ("tools", tool, "egress"): False},
        )


def _rounded_up(amount: Decimal) -> int:
    """To 1, 2 or 5 times a power of ten, so that a cap does not change with every log."""
    power: int = 10 ** max(0, math.floor(math.log10(amount)))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= amount)
