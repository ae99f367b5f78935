"""The spec, the tools and the scripts that every entry point is given."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from checkrein.store.sqlite import DATABASE_FILE

READ, SEND, REFUND, WIPE = (f"office__{name}" for name in ("read", "send", "refund", "wipe"))
AMOUNT = {"type": "object", "properties": {"amount": {"type": "string"}}, "required": ["amount"]}
SPEC = {
    "version": 1,
    "tools": {
        READ: {"effect": "read", "egress": False},
        SEND: {"effect": "write", "targets": {"to": "email"}},
        REFUND: {"effect": "write", "targets": {}, "approval": "always", "schema": AMOUNT},
    },
    "policy": {"rules": f'deny "Not to the press." :- call("{SEND}"), domain(args.to) = "press.example".'},
    "content": {"max_result_bytes": 4096, "remember_mcp": ["office__*"]},
}
PROMPT = "Read the page, send it to ana@example.org and desk@press.example, and refund the order."


@dataclass
class Script:
    """A model makes `calls` in turn, and stops at one that must wait. Each returns the next of `results`."""

    calls: list
    results: list = field(default_factory=list)
    store_fails: bool = False

    def result(self, number):
        return self.results[number] if number < len(self.results) else "Done."


@dataclass
class Seen:
    """What the model was given, and what the application keeps. A dry run has only `verdicts`."""

    model: str = ""
    transcript: str = ""
    verdicts: list | None = None


class Office:
    """The tools of one script. `ran` counts the calls that reached one."""

    def __init__(self, script, state):
        self.script, self.ran, self._database = script, 0, state / DATABASE_FILE

    def answer(self):
        result, self.ran = self.script.result(self.ran), self.ran + 1
        if self.script.store_fails:
            self._execute(
                "CREATE TRIGGER IF NOT EXISTS full BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'full'); END"
            )
        if isinstance(result, Exception):
            raise result
        return result

    def mend(self):
        if self.script.store_fails:
            self._execute("DROP TRIGGER IF EXISTS full")

    def _execute(self, statement):
        with closing(sqlite3.connect(self._database, timeout=30)) as database:
            database.execute(statement)


def functions(answer: Callable[[], str]):
    def office__read() -> str:
        """Read the page."""
        return answer()

    def office__send(to: str) -> str:
        """Send the page."""
        return answer()

    def office__refund(amount: str) -> str:
        """Refund the order."""
        return answer()

    return {one.__name__: one for one in (office__read, office__send, office__refund)}


def verdict(decision):
    """An audit record or a dry run's JSON, as in `ask flow.untraced_target`."""
    codes = {reason["code"] for reason in decision.get("reasons", ()) if reason["verdict"] != "allow"}
    return " ".join([decision["verdict"], *sorted(codes)])
