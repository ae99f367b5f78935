"""Asking a person at a terminal, and showing them an agent's text as text."""

import getpass
import json
import sys
import threading
from collections.abc import Iterator
from typing import TextIO

from checkrein.core.approval import Answer, ApprovalRequest, Origin
from checkrein.parse.text import visible

_QUESTION = "Run it? [y]es, [N]o"
_REMEMBER = ", [r]emember these targets for this run"
_APPROVER = "terminal"
_one_at_a_time = threading.Lock()


def quoted(value: object) -> str:
    """A JSON value as JSON text, so that a reader sees where it starts and ends."""
    return visible(json.dumps(value, ensure_ascii=False))


def describe_origin(origin: Origin) -> str:
    verdict = "traces" if origin.traces else "does not trace"
    return f"{quoted(origin.value)} in `{origin.argument}` {verdict} ({origin.source})."


def terminal_approver(request: ApprovalRequest) -> Answer:
    """Show the call and ask. An empty answer, the end of input and having no terminal all reject."""
    screen = next(filter(_is_terminal, (sys.stderr, sys.stdout)), None)
    if screen is None or not _is_terminal(sys.stdin):
        return Answer.reject("There is no terminal on which to ask for approval.", by=_APPROVER)
    with _one_at_a_time:
        _discard_typeahead()
        print("", *map(visible, describe_request(request)), sep="\n", file=screen)
        question = _QUESTION + _REMEMBER * request.can_remember
        # Where it matters who answers, a fixed name would let the principal approve their own call.
        return _ask(screen, question, getpass.getuser() if request.second_person else _APPROVER)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def _discard_typeahead() -> None:
    """A `y` typed before the call was shown must not approve it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def describe_request(request: ApprovalRequest) -> Iterator[str]:
    """The findings follow the arguments, so that a long argument cannot push them off the screen."""
    yield f"Approval needed: {request.tool}"
    callers = {"agent": request.agent, "principal": request.principal, "tenant": request.tenant}
    yield from (f"  for {role} {name}" for role, name in callers.items() if name)
    if request.asked:
        yield f"The user asked: {quoted(request.asked)}"
    if request.is_edit:
        yield "An approver edited the agent's arguments into these."
    yield "Arguments:" if request.args else "No arguments."
    yield from (f"  {quoted(name)}: {quoted(value)}" for name, value in request.args.items())
    if request.origins:
        yield "Where the values came from:"
        yield from (f"  {describe_origin(origin)}" for origin in request.origins)
    yield f"Why {request.tool} asks:"
    yield from (f"  {reason.message} [{reason.code}]" for reason in request.reasons)


def _ask(screen: TextIO, question: str, by: str) -> Answer:
    while True:
        print(question, end=": ", file=screen, flush=True)
        line = sys.stdin.readline()
        if not line.endswith("\n"):
            print(file=screen)
            return Answer.reject(by=by)
        match line.strip().lower():
            case "y" | "yes":
                return Answer.approve(by=by)
            case "r" | "remember":
                return Answer.approve(by=by, remember=True)
            case "" | "n" | "no":
                return Answer.reject(by=by)
