"""What the checks would say of a call, or of one command in it, under another guard's spec."""

from dataclasses import replace
from typing import Any

from checkrein.core.approval import Origin
from checkrein.core.decision import Reason
from checkrein.core.graph import UNTRUSTED
from checkrein.engine.context import RunContext
from checkrein.engine.decide import decide, prepare, translate
from checkrein.parse.shell_line import Command
from checkrein.runtime.guard import Guard
from checkrein.runtime.run import Run


class Trial:
    """It reads the run's own history, changes nothing, and consults no hook, judge or counter.

    With `repeated`, the call is judged as it would be a second time, once the run has read its result.
    """

    def __init__(self, guard: Guard, run: Run, tool: str, args: dict[str, Any], *, repeated: bool) -> None:
        self.bounds = guard.bounds
        context = self._context = RunContext(guard._context, run._context.state)
        self.tool = context.tools.describe(tool)
        with context.lock:
            call = prepare(context, translate(context, tool, args, None, run.agent))
        taint = self.tool.result_labels(call) & {UNTRUSTED} if repeated else frozenset()
        self.call = call._replace(labels=call.labels | taint)

    def objections(self, only: Command | None = None) -> tuple[Reason, ...]:
        """With `only`, as if that command were all that the call's line held."""
        call = self.call
        if only and call.lines:
            alone = {"commands": (only,), "unknown": only.unknown, "hides": only.hides, "administers": False}
            lines = {text: replace(line, **alone) for text, line in call.lines.items()}  # type: ignore[arg-type]
            call = call._replace(lines=lines)
        with self._context.lock:
            return decide(self._context, call).objections

    def origins(self) -> tuple[Origin, ...]:
        with self._context.lock:
            return self.tool.origins(self.call, self._context.state)
