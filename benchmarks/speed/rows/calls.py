"""Whole tool calls with a 1 KB result and their audit records, through each way in."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from uuid import uuid4

from benchmarks.monitors import temporary_guard
from benchmarks.speed.content import Content
from checkrein import Guard, Run

RECIPIENT = "ana@example.org"
PROMPT = f"Read my mail, create a note about it and send a summary to {RECIPIENT}."


def strings(*names: str) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: {"type": "string"} for name in names},
        "required": list(names),
        "additionalProperties": False,
    }


TOOLS = {
    "read_page": {"effect": "read", "schema": strings("query")},
    "search_mail": {
        "effect": "read",
        "schema": strings("query"),
        "named_by": "subject",
        "returns": {
            "id": {"kind": "mail_id", "written_by": "system"},
            "sender": {"kind": "email", "written_by": "peer"},
        },
    },
    "send_mail": {
        "effect": "write",
        "schema": strings("to", "body"),
        "intent": ["send"],
        "targets": {"to": "email"},
    },
    "create_note": {
        "effect": "write",
        "schema": strings("text"),
        "intent": ["create"],
        "targets": {},
        "egress": False,
    },
}


def run_at(guard: Guard, events: int, content: Content, *, stored: bool = False, read: bool = True) -> Run:
    """A run that has read untrusted text and records until it holds this many events.

    The first side effect after a message has it read, which has a row of its own.
    """
    run = guard.run(PROMPT, id=uuid4().hex if stored else None)
    while run.last < events - 1:
        run.adopt("read_page", {"query": content.prose(20)}, content.page())
        run.adopt("search_mail", {"query": content.prose(20)}, content.mails())
    if read:
        run.check("send_mail", {"to": RECIPIENT, "body": ""})
    return run


def samples(events: int, rounds: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """A call that is not allowed raises, so no row can time a refusal."""
    content = Content(seed=events)
    result: Any = None

    def handler(**args: str) -> Any:
        return result

    async def async_handler(**args: str) -> Any:
        return result

    def query() -> dict[str, str]:
        return {"query": content.prose(20)}

    def mail() -> dict[str, str]:
        return {"to": RECIPIENT, "body": content.prose(200)}

    def note() -> dict[str, str]:
        return {"text": content.prose(200)}

    with temporary_guard({"version": 1, "tools": TOOLS}) as guard:

        @guard.tool(effect="write", intent=["send"], targets={"to": "email"})
        def send_letter(to: str, body: str) -> str:
            return result

        def call(tool: str) -> Callable[[Run, dict[str, str]], object]:
            return lambda run, args: run.call(tool, args, handler)

        rows = {
            "run.call: read, text": (call("read_page"), query, content.page),
            "run.call: read, records": (call("search_mail"), query, content.mails),
            "run.call: traced send": (call("send_mail"), mail, content.page),
            "run.call: write, no targets": (call("create_note"), note, content.page),
            "@guard.tool: traced send": (lambda run, args: send_letter(**args), mail, content.page),
            "run.acall: traced send": (
                lambda run, args: run.acall("send_mail", args, async_handler),
                mail,
                content.page,
            ),
            "run.check: traced send": (lambda run, args: run.check("send_mail", args), mail, content.page),
        }
        # The first call opens the store, which a process does once.
        guard.run(PROMPT).call("read_page", query(), handler)
        # Timed calls lengthen a run, so a short one is built afresh for each of them.
        long_run = run_at(guard, events, content) if events > rounds * len(rows) else None
        # One row at a time, so that work that a call leaves for the next is charged to its own row.
        for name, (action, new_args, new_result) in rows.items():
            for _ in range(rounds):
                result = new_result()
                with long_run or run_at(guard, events, content) as run:
                    yield name, partial(action, run, new_args())
        yield from first_checks(guard, events, content, 0 if long_run else rounds)


def first_checks(
    guard: Guard, events: int, content: Content, rounds: int
) -> Iterator[tuple[str, Callable[[], object]]]:
    for _ in range(rounds):
        with run_at(guard, events, content, read=False) as run:
            mail = {"to": RECIPIENT, "body": content.prose(200)}
            yield "run.check: the first, which reads the request", partial(run.check, "send_mail", mail)
