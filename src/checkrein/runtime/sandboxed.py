"""Handlers for tools that run code. Such a handler only says what to run; the sandbox runs it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import wraps
from typing import Any

from checkrein.core.errors import UsageError
from checkrein.engine.execute import SANDBOXED
from checkrein.runtime.run import current_run


@dataclass(frozen=True, slots=True)
class Python:
    code: str = field(repr=False)
    inputs: Mapping[str, Any] | None = field(default=None, repr=False)
    tools: Any = ()


@dataclass(frozen=True, slots=True)
class Command:
    """A shell line, or a program and its arguments."""

    command: Sequence[str] | str = field(repr=False)
    stdin: Any = field(default=None, repr=False)


def sandboxed(function: Callable[..., Python | Command]) -> Callable[..., dict[str, Any]]:
    """The only kind of handler that a tool with `runs_code` accepts."""

    @wraps(function)
    def handler(*args: Any, **kwargs: Any) -> dict[str, Any]:
        job, sandbox = function(*args, **kwargs), current_run().sandbox
        if isinstance(job, Python):
            return asdict(sandbox.python(job.code, inputs=job.inputs, tools=job.tools))
        if isinstance(job, Command):
            return asdict(sandbox.command(job.command, stdin=job.stdin))
        raise UsageError("A sandboxed function returns `Python(...)` or `Command(...)`.")

    setattr(handler, SANDBOXED, True)
    return handler
