"""Seeded random histories of several agents, and a way to play them against a policy."""

from random import Random
from typing import NamedTuple

from checkrein import Guard
from checkrein.engine.entry import Entry

from .random_programs import KEYS, PAIRED, RUN_FACTS, TOOLS, VALUES

RESULT_LABELS = {"fetch": {"untrusted"}, "lookup": {"private", "medical"}, "save": set()}
PRINCIPAL = "ana"
ILL_TYPED = (None, True, "2", 7, 1.5, ["ana", 1], {"n": 1}, [])


class Act(NamedTuple):
    """An event or an action. `inputs` are event ids, which count from 1, and `begun` is a result's call."""

    kind: str
    name: str
    agent: str | None
    args: dict
    inputs: list | None
    begun: int = 0
    principal: str = PRINCIPAL


def random_run(seed, length=12):
    """Events, each with the actions to check after it."""
    random, events, running, steps = Random(f"run {seed}"), [], [], []
    narrowed = random.choice((0, 0.6, 0.9, 1))

    def act(kind, name):
        known = range(1, len(events) + 1)
        inputs = random.sample(known[-5:], min(len(known), random.choice((0, 1, 1, 1, 2, 2))))
        agent, args = random.choice(VALUES["text"]), random_arguments(random)
        principal = random.choice((PRINCIPAL, *VALUES["text"]))
        return Act(kind, name, agent, args, inputs if random.random() < narrowed else None, 0, principal)

    for id_ in range(1, length + 1):
        if running and random.random() < 0.65:
            begun = running.pop(random.randrange(len(running)))
            call, kind = events[begun - 1], "error" if random.random() < 0.1 else "result"
            events.append(
                call._replace(kind=kind, inputs=None if call.inputs is None else [begun], begun=begun)
            )
        elif random.random() < 0.25:
            events.append(act("message", random.choice(("user", "context"))))
        else:
            events.append(act("call", random.choice(TOOLS)))
            running.append(id_)
        steps.append((events[-1], [act("call", random.choice(TOOLS)) for _ in range(2)]))
    return steps


def random_arguments(random):
    args = {key: random.choice(VALUES[kind]) for kind, keys in KEYS.items() for key in keys}
    numbers = VALUES["number"]
    args |= {key: random.choices(numbers, k=2) for key in PAIRED}
    args["stock"] = {
        key: random.choice(numbers) for key in random.sample(VALUES["text"], random.randrange(3))
    }
    return {**args, "tags": random.sample(VALUES["text"], random.choice((0, 1, 2, 3)))}


def _changed(steps, change):
    return [(change(event), [change(action) for action in actions]) for event, actions in steps]


def damaged(steps, seed):
    """With some values missing, and for odd seeds some of the wrong type."""
    random = Random(f"damage {seed}")
    rate = random.choice((0.05, 0.15, 0.4))

    def change(act):
        args = {
            key: random.choice(ILL_TYPED) if seed % 2 and random.random() < rate else value
            for key, value in act.args.items()
            if random.random() > rate
        }
        return act._replace(args=args, agent=act.agent if random.random() > rate else None)

    return _changed(steps, change)


def completed(steps, seed):
    """With a value for each that is missing."""
    random = Random(f"completion {seed}")
    return _changed(
        steps,
        lambda act: act._replace(
            args=random_arguments(random) | act.args, agent=act.agent or random.choice(VALUES["text"])
        ),
    )


def load(program, text):
    policy = {"rules": text, "default": program.default, "facts": program.facts, "run_facts": list(RUN_FACTS)}
    tools = {name: {"effect": "read"} for name in TOOLS}
    return Guard.load({"tools": tools, "policy": {**policy, "deadline_ms": 60_000, "max_steps": 10**8}})


def play(guard, program, steps, restate=False):
    """For each action, what objected: rules by their messages, and "no allow". True if it was certain.

    With `restate`, the run's facts are stored ones, which are emptied and stated again before each check.
    """
    run = guard.run(facts={} if restate else program.run_facts, roles=roles_of(program), principal=PRINCIPAL)
    history, outcomes = run._context.state, []
    for event, actions in steps:
        if event.kind == "message":
            run.record(
                "Hello.", role=event.name, agent=event.agent, inputs=event.inputs, principal=event.principal
            )
        elif event.kind == "call":
            # Straight into the history, since the policy under test might not admit the call.
            history.apply(
                Entry(
                    "call",
                    event.name,
                    event.agent,
                    args=event.args,
                    inputs=event.inputs,
                    principal=event.principal,
                )
            )
        else:
            labels = RESULT_LABELS[event.name]
            history.apply(Entry(event.kind, event.name, event.agent, labels, "Done.", call=event.begun))
        for facts in ({name: [] for name in RUN_FACTS}, program.run_facts) if restate else ():
            history.apply(Entry("facts", content=facts))
        history.memory.confirmed = lambda call: is_confirmed(len(outcomes))
        for action in actions:
            decision = run.check(action.name, action.args, inputs=action.inputs, agent=action.agent)
            outcomes.append(dict(map(_objection, decision.reasons)))
    return outcomes


def is_confirmed(check):
    """Which of a run's checks, counted from 0, are of a call that the user has confirmed."""
    return check % 3 == 0


def roles_of(program):
    return ["admin"] if len(program.rules) % 2 else []


def _objection(reason):
    assert reason.code in ("policy.deny", "policy.ask", "policy.no_allow"), reason
    if reason.code == "policy.no_allow":
        return "no allow", True
    rule, _, doubt = reason.message.partition(" ")
    return rule, not doubt
