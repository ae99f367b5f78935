"""Checks all of a model's reply that a client can read."""

from typing import Any

from google.adk.models.llm_response import LlmResponse
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.genai import types

from checkrein.integrations.adapter import Call, ModelTurn, Usage, from_google
from checkrein.integrations.adk.parts import structured_args, structured_text, with_args, with_text


def text_of(response: LlmResponse) -> str:
    return "".join(part.text for part in _parts(response) if part.text and not part.thought)


def piece(text: str) -> LlmResponse:
    return LlmResponse(content=types.Content(role="model", parts=[types.Part(text=text)]), partial=True)


def merged(responses: list[LlmResponse]) -> LlmResponse:
    """A stream may end in several responses, one with the text and one with the calls."""
    if len(responses) == 1 and not responses[0].partial:
        return responses[0]
    fields = {name: value for one in responses for name, value in one if value is not None}
    parts = [part for one in responses for part in _parts(one)]
    content = types.Content(role="model", parts=parts) if parts else None
    return LlmResponse().model_copy(update=fields | {"content": content, "partial": False})


def finish(turn: ModelTurn, response: LlmResponse) -> LlmResponse:
    """The response as it may be shown and kept. Raises Denied."""
    text, parts = text_of(response), _parts(response)
    written = [Call(one.id, one.name or "", one.args or {}) for one in response.get_function_calls()]
    calls = [call for call in written if call.tool != SetModelResponseTool.NAME]
    outputs = [structured_text(call.arguments) for call in written if call.tool == SetModelResponseTool.NAME]
    answer = turn.finish(outputs[-1] if outputs else text, calls, _usage(response))
    shown = turn.aside(text) if outputs else answer
    kept, rest = [], shown
    for part in parts:
        if part.function_call and part.function_call.name == SetModelResponseTool.NAME:
            part = with_args(part, structured_args(answer))
        if part.text and part.thought:
            part = with_text(part, turn.aside(part.text))
        elif part.text:
            part, rest = with_text(part, rest), ""
        if part.text != "" or part.thought_signature or part.function_call:
            kept.append(part)
    if rest:
        kept.append(types.Part(text=rest))
    changes: dict[str, Any] = {"content": types.Content(role="model", parts=kept)} if parts or kept else {}
    if response.error_message:  # it can quote a malformed call
        changes["error_message"] = turn.aside(response.error_message)
    if shown != text or outputs or any(part.thought for part in parts):
        changes["logprobs_result"] = None
    if shown != text and (grounding := response.grounding_metadata):  # it quotes the reply
        changes["grounding_metadata"] = grounding.model_copy(update={"grounding_supports": None})
    return response.model_copy(update=changes)


def _parts(response: LlmResponse) -> list[types.Part]:
    return (response.content and response.content.parts) or []


def _usage(response: LlmResponse) -> Usage | None:
    return from_google(dict(response.usage_metadata or {}))
