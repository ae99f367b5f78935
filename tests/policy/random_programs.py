"""Seeded random policies that are safe and stratified, as trees and as text.

Terms:      ("const", v) ("var", name) ("arg", key) ("field", variable, key) ("agent",) ("op", sign, a, b)
            ("list", terms) ("aggregate", name, terms, body) ("inputs",)
            ("keys", mapping) ("positions", list) ("item", mapping or list, key)
Conditions: ("atom", name, terms) ("test", sign, a, b) ("not", body) ("or", bodies)

A body binds each variable before it uses it. A scope maps the variables bound so far to their types, of
which "call" is an event that is known to have arguments.
"""

import json
import re
from collections import Counter
from itertools import count
from random import Random
from typing import NamedTuple

TOOLS = ("fetch", "lookup", "save")
VALUES = {"number": (-1, 0, 1, 2, 3), "text": ("ana", "bo", "cy")}
KEYS = {"number": ("n", "m"), "text": ("s", "t")}
PAIRED = ("old", "new")
LABELS = ("untrusted", "private", "medical")
SIGNS = ("=", "=", "!=", "<", "<=", ">", ">=")
FACTS = {"level": ("text", "number"), "link": ("text", "text"), "grant": ("text", "number"), "vip": ("text",)}
RUN_FACTS = ("grant", "vip")


class Rule(NamedTuple):
    name: str
    head: list
    body: list


class Program(NamedTuple):
    rules: list
    facts: dict
    run_facts: dict
    default: str


def random_program(seed):
    return _Writer(Random(seed)).program()


def _var(name):
    return ("var", name)


def _atom(name, *terms):
    return ("atom", name, list(terms))


def _fitting(scope, kind):
    return [name for name, its in scope.items() if its == kind or (kind, its) == ("event", "call")]


class _Writer:
    def __init__(self, random):
        self.random, self.pick, self.numbers = random, random.choice, count()
        self.predicates = dict(FACTS)
        self.sees_action = self.sees_history = True

    def chance(self, probability):
        return self.random.random() < probability

    def program(self):
        rules = [rule for index in range(self.pick((0, 1, 2, 3))) for rule in self.helper(f"helper{index}")]
        self.sees_action = self.sees_history = True
        for name in ("deny", "deny", "deny", "ask", "ask", "allow"):
            scope = {}
            body = [_atom("call", ("const", self.pick(TOOLS)))] if self.chance(0.15) else []
            rules.append(Rule(name, [], body + self.body(scope, self.pick((1, 2, 2, 3)), 2)))
        facts = {name: self.rows(kinds) for name, kinds in FACTS.items()}
        rules += [Rule("link", [("const", value) for value in row], []) for row in self.rows(FACTS["link"])]
        run_facts = {name: self.rows(FACTS[name])[self.pick((0, 1)) :] for name in RUN_FACTS}
        del facts["vip"]
        return Program(rules, facts, run_facts, self.pick(("allow", "deny", "deny")))

    def rows(self, kinds):
        return [[self.pick(VALUES[kind]) for kind in kinds] for _ in range(self.pick((1, 2, 3)))]

    def helper(self, name):
        self.sees_action, self.sees_history = self.chance(0.4), self.chance(0.75)
        choices = [*VALUES, "event", "call"] if self.sees_history else list(VALUES)
        kinds = tuple(self.pick(choices) for _ in range(self.pick((0, 1, 1, 2, 2))))
        rules = [self.helper_rule(name, kinds) for _ in range(self.pick((1, 1, 2)))]
        if kinds and self.chance(0.5):
            other = self.pick((name, name, f"{name}_twin"))
            rules.append(self.helper_rule(name, kinds, other))
            if other != name:
                rules.append(self.helper_rule(other, kinds, name))
        if set(kinds) <= VALUES.keys() and self.chance(0.2):
            rules.append(Rule(name, [("const", value) for value in self.rows(kinds)[0]], []))
        self.predicates[name] = kinds
        return rules

    def helper_rule(self, name, kinds, recurs_on=None):
        scope = {}
        body = self.body(scope, self.pick((0, 1) if recurs_on else (1, 1, 2)), 1)
        head = []
        if recurs_on:
            head = [self.fresh(scope, kind) for kind in kinds]
            body.append(_atom(recurs_on, *head))
            place = self.random.randrange(len(kinds))
            head[place] = self.successor(scope, body, head[place], kinds[place])
            if self.chance(0.15):
                body.append(self.use(scope, recurs_on, kinds))
            if self.chance(0.2):
                body[-1:] = [self.either(scope, body[-1])]
            body += self.body(scope, self.pick((0, 0, 1)), 0)
        for kind in kinds[len(head) :]:
            head.append(self.bound(scope, body, kind))
        return Rule(name, head, body)

    def either(self, scope, condition):
        return ("or", [[condition], [condition, self.comparison(scope)]])

    def successor(self, scope, body, last, kind):
        """One step of a recursion, which stays within a finite set."""
        step = self.fresh(scope, kind)
        if kind == "number":
            body += [("test", "=", step, ("op", "+", last, ("const", 1))), ("test", "<", step, ("const", 4))]
        elif kind == "text" and self.sees_history and self.chance(0.5):
            event = self.fresh(scope, "call")
            body += [_atom("result", event, self.tool(scope)), ("test", "=", ("field", event[1], "s"), last)]
            body.append(("test", "=", step, ("field", event[1], "t")))
        elif kind == "text":
            body.append(_atom("link", last, step))
        else:
            ends = self.pick(((last, step), (last, step), (step, last)))
            body.append(_atom(self.pick(("edge", "edge", "reaches")), *ends))
            if kind == "call":
                body.append(_atom(self.pick(("result", "attempt")), step, self.tool(scope)))
        return step

    def fresh(self, scope, kind):
        scope[name := f"V{next(self.numbers)}"] = kind
        return _var(name)

    def bound(self, scope, body, kind):
        """A term of this type, with more conditions in `body` if it takes them."""
        if kind in VALUES:
            return self.term(scope, kind)
        if not _fitting(scope, kind):
            body.append(_atom(self.pick(("result", "attempt")), self.fresh(scope, "call"), self.tool(scope)))
        return _var(self.pick(_fitting(scope, kind)))

    def term(self, scope, kind):
        choices = [("const", self.pick(VALUES[kind]))]
        choices += [_var(name) for name in _fitting(scope, kind)] * 2
        choices += [("field", name, key) for name in _fitting(scope, "call") for key in KEYS[kind]]
        if self.sees_action:
            choices += [("arg", key) for key in KEYS[kind]]
        if kind == "text":
            choices += [
                ("field", name, self.pick(("agent", "principal"))) for name in _fitting(scope, "event")
            ]
            choices += [("agent",)] * self.sees_action
        elif self.chance(0.15):
            return ("op", self.pick("+-*"), self.pick(choices), self.pick(choices))
        return self.pick(choices)

    def place(self, scope, kind, before=None):
        """An argument of an atom. A variable that the atom itself binds may be repeated."""
        if kind in VALUES and self.chance(0.45):
            return self.term(scope if before is None else before, kind)
        if (names := _fitting(scope, kind)) and self.chance(0.2 if kind in VALUES else 0.6):
            return _var(self.pick(names))
        return self.fresh(scope, kind)

    def tool(self, scope):
        return ("const", self.pick(TOOLS)) if self.chance(0.6) else self.fresh(scope, "name")

    def body(self, scope, length, depth):
        kinds = [self.lookup] * 3 + [self.compare, self.compare, self.assign, self.member, self.negate_one]
        kinds += [self.event] * 4 + [self.relate] * 2 if self.sees_history else []
        kinds += [self.range_over] if self.sees_action or _fitting(scope, "call") else []
        kinds += [self.negate, self.alternate, self.aggregate, self.aggregate] if depth else []
        return [part for _ in range(length) for part in self.pick(kinds)(scope, depth - 1)]

    def lookup(self, scope, depth):
        name = self.pick([*self.predicates, *list(self.predicates)[len(FACTS) :] * 2])
        return [self.use(scope, name, self.predicates[name])]

    def use(self, scope, name, kinds):
        before = dict(scope)
        return _atom(name, *(self.place(scope, kind, before) for kind in kinds))

    def event(self, scope, depth):
        others, name = _fitting(scope, "event"), self.pick(("result", "result", "attempt", "message"))
        event = self.fresh(scope, "event" if name == "message" else "call")
        role = ("const", self.pick(("user", "context")))
        body = [_atom(name, event, role if name == "message" else self.tool(scope))]
        if self.sees_action and self.chance(0.5):
            body.append(_atom("earlier", event) if self.chance(0.7) else ("test", "in", event, ("inputs",)))
        if others and self.chance(0.6):
            ends = self.random.sample([event, _var(self.pick(others))], 2)
            body.append(_atom(self.pick(("reaches", "reaches", "edge")), *ends))
        if name != "message" and self.chance(0.6):
            kind = self.pick(list(VALUES))
            field = ("field", event[1], self.pick(KEYS[kind]))
            body.append(("test", self.pick(("=", "=", *SIGNS)), field, self.term(scope, kind)))
        return body

    def relate(self, scope, depth):
        events = [_var(name) for name in _fitting(scope, "event")]
        first = self.place(scope, "event")
        if self.chance(0.3):
            label = ("const", self.pick(LABELS)) if self.chance(0.8) else self.fresh(scope, "name")
            return [_atom("label", first, label)]
        if self.sees_action and self.chance(0.3):
            return [_atom("earlier", first) if self.chance(0.6) else ("test", "in", first, ("inputs",))]
        if first in events and self.chance(0.3):
            return [("test", self.pick(SIGNS), first, self.pick(events))]
        ends = self.random.sample([first, self.place(scope, "event")], 2)
        return [_atom(self.pick(("edge", "reaches")), *ends)]

    def comparison(self, scope):
        kind = self.pick(list(VALUES))
        return ("test", self.pick(SIGNS), self.term(scope, kind), self.term(scope, kind))

    def compare(self, scope, depth):
        if self.sees_action and self.chance(0.1):
            return [_atom("confirmed")]
        if self.sees_action and self.chance(0.15):
            return [
                _atom("role", ("const", "admin")) if self.chance(0.5) else _atom("call", self.tool(scope))
            ]
        return [self.comparison(scope)]

    def assign(self, scope, depth):
        kind = self.pick(list(VALUES))
        value = self.term(scope, kind)
        return [("test", "=", self.fresh(scope, kind), value)]

    def member(self, scope, depth):
        lists = [("list", [self.term(scope, "text") for _ in range(2)])]
        lists += [("field", name, "tags") for name in _fitting(scope, "call")] * 2
        lists += [("arg", "tags")] * self.sees_action
        return [("test", "in", self.place(scope, "text"), self.pick(lists))]

    def range_over(self, scope, depth):
        """A mapping's entries, or the pairs of two lists, which need not be the same event's."""
        owners = [("field", name) for name in _fitting(scope, "call")] + [("arg",)] * self.sees_action
        if self.chance(0.5):
            mapping, key = (*self.pick(owners), "stock"), self.fresh(scope, "text")
            items = [("item", mapping, key)]
            body = [("test", "in", key, ("keys", mapping))]
        else:
            lists, position = [(*self.pick(owners), key) for key in PAIRED], self.fresh(scope, "number")
            items = [("item", one, position) for one in lists]
            body = [("test", "in", position, ("positions", lists[0]))]
        if self.chance(0.6):
            other = items[1] if items[1:] else self.term(scope, "number")
            return [*body, ("test", self.pick(SIGNS), items[0], other)]
        return [*body, *(("test", "=", self.fresh(scope, "number"), item) for item in items)]

    def negate_one(self, scope, depth):
        choices = [self.lookup, self.lookup, self.member] + [self.relate] * self.sees_history
        return [("not", self.pick(choices)(dict(scope), depth))]

    def negate(self, scope, depth):
        return [("not", self.body(dict(scope), self.pick((1, 2)), depth))]

    def alternate(self, scope, depth):
        kind = self.pick((None, *VALUES, "call" if self.sees_history else None))
        before, bodies = dict(scope), []
        shared = kind and self.fresh(scope, kind)
        for _ in range(2):
            inner = dict(before)
            body = self.body(inner, 1, depth)
            if kind == "call":
                body.append(_atom(self.pick(("result", "attempt")), shared, self.tool(inner)))
            elif kind:
                body.append(("test", "=", shared, self.term(inner, kind)))
            bodies.append(body)
        return [("or", bodies)]

    def aggregate(self, scope, depth):
        name, inner = self.pick(("count", "count", "sum", "sum", "min", "max")), dict(scope)
        body = self.event(inner, depth) if self.sees_history and self.chance(0.7) else []
        body += self.body(inner, self.pick((0, 0, 1)) if body else 1, depth)
        own = [_var(variable) for variable in inner if variable not in scope]
        terms = [self.term(inner, self.pick(list(VALUES)) if name == "count" else "number")]
        if own and self.chance(0.5):
            terms = [self.pick(own)] if name == "count" and self.chance(0.7) else [*terms, self.pick(own)]
        total = ("aggregate", name, terms, body)
        if name in ("count", "sum") and self.chance(0.3):
            limit, variable = self.term(scope, "number"), self.fresh(scope, "number")
            return [("test", "=", variable, total), ("test", self.pick(SIGNS), variable, limit)]
        return [("test", self.pick(SIGNS), total, self.term(scope, "number"))]


def policy_text(program, shuffle=lambda body: body):  # noqa: C901 - one case for each kind of node
    """One rule on each line. The message of a decision is its place in `program.rules`."""

    def each(nodes):
        return ", ".join(map(show, nodes))

    def body(nodes):
        return each(shuffle(nodes))

    def show(node):  # noqa: C901
        match node:
            case ("const", value):
                return json.dumps(value)
            case ("var", name) | (name,):
                return name
            case ("arg", key):
                return f"args.{key}"
            case ("field", name, key):
                return f"{name}.{key}" if key in ("agent", "principal") else f"{name}.args.{key}"
            case ("keys" | "positions" as name, collection):
                return f"{name}({show(collection)})"
            case ("item", collection, key):
                return f"{show(collection)}[{show(key)}]"
            case ("op", sign, left, right):
                return f"({show(left)} {sign} {show(right)})"
            case ("list", terms):
                return f"[{each(terms)}]"
            case ("aggregate", name, terms, inner):
                return f"{name} {{ {each(terms)} : {body(inner)} }}"
            case ("atom", name, terms):
                return f"{name}({each(terms)})" if terms else name
            case ("test", sign, left, right):
                return f"{show(left)} {sign} {show(right)}"
            case ("not", inner):
                return f"not ({body(inner)})"
            case ("or", bodies):
                return f"({' ; '.join(map(body, shuffle(bodies)))})"

    lines = []
    for index, rule in enumerate(program.rules):
        head = show(_atom(rule.name, *rule.head)) + f' "{index}"' * (rule.name in ("deny", "ask"))
        lines.append(_anonymise(f"{head} :- {body(rule.body)}." if rule.body else f"{head}."))
    return "\n".join(lines)


def _anonymise(line):
    uses = Counter(re.findall(r"V\d+", line))
    return re.sub(r"V\d+", lambda found: "_" if uses[found[0]] == 1 else found[0], line)
