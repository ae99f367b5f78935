"""Parsing a shell line and judging it by the shell, file and network rules. Nothing is run."""

from collections.abc import Callable, Iterator
from functools import partial

from checkrein.confine.commands import ShellRules
from checkrein.confine.paths import PathRules
from checkrein.confine.urls import UrlRules
from checkrein.parse.shell import parse_line
from checkrein.spec.load import load_spec

SPEC = {
    "version": 1,
    "files": {"roots": ["."], "deny": ["**/.env*"]},
    "shell": {
        "allow": ["git status *", "git commit *", "cd *", "grep *", "pytest *", "tail *", "npm run test *"],
        "deny": ["git push *", "rm -rf *"],
    },
}
# Each sample has its own number, so that no line is seen twice.
LINES = {
    "one command": "git commit -m 'Fix case {}'",
    "with a path": "grep -n TODO src/module_{}.py",
    "a pipe": "pytest -q tests/test_{}.py 2>&1 | tail -n 20",
    "three commands": "cd app && npm run test > out_{}.log && git status --short",
}


def samples(events: int, rounds: int) -> Iterator[tuple[str, Callable[[], object]]]:
    spec = load_spec(SPEC)
    rules = ShellRules(spec, PathRules(spec, list), UrlRules(spec))

    def judge(line: str) -> object:
        return rules.check(parse_line(line))

    judge("grep a b")  # loads the grammar, which a process does once
    for name, line in LINES.items():
        for number in range(rounds):
            yield f"shell line: {name}", partial(judge, line.format(events + number))
