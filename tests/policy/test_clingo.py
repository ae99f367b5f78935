"""With complete data, the rules that fire are those that clingo derives from a separate translation."""

import json
from itertools import count

import clingo
import pytest

from .random_programs import policy_text, random_program
from .random_runs import PRINCIPAL, RESULT_LABELS, is_confirmed, load, play, random_run, roles_of

# Each predicate of the policy has one more argument, Q: the check for which it holds.
GRAPH = """
exists(Q, E) :- now(Q, N), E = 1..N.
input(A, B) :- after_all(B), event(A, _, _), A < B, not listed_before(A, B), not swept_before(A, B).
listed_before(A, B) :- listed(A, C), after_all(B), C < B.
swept_before(A, B) :- event(A, _, _), after_all(C), after_all(B), A < C, C < B.
input(A, B) :- listed(A, B).
path(A, B) :- input(A, B).
path(A, C) :- path(A, B), input(B, C).
marked(B, L) :- marked(A, L), input(A, B).

edge(Q, A, B) :- input(A, B), exists(Q, B).
reaches(Q, A, B) :- path(A, B), exists(Q, B).
label(Q, E, L) :- marked(E, L), exists(Q, E).
result(Q, E, T) :- event(E, "result", T), exists(Q, E).
attempt(Q, E, T) :- event(E, "call", T), exists(Q, E).
message(Q, E, R) :- event(E, "message", R), exists(Q, E).
earlier(Q, E) :- exists(Q, E), sees_all(Q).
earlier(Q, A) :- earlier(Q, B), input(A, B).
followed(Q, A) :- input(A, B), exists(Q, B).
given(Q, "inputs", E) :- exists(Q, E), sees_all(Q), not followed(Q, E).
earlier(Q, E) :- given(Q, "inputs", E).
#show fires/2.
"""


class Translation:
    """Each condition is one rule, from the bindings before it to those after it."""

    def __init__(self, program):
        self.lines, self.numbers = [], count()
        for name, rows in [*program.facts.items(), *program.run_facts.items()]:
            self.lines += [f"{atom(name, map(json.dumps, row))} :- now(Q, _)." for row in rows]
        self.lines += [f'role(Q, "{role}") :- now(Q, _).' for role in roles_of(program)]
        for index, rule in enumerate(program.rules):
            state, names = self.body(rule.body, "now(Q, _)", [])
            needs = [state]
            head = atom(rule.name, [self.term(term, needs, names) for term in rule.head])
            self.rule(f'fires(Q, "{index}")' if rule.name in ("deny", "ask") else head, needs)
        if program.default == "deny":
            self.lines.append('fires(Q, "no allow") :- now(Q, _), not allow(Q).')

    def rule(self, head, needs):
        self.lines.append(f"{head} :- {'; '.join(needs)}.")

    def state(self, names):
        return atom(f"state{next(self.numbers)}", names)

    def body(self, body, state, names):
        for condition in body:
            if condition[0] == "or":
                ends = [self.body(branch, state, names) for branch in condition[1]]
                names = [name for name in ends[0][1] if all(name in bound for _, bound in ends)]
                state = self.state(names)
                for end, _ in ends:
                    self.rule(state, [end])
                continue
            needs = [state]
            if condition[0] == "not":
                self.rule(inner := self.state(names), [self.body(condition[1], state, names)[0]])
                needs.append(f"not {inner}")
            else:
                terms = condition[2] if condition[0] == "atom" else condition[2:]
                needs.append(self.literal(condition, needs, names))
                names = list(dict.fromkeys([*names, *(term[1] for term in terms if term[0] == "var")]))
            self.rule(state := self.state(names), needs)
        return state, names

    def literal(self, condition, needs, names):
        match condition:
            case ("atom", name, terms):
                return atom(name, [self.term(term, needs, names) for term in terms])
            case ("test", sign, left, right):
                sign = "=" if sign == "in" else sign
                return f"{self.term(left, needs, names)} {sign} {self.term(right, needs, names)}"

    def term(self, term, needs, names):
        """A list stands for each of its items."""
        value = f"T{next(self.numbers)}"
        match term:
            case ("const", constant):
                return json.dumps(constant)
            case ("var", name):
                return name
            case ("op", sign, left, right):
                needs.append(
                    f"{value} = ({self.term(left, needs, names)}) {sign} ({self.term(right, needs, names)})"
                )
            case ("list", terms):
                needs.append(f"{value} = ({'; '.join(self.term(item, needs, names) for item in terms)})")
            case ("keys" | "positions", collection):
                needs.append(f"item({self.collection(collection)}, {value}, _)")
            case ("item", collection, key):
                needs.append(f"item({self.collection(collection)}, {self.term(key, needs, names)}, {value})")
            case ("arg", key) | (key,):
                needs.append(f'given(Q, "{key}", {value})')
            case ("field", name, key):
                needs.append(f'field({name}, "{key}", {value})')
            case ("aggregate", name, terms, body):
                state, bound = self.body(body, needs[0], names)
                inner = [state]
                items = [self.term(item, inner, bound) for item in terms]
                items += bound if name == "sum" and len(items) == 1 else []
                needs.append(f"{value} = #{name} {{ {', '.join(items)} : {', '.join(inner)} }}")
        return value

    def collection(self, term):
        return f'given(Q), "{term[1]}"' if term[0] == "arg" else f'field({term[1]}), "{term[2]}"'


def atom(name, terms):
    return f"{name}({', '.join(['Q', *terms])})"


def values(predicate, subject, act):
    for key, value in {**act.args, "agent": act.agent, "principal": act.principal}.items():
        if key != "tags" and isinstance(value, dict | list):
            for place, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield f'item({predicate}({subject}), "{key}", {json.dumps(place)}, {item}).'
        else:
            for item in value if key == "tags" else [value]:
                yield f'{predicate}({subject}, "{key}", {json.dumps(item)}).'


def history_facts(steps):
    checks = count()
    for id_, (event, actions) in enumerate(steps, 1):
        yield f'event({id_}, "{event.kind}", "{event.name}").'
        yield from values("field", id_, event)
        yield from [f"after_all({id_})."] * (event.inputs is None)
        yield from (f"listed({source}, {id_})." for source in event.inputs or ())
        is_foreign = event.name == "context" or (event.name == "user" and event.principal != PRINCIPAL)
        labels = RESULT_LABELS[event.name] if event.begun else ["untrusted"] * is_foreign
        yield from (f'marked({id_}, "{label}").' for label in labels)
        for action, check in zip(actions, checks, strict=False):
            yield f'now({check}, {id_}). call({check}, "{action.name}").'
            yield from values("given", check, action)
            yield from [f"sees_all({check})."] * (action.inputs is None)
            yield from (f'given({check}, "inputs", {source}).' for source in action.inputs or ())
            yield from [f"confirmed({check})."] * is_confirmed(check)


def by_clingo(program, steps):
    control = clingo.Control(["0", "--warn=none"])
    control.add("\n".join([GRAPH, *history_facts(steps), *Translation(program).lines]))
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        (symbols,) = [model.symbols(shown=True) for model in models]
    outcomes = [{} for _, actions in steps for _ in actions]
    for symbol in symbols:
        check, rule = symbol.arguments
        outcomes[check.number][rule.string] = True
    return outcomes


def agrees_with_clingo(seed):
    program, steps = random_program(seed), random_run(seed)
    text = policy_text(program)
    outcomes = play(load(program, text), program, steps)
    assert outcomes == by_clingo(program, steps), f"seed {seed}\n{text}"
    return outcomes


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_the_same_rules_fire_as_in_clingo(first):
    outcomes = [outcome for seed in range(first, first + 40) for outcome in agrees_with_clingo(seed)]
    # Of six possible objections, neither nearly all nor nearly none: else agreement would say little.
    assert 1.5 < sum(map(len, outcomes)) / len(outcomes) < 4.5
