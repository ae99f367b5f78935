"""A tool call that a client runs. It leaves in one reply, and its result comes with a later request."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from checkrein.core.decision import Verdict
from checkrein.core.errors import Denied
from checkrein.core.values import Unreadable, as_text, copy_arguments
from checkrein.engine.admit import dry_run
from checkrein.engine.decide import action_of, decide
from checkrein.engine.entry import note_key
from checkrein.engine.permit import find_permit
from checkrein.model.context import AgentContext
from checkrein.model.history import call_key
from checkrein.model.tool_call import ToolCall
from checkrein.model.wire.items import Call, Result


class ClientCall(ToolCall):
    def __init__(self, context: AgentContext, call: Call) -> None:
        super().__init__(context._history, call, None)
        self._function = None  # a client cannot be given a stored result in place of running the call

    def would_ask(self) -> bool:
        call = self._call
        return dry_run(self._run, call.tool, call.arguments, None, self._history.agent).verdict is Verdict.ASK

    def hand_over(self) -> Any:
        """Admit the call, and return the arguments that the client must run. Raises Denied or ApprovalRequired."""
        self.admit()
        call, permit = self._call, self._take()
        kept: dict[str, Any] = {_permit_key(call.id): permit.name}
        arguments = call.arguments
        if not self._run.mode.observes:
            # Always written afresh: a client's parser may read a repeated key otherwise than the checks did.
            arguments = as_text(permit.args) if isinstance(arguments, str) else permit.args
            if not _are_same(call.arguments, permit.args):
                kept[_written_key(replace(call, arguments=arguments))] = call.arguments
        self._run.keep(kept)
        return arguments

    def require_unstopped(self) -> None:
        """For a call that was admitted earlier, and has waited for others. Raises Denied."""
        run = self._run
        with run.lock:
            action = action_of(run, "tool", self._call.tool, self._history.agent)
            if (decision := decide(run, action, scope_only=True)).objections:
                run.mode.stop(run.denial(action, decision))

    def as_written(self) -> Call:
        """The model's own form of a call that left with restored values or an approver's edit."""
        written = self._run.state.notes.get(_written_key(self._call))
        return self._call if written is None else replace(self._call, arguments=written)

    def take_back(self, result: Result, *, is_new: bool) -> Any:
        """What is released of the call's result. The client keeps the original, and sends it each time."""
        run, key = self._run, note_key("released", result.id, as_text(result.content))
        name = run.state.notes.get(_permit_key(result.id)) if is_new else None
        if not (permit := name and find_permit(run, name, self._history.agent)):
            return run.state.notes.get(key, result.content)
        try:
            if result.failed:
                permit.fail(as_text(result.content))
            value = result.content if result.failed else permit.finish(result.content)
            value = self._returned(permit, value, is_screened=not result.failed).value
        except Denied as denied:
            value = self.refused(denied).value
        if value != run.state.notes.get(key, result.content):
            run.keep({key: value})
        return value


def _are_same(written: Any, admitted: dict[str, Any]) -> bool:
    with suppress(Unreadable):
        return copy_arguments(written)[1] == copy_arguments(admitted)[1]
    return False


def _permit_key(id: str | None) -> str:
    return note_key("permit", id)


def _written_key(call: Call) -> str:
    return note_key("written", call.id, call_key(call))
