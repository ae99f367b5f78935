"""A tool call that a client runs. It leaves in one reply, and its result comes with a later request."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from checkrein.core.decision import Decision, Verdict
from checkrein.core.errors import Denied
from checkrein.core.values import Unreadable, as_text, copy_arguments
from checkrein.model.chat import notes
from checkrein.model.ledger import call_key
from checkrein.model.tool_call import ToolCall
from checkrein.model.wire.items import Call, Result
from checkrein.runtime.actions import halts
from checkrein.runtime.kept_permit import keep_permit, take_permit

if TYPE_CHECKING:
    from checkrein.model.context import AgentContext


class ClientCall(ToolCall):
    def __init__(self, context: "AgentContext", call: Call) -> None:
        super().__init__(context, call, None)
        self._function = None  # a client cannot be given a stored result in place of running the call

    def would_ask(self) -> bool:
        call = self._call
        return self._run.check(call.tool, call.arguments, agent=self._context.agent).verdict is Verdict.ASK

    def hand_over(self) -> Any:
        """Admit the call, and return the arguments that the client must run. Raises Denied or ApprovalRequired."""
        self.admit()
        call, permit = self._call, self._take()
        kept: dict[str, Any] = {_permit_key(call.id): keep_permit(self._run, permit)}
        arguments = call.arguments
        if self._run.pipeline.enforce:
            # Always written afresh: a client's parser may read a repeated key otherwise than the checks did.
            arguments = as_text(permit.args) if isinstance(arguments, str) else permit.args
            if not _are_same(call.arguments, permit.args):
                kept[_written_key(replace(call, arguments=arguments))] = call.arguments
        notes.keep(self._run, kept)
        return arguments

    def require_unstopped(self) -> None:
        """For a call that was admitted earlier, and has waited for others. Raises Denied."""
        history, pipeline, call = self._run.history, self._run.pipeline, self._call
        if reasons := halts(pipeline, history, call.tool, self._context.agent):
            raise self._refusal(Decision.of(reasons))

    def as_written(self) -> Call:
        """The model's own form of a call that left with restored values or an approver's edit."""
        written = self._run.history.notes.get(_written_key(self._call))
        return self._call if written is None else replace(self._call, arguments=written)

    def take_back(self, result: Result, *, is_new: bool) -> Any:
        """What is released of the call's result. The client keeps the original, and sends it each time."""
        run, key = self._run, notes.key("released", result.id, as_text(result.content))
        name = run.history.notes.get(_permit_key(result.id)) if is_new else None
        if not (permit := name and take_permit(run, name, self._context.agent)):
            return run.history.notes.get(key, result.content)
        try:
            if result.failed:
                permit.fail(as_text(result.content))
            value = result.content if result.failed else self._screened(permit.finish(result.content))
            value = self._returned(permit, value).value
        except Denied as denied:
            value = self.refused(denied).value
        if value != run.history.notes.get(key, result.content):
            notes.keep(run, {key: value})
        return value


def _are_same(written: Any, admitted: dict[str, Any]) -> bool:
    with suppress(Unreadable):
        return copy_arguments(written)[1] == copy_arguments(admitted)[1]
    return False


def _permit_key(id: str | None) -> str:
    return notes.key("permit", id)


def _written_key(call: Call) -> str:
    return notes.key("written", call.id, call_key(call))
