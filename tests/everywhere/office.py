"""The spec, the tools and the scripts that every entry point is given."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from time import monotonic, sleep
from typing import Annotated

from pydantic import Field, WithJsonSchema

from checkrein.store.sqlite import DATABASE_FILE

READ, SEND, REFUND, WIPE = (f"office__{name}" for name in ("read", "send", "refund", "wipe"))
WRITE, SIGN_IN, UNLOCK = (f"office__{name}" for name in ("write", "sign_in", "unlock"))
PHRASE = {"type": "object", "properties": {"phrase": {"type": "string", "format": "password"}}}
# Frameworks differ in which of the two they keep.
Password = Annotated[
    str, WithJsonSchema(PHRASE["properties"]["phrase"]), Field(json_schema_extra={"format": "password"})
]
AMOUNT = {"type": "object", "properties": {"amount": {"type": "string"}}, "required": ["amount"]}
SPEC = {
    "version": 1,
    "tools": {
        READ: {"effect": "read", "egress": False},
        SEND: {"effect": "write", "targets": {"to": "email"}},
        REFUND: {"effect": "write", "targets": {}, "approval": "always", "schema": AMOUNT},
        WRITE: {"effect": "write", "targets": {"to": "email"}},
        SIGN_IN: {"effect": "read", "egress": False, "schema": PHRASE},
        UNLOCK: {"effect": "read", "egress": False},  # only the tool's own definition has its schema
    },
    "policy": {"rules": f'deny "Not to the press." :- call("{SEND}"), domain(args.to) = "press.example".'},
    "content": {"max_result_bytes": 4096, "remember_mcp": ["office__*"]},
}
SCHEMAS = {REFUND: AMOUNT, SIGN_IN: PHRASE, UNLOCK: PHRASE}
PROMPT = "Read the page, send it to ana@example.org and desk@press.example, and refund the order."


@dataclass
class Script:
    """A model makes `calls` in turn, and stops at one that must wait. Each returns the next of `results`.

    A list among the calls is made at once. If they wait, `person` answers them, and they are repeated.
    `then` is the user's next message and the calls after it. A result that is a function is the tool's code.
    """

    calls: list
    results: list = field(default_factory=list)
    store_fails: bool = False
    agent: str | None = None
    person: Callable | None = None
    then: tuple | None = None
    grants: list = field(default_factory=list)

    @property
    def turns(self):
        """Each of the user's messages, with the lists of calls that follow it."""
        turns = filter(None, [(PROMPT, self.calls), self.then])
        return [(said, [one if type(one) is list else [one] for one in calls]) for said, calls in turns]

    def result(self, number):
        return self.results[number] if number < len(self.results) else "Done."


@dataclass
class Seen:
    """What the model was given, and what the application keeps. A dry run has only `verdicts`."""

    model: str = ""
    transcript: str = ""
    verdicts: list | None = None


class Office:
    """The tools of one script. `given` has the arguments of each call that reached one."""

    def __init__(self, script, state):
        self.script, self.given, self._database = script, [], state / DATABASE_FILE
        self._person = script.person

    @property
    def ran(self):
        return len(self.given)

    def ask_person(self):
        """Whether they approved each request, by its id. They come once."""
        person, self._person = self._person, None
        return person() if person else {}

    def answer(self, **args):
        result = self.script.result(self.ran)
        self.given.append(args)
        if self.script.store_fails:
            self._execute(
                "CREATE TRIGGER IF NOT EXISTS full BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'full'); END"
            )
        if isinstance(result, Exception):
            raise result
        return result(**args) if callable(result) else result

    def mend(self):
        if self.script.store_fails:
            self._execute("DROP TRIGGER IF EXISTS full")

    def _execute(self, statement):
        with closing(sqlite3.connect(self._database, timeout=30)) as database:
            database.execute(statement)


def functions(answer: Callable[..., str]):
    def office__read() -> str:
        """Read the page."""
        return answer()

    def office__send(to: str) -> str:
        """Send the page."""
        return answer()

    def office__refund(amount: str) -> str:
        """Refund the order."""
        return answer()

    def office__write(to: str, text: str) -> str:
        """Write a letter."""
        return answer(to=to, text=text)

    def office__sign_in(phrase: str) -> str:
        """Sign in."""
        return answer(phrase=phrase)

    def office__unlock(phrase: Password) -> str:
        """Unlock the archive."""
        return answer(phrase=phrase)

    tools = office__read, office__send, office__refund, office__write, office__sign_in, office__unlock
    return {one.__name__: one for one in tools}


def verdict(decision):
    """An audit record or a dry run's JSON, as in `ask flow.untraced_target`."""
    codes = {reason["code"] for reason in decision.get("reasons", ()) if reason["verdict"] != "allow"}
    return " ".join([decision["verdict"], *sorted(codes)])


def until(find):
    """Nobody waits for a denial's record, so another guard sees it a moment later."""
    deadline = monotonic() + 2
    while not (found := find()) and monotonic() < deadline:
        sleep(0.005)
    return found
