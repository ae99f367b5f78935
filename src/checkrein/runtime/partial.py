"""Runs of which Checkrein sees only a part: a gateway is shown an agent's calls, but never its prompt."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from checkrein.core.action import Action
from checkrein.core.decision import Reason
from checkrein.core.graph import UNTRUSTED
from checkrein.runtime.entry import Entry
from checkrein.runtime.history import TAINTED, History

if TYPE_CHECKING:
    from checkrein.runtime.run import Run

NO_TASK = Reason.ask(
    "flow.no_task",
    "This call has a side effect, and nothing says what the user asked for.",
    suggestion="Approve it, with `remember` to cover this tool, or give the agent a `task` in the spec.",
)


def mark_partial(run: "Run") -> None:
    """The agent may have read anything, so the run counts as having read untrusted content."""
    with run.history.lock:
        run.history.partial = True
        mark_untrusted(run)


def mark_untrusted(run: "Run") -> None:
    history = run.history
    with history.lock:
        if UNTRUSTED not in history.graph.labels:
            run.pipeline.recorder.add(history, Entry("inherit", labels=TAINTED))


def without_task(call: Action, history: History) -> Sequence[Reason]:
    """With no words of the user's, object to a side effect until a person's answer is remembered."""
    if history.partial and not history.turn and call.tool not in history.remembered_tools:
        return (NO_TASK,)
    return ()
