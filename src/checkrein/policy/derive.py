"""The relations that rules derive: computed once, kept up to date in each run, or computed for one action."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from checkrein.core.errors import LimitPassed
from checkrein.core.graph import Event
from checkrein.policy.frame import Frame, Getter, Step, apart
from checkrein.policy.inline import Inliner
from checkrein.policy.order import EVENT, NEW, surroundings
from checkrein.policy.program import BindingTime, Program, Row
from checkrein.policy.relation import Columns, Relation
from checkrein.policy.steps import Compiler
from checkrein.policy.syntax import EVENT_KINDS, SUBJECTS, Body, Node, Rule, var, variables
from checkrein.policy.values import Range, Unknown
from checkrein.policy.views import View, Views

Triggers = dict[str, list[Step]]


@dataclass(slots=True)
class Stage:
    """Helpers that recur through each other: how to start them, and what each new row of theirs sets off."""

    rule: Rule
    names: tuple[str, ...]
    starts: list[Step] = field(default_factory=list)
    # The stages computed for each action that this one reads.
    needs: list["Stage"] = field(default_factory=list)
    on_row: Triggers = field(default_factory=lambda: defaultdict(list))


class Relations(dict[str, Relation]):
    """Each is made when first used."""

    def __init__(self, indexed: Mapping[str, set[Columns]], *, closed: bool = False) -> None:
        self._indexed, self._closed = indexed, closed

    def __missing__(self, name: str) -> Relation:
        self[name] = Relation(self._indexed.get(name, ()), closed=self._closed)
        return self[name]


class Derivations:
    def __init__(self, program: Program, inliner: Inliner, views: Views, *, incremental: bool) -> None:
        self._program, self._inliner, self._views, self._numbers = program, inliner, views, count()
        self._indexed: dict[str, set[Columns]] = defaultdict(set)
        self.static = Relations(self._indexed, closed=True)
        self.compiler = Compiler(self._reach, program.customs, views.event_columns)
        self.stages: dict[BindingTime, list[Stage]] = defaultdict(list)
        self._per_action: dict[str, Stage] = {}
        self._on_row: Triggers = defaultdict(list)
        self._on_event: dict[tuple[str, str] | None, list[Step]] = defaultdict(list)
        self._add_facts(self.static, program.facts, BindingTime.POLICY)
        for group in program.groups:
            if group[0] in inliner.stored:
                self._add_group(group, incremental=incremental)

    def add_view(self, view: View) -> None:
        rule, event = view.rule, var(view.event)
        self._trigger_on_event(rule, rule.body, event, event)
        self._trigger_on_rows(rule, rule.body, self._is_maintained, self._on_row, event)

    def for_run(self, facts: Mapping[str, list[Row]]) -> Relations:
        relations = Relations(self._indexed)
        self._add_facts(relations, self._program.facts, BindingTime.RUN)
        self._add_facts(relations, facts, BindingTime.RUN)
        return relations

    def compute(self, frame: Frame, stage: Stage, relations: Mapping[str, Relation]) -> None:
        frame.derived = []
        for start in stage.starts:
            start(frame)
        _saturate(frame, relations, stage.on_row)

    def triggered_by(self, event: Event) -> list[Step]:
        return [*self._on_event.get((event.kind, event.name), ()), *self._on_event.get(None, ())]

    def take(self, frame: Frame, event: Event, triggered: list[Step]) -> None:
        frame.derived, frame.new = [], (event,)
        for step in triggered:
            step(frame)
        _saturate(frame, frame.memory.relations, self._on_row)

    def _add_facts(self, relations: Relations, facts: Mapping[str, list[Row]], level: BindingTime) -> None:
        for name, rows in facts.items():
            relation = self._inliner.facts.get(name, name)
            if self._program.levels.get(relation, BindingTime.POLICY) is level:
                for row in rows:
                    relations[relation].add(row)

    def _add_group(self, group: tuple[str, ...], *, incremental: bool) -> None:
        program, inliner = self._program, self._inliner
        parts = [
            (rule, body)
            for name in group
            for rule in inliner.stored[name]
            for body in inliner.alternatives(rule.body)
        ]
        level = max(program.levels[group[0]], program.level(node for _, body in parts for node in body))
        if level is BindingTime.HISTORY and not (
            incremental and all(self._only_grows(*part) for part in parts)
        ):
            level = BindingTime.ACTION
        program.levels.update(dict.fromkeys(group, level))
        used = {inner.name for rule, _ in parts for inner in rule.walk() if inner.kind == "atom"}
        stage = Stage(
            parts[0][0],
            group,
            needs=[self._per_action[name] for name in sorted(used & self._per_action.keys())],
        )
        if level is BindingTime.ACTION:
            self._per_action.update(dict.fromkeys(group, stage))
        self.stages[min(level, BindingTime.RUN) if level < BindingTime.ACTION else level].append(stage)
        for rule, body in parts:
            stage.starts.append(self._deriving(rule, body, None))
            self._trigger_on_rows(rule, body, group.__contains__, stage.on_row, None)
            if level is BindingTime.HISTORY:
                self._trigger_on_rows(rule, body, self._is_maintained, self._on_row, None)
                for subject in dict.fromkeys(_subjects(body)):
                    self._trigger_on_event(rule, body, subject, None)

    def _is_maintained(self, name: str) -> bool:
        return self._program.levels.get(name) is BindingTime.HISTORY

    def _only_grows(self, rule: Rule, body: Body) -> bool:
        """Whether a new event can add rows by this rule, but never take one away."""
        pairs = zip(body, surroundings(body, rule.head.variables), strict=True)
        return all(subject.kind == "var" for subject in _subjects(body)) and all(
            self._views.is_settled(part, shared)
            for node, shared in (*pairs, (rule.head, variables(body)))
            for part in (node.args if node.kind == "atom" else [node])
        )

    def _trigger_on_event(self, rule: Rule, body: Body, subject: Node, event: Node | None) -> None:
        key, rest = None, [node for node in body if node != Node("atom", EVENT, (subject,))]
        for node in rest:
            names_it = node.kind == "atom" and node.name in EVENT_KINDS and node.args[0] == subject
            if names_it and type(name := node.args[1].value) is str:
                key = (EVENT_KINDS[node.name], name)
                rest.remove(node)
                break
        then = self._deriving(rule, tuple(rest), event, subject.variables)

        def step(frame: Frame) -> bool:
            frame.vars[subject.name] = frame.new[0]
            return then(frame)

        self._on_event[key].append(step)

    def _trigger_on_rows(
        self, rule: Rule, body: Body, changes: Callable[[str], bool], triggers: Triggers, event: Node | None
    ) -> None:
        for index, node in enumerate(body):
            rest = (*body[:index], *body[index + 1 :])
            if node.kind == "atom" and changes(node.name):
                names = tuple(var(f"#new{next(self._numbers)}") for _ in node.args)
                same = [Node("test", "=", pair) for pair in zip(names, node.args, strict=True)]
                seeded = (Node("atom", NEW, names), *same, *rest)
                triggers[node.name].append(self._deriving(rule, seeded, event))
            elif node.kind == "or":
                for name in {
                    inner.name for inner in node.walk() if inner.kind == "atom" and changes(inner.name)
                }:
                    triggers[name].append(self._deriving(rule, body, event))

    def _deriving(
        self, rule: Rule, body: Body, event: Node | None, bound: frozenset[str] = frozenset()
    ) -> Step:
        name, known = rule.head.name, bound | variables(body)
        getters = [self.compiler.terms.value(arg, known) for arg in rule.head.args]
        if name in self._program.recursive:
            getters = [_widened(get, Unknown(f"a number in {name}")) for get in getters]

        def derive(frame: Frame) -> bool:
            frame.tick()
            values = tuple([get(frame) for get in getters])
            source = frame.vars[event.name] if event else None
            if source is None or type(source) is Event:
                frame.derived.append((name, values, frame.doubt, source))
            return False

        search = self.compiler.body(
            body, bound, rule.head.variables | (event.variables if event else bound), derive
        )

        def located(frame: Frame) -> bool:
            try:
                return search(frame)
            except LimitPassed as limit:
                raise limit.at(rule.location) from None

        return located

    def _reach(self, name: str, columns: Columns) -> Callable[[Frame], Relation]:
        self._indexed[name].add(columns)
        level = self._program.level([Node("atom", name)])
        if level is BindingTime.POLICY:
            relation = self.static[name]
            return lambda frame: relation
        if level is BindingTime.ACTION:
            return lambda frame: self._for_action(frame, name)
        return lambda frame: frame.memory.relations[name]

    def _for_action(self, frame: Frame, name: str) -> Relation:
        if frame.scratch is None:
            frame.scratch = Relations(self._indexed)
        scratch, pending = frame.scratch, [self._per_action[name]]
        # What a helper reads is computed first, so that a long chain of them does not deepen the stack.
        while name not in scratch:
            if missing := next((need for need in pending[-1].needs if need.names[0] not in scratch), None):
                pending.append(missing)
                continue
            stage = pending.pop()
            scratch.update({member: Relation() for member in stage.names})
            with apart(frame):
                self.compute(frame, stage, scratch)
        return scratch[name]


def _widened(get: Getter, unknown: Unknown) -> Getter:
    """A recursion could move a range's bounds for ever, though it ends for every number within them."""
    return lambda frame: unknown if type(value := get(frame)) is Range else value


def _subjects(body: Iterable[Node]) -> Iterator[Node]:
    for node in body:
        if node.kind == "atom" and node.name in SUBJECTS:
            yield node.args[SUBJECTS[node.name]]


def _saturate(frame: Frame, relations: Mapping[str, Relation], on_row: Triggers) -> None:
    """Semi-naive evaluation: each new row is joined with all that is known, once."""
    while frame.derived:
        name, values, doubt, event = frame.derived.pop()
        if relations[name].add(values, doubt, event):
            for step in on_row.get(name, ()):
                frame.new, frame.doubt = values, doubt
                step(frame)
    frame.doubt = None
