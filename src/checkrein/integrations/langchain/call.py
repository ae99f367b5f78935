"""One tool call: its arguments, its pauses and its result."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.runtime import get_runtime
from langgraph.types import interrupt
from pydantic import BaseModel, ValidationError

from checkrein import ApprovalRequired, Denied
from checkrein.integrations.adapter import Adapter, AgentContext, Call, Outcome
from checkrein.integrations.langchain import internals, results
from checkrein.integrations.langchain import messages as wire


class ToolError(Exception):
    """A failure that LangChain has already turned into a message."""


class GuardedCall:
    def __init__(self, context: AgentContext, request: ToolCallRequest) -> None:
        self._context, self._request, self._output = context, request, None
        self._id, self._name = request.tool_call["id"], request.tool_call["name"]
        self._mode = context.mode
        function = getattr(request.tool, "func", None) or getattr(request.tool, "coroutine", None)
        # LangGraph keeps resume values by task, and a model may use a call's id twice.
        task = getattr(get_runtime().execution_info, "task_id", "")
        self._call = context.tool_call(
            Call(f"{task}:{self._id}", self._name, request.tool_call["args"]), function
        )

    def run(self, handler: Callable[[ToolCallRequest], Any]) -> Any:
        def execute(**args: Any) -> Any:
            return self._content(handler(self._with(args)))

        if invalid := self._mode.pick(self._invalid_arguments(), None):
            return self._message(self._call.deny(invalid))
        self._resume()
        try:
            return self._released(self._call.run(execute))
        except (ApprovalRequired, ToolError) as error:
            return self._stopped(error)

    async def arun(self, adapter: Adapter, handler: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
        async def execute(**args: Any) -> Any:
            return self._content(await handler(self._with(args)))

        if invalid := self._mode.pick(self._invalid_arguments(), None):
            return self._message(await adapter.wait(self._call.deny, invalid))
        if self._call.pauses:
            await adapter.wait(self._resume)
        try:
            outcome = await self._call.arun(execute)
        except (ApprovalRequired, ToolError) as error:
            return await adapter.wait(self._stopped, error)
        output = self._output
        if isinstance(output, ToolMessage) and isinstance(output.content, str) and output.artifact is None:
            return self._released(outcome)
        return await adapter.wait(self._released, outcome)

    def _resume(self) -> None:
        """LangGraph hands back every earlier answer by position. Only the last is for the open request."""
        if answers := [*map(interrupt, self._call.pauses)]:
            self._call.resume(answers[-1])

    def _pause(self, waiting: ApprovalRequired) -> NoReturn:
        """Nobody has seen this request yet, so any value that `interrupt` returns was meant for another."""
        while True:
            interrupt(self._call.pause(waiting))

    def _stopped(self, error: ApprovalRequired | ToolError) -> Any:
        if isinstance(error, ToolError):
            return self._mode.pick(self._message(self._call.failed(error)), self._output)
        if internals.can_pause():
            self._pause(error)
        return self._refused(error)

    def _invalid_arguments(self) -> Denied | None:
        """LangChain's own complaint would come back as the tool's result, which an outsider may have written."""
        tool = self._request.tool
        known = self._context.manifest(self._name)
        if not (tool and known) or known.args_schema or self._context.hooks_calls:
            return None
        schema = tool.tool_call_schema
        try:
            if isinstance(schema, type) and issubclass(schema, BaseModel) and _is_plain(tool):
                schema.model_validate(self._request.tool_call["args"])
        except ValidationError as error:
            # Any other fault may be that of a placeholder, which the engine has yet to restore.
            faults = [one for one in error.errors() if one["type"].endswith(("missing", "_type", "_parsing"))]
            if faults:
                text = " ".join(f"`{one['loc'][0]}`: {one['msg']}." for one in faults)
                return Denied.because("schema.invalid", text, suggestion="Correct the arguments.")
        return None

    def _with(self, args: dict[str, Any]) -> ToolCallRequest:
        return self._request.override(tool_call={**self._request.tool_call, "args": args})

    def _content(self, output: Any) -> Any:
        self._output = output
        answers = [*filter(self._is_answer, results.messages_in(output))]
        if isinstance(output, ToolMessage) and output.status == "error":
            raise ToolError(output.text)
        return wire.result_of(answers[0]) if answers else ""

    def _released(self, outcome: Outcome) -> Any:
        if self._output is not None and self._mode.observes:
            return self._output
        if self._output is None or outcome.refused:
            return self._message(outcome)
        try:
            return results.edited(self._output, partial(self._checked, outcome.text), self._screened)
        except Denied as denied:
            return self._refused(denied)

    def _checked(self, result: str, message: BaseMessage) -> BaseMessage:
        """What else a tool writes into a conversation must never pass for the user's prompt."""
        if isinstance(message, ToolMessage) and self._is_answer(message):
            return results.with_result(message, result, self._screened)
        if isinstance(message, RemoveMessage) or message in self._request.state["messages"]:
            return message
        if (text := self._screened(str(message.text))) != message.text:
            message = wire.with_text(message, text)
        message = results.with_blocks(message, self._screened)
        if isinstance(message, HumanMessage) or message.type == "system":
            marked = {**message.additional_kwargs, wire.SOURCE: "tool"}
            return message.model_copy(update={"additional_kwargs": marked})
        return message

    def _screened(self, value: Any) -> Any:
        return self._context.screen(value)

    def _is_answer(self, message: BaseMessage) -> bool:
        """A hand-off may carry the history, where an older call can have the same id."""
        return (
            isinstance(message, ToolMessage)
            and (message is self._output or message.tool_call_id == self._id)
            and not (message.id and message in self._request.state["messages"])
        )

    def _refused(self, error: ApprovalRequired | Denied) -> ToolMessage:
        return self._message(self._call.refused(error))

    def _message(self, outcome: Outcome) -> ToolMessage:
        status = "error" if outcome.refused else "success"
        return ToolMessage(outcome.text, tool_call_id=self._id, name=self._name, status=status)


def _is_plain(tool: Any) -> bool:
    """A schema with validators or aliases may accept what its fields alone would not."""
    schema = tool.args_schema
    found = getattr(schema, "__pydantic_decorators__", None)
    if found is None or found.field_validators or found.model_validators:
        return False
    return not any(field.validation_alias for field in schema.model_fields.values())
