"""What must hold of any policy, even where values are missing or of the wrong type."""

from functools import partial
from random import Random
from unittest.mock import patch

import pytest

from checkrein import Guard
from checkrein.policy.engine import Policy

from .random_programs import policy_text, random_program
from .random_runs import completed, damaged, load, play, random_run


def incremental_equals_recomputed(seed):
    """On damaged runs, under 1 seed in 100 differs in doubt alone: an index cannot see that `X = a, X = b`
    fails for every X, nor use a range's bounds. Such a seed is no fault if the law on missing values holds.
    """
    program, steps = random_program(seed), random_run(seed)
    text = policy_text(program)
    with patch("checkrein.policy.engine.Policy", partial(Policy, incremental=False)):
        reference = load(program, text)
    assert not reference.policy.views
    guard = load(program, text)
    for run in (steps, damaged(steps, seed)):
        assert play(guard, program, run) == play(reference, program, run), f"seed {seed}\n{text}"


def facts_stated_late_equal_facts_given_first(seed):
    program, steps = random_program(seed), random_run(seed)
    guard = load(program, text := policy_text(program))
    assert play(guard, program, steps, restate=True) == play(guard, program, steps), f"seed {seed}\n{text}"


def order_is_irrelevant(seed):
    program, steps, random = random_program(seed), damaged(random_run(seed), seed), Random(seed)
    text, shuffled = policy_text(program), policy_text(program, lambda body: random.sample(body, len(body)))
    shuffled = "\n".join(random.sample(shuffled.splitlines(), len(program.rules)))
    outcomes = [play(load(program, each), program, steps) for each in (text, shuffled)]
    assert outcomes[0] == outcomes[1], f"seed {seed}\n{text}\n\n{shuffled}"


def missing_values_remove_no_objection(seed):
    """Nor do they make one certain. "No allow" is an objection, so this covers `allow` too."""
    program, steps = random_program(seed), damaged(random_run(seed), seed)
    guard = load(program, text := policy_text(program))
    outcomes = play(guard, program, steps)
    for attempt in range(4):
        for partly, wholly in zip(outcomes, play(guard, program, completed(steps, attempt)), strict=True):
            certain = {rule for rule, sure in partly.items() if sure and rule != "no allow"}
            assert certain <= wholly.keys() <= partly.keys(), f"seed {seed}\n{text}"


@pytest.mark.parametrize("first", range(1000, 1080, 40))
@pytest.mark.parametrize(
    "law",
    [
        incremental_equals_recomputed,
        facts_stated_late_equal_facts_given_first,
        order_is_irrelevant,
        missing_values_remove_no_objection,
    ],
)
def test_law(law, first):
    for seed in range(first, first + 40):
        law(seed)


REPEAT = 'deny :- attempt(E, "a"), E.args.x = args.x.'
COUNT_UP = "p(sum { V : V in args.x }). p(N + 1) :- p(N), N < 3. deny :- p(9)."


@pytest.mark.parametrize(
    ("rules", "past", "value", "codes"),
    [
        (REPEAT, [1], [1.0], ["policy.deny"]),
        (REPEAT, {"a": [100], "b": 1}, {"b": 1, "a": [1e2]}, ["policy.deny"]),
        (REPEAT, [1], [True], []),
        ("deny :- args.x = [1].", 0, [True], []),
        ("deny :- 7 in args.x.", 0, ["7", 1], ["policy.deny"]),
        ('deny :- args.x in ["7", 1].', 0, 7, []),
        ('deny :- not _ in ["a"].', 0, 0, []),
        ("deny :- mod(max { V : V in args.x }, 2) = 0.", 0, [], ["policy.deny"]),
        (COUNT_UP, 0, [1], []),
        (COUNT_UP, 0, ["one"], ["policy.deny"]),
        ("p(args.x). p([X]) :- p(X). deny :- p(2).", 0, 1, ["policy.limit"]),
        ("p(args.x). p([X, X]) :- p(X). deny :- p(2).", 0, 1, ["policy.limit"]),
    ],
)
def test_values_that_random_programs_seldom_reach(rules, past, value, codes):
    run = Guard.load({"tools": {"a": {"effect": "read"}}, "policy": {"rules": rules}}).run()
    run.adopt("a", {"x": past}, "Done.")
    assert [reason.code for reason in run.check("a", {"x": value}).reasons] == codes
