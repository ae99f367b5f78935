"""One model call: the checked request, and the checked items of its reply."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from agents import FunctionTool, ItemHelpers, Model, RunContextWrapper, Tool
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.testing import ScriptedModel
from agents.tool import (
    DEFAULT_APPROVAL_REJECTION_MESSAGE,
    default_tool_error_function,
    default_tool_timeout_error_message,
)
from agents.util._approvals import parse_function_tool_arguments
from openai.types.responses import (
    ResponseOutputMessage,
    ResponseOutputRefusal,
    ResponseOutputText,
    ResponseReasoningItem,
)

from checkrein import ApprovalRequired
from checkrein.integrations.adapter import Attachment, Item, Result, from_openai
from checkrein.integrations.openai_agents import limits
from checkrein.integrations.openai_agents.request import Request
from checkrein.integrations.openai_agents.tools import altered, definition
from checkrein.integrations.run_ids import RunIds
from checkrein.model.wire import openai_responses
from checkrein.model.wire.items import Json

_THOUGHT = "checkrein-thought-"
# Results that the SDK writes itself, and that tell nothing of anybody's data.
_SDK_RESULTS = {
    DEFAULT_APPROVAL_REJECTION_MESSAGE,
    default_tool_error_function(RunContextWrapper(None), Exception()),
    "Multiple handoffs detected, ignoring this one.",
}


class ModelCall:
    """Checks a request, and blocks. `given` are the arguments of `Model.get_response`; pass on `sent`."""

    def __init__(self, request: Request, model: Model, given: dict[str, Any]) -> None:
        self._request, self._given = request, given
        context = self._context = request.context
        limits.check_model_call(context, model, given)
        entries: list[Any] = (
            ItemHelpers.input_to_new_input_list(given["input"])
            if isinstance(given["input"], str)
            else given["input"]
        )
        read = [*map(openai_responses.read_parts, entries)]
        items = [item for some in read for item in some]
        sdk_results = _SDK_RESULTS | {
            default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=tool.timeout_seconds)
            for tool in given["tools"]
            if getattr(tool, "timeout_seconds", None)
        }
        for item in items:
            if isinstance(item, Result) and item.content in sdk_results:
                self._framework_said(item.content)
        name = getattr(model, "model", None)
        self.turn = context.model_turn(
            [*items, *_on_server(given)],
            model=name if isinstance(name, str) else type(model).__name__,
            instructions=given["system_instructions"] or "",
            varies=given["system_instructions"] != request.agent.instructions,
            live=_is_live(model),
            max_tokens=given["model_settings"].max_tokens,
            hosted=[tool.name for tool in given["tools"] if not isinstance(tool, FunctionTool)],
        )
        values = iter(self.turn.values)
        written = (
            openai_responses.write_parts(_without_run_id(entry), some, values)
            for entry, some in zip(entries, read, strict=True)
        )
        checked = {
            "system_instructions": self.turn.instructions or None,
            "input": [*filter(None, map(self._with_reasoning, filter(None, written)))],
            "tools": [*filter(None, map(self._offered, given["tools"]))],
        }
        self.sent = context.mode.pick(given | checked, given)

    def finish(self, output: Sequence[Any], usage: Any, response_id: str | None) -> list[Any]:
        """Record the reply, and return the items that the SDK may show and keep. It blocks."""
        request = self._request
        spent = from_openai({"usage": usage})
        written = [openai_responses.call_of(dict(item)) for item in output if item.type == "function_call"]
        kept = [*map(self._parsable, output)]
        calls = [openai_responses.call_of(dict(item)) for item in kept if item.type == "function_call"]
        calls += [call for call in written if call not in calls]
        is_silent = not any(item.type == "message" for item in kept)
        for number, item in enumerate(kept):
            if item.type == "message":
                text = text_of(item)
                if (shown := self.turn.finish(text, calls, spent)) != text:
                    kept[number] = _with_text(item, shown)
        if is_silent and (questions := self.turn.finish("", calls, spent)) and not calls:
            blank = ResponseOutputMessage(
                id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[]
            )
            kept.append(_with_text(blank, questions))
        self._deny_unknown(written)
        if response_id and request.chains_responses:
            self._context.framework_said(_response(response_id))
        return self._context.mode.pick([*map(self._released, kept)], [*output])

    def _framework_said(self, text: str) -> None:
        if not ((found := self._context.find(text)) and found.agent == self._context.agent):
            self._context.framework_said(text)

    def _offered(self, tool: Tool) -> Tool | None:
        if not isinstance(tool, FunctionTool):
            return tool
        own = definition(tool)
        if (offered := self._context.offer(own)) is None or offered == own:
            return tool if offered else None
        return altered(
            tool,
            description=offered.description,
            params_json_schema=offered.schema,
            strict_json_schema=tool.strict_json_schema and offered.schema == own.schema,
        )

    def _parsable(self, item: Any) -> Any:
        """The SDK would ask a person about arguments that it cannot parse. The engine gets the originals."""
        if item.type != "function_call" or parse_function_tool_arguments(item.arguments) is not None:
            return item
        if item.arguments:
            self._request.call(openai_responses.call_of(dict(item)))
        return item.model_copy(update={"arguments": "{}"})

    def _deny_unknown(self, calls: Sequence[Any]) -> None:
        """The SDK answers a call of a tool that the agent does not have before any hook sees it."""
        known = {getattr(tool, "qualified_name", None) for tool in self._given["tools"]}
        known |= {handoff.tool_name for handoff in self._given["handoffs"]}
        for call in calls:
            if call.tool not in known:
                if self._context.manifest(call.tool) is None:
                    with suppress(ApprovalRequired):
                        self._context.tool_call(call).run(dict)
                self._framework_said(f"Tool '{call.tool}' not found.")

    def _released(self, item: Any) -> Any:
        request = self._request
        if item.type == "reasoning" and (item.summary or item.content or item.id == FAKE_RESPONSES_ID):
            # No check covers reasoning, so its text goes back to the model only, and only in this request.
            is_local = item.id == FAKE_RESPONSES_ID
            held = ResponseReasoningItem(
                id=f"{_THOUGHT}{uuid4().hex}" if is_local else item.id, type="reasoning", summary=[]
            )
            if item.encrypted_content and not is_local:
                held.encrypted_content = item.encrypted_content
            request.reasoning[held.id] = item.model_dump(exclude_unset=True)
            return held
        if request.carried_id and item.type in ("message", "function_call"):
            data = (getattr(item, "provider_data", None) or {}) | {RunIds.FIELD: request.carried_id}
            return item.model_copy(update={"provider_data": data})
        return item

    def _with_reasoning(self, entry: Json) -> Json | None:
        if entry.get("type") != "reasoning":
            return entry
        id_ = entry.get("id") or ""
        return self._request.reasoning.get(id_, None if id_.startswith(_THOUGHT) else entry)


def text_of(message: Any) -> str:
    return openai_responses.split_text([*map(dict, message.content)])[0]


def _without_run_id(entry: Json) -> Json:
    if RunIds.FIELD in (data := entry.get("provider_data") or {}):
        entry = {key: value for key, value in entry.items() if key != "provider_data"}
        if rest := {key: value for key, value in data.items() if key != RunIds.FIELD}:
            entry["provider_data"] = rest
    return entry


def _with_text(message: Any, text: str) -> Any:
    """Citations and log probabilities go, because they describe the original."""
    part: Any = ResponseOutputText(type="output_text", text=text, annotations=[])
    if any(one.type == "refusal" for one in message.content):
        part = ResponseOutputRefusal(type="refusal", refusal=text)
    return message.model_copy(update={"content": [part]})


def _on_server(given: dict[str, Any]) -> list[Item]:
    """History that the provider holds. A response cannot change, so one that this run recorded is recognised."""
    if given["conversation_id"]:
        return [Attachment("conversation", "The provider holds this conversation.")]
    previous = given["previous_response_id"]
    return [Attachment("response", _response(previous))] if previous else []


def _response(id_: str) -> str:
    return f"The provider holds the response {id_}."


def _is_live(model: Model) -> bool | None:
    if isinstance(model, ScriptedModel):
        return False
    return type(model).__module__.startswith("agents.") or None
