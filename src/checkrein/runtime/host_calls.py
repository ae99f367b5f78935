"""A coding agent's host runs each call between two events, which may reach different processes.

The two are paired by the call's tool and arguments, since not every host gives it an id.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import orjson

from checkrein.confine.check import created
from checkrein.core.decision import Decision, Reason, Verdict
from checkrein.core.errors import AlreadyFinished, ApprovalRequired, Denied, UsageError
from checkrein.core.finding import Strength
from checkrein.core.graph import UNTRUSTED
from checkrein.engine.decide import prepare, translate
from checkrein.engine.entry import Entry, note_key
from checkrein.engine.permit import Permit, open_permit
from checkrein.engine.reasons import RUN_CLOSED
from checkrein.engine.record import distrust
from checkrein.engine.waits import run_sync
from checkrein.flow.targets import declared_targets
from checkrein.runtime.run import Run

Arguments = dict[str, Any]

HOST_USER = "the host's user"
_EXPOSED = "exposed"
_BEGUN = "begun"
_SCHEDULED = "scheduled"
# The gateway knows nothing of this spec's own rules, or of what the user has declined here.
_OURS_TO_ASK = ("policy.", "hook.", "judge.", "approval.confirm", "approval.rejected_before")


def has_begun(run: Run) -> bool:
    """Whether it is settled what the conversation brought with it."""
    return _BEGUN in run.notes


def begin(run: Run) -> None:
    run.keep({_BEGUN: True})


def begin_fork(run: Run, parent: Run | None, schedule: Run) -> None:
    """A fork has read what its parent has, which may be anything if that is unknown. It also keeps its timers."""
    if parent is None or parent.last is None or is_exposed(parent):
        distrust(run._context)
    if parent and parent.labels:
        run.inherit(parent.labels)
    run.keep({key: role for key, role in schedule.notes.items() if key.startswith(_SCHEDULED)})
    begin(run)


def is_exposed(run: Run) -> bool:
    """Whether the run has read untrusted content, or has made a call that returns some."""
    return UNTRUSTED in run.labels or _EXPOSED in run.notes


def expect_prompts(run: Run, prompts: Iterable[str], role: str) -> None:
    """A host submits a scheduled prompt as if the user had typed it, so it is known only by its text."""
    if new := {key: role for key in map(_scheduled, prompts) if key not in run.notes}:
        run.keep(new)


def hear(run: Run, role: str, text: str) -> None:
    run.record(text, role=role if role == "context" else run.notes.get(_scheduled(text), role))


def check(run: Run, tool: str, args: Arguments) -> Decision:
    """What `before` would decide, with no call made and no approval asked for."""
    if run.notes.get(_EXPOSED):
        distrust(run._context)
    return run.check(tool, args)


def leave_to_gateway(run: Run, tool: str, args: Arguments, files: Iterable[str]) -> bool:
    """Let the MCP gateway do the asking. False if a question is not its to ask, or the agent may change its `files`."""
    decision = check(run, tool, args)
    if decision.verdict is not Verdict.ASK or any(
        one.code.startswith(_OURS_TO_ASK) for one in decision.objections
    ):
        return False
    if not all(check(run, "write_file", {"path": file, "content": ""}).objections for file in files):
        return False
    _expect_result(run, tool, args)
    return True


def is_running(run: Run, tool: str, args: Arguments) -> bool:
    return _running(run, tool, args) is not None


def before(run: Run, tool: str, args: Arguments) -> None:
    """Raises Denied or ApprovalRequired unless the host may run the call as it is."""
    if run.notes.get(_EXPOSED):
        distrust(run._context)
    permit = run_sync(run.admission(tool, args, can_confirm=False))
    if permit.args != args:
        permit.cancel()
        reason = Reason.deny(
            "host.rewritten",
            "The arguments hold a mask or were edited, and the host would run them as they were given.",
            suggestion="Change only the text around a mask, or repeat the call with the edited arguments.",
        )
        raise run.refuse(tool, reason)
    _expect_result(run, tool, args)
    call, known = permit.call.action, permit.call.tool
    if new := known.confine.new_files(call, declared_targets(known.manifest, call.args)):
        run.keep(dict.fromkeys(map(created, new), True))


def leave_to_host(run: Run, tool: str, args: Arguments, approval: str) -> bool:
    """Take it as this approval if the host runs the call. False if it needs more than the host's user."""
    approvals = run._context.guard.approvals
    request = approvals.get(approval)
    if request.role or request.second_person:
        return False
    approvals.bar(run.id, request)  # a host does not say when its user refuses
    run.keep({_asked(tool, args): approval})
    _expect_result(run, tool, args)
    return True


def after(run: Run, tool: str, args: Arguments, result: Any, *, failed: bool) -> tuple[Any, Strength | None]:
    """What may be released of the result, and the strength of any injection in it. Raises Denied to withhold it."""
    while True:
        permit = _running(run, tool, args) or _approved(run, tool, args) or _unannounced(run, tool, args)
        with suppress(AlreadyFinished):  # by the result of an equal call, so this one takes the next
            if failed:
                permit.fail(str(result))
            else:
                # Not every host can replace a result.
                result = run_sync(permit.finishing(result, may_be_shown=True))
            return result, permit.injection


def _expect_result(run: Run, name: str, args: Arguments) -> None:
    """The event with the result may never come, so later calls are judged as if it had.

    The taint waits for the next call, or it would add objections to this one that its approver never saw.
    """
    context = run._context
    with context.lock:
        if UNTRUSTED not in context.state.graph.labels:
            call = prepare(context, translate(context, name, args, None, run.agent))
            if UNTRUSTED in context.tools.describe(name).result_labels(call):
                run.keep({_EXPOSED: True})


def _running(run: Run, tool: str, args: Arguments) -> Permit | None:
    context = run._context
    with context.lock:
        for event, call in reversed(context.state.running.items()):
            if call.tool == tool and call.args == args:
                return open_permit(context, event)
    return None


def _approved(run: Run, tool: str, args: Arguments) -> Permit | None:
    if not (approval := run.notes.get(key := _asked(tool, args))):
        return None
    run.keep({key: None})
    with suppress(UsageError):  # it has expired, or somebody has answered it
        run._context.guard.approvals.approve(approval, by=HOST_USER, remember=True)
    with suppress(Denied, ApprovalRequired):  # for a reason that has come up since
        return run_sync(run.admission(tool, args, can_confirm=False))
    return None


def _unannounced(run: Run, tool: str, args: Arguments) -> Permit:
    """A call that ran without our leave has no decision, but the run has still read its result."""
    context = run._context
    with context.lock:
        context.add(Entry("call", tool, run.agent, args=args))
        if context.stored and context.state.closed:  # it keeps nothing, so there is no call to finish
            raise Denied(Decision.of([RUN_CLOSED]))
        return open_permit(context, next(reversed(context.state.running)))


def _scheduled(prompt: str) -> str:
    return note_key(_SCHEDULED, prompt.split())


def _asked(tool: str, args: Arguments) -> str:
    return f"asked {hashlib.sha256(orjson.dumps([tool, args], option=orjson.OPT_SORT_KEYS)).hexdigest()}"
