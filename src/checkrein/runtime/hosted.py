"""Calls that a host runs between two events, which may reach different processes."""

import hashlib
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from checkrein.core.action import Action
from checkrein.core.decision import ALLOWED
from checkrein.core.errors import ApprovalRequired, Denied, UsageError
from checkrein.core.graph import UNTRUSTED
from checkrein.flow.lines import lines_in
from checkrein.runtime.bounds import created
from checkrein.runtime.entry import Entry
from checkrein.runtime.partial import mark_untrusted
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Admitted
from checkrein.runtime.run import Run
from checkrein.runtime.tool import result_labels

Arguments = dict[str, Any]

_MOST_PERMITS = 256
_EXPOSED = "exposed"


def note(run: Run, facts: Mapping[str, Any]) -> None:
    with run.history.lock:
        run.pipeline.recorder.add(run.history, Entry("note", content=dict(facts)))


class HostedCalls:
    """A call's two events are paired by its tool and arguments, since not every host gives it an id."""

    def __init__(self) -> None:
        # The stored run can rebuild all of a permit but its reservation.
        self._reserved: dict[tuple[str, int], Admitted] = {}
        self._lock = threading.Lock()

    def before(self, run: Run, tool: str, args: Arguments) -> None:
        """Raises Denied or ApprovalRequired unless the host may run the call as it is."""
        if run.history.notes.get(_EXPOSED):
            mark_untrusted(run)
        permit = run.begin(tool, args)
        if permit.args != args:
            permit.fail("Not run.")
            raise Denied.because(
                "host.rewritten",
                "The arguments hold a mask or were edited, and the host would run them as they were given.",
                suggestion="Change only the text around a mask, or repeat the call with the edited arguments.",
            )
        _expect_result(run, tool, args)
        admitted = permit.admitted
        if admitted.reservation is not None:
            with self._lock:
                self._reserved[run.id, admitted.id] = admitted
                if len(self._reserved) > _MOST_PERMITS:
                    del self._reserved[next(iter(self._reserved))]
        if new := admitted.tool.confine.new_files(admitted.call):
            note(run, dict.fromkeys(map(created, new), True))

    def leave_to_host(self, run: Run, tool: str, args: Arguments, approval: str) -> bool:
        """Take it as this approval if the host runs the call. False if it needs more than the host's user."""
        request = run.pipeline.approvals.get(approval)
        if request.role or request.second_person:
            return False
        note(run, {_asked(tool, args): approval})
        _expect_result(run, tool, args)
        return True

    def after(self, run: Run, tool: str, args: Arguments, result: Any, *, failed: bool) -> Any:
        """Record what the call returned, and give what may be released of it. Raises Denied to withhold it."""
        with run.history.lock:
            admitted = (
                self._running(run, tool, args) or _approved(run, tool, args) or _unannounced(run, tool, args)
            )
            permit = Permit(run.pipeline, run.history, admitted, args)
            if not failed:
                return permit.finish(result)
            permit.fail(str(result))
            return result

    def _running(self, run: Run, tool: str, args: Arguments) -> Admitted | None:
        for event, call in reversed(run.history.running.items()):
            if call.tool == tool and call.args == args:
                with self._lock:
                    return self._reserved.pop((run.id, event), None) or _rebuilt(run, call, event)
        return None


def _expect_result(run: Run, name: str, args: Arguments) -> None:
    """The event with the result may never come, so later calls are judged as if it had.

    The taint waits for the next call, or it would add objections to this one that its approver never saw.
    """
    if UNTRUSTED in run.history.graph.labels:
        return
    tool = run.pipeline.tools.describe(name)
    lines = lines_in(tool.manifest, Action(name, args, b"", None, None, run.history.graph.labels))
    if UNTRUSTED in result_labels(tool.manifest, args) or (lines and tool.flow.reaches_network(lines)):
        note(run, {_EXPOSED: True})


def _approved(run: Run, tool: str, args: Arguments) -> Admitted | None:
    if not (approval := run.history.notes.get(key := _asked(tool, args))):
        return None
    note(run, {key: None})
    with suppress(UsageError):  # it has expired, or somebody has answered it
        run.pipeline.approvals.approve(approval, by="the host's user", remember=True)
    try:
        return run.begin(tool, args).admitted
    except (Denied, ApprovalRequired):  # for a reason that has come up since
        return None


def _unannounced(run: Run, tool: str, args: Arguments) -> Admitted:
    """A call that ran without our leave has no decision, but the run has still read its result."""
    run.pipeline.recorder.add(run.history, Entry("call", tool, run.history.caller.agent, args=args))
    event, call = next(reversed(run.history.running.items()))
    return _rebuilt(run, call, event)


def _rebuilt(run: Run, call: Action, event: int) -> Admitted:
    tool = run.pipeline.tools.describe(call.tool)
    call.lines = lines_in(tool.manifest, call)
    return Admitted(call, tool, ALLOWED, event)


def _asked(tool: str, args: Arguments) -> str:
    return f"asked {hashlib.sha256(orjson.dumps([tool, args], option=orjson.OPT_SORT_KEYS)).hexdigest()}"
