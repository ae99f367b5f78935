"""Puts proposals in order, tries each on the log, and keeps the spec's text as the answers change it."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from checkrein.confine.descriptors import replace_path
from checkrein.core.errors import SpecError, UsageError
from checkrein.model.wire.items import Call, Definition
from checkrein.review.conversations import Conversation
from checkrein.review.draft import draft_manifests, likely_targets, to_yaml
from checkrein.review.learn import access
from checkrein.review.learn.evidence import Evidence
from checkrein.review.learn.fixes import Fixes
from checkrein.review.learn.proposal import Changes, Proposal, listed
from checkrein.review.learn.stops import Stop
from checkrein.review.replay import Replay, replay
from checkrein.review.scratch import scratch_guard
from checkrein.review.yaml_edit import rewritten, values_of
from checkrein.spec.digest import definition_digest
from checkrein.spec.load import Spec, load_edited

_NEW_AGENT = "assistant"


@dataclass(frozen=True, slots=True)
class Tally:
    """`interrupted` counts the conversations that hold a stopped call."""

    conversations: int
    interrupted: int
    calls: int
    stopped: int


@dataclass(frozen=True, slots=True)
class Cause:
    """Why some calls are still stopped. `source` says where an untraced value came from."""

    tool: str
    code: str
    argument: str | None
    source: str | None
    calls: int


class Learner:
    """`text` is the spec with all answers so far. Only `save` writes, and no real store is opened.

    Take each proposal from `proposals`, and `answer` it before taking the next. If one that protects is left
    open, `blocked_by` names it: the rest are then worked out as if it had been accepted, and cannot be answered.
    """

    def __init__(
        self,
        path: Path,
        conversations: Sequence[Conversation],
        *,
        definitions: Sequence[Definition] = (),
        agent: str | None = None,
    ) -> None:
        self._path, self._conversations = path, list(conversations)
        known = [*conversations, Conversation([], list(definitions))]
        self._drafts, self._taken = draft_manifests(known), likely_targets(known)
        if not any(isinstance(entry.item, Call) for one in conversations for entry in one.entries):
            raise UsageError("The log holds no tool calls, so there is nothing to learn.")
        self._saved = _read(path)
        self.text = to_yaml(self._drafts) if self._saved is None else self._saved
        self._spec = load_edited(path, self.text.encode())
        self._values = values_of(self.text, str(path))
        self.agent = _agent(self._spec, agent)
        self.blocked_by: Proposal | None = None
        self._guessed_principals = False
        self._refused: dict[str, str] = {}  # the proposals that would not load, such as under a lock, and why
        self._stops_when_blocked: list[Stop] | None = None
        self._tried: dict[str, int] = {}  # what each fix removes under the spec as it now is
        self._asked: set[str] = set()
        self._answered: set[str] = set()
        self._pinned = {name: tool for name, tool in self._spec.settings.tools.items() if tool.digest}
        self._study()

    def proposals(self) -> Iterator[Proposal]:
        """Those that protect, then those that remove questions, the most first, then whether to enforce."""
        for stage in (self._missing_tools, self._users, self._owners, self._private_reads):
            while proposal := next(filter(self._is_open, stage()), None):
                self._asked.add(proposal.id)
                yield proposal
                if proposal.protects and proposal.id not in self._answered:
                    self._stops_when_blocked = self._stops_of_text()
                    self.blocked_by = self.blocked_by or proposal
                    self._apply(proposal.changes, proposal.removes)
        while proposal := self._best_fix() or self._look_again():
            self._asked.add(proposal.id)
            yield proposal
            if self.blocked_by:
                self._apply(proposal.changes, proposal.removes)
        yield from filter(self._is_open, self._enforcing())

    def answer(self, proposal: Proposal, yes: bool) -> None:
        if self.blocked_by:
            raise UsageError(f"Answer `{self.blocked_by.id}` first, since the other answers rest on it.")
        self._answered.add(proposal.id)
        if changes := proposal.if_yes if yes else proposal.if_no:
            note = f"Learnt: {proposal.note}"
            self.text = rewritten(self.text, _changed(self._values, changes), note, str(self._path))
            self._apply(changes, proposal.removes)

    def tally(self) -> Tally:
        """Under `text`, enforced."""
        stops = self._stops_of_text()
        calls = sum(len(one.calls) for one in self._evidence)
        return Tally(len(self._evidence), len({stop.index for stop in stops}), calls, len(stops))

    def causes(self) -> list[Cause]:
        found = Counter(cause for stop in self._stops_of_text() for cause in dict.fromkeys(stop.causes()))
        return [Cause(*cause, calls) for cause, calls in found.most_common()]

    def notes(self) -> list[str]:
        """What the operator has still to do, or should know."""
        tools = load_edited(self._path, self.text.encode()).settings.tools
        notes = [
            f"`{id}` was not asked, since the spec would not load: {why}" for id, why in self._refused.items()
        ]
        if self.blocked_by:
            notes.append(
                f"No later answer is taken until `{self.blocked_by.id}` has one, since they rest on it."
            )
        if any(tool.owner for tool in tools.values()):
            notes.append(
                "Pass the signed-in user's id as `principal`: without one, tools with an `owner` are denied."
            )
            if self._guessed_principals:
                notes.append(
                    "The log names no users, so each conversation's first user id stood in. See --principal."
                )
            if self._who_writes == "public" and (reads := access.open_reads(tools)):
                notes.append(
                    f"Every user can read all that comes from {listed(reads)}: is any of it private?"
                )
        elif self._who_writes == "public" and not self.blocked_by:
            notes.append("No tool has an `owner`, so nothing ties a record to a user. See --principal.")
        erring = (
            one for one in self._stops_of_text() if one.was_refused and "owner.other_record" in one.codes
        )
        if lookups := sorted({stop.tool for stop in erring}):
            notes.append(
                f"Have {listed(lookups)} raise errors: one that is returned names no owner, and is withheld."
            )
        if stale := [name for name, tool in self._pinned.items() if tools[name] != tool]:
            notes.append(
                f"Pin {listed(stale)} again: a changed manifest is denied until its digest is renewed."
            )
        return notes

    def save(self) -> None:
        if self.text == self._saved:
            return
        if _read(self._path) != self._saved:
            raise UsageError(f"{self._path} has changed meanwhile, and was left as it is. Run this again.")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        replace_path(self._path, self.text.encode())
        self._saved = self.text

    def _study(self) -> None:
        tools, replays = (
            self._spec.settings.tools,
            self._replay(self._values, range(len(self._conversations))),
        )
        self._evidence = [Evidence.of(self._conversations[at], one, tools) for at, one in replays.items()]
        self._stops, self._is_exact = self._stops_in(replays), True
        is_named = self._guessed_principals or any(one.principal for one in self._conversations)
        if not is_named and any(tool.owner for tool in tools.values()):
            pairs = zip(self._conversations, access.guess_principals(self._evidence), strict=True)
            self._conversations = [replace(one, principal=principal) for one, principal in pairs]
            self._guessed_principals = True
            self._study()

    def _stops_of_text(self) -> list[Stop]:
        if not (self._is_exact or self.blocked_by):
            self._study()
        return self._stops if self._stops_when_blocked is None else self._stops_when_blocked

    def _apply(self, changes: Changes, removes: int) -> None:
        self._values = _changed(self._values, changes)
        self._spec, self._tried = load_edited(self._path, self._values), {}
        self._is_exact = False
        if removes:
            self._stops = self._stops_in(self._replay(self._values, {stop.index for stop in self._stops}))
        else:
            self._study()

    def _look_again(self) -> Proposal | None:
        """A fix is replayed only where calls were stopped, yet now and then it stops one elsewhere."""
        if not self._is_exact:
            self._study()
        return self._best_fix()

    def _is_open(self, proposal: Proposal) -> bool:
        if proposal.id in self._asked or proposal.id in self._refused:
            return False
        try:
            load_edited(self._path, _changed(self._values, proposal.changes))
        except SpecError as error:
            self._refused[proposal.id] = error.problems[0].message
        return proposal.id not in self._refused

    def _missing_tools(self) -> Iterator[Proposal]:
        known = self._spec.settings.tools
        if missing := {
            one.name: one.manifest for one in self._drafts if one.manifest and one.name not in known
        }:
            yield Proposal(
                "tools",
                f"The spec lacks {listed(missing)}, so calls are denied unless `@guard.tool` declares them. "
                "Add a drafted manifest for each?",
                "A draft: check it against the tool's code.",
                {("tools", name): manifest for name, manifest in missing.items()},
            )

    def _users(self) -> Iterator[Proposal]:
        if self._who_writes is None:
            yield access.who_writes(self.agent)

    @property
    def _who_writes(self) -> str | None:
        agent = self._spec.settings.agents.get(self.agent)
        return agent.users if agent else None

    def _principals(self) -> list[str | None]:
        named = [one.principal for one in self._conversations]
        return (
            named if any(named) or self._who_writes != "public" else access.guess_principals(self._evidence)
        )

    def _owners(self) -> Iterator[Proposal]:
        return access.owners(self._evidence, self._principals(), self._taken, self._spec.settings.tools)

    def _private_reads(self) -> Iterator[Proposal]:
        taken = self._taken if self._who_writes == "public" else {}
        return access.private_reads(taken, self._spec.settings.tools)

    def _enforcing(self) -> Iterator[Proposal]:
        if self._spec.settings.mode == "observe":
            question = (
                f"The spec only observes. Enforced, it stops {len(self._stops):,} of these calls. Enforce it?"
            )
            yield Proposal("enforce", question, "Enforced.", {("mode",): "enforce"})

    def _best_fix(self) -> Proposal | None:
        """No fix settles more than the stops that it is meant for, so few have to be tried."""
        settings = self._spec.settings
        private = access.private_kinds(self._taken, settings.tools)
        best = None
        fixes = Fixes(settings, self.agent, self._evidence, self._stops, private)
        for proposal, stops in sorted(fixes, key=lambda fix: -len(fix[1])):
            if best and len(stops) <= best.removes:
                break
            if not self._is_open(proposal):
                continue
            if proposal.id not in self._tried:
                self._tried[proposal.id] = self._try(proposal, stops)
            if self._tried[proposal.id] > (best.removes if best else 0):
                best = replace(proposal, removes=self._tried[proposal.id])
        return best

    def _try(self, proposal: Proposal, stops: list[Stop]) -> int:
        replays = self._replay(_changed(self._values, proposal.changes), {stop.index for stop in stops})
        after = {(stop.index, stop.position): stop.objections for stop in self._stops_in(replays)}
        return sum(bool(stop.objections - after.get((stop.index, stop.position), set())) for stop in stops)

    def _replay(self, values: dict[str, Any], indexes: Iterable[int]) -> dict[int, Replay]:
        """As if enforced, and as if the tools that an answer changes had been pinned again."""
        tools = load_edited(self._path, values).settings.tools if self._pinned else {}
        trial: Changes = {
            ("tools", name, "digest"): definition_digest(name, tools[name]) for name in self._pinned
        }
        if self._spec.settings.mode != "enforce":
            trial["mode",] = "enforce"
        spec = load_edited(self._path, _changed(values, trial))
        with _without_findings(), scratch_guard(spec) as guard:
            start = partial(guard.run, agent=self.agent if self.agent in spec.settings.agents else None)
            return {index: replay(self._conversations[index], start) for index in indexes}

    def _stops_in(self, replays: dict[int, Replay]) -> list[Stop]:
        return [
            Stop(index, position, self._evidence[index], call)
            for index, one in replays.items()
            for position, call in enumerate(one.calls)
            if call.decision.objections
        ]


@contextmanager
def _without_findings() -> Iterator[None]:
    """Every trial's guard would log the same findings."""
    log = logging.getLogger("checkrein.doctor")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


def _read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode() if path.exists() else None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, so it cannot be edited. Save it as UTF-8.") from None


def _agent(spec: Spec, name: str | None) -> str:
    agents = spec.settings.agents
    if name is None and len(agents) > 1:
        raise UsageError(f"The spec has the agents {listed(agents)}. Say with --agent whose log this is.")
    if name is not None and agents and name not in agents:
        raise UsageError(f"The spec has no agent `{name}`, only {listed(agents)}.")
    return name or next(iter(agents), _NEW_AGENT)


def _changed(values: dict[str, Any], changes: Changes) -> dict[str, Any]:
    changed = deepcopy(values)
    for (*path, key), value in changes.items():
        holder = changed
        for step in path:
            holder = holder.setdefault(step, {})
        holder[key] = deepcopy(value)
    return changed
