"""Runs untrusted Python in Monty, an interpreter with no files, network or environment, in its own process."""

from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from checkrein.confine.sandbox.output import Capture, LimitReached, Output, Stop
from checkrein.core.errors import ApprovalRequired, Denied, UsageError
from checkrein.core.extras import install_hint
from checkrein.spec.confine import PythonLimits, Sandbox

if TYPE_CHECKING:
    from pydantic_monty import ExternalResult, FunctionSnapshot, MontySession, ResourceLimits

Tools = Mapping[str, Callable[..., Any]]

_LIMIT_ERRORS: dict[type[BaseException], Stop] = {TimeoutError: "time", MemoryError: "memory"}
# Looking up a name and sleeping suspend a program too.
_SPARE_SUSPENSIONS = 1000

NOT_DATA = "Only plain data can leave the sandbox: text, numbers, dates, and lists, sets and dicts of them."


def run_python(code: str, settings: Sandbox, *, inputs: dict[str, Any], tools: Tools) -> Output:
    """A fault of the program is in the Output. A tool's refusal ends the program and is raised."""
    try:
        import pydantic_monty as monty
    except ImportError:
        raise Denied.because(
            "sandbox.unavailable",
            "Python cannot be run, because Monty is not installed.",
            suggestion=install_hint("sandbox"),
        ) from None

    limits = settings.python
    program = _Program(limits, tools)
    capture = program.capture
    try:
        with (
            monty.Monty(min_processes=0, max_processes=1) as pool,
            pool.checkout(
                limits=_monty_limits(limits), os_policy={"sleep_system_max": float("inf")}
            ) as session,
        ):
            return program.run(session, code, inputs)
    except LimitReached as stop:
        return capture.output(1, stop.limit)
    except monty.MontyConversionError:
        raise UsageError("An input of the program is not plain data.") from None
    except monty.MontyCrashedError as error:
        return capture.output(1, "time" if error.timed_out else "crash")
    except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
        capture.add("stderr", error.display().encode())
        return capture.output(1, _LIMIT_ERRORS.get(type(error.exception())))


def _monty_limits(limits: PythonLimits) -> "ResourceLimits":
    return {
        "max_feed_duration_secs": limits.seconds,
        "max_total_sleep_secs": limits.seconds,
        "max_memory": limits.memory_mb * 2**20,
        "max_suspensions": 2 * limits.tool_calls + _SPARE_SUSPENSIONS,
    }


class _Program:
    """One running program. Tools are called here, while it is suspended, so it never sees what they raise."""

    def __init__(self, limits: PythonLimits, tools: Tools) -> None:
        self._limits = limits
        self._tools = tools
        self._calls = 0
        self.capture = Capture(limits.output_bytes)

    def run(self, session: "MontySession", code: str, inputs: dict[str, Any]) -> Output:
        from pydantic_monty import FunctionSnapshot, MontyComplete

        step = session.feed_start(
            code,
            inputs=inputs,
            external_lookup={name: _stand_in(name) for name in self._tools},
            print_callback=self._print,
        )
        while not isinstance(step, MontyComplete):
            self.capture.stop_if_overflowed()
            if isinstance(step, FunctionSnapshot) and self._is_tool_call(step):
                step = step.resume(self._call(step))
            else:
                step = step.resume_auto()
        self.capture.stop_if_overflowed()
        if is_plain_data(value := step.output, self._limits.output_bytes):
            return self.capture.output(0, value=value)
        self.capture.add("stderr", NOT_DATA.encode())
        return self.capture.output(1)

    def _print(self, stream: str, text: str) -> None:
        self.capture.add(stream, text.encode())
        self.capture.stop_if_overflowed()

    def _is_tool_call(self, call: "FunctionSnapshot") -> bool:
        return not call.is_os_function and call.object_id is None and call.function_name in self._tools

    def _call(self, call: "FunctionSnapshot") -> "ExternalResult":
        self._calls += 1
        if self._calls > self._limits.tool_calls:
            raise LimitReached("tool_calls")
        if call.args:
            return {"exc_type": "TypeError", "message": "A tool takes its arguments by keyword."}
        if not is_plain_data(arguments := call.kwargs, self._limits.output_bytes):
            return {"exc_type": "TypeError", "message": NOT_DATA}
        try:
            return {"return_value": self._tools[call.function_name](**arguments)}
        except (Denied, ApprovalRequired):
            raise
        except Exception as error:  # noqa: BLE001 - its text may hold anything that the tool has seen
            return {"exc_type": "RuntimeError", "message": type(error).__name__}


def _stand_in(name: str) -> Callable[[], None]:
    """Lets a program hold a tool as a value. Monty is never given the tool itself."""

    def tool() -> None: ...

    tool.__name__ = name
    return tool


def is_plain_data(value: object, limit: int) -> bool:
    """Whether a value may leave the sandbox. Raises LimitReached past `limit`; shared parts count at each use."""
    pending = [value]
    while pending:
        match item := pending.pop():
            case str():
                limit -= len(item.encode())
            case bytes():
                limit -= len(item)
            case int():
                limit -= item.bit_length() // 8
            case Decimal():
                limit -= len(str(item))
            case dict():
                limit -= len(item)
                pending += [*item, *item.values()]
            case list() | tuple() | set() | frozenset():
                limit -= len(item)
                pending += item
            case None | float() | date() | time() | timedelta():
                pass
            case _:
                return False
        if limit < 0:
            raise LimitReached("output")
    return True
