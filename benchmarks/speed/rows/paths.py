"""Judging one path against a root and three deny globs. The length of the run plays no part."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from checkrein.confine.paths import PathRules
from checkrein.spec.load import load_spec


def samples(events: int, rounds: int) -> Iterator[tuple[str, Callable[[], object]]]:
    with tempfile.TemporaryDirectory() as root:
        Path(root, "src/app").mkdir(parents=True)
        files = {"roots": [root], "deny": ["**/.env*", "**/*.pem", "secrets/**"]}
        rules = PathRules(load_spec({"files": files}), lambda: [Path(root, "state")])
        rules.hidden()
        for access in ("read", "write"):
            for number in range(rounds):
                yield f"path check: {access}", partial(rules.check, f"src/app/module{number}.py", access)
